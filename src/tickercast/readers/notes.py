"""Diagnostics: what a read skipped, changed or assumed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tickercast.arrays import Mask

MAX_NOTES_PER_KIND = 20_000

# Kinds that other modules select by.
PRICE_BASIS, IGNORED_COLUMNS, TABLE_COVERAGE = "price basis", "ignored columns", "table coverage"
SECTOR_CODES = "sector codes"
# These are no faults, so their detail is shown.
STATEMENT_KINDS = (PRICE_BASIS, IGNORED_COLUMNS, TABLE_COVERAGE, SECTOR_CODES)
UNREADABLE_FILES, EMPTY_FILES = "unreadable files", "empty files"
UNSUPPORTED_FILES, OWN_OUTPUTS = "files of other kinds", "outputs of Tickercast"
OTHER_INTERVAL = "tickers with another bar interval"
SKIPPED_KINDS = (UNREADABLE_FILES, OTHER_INTERVAL, OWN_OUTPUTS, EMPTY_FILES, UNSUPPORTED_FILES)
DELISTING_RETURNS = "delisting returns"


@dataclass(frozen=True)
class Note:
    """Something skipped, repaired or suspected in the data. Notes of one `kind` are counted."""

    kind: str
    ticker: str = ""
    date: str = ""
    detail: str = ""


def format_date(date: object) -> str:
    """ISO 8601, with the time only if it is not midnight."""
    return "" if pd.isna(date) else str(pd.Timestamp(date)).removesuffix(" 00:00:00")


def create_row_notes(
    kind: str, bars: pd.DataFrame, mask: Mask, describe: Callable[[int], str] = lambda row: ""
) -> list[Note]:
    """One note for each row in `mask`. `describe` maps a row index to the note's detail."""
    rows = np.flatnonzero(mask)
    if not len(rows):
        return []
    reported = rows[:MAX_NOTES_PER_KIND]
    tickers, dates = bars["ticker"].array[reported], bars["date"].to_numpy()[reported]
    notes = [
        Note(kind, ticker, format_date(date), describe(row))
        for row, ticker, date in zip(reported.tolist(), tickers, dates, strict=True)
    ]
    if len(rows) > len(reported):
        notes.append(Note("lists of notes cut short", detail=f"{len(rows):,} {kind} in all"))
    return notes


def select_findings(notes: Iterable[Note]) -> list[Note]:
    """The notes that report a fault or a suspicion, and not only what was read."""
    return [note for note in notes if note.kind not in STATEMENT_KINDS]
