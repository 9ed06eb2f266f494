"""An ensemble whose members learn separate signals, each from its own inputs and label."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
lazy from scipy.optimize import nnls

from tickercast.arrays import Floats
from tickercast.config.settings import build_from_settings
from tickercast.datamodules.examples import Examples, Inputs
from tickercast.ensemble.signal_labels import mix_in_ranks, remove_factor_returns, sum_labels
from tickercast.ensemble.weighted_mean import Ensemble
from tickercast.errors import TickercastError, format_list, make_unknown_error
from tickercast.targets.rank import Rank

# Positions are held for days, so members are weighted by their forecast of this many bars.
HOLDING_BARS = 5


@dataclass(frozen=True)
class Signal:
    """The keys under `model.signals.MEMBER`."""

    inputs: tuple[str, ...] = ("*",)  # shell patterns of the feature columns that it reads
    excluded_inputs: tuple[str, ...] = ()
    factors: NonNegativeInt = 0  # statistical factors removed from the label, with the styles
    rank_weight: Annotated[float, Field(ge=0, le=1)] = 0.0
    bars: PositiveInt = 1  # whose labels are summed

    def select_inputs(self, inputs: Inputs) -> Inputs:
        columns = [
            index
            for index, name in enumerate(inputs.names)
            if _matches(name, self.inputs) and not _matches(name, self.excluded_inputs)
        ]
        if not columns:
            raise TickercastError(
                f"model.signals has inputs={list(self.inputs)}, which selects none of the feature "
                f"columns: {format_list(inputs.names)}. Change the patterns or features=."
            )
        names = [inputs.names[index] for index in columns]
        return replace(inputs, values=inputs.values.take(columns, axis=1), names=names)

    def adapt_examples(self, examples: Examples) -> Examples:
        panel, labels = examples.inputs.panel, examples.labels.copy()
        scores: Floats = labels[:, 0].astype(np.float64)
        if self.factors:
            scores = remove_factor_returns(panel, scores, self.factors)
        if self.rank_weight:
            scores = mix_in_ranks(panel, scores, self.rank_weight)
        for rows in (examples.train_rows, examples.val_rows):
            labels[rows, 0] = sum_labels(panel, scores, rows, self.bars)
        return replace(
            examples,
            inputs=self.select_inputs(examples.inputs),
            labels=labels,
            featurise=lambda bars: (
                self.select_inputs(replace(examples.inputs, values=examples.featurise(bars))).values
            ),
        )


@dataclass
class SignalEnsemble(Ensemble):
    signals: dict[str, dict[str, Any] | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        target = self.targets[0]
        if not isinstance(target, Rank) or len(target.horizons) > 1 or self.runs:
            raise TickercastError(
                "model.signals trains members on target=zscore or target=rank at one horizon. "
                "For another target, several horizons or model.runs, set model.signals=null."
            )
        for key in self.signals.keys() - self.members.keys():
            raise make_unknown_error("member under model.signals:", key, self.members)
        self._signals = {
            key: build_from_settings(Signal, f"model.signals.{key}", self.signals.get(key) or {})
            for key, settings in self.members.items()
            if settings
        }
        self._adapted: dict[str, Examples] = {}
        super().__post_init__()

    def _group_members(self) -> list[tuple[str, ...]]:
        """Members that train at the same time share their examples, so they are of one signal."""
        groups, get_key = super()._group_members(), self.member_keys.__getitem__
        return [tuple(part) for group in groups for _, part in groupby(group, get_key)]

    def _select_examples(self, key: str, examples: Examples) -> Examples:
        if key not in self._adapted:
            self._adapted = {key: self._signals[key].adapt_examples(examples)}
        return self._adapted[key]

    def _select_inputs(self, key: str, inputs: Inputs) -> Inputs:
        return self._signals[key].select_inputs(inputs)

    def _fit_combination(self, examples: Examples) -> None:
        """Seeds of a signal share its weight. Their sum is scaled to the target's own label."""
        self._adapted = {}
        panel, rows, labels = examples.inputs.panel, examples.val_rows, examples.labels[:, 0]
        values = np.array(
            [forecast.values for forecast in self._forecast_members(examples.inputs, rows)]
        )
        by_signal = values.reshape(len(self._signals), self.seeds, -1).mean(axis=1, dtype=float).T
        by_signal -= by_signal.mean(axis=0)
        weights = np.zeros(len(self._signals))
        if self.weighting == "validation":
            weights = nnls(by_signal, sum_labels(panel, labels, rows, HOLDING_BARS))[0]
        weights = (
            weights / weights.sum() if weights.any() else np.full_like(weights, 1 / len(weights))
        )
        combined = by_signal @ weights
        if (covariance := combined @ labels[rows]) > 0:
            weights *= covariance / (combined @ combined)
        self.weights = np.repeat(weights / self.seeds, self.seeds)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
