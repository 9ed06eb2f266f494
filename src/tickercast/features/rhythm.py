"""Earnings come every 13 weeks, and show in the bars as a gap, a wide range and heavy trading."""

from dataclasses import dataclass

import numpy as np

from tickercast.arrays import Ints, Mask
from tickercast.errors import TickercastError
from tickercast.features.base import FEATURES, Columns, Feature, Lags
from tickercast.features.basic import compute_activity, compute_range_surprise
from tickercast.features.sessions import compute_session_moves
from tickercast.market import measures
from tickercast.market.panel import Panel

QUARTER_DAYS = 91  # whole weeks, since companies keep to their weekday
ANNIVERSARY_WINDOW = 7  # bars around an anniversary, for companies that move theirs


@FEATURES.register("rhythm")
@dataclass
class Rhythm(Feature):
    """Event scores on the next bar's anniversaries, and their recent maxima."""

    quarters: Lags = (1, 2, 4)

    @property
    def history(self) -> int:
        return max(self.quarters) * QUARTER_DAYS + measures.HISTORY  # some markets trade every day

    def columns(self, panel: Panel) -> Columns:
        surprise = compute_range_surprise(panel)
        gap = np.abs(compute_session_moves(panel)[0])
        event = np.nan_to_num(np.maximum(compute_activity(panel) + np.nan_to_num(gap) / 3 - 0.5, 0))
        event += np.nan_to_num(np.maximum(surprise - 0.5, 0))
        nearby = panel.rolling(event, ANNIVERSARY_WINDOW, 1).max().to_numpy()
        rows = np.arange(len(panel))
        for quarters in self.quarters:
            lag_rows, valid = find_rows_after(panel, quarters * QUARTER_DAYS)
            window_ends = np.minimum(lag_rows + ANNIVERSARY_WINDOW // 2, rows)
            yield f"event_{quarters}q", np.where(valid, event[lag_rows], np.nan)
            yield f"event_near_{quarters}q", np.where(valid, nearby[window_ends], np.nan)
            yield f"range_{quarters}q", np.where(valid, surprise[lag_rows], np.nan)
        for bars in (ANNIVERSARY_WINDOW, 21, 42):
            yield f"event_last_{bars}", panel.rolling(event, bars, 1).max().to_numpy()


def find_rows_after(panel: Panel, days: int) -> tuple[Ints, Mask]:
    """Return the first row after the date `days` earlier, and whether the segment covers it."""
    if panel.bar_length < np.timedelta64(1, "D"):
        raise TickercastError(
            "The rhythm and earnings features need daily bars. Use features=cross_section."
        )
    earlier = np.searchsorted(panel.calendar, panel.calendar - np.timedelta64(days, "D"), "right")
    offset = panel.segment_ids.astype(np.int64) * (len(panel.calendar) + 1)
    rows = np.searchsorted(offset + panel.date_ids, offset + earlier[panel.date_ids])
    return rows, panel.position[rows] > 0
