"""Measures common to features, targets and scores. Each is available at its row's close."""

from collections.abc import Callable
from functools import wraps
from threading import RLock
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from tickercast.arrays import Floats
from tickercast.market.panel import Panel
from tickercast.market.ranks import rank_by_group

MONTH, QUARTER, YEAR = 22, 66, 250  # in bars
HISTORY = QUARTER + 1  # bars that any measure here looks at
VOLATILITY_FLOOR = 1e-4
RANGE_FLOOR = 0.001


def cache_per_panel[T](compute: Callable[[Panel], T]) -> Callable[[Panel], T]:
    """Keep each result for as long as its panel lives. An array becomes read-only."""
    results: WeakKeyDictionary[Panel, T] = WeakKeyDictionary()
    lock = RLock()  # a second thread waits for the result

    @wraps(compute)
    def get_result(panel: Panel) -> T:
        with lock:
            if panel not in results:
                results[panel] = result = compute(panel)
                if isinstance(result, np.ndarray):
                    result.flags.writeable = False
            return results[panel]

    return get_result


@cache_per_panel
def compute_log_return(panel: Panel) -> Floats:
    """ln C[t]/C[t-1]; NaN on the first bar and after a gap."""
    return np.log(panel["close"] / panel.lag(panel["close"]))


@cache_per_panel
def compute_trailing_volatility(panel: Panel) -> Floats:
    """One bar's standard deviation, estimated from absolute returns to resist outliers."""
    size = np.abs(compute_log_return(panel))
    month, quarter = (panel.compute_running_mean(size, bars) for bars in (MONTH, QUARTER))
    mean_size = (month + quarter) / 2
    return np.maximum(np.sqrt(np.pi / 2) * mean_size, VOLATILITY_FLOOR)


@cache_per_panel
def compute_bar_range(panel: Panel) -> Floats:
    """ln H/L, or the absolute return where the last quarter has only closes. Flat bars are 0."""
    log_range = np.log(panel["high"] / panel["low"])
    closes_only = np.isnan(panel.compute_running_mean(log_range, QUARTER))
    return np.where(closes_only, np.abs(compute_log_return(panel)), log_range)


def compute_log_mean_range(panel: Panel, bars: int) -> Floats:
    """ln(0.001 + mean range of the last `bars` bars), leaving out flat bars; NaN if all are."""
    ranges = compute_bar_range(panel)
    mean = panel.compute_running_mean(np.where(ranges > 0, ranges, np.nan), bars)
    return np.log(RANGE_FLOOR + mean)


def compute_traded_value(panel: Panel) -> Floats:
    """Money traded in the bar. Unlike volume, it does not jump at a split."""
    return panel["quoted_close"] * panel["volume"]


@cache_per_panel
def compute_liquidity(panel: Panel) -> Floats:
    """Money traded a day: the median of the last month's bars. NaN without volume."""
    per_bar = panel.compute_trailing_median(compute_traded_value(panel), MONTH)
    days = panel.bar_length / np.timedelta64(1, "D")
    if days >= 1:
        return per_bar / max(1.0, days * 5 / 7)
    day = panel.dates.astype("datetime64[D]")
    bars_today = pd.Series(day).groupby([panel.ticker_ids, day]).cumcount().to_numpy() + 1.0
    return per_bar * panel.rolling(bars_today, round(2 / days), 1).max().to_numpy()


def average_by_date(panel: Panel, values: Floats) -> Floats:
    """For every row, the mean of its date's members; NaN if none has a value."""
    counted = panel["member"] & np.isfinite(values)
    total = np.bincount(panel.date_ids, np.where(counted, values, 0))
    count = np.bincount(panel.date_ids, counted)
    return (total / np.where(count > 0, count, np.nan))[panel.date_ids]


def rank_by_date(panel: Panel, values: Floats) -> Floats:
    """Each member's rank among that date's members, between -0.5 and 0.5; ties share a rank."""
    ranks = rank_by_group(np.where(panel["member"], values, np.nan), panel.date_ids)
    counts = np.bincount(panel.date_ids, ~np.isnan(ranks))
    return (ranks - 0.5) / counts[panel.date_ids] - 0.5
