"""Ranges, traded value and the price, relative to their trailing levels."""

from dataclasses import dataclass

import numpy as np

from tickercast.features.base import FEATURES, Columns, Feature, Periods
from tickercast.features.basic import compute_activity, compute_log_traded_value
from tickercast.features.sessions import compute_session_moves
from tickercast.market import measures
from tickercast.market.measures import MONTH, QUARTER, VOLATILITY_FLOOR, YEAR
from tickercast.market.panel import Panel


@FEATURES.register("levels")
@dataclass
class Levels(Feature):
    """Means of log traded value and of log ranges, which resist outliers better than ranges."""

    periods: Periods = (3, 10, MONTH, QUARTER)

    @property
    def history(self) -> int:
        return max(*self.periods, YEAR) + measures.HISTORY

    def columns(self, panel: Panel) -> Columns:
        mean = panel.compute_trailing_mean
        day, month = (measures.compute_log_mean_range(panel, bars) for bars in (1, MONTH))
        traded = compute_log_traded_value(panel)
        year_mean = mean(traded, YEAR)
        for bars in self.periods:
            yield f"log_range_{bars}", mean(day, bars) - month
            yield f"traded_{bars}", mean(traded, bars) - year_mean
        yield "log_range_year", mean(day, YEAR) - month
        for bars in (1, 2):
            yield f"range_lag_{bars}", panel.lag(day, bars) - month
        yield "activity_lag_1", panel.lag(compute_activity(panel))
        yield "range_unsteadiness", mean(np.abs(day - panel.lag(day)), QUARTER)
        gap = np.abs(compute_session_moves(panel)[0])
        yield "gap", gap
        for name, sizes, bars in (
            ("gaps", gap * measures.compute_trailing_volatility(panel), QUARTER),
            ("year_of_moves", np.abs(measures.compute_log_return(panel)), YEAR),
        ):
            yield f"{name}_over_range", np.log(VOLATILITY_FLOOR + mean(sizes, bars)) - month


@FEATURES.register("extremes")
@dataclass
class Extremes(Feature):
    """How far the close is from the highest high and the lowest low, in trailing volatilities."""

    periods: Periods = (5, MONTH, YEAR)

    @property
    def history(self) -> int:
        return max(*self.periods, measures.HISTORY)

    def columns(self, panel: Panel) -> Columns:
        close, volatility = panel["close"], measures.compute_trailing_volatility(panel)
        for bars in self.periods:
            high = panel.rolling(np.fmax(panel["high"], close), bars, 1).max().to_numpy()
            low = panel.rolling(np.fmin(panel["low"], close), bars, 1).min().to_numpy()
            # The logarithm tells a close at the extreme from one just off it.
            yield f"below_high_{bars}", np.log1p(np.log(high / close) / volatility)
            yield f"above_low_{bars}", np.log1p(np.log(close / low) / volatility)
