"""A config applied to a panel: the features, labels and rows that all folds share."""

import gc
import weakref
from functools import cached_property, partial
from inspect import signature
from typing import Any

import numpy as np

from tickercast.arrays import Dates, Floats, Ints, Mask
from tickercast.config.keys import MODEL_INPUT_KEYS
from tickercast.config.settings import Settings, check_setting, omit_keys
from tickercast.datamodules.examples import DeferredInputs, Examples, Inputs, find_forecastable_rows
from tickercast.datamodules.splits import Fold
from tickercast.errors import TickercastError, format_list
from tickercast.features.feature_set import FeatureSet
from tickercast.features.preprocessing import Preprocessor
from tickercast.folds.run_config import RunConfig
from tickercast.heap import trim_heap
from tickercast.market.measures import compute_liquidity
from tickercast.market.panel import Panel
from tickercast.market.sources import load_panel
from tickercast.scoring.liquidity import select_headline_rows
from tickercast.storage.disk_matrix import DiskMatrix
from tickercast.targets.base import TARGETS, Labels, Target, make_target

MIN_COLLECTED_BYTES = 50_000_000  # a collection takes 0.3 s once torch is loaded
SPLIT_NAMES = {"train": "training", "holdout": "validation", "val": "validation", "test": "test"}


def load_data(data: Settings) -> Panel:
    """The panel that the config's `data` section describes."""
    return load_panel(omit_keys(data, *MODEL_INPUT_KEYS))


def make_targets(settings: Settings) -> list[Target]:
    """The target to forecast at each horizon, then each auxiliary one at each, with its entry."""
    target = make_target(settings)
    if settings.get("balance") and len(target.horizons) > 1:
        raise TickercastError(
            "target.balance thins the rows by the classes of one horizon. Give one target.horizon."
        )
    if settings.get("balance") and not target.n_classes:
        raise TickercastError("target.balance needs classes: target=direction or target=bands.")
    auxiliary = check_setting(list[str], "target.auxiliary", settings.get("auxiliary", []))

    def make_auxiliary(name: str, horizon: int) -> Target:
        # A label that is known later than the target's would reach into the next split.
        entry = {"entry": target.entry} if "entry" in signature(TARGETS[name]).parameters else {}
        return make_target({"name": name, "horizon": horizon, **entry})

    return [
        target,
        *(make_target(settings, horizon) for horizon in target.horizons[1:]),
        *(make_auxiliary(name, horizon) for name in auxiliary for horizon in target.horizons),
    ]


def _read_inputs(raw: DiskMatrix, preprocessor: Preprocessor, rows: Ints | slice) -> Floats:
    return preprocessor.apply(raw[rows], overwrite=isinstance(raw, DiskMatrix))  # unless unpickled


