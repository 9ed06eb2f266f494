"""What a model is given: inputs to forecast from, and examples to learn from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tickercast.arrays import Floats, Ints, Mask
from tickercast.config.settings import Settings
from tickercast.datamodules.loss_tables import LossTable, build_loss_tables
from tickercast.market.panel import Panel
from tickercast.targets.base import Labels, Target


def find_forecastable_rows(panel: Panel, window: int) -> Mask:
    """Rows that every model must forecast: members with `window` returns since their last gap."""
    return panel["member"] & (panel.position >= window)


@dataclass(frozen=True)
class Inputs:
    """Arrays over all rows of `panel`. A forecast for a row may use none dated after it."""

    panel: Panel
    values: Floats  # [N, F] float32, finite
    names: list[str]
    window: int
    centre: Floats  # see Labels
    scale: Floats

    @property
    def is_loaded(self) -> bool:
        """Whether `values` is in memory."""
        return True

    def take_values(self, rows: Ints) -> Floats:
        """`values[rows]`, for `rows` of any shape."""
        return self.values.take(rows, axis=0)


class DeferredInputs(Inputs):
    """`values` is given as a function of rows, and computed for all rows only if it is read.

    A model that calls only `take_values` never holds the whole matrix.
    """

    _source: Any

    @property
    def is_loaded(self) -> bool:
        return not callable(self._source)

    @property
    def values(self) -> Floats:
        if not self.is_loaded:
            vars(self)["_source"] = self._source(slice(None))
        return self._source

    @values.setter
    def values(self, source: Floats | Callable[[Ints | slice], Floats]) -> None:
        vars(self)["_source"] = source

    def take_values(self, rows: Ints) -> Floats:
        if self.is_loaded:
            return super().take_values(rows)
        return self._source(rows.ravel()).reshape(*rows.shape, len(self.names))


@dataclass(frozen=True)
class Examples:
    """One fold's training data. It holds no label but those of its two sets of rows."""

    inputs: Inputs
    targets: list[Target]  # the one to forecast at each horizon, then any that only help training
    labels: Floats  # [N, len(targets)] float32: standardised values or class indices, else NaN
    train_rows: Ints  # ascending, like all row indices
    val_rows: Ints  # for early stopping and other choices
    featurise: Callable[[Panel], Floats]  # what `inputs.values` would be for other bars
    batches: Settings = field(default_factory=dict)  # the config's `data.batches`

    @cached_property
    def loss_tables(self) -> dict[str, LossTable]:
        """For learning curves, by split. The members of an ensemble share them."""
        centre, scale = self.inputs.centre, self.inputs.scale
        labels = Labels(centre + scale * self.labels[:, 0], centre, scale)
        return build_loss_tables(
            self.targets[0], self.inputs.panel, labels, self.train_rows, self.val_rows
        )

    def balance_classes(self, rng: np.random.Generator) -> tuple[Examples, Floats]:
        """Examples with the classes equally common, and the fraction of each class that was kept.

        Early stopping has to see the same mix, so its rows are undersampled at the same rates.
        """
        classes = self.labels[:, 0]
        counts = np.bincount(
            classes[self.train_rows].astype(int), minlength=self.targets[0].n_classes
        )
        keep_fractions = np.minimum(1, counts[counts > 0].min() / np.maximum(counts, 1))

        def undersample_rows(rows: Ints) -> Ints:
            groups = [rng.permutation(rows[classes[rows] == k]) for k in range(len(keep_fractions))]
            sizes = np.ceil(np.round(keep_fractions * list(map(len, groups)), 6)).astype(int)
            return np.sort(np.concatenate([g[:n] for g, n in zip(groups, sizes, strict=True)]))

        train_rows, val_rows = undersample_rows(self.train_rows), undersample_rows(self.val_rows)
        return replace(self, train_rows=train_rows, val_rows=val_rows), keep_fractions
