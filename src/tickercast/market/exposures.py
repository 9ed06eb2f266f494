"""Exposures to the market and to sectors, and values of one date without them."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from bottleneck import move_sum

from tickercast.arrays import Floats, Ints
from tickercast.errors import TickercastError, format_list
from tickercast.market.measures import (
    MONTH,
    YEAR,
    average_by_date,
    cache_per_panel,
    compute_log_return,
)
from tickercast.market.panel import Panel

MAX_RETURN = 0.25  # as a log return; one bad tick must not decide a year of estimates
PRIOR_BARS = MONTH  # the weight of a beta of 1, against the bars observed
MIN_VARIANCE = 1e-12
RESIDUAL_TOLERANCE = 1e-12  # relative; standardising would magnify rounding errors


def compute_clipped_return(panel: Panel) -> Floats:
    return np.clip(compute_log_return(panel), -MAX_RETURN, MAX_RETURN)


@cache_per_panel
def compute_market_beta(panel: Panel) -> Floats:
    """The slope of the last year's returns on the members' mean return, shrunk towards 1."""
    returns = compute_clipped_return(panel)
    beta = average_by_date(panel, returns)  # overwritten segment by segment, to spare memory
    for start, stop in zip(panel.starts.tolist(), panel.stops.tolist(), strict=False):
        market, window = beta[start:stop], min(YEAR, stop - start)
        market[0] = np.nan  # the first bar has no return
        covariance = move_sum(returns[start:stop] * market, window, 1)
        variance = move_sum(market**2, window, 1)
        beta[start:stop] = 1
        np.divide(covariance, variance, out=beta[start:stop], where=variance > MIN_VARIANCE)
    weights = np.minimum(panel.position, YEAR)
    return (weights * beta + PRIOR_BARS) / (weights + PRIOR_BARS)


def get_extra_column(panel: Panel, key: str, column: str) -> Floats:
    """The further column of `panel` that the setting `key` names."""
    if column not in panel.extras:
        raise TickercastError(
            f"{key}={column} is not among the data's further columns "
            f"({format_list(panel.extras) or 'none'}). Add it with data.tables or "
            "data.extra_columns."
        )
    return panel[column].astype(np.float64)


def encode_sectors(panel: Panel, key: str, column: str) -> Ints:
    """Each row's sector as an index. Rows without a sector code share one."""
    codes = get_extra_column(panel, key, column)
    if len(fractions := codes[codes % 1 > 0]):
        raise TickercastError(
            f"{key}={column} must hold integer sector codes, but it has {fractions[0]:g}."
        )
    if np.isnan(codes).all():
        raise TickercastError(f"{key}={column} has no values. It must hold integer sector codes.")
    return pd.factorize(codes, use_na_sentinel=False)[0]


def remove_exposures(
    values: Floats, date_ids: Ints, beta: Floats | None = None, sectors: Ints | None = None
) -> Floats:
    """The residuals of each date's regression on a constant, `beta` and sector dummies.

    NaN values take no part, and stay NaN.
    """
    mask = ~np.isnan(values)
    known, dates = values[mask], date_ids[mask].astype(np.intp)
    average_groups = average_dates = _make_group_mean(dates)
    if sectors is not None:
        groups = pd.factorize(dates * np.int64(sectors.max(initial=0) + 1) + sectors[mask])[0]
        average_groups = _make_group_mean(groups)
    residuals = known - average_groups(known)
    if beta is not None:
        centred = beta[mask] - average_groups(beta[mask])
        variance = np.maximum(average_dates(centred**2), MIN_VARIANCE)
        residuals -= centred * average_dates(centred * residuals) / variance
    rounding_error = RESIDUAL_TOLERANCE * average_dates(np.abs(known))
    residuals[np.abs(residuals) <= rounding_error] = 0
    result = np.full(len(values), np.nan)
    result[mask] = residuals
    return result


def standardise_by_date(values: Floats, date_ids: Ints) -> Floats:
    """z-scores on each date; 0 where a date's values are equal. NaN values stay NaN."""
    mask = ~np.isnan(values)
    scores, dates = remove_exposures(values, date_ids), date_ids[mask]
    variance = _make_group_mean(dates)(scores[mask] ** 2)
    scores[mask] /= np.sqrt(np.where(variance > 0, variance, 1))
    return scores


def _make_group_mean(groups: Ints) -> Callable[[Floats], Floats]:
    """A function that gives each row the mean of its group's values."""
    counts = np.maximum(np.bincount(groups), 1)
    return lambda values: (np.bincount(groups, values) / counts)[groups]
