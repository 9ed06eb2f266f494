"""Volatility indicators, in percent."""

from dataclasses import dataclass

import numpy as np
import talib
from pydantic import PositiveFloat

from tickercast.features.bars import count_wilder_bars, get_high_low_close, map_segments
from tickercast.features.base import FEATURES, Columns, Feature, Period
from tickercast.market.panel import Panel


@FEATURES.register("bar_shape")
@dataclass
class BarShape(Feature):
    """The last bar's range against its close, and its move from open to close."""

    @property
    def history(self) -> int:
        return 1

    def columns(self, panel: Panel) -> Columns:
        yield "high_low_percent", 100 * (panel["high"] - panel["low"]) / panel["close"]
        yield "open_close_percent", 100 * (panel["close"] / panel["open"] - 1)


@FEATURES.register("bollinger")
@dataclass
class Bollinger(Feature):
    """How far each band lies above the close, and the upper band above the mean."""

    period: Period = 20
    deviations: PositiveFloat = 2.0

    @property
    def history(self) -> int:
        return self.period

    def columns(self, panel: Panel) -> Columns:
        close = panel["close"]
        mean = map_segments(panel, talib.SMA, close, bars=self.period)
        width = self.deviations * map_segments(panel, talib.STDDEV, close, bars=self.period)
        yield f"bollinger_upper_{self.period}", 100 * ((mean + width) / close - 1)
        yield f"bollinger_lower_{self.period}", 100 * ((mean - width) / close - 1)
        yield f"bollinger_width_{self.period}", 100 * width / mean


@FEATURES.register("atr")
@dataclass
class Atr(Feature):
    """Wilder's average true range against the close."""

    period: Period = 14

    @property
    def history(self) -> int:
        return count_wilder_bars(self.period)

    def columns(self, panel: Panel) -> Columns:
        average = map_segments(panel, talib.NATR, *get_high_low_close(panel), bars=self.period)
        yield f"atr_{self.period}", average


@FEATURES.register("ulcer")
@dataclass
class Ulcer(Feature):
    """The root mean square of each close's fall from its own trailing peak."""

    period: Period = 14

    @property
    def history(self) -> int:
        return 2 * self.period - 1

    def columns(self, panel: Panel) -> Columns:
        close = panel["close"]
        drawdown = 100 * (close / map_segments(panel, talib.MAX, close, bars=self.period) - 1)
        mean_square = map_segments(panel, talib.SMA, drawdown**2, bars=self.period)
        # A running sum can end a rounding error below zero.
        yield f"ulcer_{self.period}", np.sqrt(np.maximum(mean_square, 0))
