"""The steps of a fitted transform. Each is a dataclass of arrays, stored by kind and field name."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Protocol

import numpy as np
lazy from sklearn.preprocessing import SplineTransformer

from tickercast.arrays import Floats, Ints
from tickercast.features.standardiser import Standardiser
from tickercast.storage.files import write_atomically


class Step(Protocol):
    """Maps each row by itself."""

    def transform(self, values: Floats) -> Floats: ...


@dataclass
class Limits:
    """Clips to Tukey's fences, if asked, and fixes the columns that were constant in training."""

    low: Floats
    high: Floats

    @classmethod
    def fit(cls, values: Floats, iqrs: float | None) -> Limits:
        low, high = np.full(values.shape[1], -np.inf), np.full(values.shape[1], np.inf)
        for index, column in enumerate(values.T):
            finite = column[~np.isnan(column)]
            if not len(finite) or finite.min() == finite.max():
                # The model has seen no other value.
                low[index] = high[index] = finite.mean() if len(finite) else 0
            elif iqrs:
                first, third = np.quantile(finite, [0.25, 0.75])
                if margin := iqrs * (third - first):  # 0 would erase a column of rare events
                    low[index], high[index] = first - margin, third + margin
        return cls(low, high)

    def transform(self, values: Floats) -> Floats:
        return np.where(self.low == self.high, self.low, np.clip(values, self.low, self.high))


@dataclass
class SignedLog:
    def transform(self, values: Floats) -> Floats:
        return np.sign(values) * np.log1p(np.abs(values))


@dataclass
class ConstantImputer:
    fill_values: Floats

    def transform(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), self.fill_values, values)


@dataclass
class RegressionImputer:
    """Starts missing values at `fill_values` and applies R linear regressions in turn.

    The results are clipped to the training range, `low` to `high`.
    """

    fill_values: Floats
    column_indices: Ints  # [R], the column that each regression predicts
    weights: Floats  # [R, F]
    intercepts: Floats  # [R]
    low: Floats
    high: Floats

    def transform(self, values: Floats) -> Floats:
        missing = np.isnan(values)
        filled = np.where(missing, self.fill_values, values)
        regressions = zip(self.column_indices, self.weights, self.intercepts, strict=True)
        for column, weights, intercept in regressions:
            rows = missing[:, column]
            filled[rows, column] = filled[rows] @ weights + intercept
        return np.where(missing, np.clip(filled, self.low, self.high), values)


@dataclass
class Bins:
    """Replaces each column by one-hot quantile bins. A column without edges is unchanged."""

    edges: Floats  # [F, E], ascending and padded with NaN

    @classmethod
    def from_edges(cls, edges_by_column: list[Floats]) -> Bins:
        edges = np.full((len(edges_by_column), max(map(len, edges_by_column))), np.nan)
        for row, column_edges in zip(edges, edges_by_column, strict=True):
            row[: len(column_edges)] = column_edges
        return cls(edges)

    def get_output_names(self, input_names: list[str]) -> list[str]:
        blocks = self._expand_columns(np.zeros((1, len(input_names))))
        return [
            f"{name}_part_{index + 1}" if block.shape[1] > 1 else name
            for name, block in zip(input_names, blocks, strict=True)
            for index in range(block.shape[1])
        ]

    def transform(self, values: Floats) -> Floats:
        return np.hstack(list(self._expand_columns(values)))

    def _expand_columns(self, values: Floats) -> Iterator[Floats]:
        for padded_edges, column in zip(self.edges, values.T, strict=True):
            edges = padded_edges[~np.isnan(padded_edges)]
            yield self._expand_column(column, edges) if len(edges) else column[:, None]

    def _expand_column(self, column: Floats, edges: Floats) -> Floats:
        return np.eye(len(edges) - 1)[np.searchsorted(edges[1:-1], column, side="right")]


class Splines(Bins):
    """Cubic B-splines with `edges` as knots, constant beyond the outer ones."""

    def _expand_column(self, column: Floats, edges: Floats) -> Floats:
        knots = edges[:, None]
        splines = SplineTransformer(degree=3, knots=knots, extrapolation="constant")
        return splines.fit(knots).transform(column[:, None])


@dataclass
class Scaler:
    centre: Floats
    factor: Floats

    def transform(self, values: Floats) -> Floats:
        return (values - self.centre) * self.factor


@dataclass
class Projection:
    mean: Floats
    components: Floats  # [K, F]

    def transform(self, values: Floats) -> Floats:
        return (values - self.mean) @ self.components.T


# The kinds, and the field names of their classes, are keys in stored runs.
STEP_TYPES: dict[str, type] = {
    "limits": Limits,
    "signed_log": SignedLog,
    "constant_imputer": ConstantImputer,
    "regression_imputer": RegressionImputer,
    "bins": Bins,
    "splines": Splines,
    "standardiser": Standardiser,
    "scaler": Scaler,
    "projection": Projection,
}


def save_steps(steps: list[Step], path: Path) -> None:
    kind_by_type = {step_type: kind for kind, step_type in STEP_TYPES.items()}
    arrays = {
        f"{index}.{field}": array
        for index, step in enumerate(steps)
        for field, array in vars(step).items()
    }
    with write_atomically(path) as partial:
        np.savez_compressed(partial, kinds=[kind_by_type[type(step)] for step in steps], **arrays)


def load_steps(path: Path) -> list[Step]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        step_types = [STEP_TYPES[kind] for kind in arrays["kinds"]]
        return [
            step_type(*(arrays[f"{index}.{field.name}"] for field in fields(step_type)))
            for index, step_type in enumerate(step_types)
        ]
