"""The verdict's second test: whether positions that follow the forecasts earn anything."""

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints
from tickercast.market.entry import Entry, find_suspended_bars
from tickercast.market.panel import Panel
from tickercast.scoring.direction import compute_signal, find_panel_rows
from tickercast.scoring.suspect_prices import correct_prices
from tickercast.targets.base import Target

DEPARTURE_TOLERANCE = 1e-9  # departures below this fraction of the signal are floating-point error


def compute_trading_returns(table: pd.DataFrame, target: Target, panel: Panel) -> pd.Series:
    """By date, the simple return before costs of positions held for `target.horizon` bars.

    `table` must hold rows without a label too: which rows get one depends on the future. The
    positions' absolute sizes add up to 1 on the average date.
    """
    rows = find_panel_rows(table, panel)
    date_ids, dates = pd.factorize(table["date"], sort=True)
    positions = compute_departures(compute_signal(table, target), date_ids, target.cross_sectional)
    positions /= np.bincount(date_ids)[date_ids]
    entry_returns = compute_entry_returns(panel, rows, target.horizon, target.entry)
    returns = np.bincount(date_ids, positions * entry_returns)
    exposure = np.abs(positions).sum() / len(dates)
    return pd.Series(returns / (exposure or 1), dates)


def compute_departures(signals: Floats, date_ids: Ints, cross_sectional: bool) -> Floats:
    """Each signal less the mean of all up to its date, or of that date if `cross_sectional`.

    Without the mean, a rising market would reward any forecast of a rise. A mean that included
    later dates would know their returns.
    """
    sums, counts = np.bincount(date_ids, signals), np.bincount(date_ids)
    means = sums / counts if cross_sectional else sums.cumsum() / counts.cumsum()
    departures = signals - means[date_ids]
    return np.where(np.abs(departures) > DEPARTURE_TOLERANCE * np.abs(signals), departures, 0)


def select_trade_prices(panel: Panel, label_entry: Entry) -> Floats:
    """Each bar's first tradable price, or its close if the label starts only at the next close."""
    prices = correct_prices(panel)
    return prices.close if label_entry == "next_close" else prices.entry


def compute_entry_returns(
    panel: Panel, rows: Ints, horizon: int, label_entry: Entry = "tradable"
) -> Floats:
    """The simple return from the trade price after each row to that `horizon` bars later.

    As in the backtest, an order lapses at a gap or a suspended bar, and a ticker that ends is sold
    at its last close.
    """
    prices, closes = select_trade_prices(panel, label_entry), correct_prices(panel).close
    last_rows = panel.last_rows[panel.ticker_ids[rows]]
    entry_rows, exit_rows = (np.minimum(rows + 1 + bars, last_rows) for bars in (0, horizon))
    exits = np.where(rows + horizon < last_rows, prices[exit_rows], closes[last_rows])
    is_filled = (panel.count_remaining_bars()[rows] > 0) & ~find_suspended_bars(panel)[entry_rows]
    return np.where(is_filled, exits / prices[entry_rows] - 1, 0)
