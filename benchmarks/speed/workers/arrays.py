"""The prepared arrays that every contender starts from."""

from dataclasses import dataclass

import numpy as np

WINDOW = 60


@dataclass(frozen=True)
class PreparedArrays:
    """Arrays over all bars, sorted by ticker and date, and sets of their row numbers."""

    values: np.ndarray  # [N, F] standardised features
    labels: np.ndarray  # standardised; 0 for the few bars that have none
    close: np.ndarray
    dates: np.ndarray
    ticker_ids: np.ndarray
    segment_ids: np.ndarray  # a gap in a ticker's bars starts a new series
    train_rows: np.ndarray
    scored_rows: np.ndarray  # the validation rows on which all contenders are scored
    test_rows: np.ndarray

    @classmethod
    def load(cls, path: str) -> "PreparedArrays":
        with np.load(path) as arrays:
            return cls(**arrays)

    def find_series(self, rows: np.ndarray) -> list[slice]:
        """For each segment, the bars from the first of `rows` to the one after the last."""
        chunks = np.split(rows, np.flatnonzero(np.diff(self.segment_ids[rows])) + 1)
        return [slice(chunk[0], chunk[-1] + 2) for chunk in chunks]

    def append_last_label(self) -> np.ndarray:
        """[N, 1 + F]. The peers forecast a series' next value, so a label goes one bar later."""
        return np.column_stack([np.roll(self.labels, 1), self.values])

    def build_peer_series(self, rows: np.ndarray, window: int = WINDOW) -> list[np.ndarray]:
        """Series that hold a window for each of `rows`, and its label."""
        bars = self.append_last_label()
        return [
            bars[row_slice.start - window + 1 : row_slice.stop]
            for row_slice in self.find_series(rows)
        ]

    def compute_loss(self, forecasts: np.ndarray, rows: np.ndarray) -> float:
        return float(np.mean((forecasts - self.labels[rows]) ** 2, dtype=np.float64))


def build_windows(bars: np.ndarray, rows: np.ndarray, length: int) -> np.ndarray:
    return bars[rows[:, None] + np.arange(1 - length, 1)]
