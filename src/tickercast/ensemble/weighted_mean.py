"""A weighted mean of models: trained here with one or more seeds, or taken from saved runs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, groupby, starmap
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt
lazy from scipy.optimize import minimize

from tickercast.arrays import Floats, Ints
from tickercast.classical.base import compute_mean_loss
from tickercast.datamodules.examples import Examples, Inputs
from tickercast.ensemble.requirements import combine_requirements
from tickercast.ensemble.saved_run import SavedRun
from tickercast.errors import TickercastError
from tickercast.folds.loading import ModelFactory
from tickercast.model import OUTLIER_THRESHOLD, FitOptions, Forecast, Model, fit_and_time
from tickercast.storage.files import read_json, write_json
from tickercast.targets.base import Target, floor_probabilities
from tickercast.targets.quantiles import compute_pinball_losses
lazy from tickercast.training.interleaving import fit_interleaved
lazy from tickercast.training.neural_model import NeuralModel

WEIGHTS_FILE = "ensemble.json"
ERROR_QUANTILES_FILE = "error_quantiles.json"  # [members, horizons, levels]
MAX_PARALLEL = 32  # the CUDA streams in each of torch's pools


@dataclass
class Ensemble(Model):
    targets: list[Target]
    make_model: ModelFactory
    members: dict[str, dict[str, Any] | None]
    seeds: PositiveInt
    runs: list[str] | str
    weighting: Literal["validation", "equal"]
    parallel: Annotated[int, Field(ge=1, le=MAX_PARALLEL)] = 1

    def __post_init__(self) -> None:
        self.models: dict[str, Model] = {}
        self.member_keys: dict[str, str] = {}  # by label; the seeds of a member share its key
        self._build_members()
        self._groups = self._group_members()

    def _group_members(self) -> list[tuple[str, ...]]:
        """The labels of the members that train at the same time."""
        if self.parallel == 1:
            return [(label,) for label in self.models]
        networks = [label for label, model in self.models.items() if isinstance(model, NeuralModel)]
        if len(networks) < 2:
            raise TickercastError(
                f"model.parallel={self.parallel} has no effect, since the ensemble trains fewer "
                "than two networks. Omit it, or raise model.seeds."
            )
        others = [(label,) for label in self.models if label not in networks]
        return [*others, *batched(networks, self.parallel, strict=False)]

    def _build_members(self) -> None:
        if self.runs:
            if self.seeds > 1:
                raise TickercastError("Saved runs are not trained again. Leave model.seeds at 1.")
            for path in [self.runs] if isinstance(self.runs, str) else self.runs:
                self.models[path] = SavedRun(path, self.make_model)
                self.member_keys[path] = path
            return
        for key, settings in self.members.items():
            if not settings:
                continue
            if "name" not in settings:
                raise TickercastError(
                    f"model.members.{key} has no model. Choose one: model@model.members.{key}=gru"
                    ". pca_dnn changes the features, so it can join only through model.runs."
                )
            for seed in range(self.seeds):
                label = f"{key}: {settings['name']}" + f", seed {seed}" * (self.seeds > 1)
                self.models[label] = self.make_model(settings, self.targets)
                self.member_keys[label] = key
        if not self.models:
            raise TickercastError(
                "The ensemble has no members. Give model@model.members.a=gru, or model.runs."
            )

    def fit(self, examples: Examples, options: FitOptions) -> dict[str, Any]:
        previous_members = options.previous.models if isinstance(options.previous, Ensemble) else {}
        initial_members = self._match_members(options.initial_model)
        jobs: dict[str, Any] = {}
        for index, (label, model) in enumerate(self.models.items()):
            member_options = replace(
                options,
                folder=_get_member_directory(options.folder, index),
                seed=options.seed * len(self.models) + index,
                previous=previous_members.get(label),
                initial_model=initial_members.get(label),
            )
            jobs[label] = model, member_options
        summaries: dict[str, Any] = dict.fromkeys(self.models)
        seconds = 0.0
        for labels in self._groups:
            group_examples = self._select_examples(self.member_keys[labels[0]], examples)
            group_summaries = _fit_group([jobs[label] for label in labels], group_examples)
            summaries.update(zip(labels, group_summaries, strict=True))
            seconds += max(summary["training_seconds"] for summary in group_summaries)
        self._fit_combination(examples)
        combine_requirements(self, self.models.values())
        weights = dict(zip(self.models, self.weights.round(4).tolist(), strict=True))
        totals = {"training_seconds": round(seconds, 3)}
        if all("parameters" in summary for summary in summaries.values()):
            totals["parameters"] = sum(summary["parameters"] for summary in summaries.values())
        return {"weights": weights, "members": summaries} | totals

    def _select_examples(self, key: str, examples: Examples) -> Examples:
        """What the member `key` trains on."""
        return examples

    def _select_inputs(self, key: str, inputs: Inputs) -> Inputs:
        """What the member `key` forecasts from."""
        return inputs

    def _pair_with_inputs(self, inputs: Inputs) -> Iterator[tuple[Model, Inputs]]:
        for key, labels in groupby(self.models, self.member_keys.__getitem__):
            selected = self._select_inputs(key, inputs)
            yield from ((self.models[label], selected) for label in labels)

    def _fit_combination(self, examples: Examples) -> None:
        """Set `weights`, which all horizons share, and `error_quantiles`."""
        levels, rows = self.targets[0].quantiles, examples.val_rows
        self.weights = np.full(len(self.models), 1 / len(self.models))
        if self.weighting == "equal" and not levels:
            return
        labels = examples.labels[rows, : len(self.targets[0].horizons)].T  # [horizons, n]
        has_label, estimates = np.isfinite(labels), []
        self.error_quantiles = np.zeros((len(self.models), len(labels), len(levels)))
        for model, error_quantiles in zip(self.models.values(), self.error_quantiles, strict=True):
            forecasts = model.forecast_horizons(examples.inputs, rows)
            for index, forecast in enumerate(forecasts if levels else []):
                errors = (labels[index] - forecast.values) / _get_spread(forecast)
                error_quantiles[index] = np.nanquantile(errors, levels)
                forecasts[index] = _complete_forecast(forecast, error_quantiles[index])
            estimates.append(np.array([f.quantiles if levels else f.values for f in forecasts]))
        if self.weighting == "validation":
            labels = labels[has_label]
            if not (levels or self.targets[0].n_classes):
                labels = labels.clip(-OUTLIER_THRESHOLD, OUTLIER_THRESHOLD)
            self.weights = fit_weights([values[has_label] for values in estimates], labels, levels)

    def forecast(self, inputs: Inputs, rows: Ints) -> Forecast:
        return self._combine(0, self._forecast_members(inputs, rows))

    def _forecast_members(self, inputs: Inputs, rows: Ints) -> list[Forecast]:
        return [model.forecast(x, rows) for model, x in self._pair_with_inputs(inputs)]

    def forecast_horizons(self, inputs: Inputs, rows: Ints) -> list[Forecast]:
        by_member = [
            model.forecast_horizons(x, rows) for model, x in self._pair_with_inputs(inputs)
        ]
        return list(starmap(self._combine, enumerate(zip(*by_member, strict=True))))

    def _combine(self, horizon_index: int, forecasts: Sequence[Forecast]) -> Forecast:
        def average(parts: Iterable[Any]) -> Any:
            return sum(weight * part for weight, part in zip(self.weights, parts, strict=True))

        values = average(forecast.values for forecast in forecasts)
        if self.targets[0].n_classes:
            return Forecast(values)
        spread = average(map(_get_spread, forecasts))
        if not self.targets[0].quantiles:
            return Forecast(values, spread)
        complete = map(
            _complete_forecast, forecasts, self.error_quantiles[:, horizon_index], strict=True
        )
        return Forecast(values, spread, average(forecast.quantiles for forecast in complete))

    def save(self, folder: Path) -> None:
        for index, model in enumerate(self.models.values()):
            model.save(_get_member_directory(folder, index))
        write_json(folder / WEIGHTS_FILE, self.weights)
        if self.targets[0].quantiles:
            write_json(folder / ERROR_QUANTILES_FILE, self.error_quantiles)

    def load(self, folder: Path) -> None:
        for index, model in enumerate(self.models.values()):
            model.load(_get_member_directory(folder, index))
        self.weights = np.array(read_json(folder / WEIGHTS_FILE))
        if self.targets[0].quantiles:
            self.error_quantiles = np.array(read_json(folder / ERROR_QUANTILES_FILE))
        combine_requirements(self, self.models.values())

    def _match_members(self, parent: Model | None) -> dict[str, Model]:
        """The members of `parent`, the model to fine-tune, which must have the same labels."""
        if parent is None:
            return {}
        members = parent.models if isinstance(parent, Ensemble) else {}
        if members.keys() != self.models.keys():
            raise TickercastError(
                f"This ensemble has the members {list(self.models)}, but the init_from= run has "
                f"{list(members) or 'none'}. Give the same model.members and model.seeds."
            )
        return members


def _fit_group(jobs: list[tuple[Any, FitOptions]], examples: Examples) -> list[dict[str, Any]]:
    if len(jobs) > 1:
        return fit_interleaved(jobs, examples)
    return [fit_and_time(model, examples, options) for model, options in jobs]


def _get_spread(forecast: Forecast) -> Floats:
    return np.ones(len(forecast.values)) if forecast.spread is None else forecast.spread


def _complete_forecast(forecast: Forecast, error_quantiles: Floats) -> Forecast:
    """A member without quantiles of its own gets those of its validation errors, in spreads."""
    if forecast.quantiles is not None:
        return forecast
    quantiles = forecast.values[:, None] + _get_spread(forecast)[:, None] * error_quantiles
    return forecast._replace(quantiles=quantiles)


def fit_weights(forecasts: list[Floats], labels: Floats, levels: Sequence[float] = ()) -> Floats:
    """The weights, non-negative and summing to 1, whose mean forecast has the least loss.

    `forecasts` are values, class probabilities, or quantiles at `levels`.
    """
    stacked = np.stack(
        [f if f.ndim == 1 or levels else floor_probabilities(f) for f in forecasts], -1, dtype=float
    )

    def compute_loss(weights: Floats) -> float:
        if levels:
            return float(compute_pinball_losses(labels, stacked @ weights, levels).mean())
        return compute_mean_loss(stacked @ weights, labels)

    result = minimize(
        compute_loss,
        np.full(len(forecasts), 1 / len(forecasts)),
        method="SLSQP",
        bounds=[(0, 1)] * len(forecasts),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-10,  # forecasts of returns differ in the loss's fourth digit
    )
    weights = np.maximum(result.x, 0)
    return weights / weights.sum()


def _get_member_directory(directory: Path, index: int) -> Path:
    return directory / "members" / str(index)
