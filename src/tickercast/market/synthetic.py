"""Synthetic markets with known predictability."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from tickercast.arrays import Floats
from tickercast.config.settings import Share
from tickercast.market.panel import Panel

DAILY_VOLATILITY = 0.015
VOLATILITY_PERSISTENCE = 0.97
LAST_DATE = np.datetime64("2024-12-31")


def generate_synthetic_panel(
    n_tickers: PositiveInt = 20,
    n_bars: Annotated[int, Field(ge=2, le=80_000)] = 1500,
    signal: Share = 0.0,
    market: Share = 0.0,
    clustering: Annotated[float, Field(ge=0, le=2)] = 0.0,
    tails: Annotated[float, Field(gt=2)] | None = None,
    seed: NonNegativeInt = 0,
) -> Panel:
    """Daily bars. With the defaults they are pure noise.

    `signal` is the R² of the best forecast of a return in units of its volatility, which is
    sqrt(signal) times the last one. `market` is the fraction of variance common to all
    tickers, `clustering` the standard deviation of log volatility, and `tails` the degrees of
    freedom of Student's t shocks (None: normal).
    """
    rng = np.random.default_rng(seed)
    shape = (n_bars, n_tickers)

    def draw_shocks(tails: float | None) -> Floats:
        draw_shape = (n_bars, n_tickers + 1)
        if tails is None:
            draws = rng.standard_normal(draw_shape)
        else:
            draws = rng.standard_t(tails, draw_shape) * np.sqrt(1 - 2 / tails)
        return np.sqrt(market) * draws[:, :1] + np.sqrt(1 - market) * draws[:, 1:]

    moves = _filter_ar1(draw_shocks(tails), np.sqrt(signal))
    log_volatility = _filter_ar1(draw_shocks(None), VOLATILITY_PERSISTENCE)
    volatility = DAILY_VOLATILITY * np.exp(clustering * log_volatility)
    returns = volatility * moves
    close = 100 * np.exp(np.cumsum(returns, axis=0))
    # The open lies a fifth of the way along a Brownian bridge between two closes.
    open_ = close * np.exp(-0.8 * returns + 0.4 * volatility * rng.standard_normal(shape))
    columns: dict[str, Floats] = {
        "open": open_,
        "high": np.maximum(open_, close) * np.exp(0.4 * volatility * rng.exponential(size=shape)),
        "low": np.minimum(open_, close) / np.exp(0.4 * volatility * rng.exponential(size=shape)),
        "close": close,
        "volume": np.ceil(5e7 * rng.lognormal(0, 0.3, shape) / close),
    }
    names = [f"S{index:0{len(str(n_tickers))}d}" for index in range(n_tickers)]
    days = np.busday_offset(LAST_DATE, np.arange(1 - n_bars, 1))
    bars = pd.DataFrame({name: values.T.ravel() for name, values in columns.items()})
    bars["ticker"] = pd.Categorical.from_codes(np.repeat(np.arange(n_tickers), n_bars), names)
    bars["date"] = np.tile(days.astype("datetime64[ns]"), n_tickers)
    return Panel.from_bars(bars)


def _filter_ar1(shocks: Floats, persistence: float) -> Floats:
    """An AR(1) process down the first axis, with the variance of its shocks."""
    for bar in range(1, len(shocks)):
        shocks[bar] = persistence * shocks[bar - 1] + np.sqrt(1 - persistence**2) * shocks[bar]
    return shocks
