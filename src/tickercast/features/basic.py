"""The default inputs: recent moves in units of volatility, and volatility itself."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from tickercast.arrays import Floats
from tickercast.features.base import FEATURES, Columns, Feature
from tickercast.market import measures
from tickercast.market.panel import Panel

MAX_MOVE = 8.0  # in volatilities, so that one bad tick cannot set a column's scale


@FEATURES.register("moves")
@dataclass
class Moves(Feature):
    """Log returns over `periods` and from the bar's open, high and low, in volatilities."""

    periods: tuple[PositiveInt, ...] = (1, 5, 22)

    @property
    def history(self) -> int:
        return max(measures.HISTORY, max(self.periods, default=0) + 1)

    def columns(self, panel: Panel) -> Columns:
        close, volatility = panel["close"], measures.compute_trailing_volatility(panel)

        def compute_move(origin: Floats, bars: int) -> Floats:
            move = close / origin  # the remaining steps work in place, to spare memory
            np.log(move, out=move)
            move /= volatility if bars == 1 else volatility * np.sqrt(bars)
            return np.clip(move, -MAX_MOVE, MAX_MOVE, out=move)

        for bars in dict.fromkeys(self.periods):
            yield f"move_{bars}", compute_move(panel.lag(close, bars), bars)
        for price in ("open", "high", "low"):
            yield f"move_from_{price}", compute_move(panel[price], 1)


@FEATURES.register("closes")
@dataclass
class Closes(Feature):
    """The last move in trailing volatilities, and the log of that volatility."""

    @property
    def history(self) -> int:
        return measures.HISTORY

    def columns(self, panel: Panel) -> Columns:
        volatility = measures.compute_trailing_volatility(panel)
        move = measures.compute_log_return(panel) / volatility
        yield "close_move", np.clip(move, -MAX_MOVE, MAX_MOVE)
        yield "close_volatility", np.log(volatility)


@FEATURES.register("ranges")
@dataclass
class Ranges(Feature):
    """The month's log range, and its differences from other periods and from volatility."""

    periods: tuple[PositiveInt, ...] = (1, 5, 66)

    @property
    def history(self) -> int:
        return max(measures.HISTORY, max(self.periods, default=0) + 1)

    def columns(self, panel: Panel) -> Columns:
        level = measures.compute_log_mean_range(panel, measures.MONTH)
        yield "range_level", level
        for bars in self.periods:
            yield f"range_{bars}", measures.compute_log_mean_range(panel, bars) - level
        yield "volatility_over_range", np.log(measures.compute_trailing_volatility(panel)) - level


@FEATURES.register("activity")
@dataclass
class Activity(Feature):
    """Log traded value against its own trailing mean."""

    period: PositiveInt = 22

    @property
    def history(self) -> int:
        return self.period

    def columns(self, panel: Panel) -> Columns:
        yield "activity", compute_activity(panel, self.period)


def compute_log_traded_value(panel: Panel) -> Floats:
    value = measures.compute_traded_value(panel)
    return np.log(np.where(value > 0, value, np.nan))


def compute_activity(panel: Panel, bars: int = measures.MONTH) -> Floats:
    level = compute_log_traded_value(panel)
    return level - panel.compute_trailing_mean(level, bars)


def compute_range_surprise(panel: Panel) -> Floats:
    """The last bar's log range against the month's."""
    return measures.compute_log_mean_range(panel, 1) - measures.compute_log_mean_range(
        panel, measures.MONTH
    )
