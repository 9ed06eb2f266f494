"""Orders and fills, date by date."""

from dataclasses import dataclass

import numpy as np

from tickercast.arrays import Floats
from tickercast.portfolio.accounting import Ledger, LegReturns, book_weights
from tickercast.portfolio.grid import Grid
from tickercast.portfolio.limits import WEIGHT_TOLERANCE, limit_increases
from tickercast.portfolio.plan import Plan


@dataclass(frozen=True)
class Simulation:
    orders: Floats  # by bar: the weight to trade to, decided at its close; NaN for no order
    ledger: Ledger


def simulate_plan(
    grid: Grid, plan: Plan, returns: LegReturns, orders: Floats | None = None
) -> Simulation:
    """Decide each date's orders, unless `orders` are given, and fill them in the next bar.

    A stateless plan trades to its weights at the fill price. Any other fixes the number of shares
    at the close, as a file of orders does.
    """
    is_stateless, leverage, by_date = plan.is_stateless, plan.config.leverage, grid.by_date
    is_deciding = orders is None and not is_stateless
    if orders is None:
        orders = np.where(grid.can_order[grid.bar_rows] & is_stateless, plan.targets, np.nan)
    early_returns, late_returns = (grid.expand(leg, 0) for leg in returns)
    weights = np.zeros(len(grid.bar_ids))  # just after each row's fill
    date_ids = np.arange(grid.date_count)
    if is_stateless:
        # Only a date on which some position is carried over depends on the date before.
        weights[1:] = np.where(grid.can_fill[1:], orders[grid.bar_ids[:-1]], np.nan)
        weights[grid.padding_rows] = weights[grid.padding_rows[:-1] + 1] = 0
        date_ids = np.unique(grid.date_ids[:-1][np.isnan(weights[1:])])

    # The loop's arrays are in the order of `by_date`.
    weights, late = weights[by_date.rows], late_returns[by_date.rows]
    next_early = early_returns.take(by_date.rows + 1, mode="clip")
    targets, orders = (grid.expand(x, np.nan)[by_date.rows] for x in (plan.targets, orders))
    for date_id in date_ids.tolist():
        today = by_date.slices[date_id]
        held = weights[today] * _compute_drift(weights[today], late[today])
        if is_deciding:
            decided = plan.decide_orders(held * by_date.is_active[today], targets[today], date_id)
            np.copyto(orders[today], decided, where=by_date.can_order[today])
        drift = _compute_drift(held, next_early[today])
        before, ordered = held * drift if is_stateless else held, orders[by_date.bar_indices[today]]
        after = np.where(by_date.can_fill_next[today] & ~np.isnan(ordered), ordered, before)
        next_indices = by_date.next_indices[today]
        if np.abs(after).sum() > leverage + WEIGHT_TOLERANCE:
            active = by_date.is_active[next_indices]
            one_date = np.zeros(np.count_nonzero(active), int)
            after[active] = limit_increases(before[active], after[active], one_date, leverage)
        weights[next_indices] = after if is_stateless else after * drift
    weights, orders = weights[by_date.indices], orders[by_date.indices[grid.bar_rows]]
    weights[grid.padding_rows] = 0
    return Simulation(orders, book_weights(grid, weights, early_returns, late_returns))


def compute_positions(grid: Grid, simulation: Simulation, leverage: float) -> Floats:
    """By bar, the weight once its orders are filled, at the prices of its close."""
    held = simulation.ledger.closing_weights * grid.is_active
    orders = grid.expand(simulation.orders, np.nan)
    after = np.where(np.isnan(orders), held, orders)
    return limit_increases(held, after, grid.date_ids, leverage)[grid.bar_rows]


def count_unfilled_orders(grid: Grid, simulation: Simulation) -> int:
    """Orders that a suspension, a price limit or a gap in the ticker's next bar stopped."""
    rows = grid.bar_rows
    is_trade = (
        np.abs(simulation.orders - simulation.ledger.closing_weights[rows]) > WEIGHT_TOLERANCE
    )
    is_trade[grid.bars.last_rows] = False
    return int(np.count_nonzero(is_trade[:-1] & ~grid.can_fill[rows[1:]]))


def _compute_drift(weights: Floats, returns: Floats) -> Floats:
    """The factors by which `returns` change `weights`; 0 on ruin."""
    growth = 1 + weights @ returns
    return (1 + returns) / growth if growth > 0 else np.zeros(len(returns))
