"""Tickers whose latest bars would give a wrong forecast. Each note's kind is the cause."""

import numpy as np
import pandas as pd

from tickercast.market.audit import find_bad_ticks, find_partial_bars, find_unadjusted_splits
from tickercast.market.bar_clock import find_open_bars, get_max_age
from tickercast.market.measures import HISTORY
from tickercast.market.panel import Note, Panel
from tickercast.readers.notes import create_row_notes

OPEN_BAR = "the last bar has not closed yet"
PARTIAL_BAR = "the last bar looks unfinished"
DISCONTINUED = "delisted or no longer updated"
SPLIT = "suspected unadjusted split"
BAD_TICK = "suspected bad tick"
REMEDIES = {
    OPEN_BAR: "set data.end to an earlier date, or data.timezone to the exchange's zone",
    PARTIAL_BAR: "set data.end to an earlier date, or to its date if it is complete",
    SPLIT: "give adjusted prices",
    BAD_TICK: "correct or remove the bar",
}


def find_declines(
    panel: Panel, input_bar_count: int, timezone: str | None, is_end_confirmed: bool
) -> list[Note]:
    """At most one note per ticker. A forecast depends on the last `input_bar_count` bars.

    `is_end_confirmed` says that the user chose the last date, so low volume on it is no defect.
    """
    tail = take_last_bars(panel, input_bar_count + HISTORY)  # with the history that checks need
    is_last, is_input = (
        tail.count_remaining_bars() == 0,
        tail.count_remaining_bars() < input_bar_count,
    )
    in_last_segment = tail.segment_ids == tail.segment_ids[tail.last_rows][tail.ticker_ids]
    is_open = is_last & find_open_bars(tail, timezone)[tail.ticker_ids]
    newest = np.where(is_open, tail.dates.min(), tail.dates).max()
    masks = {
        OPEN_BAR: is_open,
        DISCONTINUED: is_last & (tail.dates < newest - get_max_age(pd.Timedelta(tail.bar_length))),
        SPLIT: is_input & find_unadjusted_splits(tail),
        BAD_TICK: is_input & find_bad_ticks(tail),
    }
    notes = [
        note
        for kind, mask in masks.items()
        for note in create_row_notes(kind, tail.frame, mask & in_last_segment)
    ]
    if not is_end_confirmed:
        notes += create_row_notes(PARTIAL_BAR, tail.frame, find_partial_bars(tail))
    first_notes: dict[str, Note] = {}
    for note in notes:
        first_notes.setdefault(note.ticker, note)
    return list(first_notes.values())


def take_last_bars(panel: Panel, bar_count: int) -> Panel:
    """The last `bar_count` bars of each ticker."""
    return panel.take(panel.last_rows[panel.ticker_ids] - np.arange(len(panel)) < bar_count)
