"""Simulated markets in which no strategy has a positive expected return.

The efficient price of each ticker is a martingale. The markets differ in how it is recorded, and in
properties of its returns that leave their mean at zero.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tickercast.market.panel import Panel

MARKET_VOLATILITY = 0.006  # of each half of the day
JUMP_PROBABILITY = 0.1


@dataclass(frozen=True)
class FairMarket:
    start_price: float = 60.0
    decimals: int = 4
    volume_unit: int = 1_000_000
    half_spread: float = 0.0  # each open and close is a bid or an ask
    stale_opens: bool = False  # each open repeats the previous close
    early_fraction: float = 0.0  # of the tickers, which close before the others open
    max_jump: float = 0.0  # a rare upward jump, offset by a drift; it rises from ticker to ticker


FAIR_MARKETS = {
    "plain": FairMarket(),
    "bounce": FairMarket(half_spread=0.005),
    "yen": FairMarket(start_price=3000.0, volume_unit=1000, half_spread=0.005),
    "stale_opens": FairMarket(half_spread=0.005, stale_opens=True),
    "cents": FairMarket(start_price=1.0, decimals=2),
    "two_exchanges": FairMarket(early_fraction=0.5),
    "lottery": FairMarket(max_jump=0.15),
}


def simulate_market(name: str, seed: int, ticker_count: int = 40, bar_count: int = 1500) -> Panel:
    market, rng = FAIR_MARKETS[name], np.random.default_rng([seed, *name.encode()])
    volatility = rng.uniform(0.007, 0.014, (ticker_count, 1))
    # Returns [ticker, 2 * bar]: each bar's overnight return, then its intraday one.
    returns = rng.standard_t(8, (ticker_count, 2 * bar_count)) * volatility
    returns *= np.tile([0.45, 0.9], bar_count)
    news = rng.normal(0, MARKET_VOLATILITY, 2 * bar_count + 1)
    early_count = int(market.early_fraction * ticker_count)
    returns[:early_count] += news[:-1]  # half a day behind
    returns[early_count:] += news[1:]
    jumps = rng.binomial(1, JUMP_PROBABILITY, (ticker_count, bar_count)) - JUMP_PROBABILITY
    returns[:, 1::2] += jumps * np.linspace(0, market.max_jump, ticker_count)[:, None]

    efficient = market.start_price * rng.uniform(0.7, 1.5, (ticker_count, 1))
    efficient = efficient * np.cumprod(1 + returns, axis=1)
    quoted = efficient * (1 + market.half_spread * rng.choice([-1, 1], efficient.shape))
    opens, closes = quoted[:, ::2], quoted[:, 1::2]
    if market.stale_opens:
        opens[:, 1:] = closes[:, :-1]
    ends = efficient.reshape(ticker_count, bar_count, 2)
    upper, lower = 1 + 0.4 * volatility * np.abs(rng.standard_normal((2, *closes.shape)))
    prices = {
        "open": opens,
        "high": np.max([ends.max(axis=2) * upper, opens, closes], axis=0),
        "low": np.min([ends.min(axis=2) / lower, opens, closes], axis=0),
        "close": closes,
    }
    bars = pd.DataFrame({key: p.ravel().round(market.decimals) for key, p in prices.items()})
    bars["ticker"] = np.repeat([f"F{index:03d}" for index in range(ticker_count)], bar_count)
    bars["date"] = np.tile(pd.bdate_range("2015-01-05", periods=bar_count), ticker_count)
    bars["volume"] = market.volume_unit * rng.integers(1, 10, len(bars))
    return Panel.from_bars(bars[bars["low"] > 0])
