"""From signals to target weights: fractions of capital, decided at a row's close."""

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints
from tickercast.market.panel import Panel

# In each strategy, a signal of NaN means that the row may not be traded.


def allocate_long_flat(signals: Floats, dates: Ints) -> Floats:
    """Allocate equal capital to each ticker, and hold it in cash unless the signal is positive."""
    return (signals > 0) / np.maximum(_count_tradable(signals, dates), 1)


def allocate_top_k(signals: Floats, dates: Ints, k: Ints | int) -> Floats:
    """Weight the `k` highest signals equally. Ties split their weight, whatever the row order."""
    position_count = np.minimum(k, _count_tradable(signals, dates))
    by_date = pd.Series(signals).groupby(dates)
    first, last = (by_date.rank(method=tie, ascending=False).to_numpy() for tie in ("min", "max"))
    fraction = np.clip((position_count - first + 1) / (last - first + 1), 0, 1)
    return np.nan_to_num(fraction) / np.maximum(position_count, 1)


def allocate_long_short(signals: Floats, dates: Ints, fraction: float) -> Floats:
    """Half of the capital long in the highest signals, and half short in the lowest."""
    k = _count_fraction(signals, dates, fraction)
    return (allocate_top_k(signals, dates, k) - allocate_top_k(-signals, dates, k)) / 2


def compute_excess_signals(signals: Floats, dates: Ints, fraction: float) -> Floats:
    """How far the top `fraction` of each date's signals exceed the next one; 0 for the others."""
    ranks = pd.Series(signals).groupby(dates).rank(method="first", ascending=False).to_numpy()
    is_next = ranks == _count_fraction(signals, dates, fraction) + 1
    thresholds = np.full(dates.max(initial=0) + 1, np.nan)
    thresholds[dates[is_next]] = signals[is_next]
    return np.fmax(signals - thresholds[dates], 0)


def compute_crossover_signal(panel: Panel, fast: int, slow: int) -> Floats:
    """1 while the fast average of closes is above the slow one, otherwise 0."""
    short, long = (panel.rolling(panel["close"], bars).mean().to_numpy() for bars in (fast, slow))
    return (short > long).astype(np.float64)


def _count_fraction(signals: Floats, dates: Ints, fraction: float) -> Ints:
    counts = np.floor(np.round(fraction * _count_tradable(signals, dates), 9))
    return np.maximum(1, counts).astype(int)


def _count_tradable(signals: Floats, dates: Ints) -> Ints:
    """Return, for each row, the number of rows of its date that have a signal."""
    return np.bincount(dates, ~np.isnan(signals)).astype(int)[dates]
