"""Base class of models that treat each row as one sample, pooled over all tickers."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from tickercast.arrays import Floats, Ints
from tickercast.classical.base import clip_labels, subsample_rows
from tickercast.datamodules.examples import Examples, Inputs
from tickercast.model import FitOptions, Forecast, Model
from tickercast.storage.files import write_atomically
from tickercast.targets.base import Target, floor_probabilities

ARRAYS_FILE = "model.npz"
BLOCK_ROWS = 32_768  # forecast at a time, so that memory does not grow with rows times lags
FAST_DEV_RUN_ROWS = 2_000  # training rows under trainer.fast_dev_run


class Table(NamedTuple):
    values: Floats  # [n, lags * F] float32, the newest bar first
    labels: Floats  # [n]
    names: list[str]


@dataclass
class TabularModel(Model):
    """A subclass stores all of its fitted state in `arrays`."""

    target: Target
    lags: Annotated[int, Field(ge=1, le=1000)]
    max_rows: PositiveInt | None

    def __post_init__(self) -> None:
        self.history = self.lookback = self.lags
        self.arrays: dict[str, Any] = {}

    @abstractmethod
    def learn(self, train: Table, val: Table, seed: int) -> dict[str, Any]:
        """Fill `arrays`, and return a summary of the fit."""

    @abstractmethod
    def predict(self, values: Floats) -> Floats:
        """Values [n], or probabilities [n, K]."""

    def prepare(self) -> None:
        """Build from `arrays` the objects that `predict` needs."""

    def fit(self, examples: Examples, options: FitOptions) -> dict[str, Any]:
        inputs = examples.inputs
        max_row_count = FAST_DEV_RUN_ROWS if options.trainer.get("fast_dev_run") else self.max_rows
        lag_names = [f"{name}[-{lag}]" for lag in range(1, self.lags) for name in inputs.names]

        def build_table(rows: Ints) -> Table:
            labels = clip_labels(examples, rows)
            return Table(self._gather_lags(inputs, rows), labels, [*inputs.names, *lag_names])

        train_rows, val_rows = (
            subsample_rows(rows, max_row_count, options.seed)
            for rows in (examples.train_rows, examples.val_rows)
        )
        # No name here refers to a table, so `learn` can free it.
        summary = self.learn(build_table(train_rows), build_table(val_rows), options.seed)
        self.prepare()
        return {"rows_used": len(train_rows)} | summary

    def forecast(self, inputs: Inputs, rows: Ints) -> Forecast:
        blocks = np.split(rows, range(BLOCK_ROWS, len(rows), BLOCK_ROWS))
        values = np.concatenate(
            [self.predict(self._gather_lags(inputs, block)) for block in blocks]
        )
        return Forecast(floor_probabilities(values) if self.target.n_classes else values)

    def save(self, folder: Path) -> None:
        with write_atomically(folder / ARRAYS_FILE) as partial:
            np.savez_compressed(partial, **self.arrays)

    def load(self, folder: Path) -> None:
        with np.load(folder / ARRAYS_FILE, allow_pickle=False) as saved:
            self.arrays = dict(saved)
        self.prepare()

    def _gather_lags(self, inputs: Inputs, rows: Ints) -> Floats:
        """Return [n, lags * F]. Lags before the start of a segment repeat its first bar."""
        offsets = np.minimum(np.arange(self.lags), inputs.panel.position[rows, None])
        return inputs.take_values(rows[:, None] - offsets).reshape(len(rows), -1)


def normalise_importances(names: list[str], amounts: Floats) -> dict[str, float]:
    """Return each column's fraction of the total of `amounts`, largest first."""
    fractions = amounts / (amounts.sum() or 1)
    return {names[i]: round(float(fractions[i]), 4) for i in np.argsort(-fractions, kind="stable")}
