"""Indicators that weigh price moves by volume.

A bar of unknown volume counts as volume 0. A period of only such bars gives NaN.
"""

from dataclasses import dataclass

import numpy as np
import talib
from pydantic import NonNegativeFloat

from tickercast.arrays import Floats
from tickercast.features.bars import (
    TIE_TOLERANCE,
    adjust_volume,
    diff_prices,
    divide_or_zero,
    find_idle_rows,
    get_high_low_close,
    map_segments,
)
from tickercast.features.base import FEATURES, Columns, Feature, Period, Periods
from tickercast.features.trend import compute_price_slope
from tickercast.market.panel import Panel


@FEATURES.register("mfi")
@dataclass
class Mfi(Feature):
    """Money traded on rising bars, in percent of that on rising and falling bars."""

    period: Period = 14

    @property
    def history(self) -> int:
        return self.period + 1

    def columns(self, panel: Panel) -> Columns:
        high, low, close = get_high_low_close(panel)
        volume = adjust_volume(panel)
        traded = np.nan_to_num(volume)
        index = map_segments(panel, talib.MFI, high, low, close, traded, bars=self.period)
        # TA-Lib reads a period without any flow as pure selling.
        has_flow = traded * diff_prices(panel, high + low + close) != 0
        index[find_idle_rows(panel, has_flow, self.period)] = 50
        index[find_idle_rows(panel, np.isfinite(volume), self.period)] = np.nan
        yield f"mfi_{self.period}", index


@FEATURES.register("obv_slopes")
@dataclass
class ObvSlopes(Feature):
    """Least-squares slopes of on-balance volume, in units of the period's mean volume."""

    periods: Periods = (5, 8, 13)

    @property
    def history(self) -> int:
        return max(self.periods)

    def columns(self, panel: Panel) -> Columns:
        for bars, slope in _compute_obv_slopes(panel, self.periods).items():
            yield f"obv_slope_{bars}", slope


@FEATURES.register("obv_divergence")
@dataclass
class ObvDivergence(Feature):
    """Whether volume confirms the price's slope. An OBV slope within `flat` of 0 does not.

    0: both fall. 1: only the price rises. 2: the price does not rise, and OBV does not fall.
    3: both rise.
    """

    periods: Periods = (5, 8, 13)
    flat: NonNegativeFloat = 0.05

    @property
    def history(self) -> int:
        return max(self.periods)

    def columns(self, panel: Panel) -> Columns:
        flat = self.flat + TIE_TOLERANCE
        for bars, slope in _compute_obv_slopes(panel, self.periods).items():
            rising = compute_price_slope(panel, bars) > TIE_TOLERANCE
            category = np.where(rising, 1 + 2 * (slope > flat), 2 * (slope >= -flat))
            yield f"obv_divergence_{bars}", np.where(np.isnan(slope), np.nan, category)


def _compute_obv_slopes(panel: Panel, periods: Periods) -> dict[int, Floats]:
    """The level of OBV depends on where the data begins; its slope and the mean volume do not."""
    volume = adjust_volume(panel)
    traded = np.nan_to_num(volume)
    signed = traded * np.sign(np.nan_to_num(diff_prices(panel, panel["close"])))
    slopes = {}
    for bars in periods:
        slope = map_segments(panel, _compute_cumsum_slope, signed, bars=bars)
        slopes[bars] = divide_or_zero(slope, panel.compute_trailing_mean(volume, bars))
    return slopes


def _compute_cumsum_slope(steps: Floats, bars: int) -> Floats:
    # Unlike talib.OBV, these signs treat closes that differ by rounding error as equal.
    return talib.LINEARREG_SLOPE(np.cumsum(steps), bars)