class ForecastDataset:
    def __init__(self, config: RunConfig, panel: Panel, horizon_index: int = 0) -> None:
        """`target`, `labels` and `label_dates` are those of one horizon."""
        self.config = config
        self.panel = panel
        self.window = config.data.window
        self.targets = make_targets(config.target)
        self.target = self.targets[horizon_index]
        self.features = FeatureSet(config.features.columns, config.features.formulas)
        self._cached_inputs: tuple[Preprocessor, Inputs] | None = None

    @property
    def by_horizon(self) -> dict[int, ForecastDataset]:
        """This dataset, which must be that of the first horizon, and those of the others."""
        return {dataset.target.horizon: dataset for dataset in (self, *self._other_horizons)}

    @cached_property
    def _other_horizons(self) -> list[ForecastDataset]:
        indices = range(1, len(self.target.horizons))
        return [ForecastDataset(self.config, self.panel, index) for index in indices]

    @cached_property
    def usable(self) -> Mask:
        usable = find_forecastable_rows(self.panel, self.window)
        if not usable.any():
            raise TickercastError(
                f"No ticker in the universe has more than data.window={self.window} bars in a row; "
                f"the longest has {self.panel.position.max() + 1}. "
                "Give more data, or a smaller data.window."
            )
        return usable

    @cached_property
    def labels(self) -> Labels:
        return self.target.labels(self.panel)

    @cached_property
    def label_dates(self) -> Dates:
        """When each row's label becomes known; NaT if its segment ends before that."""
        bar_count = self.target.label_bars
        dates = np.roll(self.panel.dates, -bar_count)
        dates[self.panel.count_remaining_bars() < bar_count] = np.datetime64("NaT", "ns")
        return dates

    @cached_property
    def raw_features(self) -> tuple[Floats, list[str]]:
        """The matrix may be a DiskMatrix."""
        return self.features.open_matrix(self.panel)

    @cached_property
    def feature_names(self) -> list[str]:
        return self.raw_features[1]

    def find_forecast_rows(self, fold: Fold, split: str) -> Ints:
        """The rows of one split of a fold that can be forecast, whether or not they get a label."""
        label_dates = np.fmax(self.label_dates, self.panel.dates)
        if split in ("train", "holdout"):  # a model learns all horizons from the same rows
            for dataset in self._other_horizons:
                label_dates = np.fmax(label_dates, dataset.label_dates)
        return np.flatnonzero(fold.contains(split, self.panel, label_dates) & self.usable)

    def find_labelled_rows(self, fold: Fold, split: str) -> Ints:
        """The labelled rows of one split of a fold. They are the same for every model."""
        return self.drop_unlabelled(self.find_forecast_rows(fold, split))

    def drop_unlabelled(self, rows: Ints) -> Ints:
        return rows[np.isfinite(self.labels.actual[rows])]

    def require_rows(self, fold: Fold, split: str) -> Ints:
        rows = self.find_labelled_rows(fold, split)
        for horizon, dataset in reversed(self.by_horizon.items()):
            if not len(dataset.drop_unlabelled(rows)):
                left_out = [f"{n:,} {reason}" for reason, n in dataset.labels.left_out.items() if n]
                raise TickercastError(
                    f"There are no {SPLIT_NAMES[split]} rows {fold.periods[split]} for "
                    f"target={self.target.name} at horizon {horizon}"
                    + (f" (left out: {format_list(left_out)})" if left_out else "")
                    + ". Give more data, or change the split, target.horizon or data.window."
                )
        return rows

    def get_inputs(self, preprocessor: Preprocessor) -> Inputs:
        if not (self._cached_inputs and self._cached_inputs[0] is preprocessor):
            self.release_inputs()  # before allocating the new array
            raw: Any = (
                self.raw_features[0]
                if preprocessor.selected_columns
                else np.empty((len(self.panel), 0))
            )
            labels = self.labels
            arguments = preprocessor.names, self.window, labels.centre, labels.scale
            if isinstance(raw, DiskMatrix):
                source: Any = partial(_read_inputs, raw, preprocessor)
                self._cached_inputs = preprocessor, DeferredInputs(self.panel, source, *arguments)
                return self._cached_inputs[1]
            values = preprocessor.apply(raw, overwrite=self.features.is_cached(self.panel))
            inputs = Inputs(self.panel, values, *arguments)
            self._cached_inputs = preprocessor, inputs
            if self.features.is_cached(self.panel):
                self.release_raw_features()
        return self._cached_inputs[1]

    def release_inputs(self) -> None:
        if not (self._cached_inputs and self._cached_inputs[1].is_loaded):
            self._cached_inputs = None
            return
        values, self._cached_inputs = weakref.ref(self._cached_inputs[1].values), None
        # The reference cycles of Lightning's Trainer hold them until a full collection.
        if getattr(values(), "nbytes", 0) >= MIN_COLLECTED_BYTES:
            gc.collect()
            trim_heap()

    def release_raw_features(self) -> None:
        """They are read or computed again on demand, but their names are kept."""
        if raw := vars(self).pop("raw_features", None):
            self.feature_names = raw[1]

    def release_labels(self) -> None:
        """Those of every horizon. They are computed again on demand."""
        for dataset in self.by_horizon.values():
            for name in ("labels", "label_dates"):
                vars(dataset).pop(name, None)

    def build_examples(
        self,
        fold: Fold,
        seed: int,
        with_features: bool = True,
        preprocessor: Preprocessor | None = None,
    ) -> tuple[Examples, Preprocessor]:
        """What a model learns from in `fold`. Without a `preprocessor`, one is fitted to it."""
        train_rows, holdout = (self.require_rows(fold, split) for split in ("train", "holdout"))
        # Choices are made on the kind of row that the verdict is about.
        min_liquidity = self.config.build_scoring().min_liquidity
        val_rows = holdout[
            select_headline_rows(compute_liquidity(self.panel)[holdout], min_liquidity)
        ]
        if not with_features:
            preprocessor = Preprocessor.empty()
        elif preprocessor is None:
            transforms = self.config.features.transforms
            preprocessor = Preprocessor.fit(*self.raw_features, train_rows, transforms, seed)
        examples = Examples(
            self.get_inputs(preprocessor),
            self.targets,
            self._standardise_labels(np.append(train_rows, val_rows)),
            train_rows,
            val_rows,
            lambda bars: preprocessor.apply(self.features.compute_matrix(bars)[0]),
            self.config.data.batches,
        )
        return examples, preprocessor

    def _standardise_labels(self, rows: Ints) -> Floats:
        """Standardised labels [N, targets], NaN outside `rows` so that no model can read them."""
        labels = np.full((len(self.panel), len(self.targets)), np.nan, np.float32)
        datasets = list(self.by_horizon.values())
        for column, target in enumerate(self.targets):
            is_forecast = column < len(datasets)
            target_labels = datasets[column].labels if is_forecast else target.labels(self.panel)
            labels[rows, column] = target_labels.standardised()[rows]
        return labels
