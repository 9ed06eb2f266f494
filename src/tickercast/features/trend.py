"""Indicators of where prices are heading. Distances are in percent of the close."""

from dataclasses import dataclass
from itertools import combinations
from typing import Annotated, Literal

import numpy as np
import talib
from pydantic import Field

from tickercast.arrays import Floats
from tickercast.errors import TickercastError
from tickercast.features.bars import (
    TIE_TOLERANCE,
    count_ema_bars,
    count_wilder_bars,
    diff_prices,
    divide_or_zero,
    find_idle_rows,
    get_high_low_close,
    map_segments,
)
from tickercast.features.base import FEATURES, Columns, Feature, Lags, Period, Periods
from tickercast.market.panel import Panel

type MacdOutput = Literal["line", "histogram", "histogram_change"]
type AdxOutput = Literal["adx", "di_balance", "plus_di", "minus_di"]


@FEATURES.register("returns")
@dataclass
class Returns(Feature):
    """100 (C / earlier C - 1), also called the rate of change."""

    periods: Lags = (1,)

    @property
    def history(self) -> int:
        return max(self.periods) + 1

    def columns(self, panel: Panel) -> Columns:
        for bars in self.periods:
            yield f"return_{bars}", map_segments(panel, talib.ROC, panel["close"], bars=bars)


@FEATURES.register("sma_gaps")
@dataclass
class SmaGaps(Feature):
    """How far simple moving averages lie above the close, and those of `pairs` above each other."""

    periods: Periods = (5, 8, 13)
    pairs: tuple[Period, ...] = ()

    @property
    def history(self) -> int:
        return max(self.periods + self.pairs)

    def columns(self, panel: Panel) -> Columns:
        close, periods = panel["close"], {*self.periods, *self.pairs}
        means = {bars: map_segments(panel, talib.SMA, close, bars=bars) for bars in periods}
        for bars in self.periods:
            yield f"sma_gap_{bars}", 100 * (means[bars] / close - 1)
        for short, long in combinations(sorted(self.pairs), 2):
            yield f"sma_{short}_over_{long}", 100 * (means[short] / means[long] - 1)


@FEATURES.register("ema_gaps")
@dataclass
class EmaGaps(Feature):
    """How far exponential moving averages lie above the close."""

    periods: Periods = (20, 50)

    @property
    def history(self) -> int:
        return count_ema_bars(max(self.periods))

    def columns(self, panel: Panel) -> Columns:
        close = panel["close"]
        for bars in self.periods:
            mean = map_segments(panel, talib.EMA, close, bars=bars)
            yield f"ema_gap_{bars}", 100 * (mean / close - 1)


@FEATURES.register("macd")
@dataclass
class Macd(Feature):
    """The fast EMA less the slow one, its distance from its own EMA, and the change in that."""

    fast: Period = 12
    slow: Period = 26
    signal: Period = 9
    outputs: Annotated[tuple[MacdOutput, ...], Field(min_length=1)] = (
        "line",
        "histogram",
        "histogram_change",
    )

    def __post_init__(self) -> None:
        if self.fast >= self.slow:
            raise TickercastError(f"macd.fast={self.fast} must be below macd.slow={self.slow}.")

    @property
    def history(self) -> int:
        # The two averages converge concurrently, so the slower one decides.
        return count_ema_bars(max(self.slow, self.signal)) + min(self.slow, self.signal)

    def columns(self, panel: Panel) -> Columns:
        # talib.MACD starts its fast average late, so that it is not the EMA of its period.
        close = panel["close"]
        fast, slow = (map_segments(panel, talib.EMA, close, bars=n) for n in (self.fast, self.slow))
        line = fast - slow
        histogram = line - map_segments(panel, talib.EMA, line, bars=self.signal)
        outputs = {
            "line": line,
            "histogram": histogram,
            "histogram_change": histogram - panel.lag(histogram),
        }
        for name in self.outputs:
            yield f"macd_{name}", 100 * outputs[name] / close


@FEATURES.register("adx")
@dataclass
class Adx(Feature):
    """Wilder's directional movement: the strength of a trend, and which side drives it."""

    period: Period = 14
    outputs: Annotated[tuple[AdxOutput, ...], Field(min_length=1)] = (
        "adx",
        "di_balance",
        "plus_di",
        "minus_di",
    )

    @property
    def history(self) -> int:
        # An average of averages converges about a third more slowly.
        return count_wilder_bars(self.period) * 4 // 3 + self.period

    def columns(self, panel: Panel) -> Columns:
        # talib.ADX lets rounding settle a bar that extends equally far up and down, which makes
        # it depend on the scale of the prices. By definition neither side scores.
        high, low, close = get_high_low_close(panel)
        up, down = diff_prices(panel, high), -diff_prices(panel, low)
        rise = np.maximum(up, 0) * (up - down > TIE_TOLERANCE * close)
        fall = np.maximum(down, 0) * (down - up > TIE_TOLERANCE * close)
        flat = find_idle_rows(panel, rise + fall > 0, self.period)
        true_range = map_segments(panel, talib.ATR, high, low, close, bars=self.period)
        means = (map_segments(panel, talib.RMA, move, bars=self.period) for move in (rise, fall))
        plus, minus = (100 * divide_or_zero(mean, true_range) * ~flat for mean in means)
        balance = 100 * divide_or_zero(plus - minus, plus + minus)
        adx = map_segments(panel, talib.RMA, np.abs(balance), bars=self.period)
        outputs = {"adx": adx, "di_balance": balance, "plus_di": plus, "minus_di": minus}
        for name in self.outputs:
            yield f"{name}_{self.period}", outputs[name]


@FEATURES.register("price_slopes")
@dataclass
class PriceSlopes(Feature):
    """Least-squares slopes of the close, per bar."""

    periods: Periods = (5, 8, 13, 20, 35, 50)

    @property
    def history(self) -> int:
        return max(self.periods)

    def columns(self, panel: Panel) -> Columns:
        for bars in self.periods:
            yield f"price_slope_{bars}", 100 * compute_price_slope(panel, bars)


def compute_price_slope(panel: Panel, bars: int) -> Floats:
    """Return the least-squares slope of the close over `bars` bars, as a fraction of the close."""
    return map_segments(panel, talib.LINEARREG_SLOPE, panel["close"], bars=bars) / panel["close"]
