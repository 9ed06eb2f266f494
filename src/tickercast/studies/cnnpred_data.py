"""The inputs, splits and labels of the CNNpred study's models."""

import numpy as np

from tickercast.arrays import Floats, Ints
from tickercast.market.cnnpred import EMAS
from tickercast.market.panel import Panel
from tickercast.studies.base import Outcome, build_table, gather_windows, split_rows

CLIPPING_FLAW = "Outliers are clipped at limits that come from all days, test days included."


def restore_features(panel: Panel) -> Floats:
    """[N, 82]: the close, then the files' other columns, with EMAs as prices and gaps as 0.

    The reader stores the market's own return twice, so `mom` is left out.
    """
    close = panel["close"]
    columns = [
        close / (1 + panel[name]) if name in EMAS else panel[name]
        for name in panel.extras
        if name != "mom"
    ]
    return np.nan_to_num(np.column_stack([close, *columns]))


def clip_outliers(values: Floats) -> Floats:
    """Each column within 1.5 interquartile ranges of its quartiles over all rows."""
    lower, upper = np.quantile(values, [0.25, 0.75], axis=0)
    return np.clip(values, lower - 1.5 * (upper - lower), upper + 1.5 * (upper - lower))


def split_target_rows(panel: Panel, window: int) -> list[Ints]:
    """The rows that follow a whole window: those in the first 80% of the days, and the rest."""
    return split_rows(np.arange(window, len(panel)), int(0.8 * len(panel)) - window)


def gather_scrambled_windows(values: Floats, target_rows: Ints, window: int) -> Floats:
    """The windows [n, T, F] before `target_rows`, reshaped to [F, T] instead of transposed."""
    windows = gather_windows(values.astype(np.float32), target_rows - 1, window)
    return windows.reshape(len(target_rows), -1, window).mT


def label_rises(panel: Panel, target_rows: Ints) -> Ints:
    """1 where the close is above the one before, else 0."""
    return (panel["close"][target_rows] > panel["close"][target_rows - 1]).astype(np.int64)


def build_direction_outcome(
    panel: Panel, target_rows: Ints, forecast: Ints, details: dict[str, float]
) -> Outcome:
    actual = label_rises(panel, target_rows)
    table = build_table(panel, target_rows, actual, forecast.astype(np.int64), np.ones_like(actual))
    return Outcome(table, "always up", 2, details)
