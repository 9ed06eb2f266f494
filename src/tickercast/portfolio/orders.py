"""The orders of a plan's last date, in whole shares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Mask
from tickercast.errors import TickercastError
from tickercast.market.entry import find_suspended_bars
from tickercast.market.panel import Panel
from tickercast.portfolio.limits import limit_increases
from tickercast.portfolio.period import TradingPeriod
from tickercast.portfolio.plan import Plan
from tickercast.readers.tickers import normalize_ticker

ORDER_COLUMNS = ("ticker", "date", "shares", "weight", "held_shares", "reference_price")
SHARE_DECIMALS = 6  # so that floating-point error cannot cost a share
MAX_LEVERAGE_RATIO = 3.0  # holdings over what the rules allow; more means a wrong capital


@dataclass(frozen=True)
class Orders:
    table: pd.DataFrame  # ORDER_COLUMNS, for each ticker that is held before or after
    named: dict[str, list[str]]  # holdings that the forecasts do not decide, by reason


def create_orders(
    period: TradingPeriod,
    plan: Plan,
    holdings: pd.Series,
    capital: float,
    is_forecast: Mask,
    has_left: Mask,
) -> Orders:
    """`capital` is cash plus the value of the `holdings` that have a price.

    The masks cover the tickers of `period.panel`: those with a forecast on the last date, and those
    that have left the universe. Only these get an order.
    """
    panel, bars = period.panel, period.bars
    date, tickers = bars.calendar[-1], np.array(panel.tickers)
    first_rows = np.append(0, panel.last_rows[:-1] + 1)
    rows = first_rows + np.bincount(panel.ticker_ids, panel.dates <= date).astype(int) - 1
    has_price = (rows >= first_rows) & (date - panel.dates[rows] <= panel.max_interval)
    prices = panel["quoted_close"][rows]
    shares, unknown = _match_holdings(holdings, panel)
    held = np.where(has_price, shares * prices / capital, 0)
    if np.abs(held).sum() > MAX_LEVERAGE_RATIO * max(plan.config.leverage, 1):
        raise TickercastError(
            f"The holdings are worth {np.abs(held).sum() * capital:,.0f}, long plus short, which "
            f"is far above capital={capital:,.0f}. Give cash plus the holdings' net value."
        )

    has_bar, is_last = has_price & (panel.dates[rows] == date), bars.dates == date
    targets = np.full(len(tickers), np.nan)
    targets[panel.ticker_ids[period.rows[is_last]]] = plan.targets[is_last]
    decided = plan.decide_orders(held, targets, len(bars.calendar) - 1)
    is_decided = has_bar & (is_forecast | has_left)
    is_suspended = is_decided & find_suspended_bars(panel)[rows]
    has_order = is_decided & ~is_suspended & ~np.isnan(decided)
    one_date = np.zeros(len(held), int)
    weights = limit_increases(
        held, np.where(has_order, decided, held), one_date, plan.config.leverage
    )
    trades = np.where(weights != held, _truncate(_truncate(weights * capital / prices) - shares), 0)

    columns = (tickers, date, trades.astype(np.int64), weights, shares, prices)
    table = pd.DataFrame(dict(zip(ORDER_COLUMNS, columns, strict=True)))
    is_held = shares != 0
    named = {
        "Held without a price, so neither traded nor counted in capital": [
            *unknown,
            *tickers[is_held & ~has_price].tolist(),
        ],
        "Held without a forecast, so kept": tickers[is_held & has_price & ~is_decided].tolist(),
        "Held and suspended, so kept": tickers[is_held & is_suspended].tolist(),
        "Held outside the universe, so sold": tickers[is_held & has_left & (trades != 0)].tolist(),
    }
    return Orders(
        table[(held != 0) | (weights != 0)].reset_index(drop=True),
        {reason: names for reason, names in named.items() if names},
    )


def _match_holdings(holdings: pd.Series, panel: Panel) -> tuple[Floats, list[str]]:
    """The shares in each ticker of `panel`, and the held tickers that it lacks."""
    indices = {normalize_ticker(ticker): index for index, ticker in enumerate(panel.tickers)}
    exact_indices = {ticker: index for index, ticker in enumerate(panel.tickers)}
    shares, unknown = np.zeros(len(panel.tickers)), []
    for ticker, count in holdings[holdings != 0].items():
        if (index := exact_indices.get(ticker, indices.get(normalize_ticker(ticker)))) is None:
            unknown.append(ticker)
        else:
            shares[index] += count
    return shares, unknown


def _truncate(shares: Floats) -> Floats:
    return np.trunc(np.round(shares, SHARE_DECIMALS))
