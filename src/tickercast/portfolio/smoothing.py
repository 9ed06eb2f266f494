"""An exponential average of signals with a finite memory, so that `predict` can repeat it."""

import math

import numpy as np

from tickercast.arrays import Floats
from tickercast.market.panel import Panel

HALF_LIVES = 4  # older signals would have a sixteenth of the total weight


def count_smoothing_bars(half_life: float) -> int:
    """How many bars' signals the average has, the current one included."""
    return 1 + math.floor(HALF_LIVES * half_life)


def smooth_signals(bars: Panel, signals: Floats, half_life: float) -> Floats:
    """Average within each segment of `bars`. A NaN signal counts as 0, and stays NaN."""
    if (bar_count := count_smoothing_bars(half_life)) == 1:
        return signals
    decay = 0.5 ** (1 / half_life)
    kernel, padding = (1 - decay) * decay ** np.arange(bar_count), np.zeros(bar_count - 1)
    smoothed = np.nan_to_num(signals)
    for start, stop in zip(bars.starts.tolist(), bars.stops.tolist(), strict=False):
        padded = np.concatenate([padding, smoothed[start:stop]])
        smoothed[start:stop] = np.convolve(padded, kernel, "valid")
    return np.where(np.isnan(signals), np.nan, smoothed)
