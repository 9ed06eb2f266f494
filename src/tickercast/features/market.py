"""The state of the whole universe on a row's date. Only members enter it."""

from dataclasses import dataclass

import numpy as np

from tickercast.features.bars import diff_prices
from tickercast.features.base import FEATURES, Columns, Feature, Lags
from tickercast.features.basic import MAX_MOVE, Moves, compute_activity, compute_range_surprise
from tickercast.market import measures
from tickercast.market.measures import average_by_date
from tickercast.market.panel import Panel


@FEATURES.register("market")
@dataclass
class Market(Feature):
    """The members' mean moves and ranges, how many rose, and how much their last moves differ."""

    periods: Lags = (1, 5, 22)
    cross_sectional = True

    @property
    def history(self) -> int:
        return Moves(self.periods).history

    def columns(self, panel: Panel) -> Columns:
        moves = dict(Moves((1, *self.periods)).columns(panel))
        for bars in self.periods:
            yield f"market_move_{bars}", average_by_date(panel, moves[f"move_{bars}"])
        yield (
            "market_breadth",
            average_by_date(panel, np.sign(diff_prices(panel, panel["close"]))),
        )
        deviation = np.abs(moves["move_1"] - average_by_date(panel, moves["move_1"]))
        yield "market_dispersion", average_by_date(panel, deviation)
        level = measures.compute_log_mean_range(panel, measures.MONTH)
        yield "market_range_level", average_by_date(panel, level)
        yield "market_range_1", average_by_date(panel, compute_range_surprise(panel))


@FEATURES.register("market_levels")
@dataclass
class MarketLevels(Feature):
    """How much the whole market has moved, and how its ranges and trading compare with its past."""

    periods: Lags = (1, 5, 22)
    cross_sectional = True

    @property
    def history(self) -> int:
        return max(*self.periods, measures.YEAR) + measures.HISTORY

    def columns(self, panel: Panel) -> Columns:
        volatility = measures.compute_trailing_volatility(panel)
        ticker_move = np.clip(measures.compute_log_return(panel) / volatility, -MAX_MOVE, MAX_MOVE)
        move = average_by_date(panel, ticker_move)
        for bars in self.periods:
            yield f"market_swing_{bars}", panel.compute_trailing_mean(np.abs(move), bars)
        day, month = (measures.compute_log_mean_range(panel, bars) for bars in (1, measures.MONTH))
        for bars in (5, measures.QUARTER, measures.YEAR):
            level = panel.compute_trailing_mean(day, bars) - month
            yield f"market_log_range_{bars}", average_by_date(panel, level)
        yield "market_activity", average_by_date(panel, compute_activity(panel))
        above_middle = np.log(panel["close"] ** 2 / (panel["high"] * panel["low"]))
        range_position = np.clip(above_middle / volatility, -MAX_MOVE, MAX_MOVE)
        yield "market_close_in_range", average_by_date(panel, range_position)
        yield "range_over_market", month - average_by_date(panel, month)
