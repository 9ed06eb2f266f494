"""Backtests of prices and forecasts that are written by hand."""

import numpy as np
import pandas as pd

from tickercast.market.panel import Panel
from tickercast.scoring.backtest import run_backtest
from tickercast.targets.price_change import Return

NAN = np.nan


def build_panel(closes, opens=None, **columns):
    """A panel from a list of closes per ticker, with NaN for a missing bar."""
    frames = [
        pd.DataFrame({"ticker": ticker, "close": values, "open": (opens or {}).get(ticker, NAN)})
        .assign(date=pd.bdate_range("2020-01-06", periods=len(values)))
        .assign(**{name: column[ticker] for name, column in columns.items()})
        for ticker, values in closes.items()
    ]
    return Panel.from_bars(pd.concat(frames).dropna(subset="close"))


def backtest_forecasts(panel, forecasts, horizon=1, **settings):
    """Trade on a list of forecasts per ticker, from the first date on."""
    rows = [
        (ticker, panel.calendar[day], panel.calendar[day + horizon], "test", value)
        for ticker, values in forecasts.items()
        for day, value in enumerate(values)
        if not np.isnan(value)
    ]
    table = pd.DataFrame(rows, columns=["ticker", "date", "target_date", "split", "forecast"])
    return run_backtest(table, Return(horizon), panel, {"cost_bps": 0} | settings)
