"""Tests of the forecast direction and of the cross-sectional ranking."""

from typing import Any

import numpy as np
import pandas as pd

from tickercast.arrays import Dates, Floats, Ints, Mask
from tickercast.errors import TickercastError
from tickercast.market.entry import find_fresh_opens
from tickercast.market.panel import Panel
from tickercast.scoring.significance import run_mean_test
from tickercast.targets.base import ClassTarget, NumericTarget, Target, floor_probabilities
from tickercast.targets.rank import Rank

MIN_RANKED_TICKERS = 5  # tickers on a date, for its rank IC to count
PANEL_ROW = "panel_row"  # an optional column that holds the result of find_panel_rows


def get_band_signs(target: ClassTarget) -> Ints:
    """-1 for each class of falls, 1 for each class of rises, and 0 for one that holds both."""
    lowest, highest = np.array((-np.inf, *target.edges)), np.array((*target.edges, np.inf))
    return (lowest >= 0).astype(int) - (highest <= 0)


def get_band_sizes(target: ClassTarget) -> Ints:
    """Each class's distance from zero, in classes counted outwards on either side."""
    signs = get_band_signs(target)
    return np.where(signs < 0, np.cumsum(signs[::-1] < 0)[::-1], np.cumsum(signs > 0))


def compute_size_losses(table: pd.DataFrame, target: ClassTarget, baseline: str | None) -> Floats:
    """The log loss of each row's size of move. The rest of the log loss is that of its sign."""
    sizes = get_band_sizes(target)
    same_size = sizes == sizes[table["actual"].to_numpy(np.int64), None]
    probabilities = floor_probabilities(target.probabilities(table, baseline))
    return -np.log(1 - (probabilities * ~same_size).sum(axis=1))


def has_direction(target: Target) -> bool:
    is_price = isinstance(target, NumericTarget) and target.is_log_price_change
    return is_price or target.cross_sectional or isinstance(target, ClassTarget)


def compute_signal(table: pd.DataFrame, target: Target) -> Floats:
    """Return a value that is positive where a rise is forecast: for classes, P(rise) - P(fall)."""
    if isinstance(target, ClassTarget):
        return target.probabilities(table) @ get_band_signs(target)
    return table["forecast"].to_numpy(np.float64)


def locate_panel_rows(ticker_ids: Ints, dates: Dates, panel: Panel) -> Ints:
    """Return the row index in `panel` of each ticker and date, or -1 if it has no such bar."""
    date_ids = pd.Index(panel.calendar).get_indexer(dates)
    keys = panel.ticker_ids.astype(np.int64) * len(panel.calendar) + panel.date_ids
    requested_keys = ticker_ids.astype(np.int64) * len(panel.calendar) + date_ids
    rows = np.minimum(np.searchsorted(keys, requested_keys), len(keys) - 1)
    return np.where((keys[rows] != requested_keys) | (date_ids < 0), -1, rows)


def find_panel_rows(table: pd.DataFrame, panel: Panel) -> Ints:
    """Return the row index in `panel` of each row of `table`."""
    if PANEL_ROW in table:
        return table[PANEL_ROW].to_numpy()
    tickers = table["ticker"].astype("category").cat.set_categories(panel.tickers).cat.codes
    rows = locate_panel_rows(tickers.to_numpy(), table["date"].to_numpy(), panel)
    if (absent := rows < 0).any():
        first = table.iloc[absent.argmax()]
        raise TickercastError(
            f"The prices have no bar for {first['ticker']} on {first['date']}, which was "
            "forecast. Use the data that the forecasts were made from."
        )
    return rows


def run_direction_tests(table: pd.DataFrame, target: Target, panel: Panel) -> dict[str, Any]:
    """Run the tests that apply to `target` and to the number of tickers in `table`."""
    if not has_direction(target):
        return {}
    rows, signals = find_panel_rows(table, panel), compute_signal(table, target)
    moves = table["actual"].to_numpy()
    if isinstance(target, ClassTarget):
        moves = target.compute_label_returns(panel)[rows]
    has_label_bars = panel.count_remaining_bars()[rows] >= target.horizon
    is_tradable = has_label_bars & find_fresh_opens(panel).take(rows + 1, mode="clip")
    next_opens = np.where(is_tradable, panel["open"].take(rows + 1, mode="clip"), np.nan)
    after_open = np.log(panel["close"].take(rows + target.horizon, mode="clip") / next_opens)
    dates, moved = table["date"].to_numpy(), np.abs(moves) > 1e-12
    tests = {
        "pesaran_timmermann": run_pesaran_timmermann(
            signals[moved] > 0, moves[moved] > 0, dates[moved], target.horizon
        ),
        "rank_ic": compute_rank_ic(signals, moves, dates, target.horizon),
        "rank_ic_next_open": compute_rank_ic(signals, after_open, dates, target.horizon),
    }
    return {name: test for name, test in tests.items() if test}


def run_pesaran_timmermann(
    predicted_up: Mask, actual_up: Mask, dates: Any, horizon: int
) -> dict[str, float]:
    """Test the hit rate against that of independent predictions in the same proportions.

    `z` is the statistic of Pesaran and Timmermann (1992), which assumes independent rows.
    `t` and `p` test the same excess of hits date by date, and so hold for a panel too.
    """
    if not (predicted_up.any() and actual_up.any()) or predicted_up.all() or actual_up.all():
        return {}
    excess = 2 * (predicted_up - predicted_up.mean()) * (actual_up - actual_up.mean())
    # Sums rather than means by date, so that the excess tested is the one shown.
    test = run_mean_test(pd.Series(excess).groupby(dates).sum().to_numpy(), horizon)
    hit_rate = float(np.mean(predicted_up == actual_up))
    return {
        "hit_rate": hit_rate,
        "by_chance": hit_rate - float(excess.mean()),
        "z": float(excess.mean() / np.sqrt(4 * predicted_up.var() * actual_up.var() / len(excess))),
        "t": test.t,
        "p": test.p,
    }


def compute_rank_ic(signals: Floats, outcome: Floats, dates: Any, horizon: int) -> dict[str, float]:
    """The mean of each date's Spearman correlation, with a robust standard error."""
    is_known = ~(np.isnan(signals) | np.isnan(outcome))
    date_ids = pd.factorize(np.asarray(dates)[is_known], sort=True)[0]
    counts = np.bincount(date_ids)
    if not (is_ranked := counts >= MIN_RANKED_TICKERS).any():
        return {}
    rows = {"date": date_ids, "forecast": signals[is_known], "actual": outcome[is_known]}
    sums = np.bincount(date_ids, -Rank().row_losses(pd.DataFrame(rows, copy=False)))
    return run_mean_test((sums / counts)[is_ranked], horizon).summarise_mean("mean")
