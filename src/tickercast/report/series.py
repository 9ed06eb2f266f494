"""Classical time-series diagnostics of one ticker's closes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from arch.unitroot import ADF
from arch.utility.exceptions import InfeasibleTestException
from statsmodels.tsa.seasonal import seasonal_decompose
from statsmodels.tsa.stattools import acf

DAY, YEAR = pd.Timedelta(days=1), pd.Timedelta(days=365.25)
MIN_BARS = 30  # for a test or an autocorrelation
MAX_LAG = 30


class Season(NamedTuple):
    name: str
    bars: int


def infer_season(dates: pd.DatetimeIndex) -> Season:
    """A day for intraday bars and a year otherwise, in as many bars as these dates have in one."""
    if pd.Series(dates).diff().median() < DAY:
        return Season("day", int(dates.normalize().value_counts().median()))
    return Season("year", round((len(dates) - 1) * (YEAR / max(dates[-1] - dates[0], DAY))))


def decompose_series(log_close: pd.Series, period: int) -> pd.DataFrame | None:
    """Trend, seasonal and residual parts; None without two whole seasons.

    `shuffled` is the seasonal part of the same returns in random order, which has no season.
    """
    if not 2 <= period <= len(log_close) / 2:
        return None
    components = seasonal_decompose(log_close, period=period)
    returns = np.random.default_rng(0).permutation(log_close.diff().fillna(0))
    shuffled = seasonal_decompose(returns.cumsum(), period=period).seasonal
    return pd.DataFrame(
        {"trend": components.trend, "seasonal": components.seasonal, "residual": components.resid}
    ).assign(shuffled=shuffled)


def run_dickey_fuller(values: pd.Series) -> tuple[float, float]:
    """The statistic and p-value, with constant and trend and lags by AIC; NaN if there is none."""
    if not _is_testable(values):
        return np.nan, np.nan
    try:
        test = ADF(values.to_numpy(), trend="ct", method="aic")
        return test.stat, test.pvalue
    except InfeasibleTestException:  # prices that hardly ever move
        return np.nan, np.nan


def compute_autocorrelations(values: pd.Series) -> pd.Series:
    """Return the autocorrelations of `values` by lag, from 1; empty if they are undefined."""
    lags = min(MAX_LAG, len(values) // 3)
    return pd.Series(
        acf(values, nlags=lags)[1:] if _is_testable(values) else [], dtype=float
    ).rename(lambda index: index + 1)


def _is_testable(values: pd.Series) -> bool:
    return len(values) >= MIN_BARS and values.std() > 1e-12
