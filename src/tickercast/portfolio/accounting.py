"""Returns and trades of weights that are held from one fill to the next."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tickercast.arrays import Floats, Ints, Mask
from tickercast.market.panel import Panel
from tickercast.portfolio.grid import Grid

MIN_TRADE = 1e-14  # as a fraction of capital; less is the rounding error of a held position


class Prices(NamedTuple):
    """Arrays over the rows of a panel."""

    entry: Floats  # at which the bar's trades are made
    close: Floats


class LegReturns(NamedTuple):
    early: Floats  # from the previous close to the bar's trade
    late: Floats  # from the trade to its close


@dataclass(frozen=True)
class Ledger:
    """All amounts are fractions of capital, before costs."""

    growth: Floats  # by date: capital over that of the close before
    turnover: Floats  # by date: money bought and sold
    exposure: Floats  # by date: longs plus shorts
    short_exposure: Floats  # by date: shorts at the close
    trade_bars: Ints  # the bar of each trade
    trades: Floats  # positive for a purchase
    leg_weights: tuple[Floats, Floats]  # by bar: held before and after its trade
    closing_weights: Floats  # by row of the grid

    def compute_equity(self, costs: Floats | float = 0.0) -> Floats:
        """Return equity at each close, from an initial 1, after each date's `costs`."""
        return np.cumprod(self.growth * np.maximum(1 - costs, 0))


def compute_leg_returns(bars: Panel, prices: Prices) -> LegReturns:
    early_returns = prices.entry / get_previous_values(bars, prices.close, np.nan) - 1
    return LegReturns(np.nan_to_num(early_returns), prices.close / prices.entry - 1)


def book_weights(
    grid: Grid, weights: Floats, early_returns: Floats, late_returns: Floats
) -> Ledger:
    """The ledger of `weights`, which hold just after each row's fill. The arrays cover `grid`.

    A delisted ticker is sold at its last close; the final holdings are valued, not sold.
    """
    bars = grid.bars
    late_growth, at_close = _compound_leg(grid, weights, late_returns)
    held = np.roll(at_close, 1)
    early_growth, at_trade = _compound_leg(grid, held, early_returns)
    changes = (weights - at_trade)[grid.bar_rows]
    traded = np.flatnonzero(np.abs(changes) > MIN_TRADE)
    delisted = bars.last_rows[bars.date_ids[bars.last_rows] < grid.date_count - 1]
    trade_bars = np.append(traded, delisted)
    trades = np.append(changes[traded], -at_close[grid.bar_rows[delisted]])
    return Ledger(
        growth=(early_growth * late_growth)[:-1],
        turnover=np.bincount(bars.date_ids[trade_bars], np.abs(trades), grid.date_count) * 1.0,
        exposure=grid.sum_by_date(np.abs(weights))[:-1],
        short_exposure=grid.sum_by_date(np.maximum(-at_close, 0))[:-1],
        trade_bars=trade_bars,
        trades=trades,
        leg_weights=(held[grid.bar_rows], weights[grid.bar_rows]),
        closing_weights=at_close,
    )


def simulate_buy_and_hold(bars: Panel, tradable: Mask, prices: Prices) -> Floats:
    """Return the equity of equal holdings in the first tradable date's tickers, not rebalanced."""
    first = bars.date_ids[tradable].min(initial=len(bars.calendar))
    ordered = (tradable & (bars.date_ids == first)).astype(np.float64)
    entries = np.flatnonzero(bars.lag(ordered) == 1)
    shares = np.zeros(len(bars.tickers))
    shares[bars.ticker_ids[entries]] = 1 / (len(entries) * prices.entry[entries])
    price_changes = prices.close - get_previous_values(bars, prices.close, 0.0)
    price_changes[entries] = prices.close[entries] - prices.entry[entries]
    gains = np.where(bars.date_ids > first, shares[bars.ticker_ids] * price_changes, 0)
    return 1 + np.cumsum(np.bincount(bars.date_ids, gains))


def _compound_leg(grid: Grid, weights: Floats, returns: Floats) -> tuple[Floats, Floats]:
    """Each date's growth over one leg, which is 0 on ruin, and the weights drifted to its end."""
    gains = weights * returns
    growth = np.maximum(1 + grid.sum_by_date(gains), 0)
    capital = growth[grid.date_ids]
    return growth, np.divide(weights + gains, capital, out=np.zeros(len(gains)), where=capital > 0)


def get_previous_values(bars: Panel, values: Floats, first: float) -> Floats:
    """The ticker's value one row earlier. Unlike `Panel.lag` it crosses gaps, as holdings do."""
    return np.where(np.diff(bars.ticker_ids, prepend=-1) == 0, np.roll(values, 1), first)
