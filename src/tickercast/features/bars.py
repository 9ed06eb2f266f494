"""Functions common to the indicators: gap-free inputs, and TA-Lib applied per segment."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import talib

from tickercast.arrays import Floats, Mask
from tickercast.market import measures
from tickercast.market.panel import Panel

# Smaller relative differences are rounding errors, which change with the scale of the prices.
TIE_TOLERANCE = 1e-9
# An exponential average has converged when its initial value has this weight left.
RESIDUAL_WEIGHT = 1e-3


def map_segments(panel: Panel, indicator: Callable[..., Any], *inputs: Floats, bars: int) -> Floats:
    """Apply a single-output TA-Lib `indicator` of period `bars` to each segment.

    `inputs` may begin with NaN. Any later NaN propagates to the end of its segment.
    """
    result = np.empty(len(panel))
    for start, stop in zip(panel.starts.tolist(), panel.stops.tolist(), strict=True):
        result[start:stop] = indicator(*(values[start:stop] for values in inputs), bars)
    return result


def get_high_low_close(panel: Panel) -> tuple[Floats, Floats, Floats]:
    """Return high, low and close. A missing high or low is the extreme of open and close."""
    open_, high, low, close = (panel[price] for price in ("open", "high", "low", "close"))
    return (
        np.where(np.isnan(high), np.fmax(open_, close), high),
        np.where(np.isnan(low), np.fmin(open_, close), low),
        close,
    )


def adjust_volume(panel: Panel) -> Floats:
    """Return volume in adjusted shares, so that a split causes no jump."""
    return measures.compute_traded_value(panel) / panel["close"]


def diff_prices(panel: Panel, prices: Floats) -> Floats:
    """The difference from the previous bar, and exactly 0 where it is only rounding."""
    difference = prices - panel.lag(prices)
    return np.where(np.abs(difference) <= TIE_TOLERANCE * prices, 0.0, difference)


def find_idle_rows(panel: Panel, condition: Mask, bars: int) -> Mask:
    """Return the mask of rows with a full window of `bars` bars where `condition` never holds."""
    return map_segments(panel, talib.SUM, condition.astype(np.float64), bars=bars) == 0


def divide_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    """Return `numerator / denominator`, and 0 where `denominator` is 0."""
    return np.divide(numerator, denominator, out=numerator * 0.0, where=denominator != 0)


def count_ema_bars(bars: int) -> int:
    """Return the bars that an EMA needs to start from a simple mean and converge."""
    return bars + _count_decay_bars(2 / (bars + 1))


def count_wilder_bars(bars: int) -> int:
    """The same for Wilder's average of differences between neighbouring bars."""
    return 1 + bars + _count_decay_bars(1 / bars)


def _count_decay_bars(weight: float) -> int:
    return math.ceil(math.log(RESIDUAL_WEIGHT) / math.log1p(-weight))
