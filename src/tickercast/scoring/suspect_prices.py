"""Prices without their suspected bad prints and splits.

The audit uses hindsight, so these prices may value positions but never choose them.
"""

from dataclasses import dataclass

import numpy as np

from tickercast.arrays import Floats, Ints
from tickercast.market.audit import find_bad_opens, find_bad_ticks, find_unadjusted_splits
from tickercast.market.entry import select_entry_prices
from tickercast.market.measures import cache_per_panel
from tickercast.market.panel import Panel

REASONS = ("", "suspected bad tick", "suspected split", "jump across a gap", "suspected bad open")
BAD_OPEN = len(REASONS) - 1
MIN_JUMP = 0.1  # as a log return; bars within a run of bad ticks have ordinary moves
MAX_GAP_RATIO = 3.0  # beyond it, the ticker was probably split or reassigned during the gap


@dataclass(frozen=True)
class CorrectedPrices:
    """Arrays over all rows of a panel. Only ratios within a ticker have a meaning."""

    entry: Floats  # see select_entry_prices
    close: Floats
    reasons: Ints  # indices into REASONS; 0 where nothing is suspected


@cache_per_panel
def correct_prices(panel: Panel) -> CorrectedPrices:
    """Remove each suspect jump, up or down, and keep the other leg of its bar.

    The legs run from the previous close to the open, and from the open to the close. A bad open
    counts as missing.
    """
    close = panel["close"]
    resumed = panel.starts[1:]
    resumed = resumed[panel.ticker_ids[resumed] == panel.ticker_ids[resumed - 1]]
    gap_jumps = resumed[np.abs(np.log(close[resumed] / close[resumed - 1])) > np.log(MAX_GAP_RATIO)]
    suspects = (find_bad_ticks(panel), find_unadjusted_splits(panel), gap_jumps)
    reasons = np.where(find_bad_opens(panel), np.int8(BAD_OPEN), np.int8(0))
    for reason, selection in enumerate(suspects, 1):
        reasons[selection] = reason
    opens, corrected = np.where(reasons == BAD_OPEN, np.nan, panel["open"]), close.copy()

    rows = np.flatnonzero((reasons > 0) & (reasons != BAD_OPEN))
    intraday = np.nan_to_num(np.log(close[rows] / opens[rows]))
    legs = np.array([np.log(close[rows] / close[rows - 1]) - intraday, intraday])
    min_jump = np.maximum(np.abs(legs).max(axis=0) / 2, MIN_JUMP)
    factors = np.exp(-np.where(np.abs(legs) >= min_jump, legs, 0))
    stops = panel.last_rows[panel.ticker_ids[rows]] + 1
    for row, stop, (overnight_factor, intraday_factor) in zip(rows, stops, factors.T, strict=True):
        opens[row] /= intraday_factor  # it precedes that leg
        opens[row:stop] *= overnight_factor * intraday_factor
        corrected[row:stop] *= overnight_factor * intraday_factor
    return CorrectedPrices(select_entry_prices(panel, opens, corrected), corrected, reasons)
