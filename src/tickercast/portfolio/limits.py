"""Limits on the size of positions: by name, in total, and by volatility."""

from collections.abc import Callable

import numpy as np

from tickercast.arrays import Dates, Floats, Ints
from tickercast.market.exposures import compute_clipped_return
from tickercast.market.measures import QUARTER
from tickercast.portfolio.period import TradingPeriod

YEAR = np.timedelta64(365 * 24 + 6, "h")
MIN_CALENDAR_SPAN = np.timedelta64(91, "D")  # less would miscount nights and weekends
WEIGHT_TOLERANCE = 1e-9
MAX_CAP_ITERATIONS = 30
CAP_TOLERANCE = 1e-3  # relative; any excess that is left scales the whole date down


def normalise_weights(weights: Floats, date_ids: Ints, gross: Floats | float = 1.0) -> Floats:
    """Scale each date's absolute weights to add up to `gross`, unless they are all 0."""
    totals = np.bincount(date_ids, np.abs(weights))[date_ids]
    return np.divide(weights * gross, totals, out=np.zeros(len(weights)), where=totals > 0)


def cap_weights(
    weights: Floats,
    date_ids: Ints,
    max_weight: float,
    neutralise: Callable[[Floats, Ints], Floats] | None = None,
) -> Floats:
    """Spread what exceeds `max_weight` over the date's other positions, or else hold it in cash.

    `neutralise(weights, rows)` restores the neutrality that clipping has changed.
    """

    def find_largest(rows: Ints) -> Floats:
        largest = np.zeros(date_ids.max(initial=0) + 1)
        np.maximum.at(largest, date_ids[rows], np.abs(weights[rows]))
        return largest[date_ids[rows]]

    weights, rows = weights.copy(), np.arange(len(weights))
    gross = np.bincount(date_ids, np.abs(weights))[date_ids]
    for _ in range(MAX_CAP_ITERATIONS):
        rows = rows[find_largest(rows) > max_weight * (1 + CAP_TOLERANCE)]
        if not len(rows):
            break
        clipped = np.clip(weights[rows], -max_weight, max_weight)
        clipped = neutralise(clipped, rows) if neutralise else clipped
        weights[rows] = normalise_weights(clipped, date_ids[rows], gross[rows])
    return weights * max_weight / np.maximum(find_largest(np.arange(len(weights))), max_weight)


def limit_increases(before: Floats, after: Floats, date_ids: Ints, leverage: float) -> Floats:
    """`after`, with what it adds to `before` scaled down on the dates that exceed `leverage`."""
    kept = np.clip(after, np.minimum(before, 0), np.maximum(before, 0))
    free = np.maximum(leverage - np.bincount(date_ids, np.abs(kept)), 0)
    requested = np.bincount(date_ids, np.abs(after - kept))
    exceeds = requested > free + WEIGHT_TOLERANCE
    scale = np.divide(free, requested, out=np.ones(len(free)), where=exceeds)
    return np.where(exceeds[date_ids], kept + (after - kept) * scale[date_ids], after)


def estimate_volatility(period: TradingPeriod, weights: Floats) -> Floats:
    """By date, the annual volatility that its `weights` would have had over the last quarter."""
    panel, bars = period.panel, period.bars
    returns = np.nan_to_num(np.expm1(compute_clipped_return(panel)))
    positions, squares = panel.position[period.rows], np.zeros(len(bars.calendar))
    for lag in range(QUARTER):
        gains = np.where(positions > lag, weights * returns.take(period.rows - lag, mode="clip"), 0)
        squares += np.bincount(bars.date_ids, gains) ** 2
    bar_counts = np.ones(len(squares), positions.dtype)
    np.maximum.at(bar_counts, bars.date_ids, np.minimum(positions, QUARTER))
    return np.sqrt(squares / bar_counts * _count_recent_bars(panel.calendar, bars.calendar))


def _count_recent_bars(calendar: Dates, dates: Dates) -> Floats:
    """Bars a year in the part of `calendar` that leads up to each of `dates`."""
    last = np.searchsorted(calendar, dates)
    first = np.maximum(np.searchsorted(calendar, dates - MIN_CALENDAR_SPAN, "right") - 1, 0)
    years = (dates - calendar[first]) / YEAR
    return np.divide(last - first, years, out=np.zeros(len(dates)), where=years > 0)
