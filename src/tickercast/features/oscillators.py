"""Bounded indicators of momentum. Each is at its midpoint when nothing moved in its period."""

from dataclasses import dataclass

import numpy as np
import talib

from tickercast.arrays import Floats
from tickercast.features.bars import (
    TIE_TOLERANCE,
    count_wilder_bars,
    diff_prices,
    divide_or_zero,
    find_idle_rows,
    get_high_low_close,
    map_segments,
)
from tickercast.features.base import FEATURES, Columns, Feature, Period
from tickercast.market.panel import Panel


@FEATURES.register("rsi")
@dataclass
class Rsi(Feature):
    """Wilder's relative strength index: gains in percent of gains and losses."""

    period: Period = 14

    @property
    def history(self) -> int:
        return count_wilder_bars(self.period)

    def columns(self, panel: Panel) -> Columns:
        rsi = map_segments(panel, talib.RSI, panel["close"], bars=self.period)
        # On flat prices gains and losses fade alike, and their ratio would never be forgotten.
        flat = find_idle_rows(panel, diff_prices(panel, panel["close"]) != 0, self.period)
        yield f"rsi_{self.period}", np.where(flat, 50.0, rsi)


@FEATURES.register("stochastic")
@dataclass
class Stochastic(Feature):
    """%K, the close's position from the period's low (0) to its high (100), and its mean %D."""

    period: Period = 5
    smoothing: Period = 3

    @property
    def history(self) -> int:
        return self.period + self.smoothing - 1

    def columns(self, panel: Panel) -> Columns:
        position = _compute_range_position(panel, self.period)
        smoothed = map_segments(panel, talib.SMA, position, bars=self.smoothing)
        yield f"stochastic_k_{self.period}", position
        yield f"stochastic_d_{self.period}", smoothed


@FEATURES.register("williams_r")
@dataclass
class WilliamsR(Feature):
    """The close's position from the period's low (-100) to its high (0)."""

    period: Period = 14

    @property
    def history(self) -> int:
        return self.period

    def columns(self, panel: Panel) -> Columns:
        yield f"williams_r_{self.period}", _compute_range_position(panel, self.period) - 100


def _compute_range_position(panel: Panel, bars: int) -> Floats:
    # TA-Lib's own oscillators put a flat period at the top or bottom of its range.
    high, low, close = get_high_low_close(panel)
    top = map_segments(panel, talib.MAX, high, bars=bars)
    bottom = map_segments(panel, talib.MIN, low, bars=bars)
    position = 100 * divide_or_zero(close - bottom, top - bottom)
    return np.where(top - bottom <= TIE_TOLERANCE * close, 50.0, position)
