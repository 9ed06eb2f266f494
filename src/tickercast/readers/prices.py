"""The reader from top to bottom: raw bars in, checked and sorted bars out."""

import numpy as np
import pandas as pd

from tickercast.errors import format_list
from tickercast.readers import cleaning
from tickercast.readers.adjustments import (
    BASES,
    BASIS_NAMES,
    NOT_STATED,
    RAW,
    STATEMENT_ROLES,
    Adjustment,
    compute_adjustment,
    fill_delisting_closes,
)
from tickercast.readers.bars import Source
from tickercast.readers.frames import concatenate_bars, get_codes, mark_starts, rename_tickers
from tickercast.readers.identity import resolve_identities
from tickercast.readers.intervals import check_intervals
from tickercast.readers.notes import IGNORED_COLUMNS, PRICE_BASIS, UNREADABLE_FILES, Note
from tickercast.readers.options import PriceOptions
from tickercast.readers.timestamps import align_timestamps
from tickercast.readers.units import apply_implied_units


def assemble_bars(
    sources: list[Source],
    options: PriceOptions,
    notes: list[Note],
    requested: frozenset[str] = frozenset(),
    adjust: bool = True,
) -> tuple[pd.DataFrame, Adjustment | None]:
    """The bars as quoted, and their adjustment. The bars in `sources` are consumed."""
    sources = _drop_worksheets(sources, notes)
    parts = []
    for source in sources:
        parts += source.bars
        source.bars.clear()
    file_tickers = {k: v for source in sources for k, v in source.file_tickers.items() if v}
    headers = {label: source.headers for source in sources for label in source.file_tickers}

    bars = cleaning.drop_unidentified_rows(concatenate_bars(parts), notes)
    bars = resolve_identities(bars, file_tickers, notes)
    bars = align_timestamps(bars, options, notes)
    if "delisting_return" in bars:
        bars = fill_delisting_closes(bars, notes)
    bars = cleaning.drop_repeated_dates(cleaning.drop_invalid_closes(bars, notes), notes)
    bars = _drop_unused_tickers(check_intervals(bars, headers, options, requested, notes))
    if "adjusted" in bars:
        bars = cleaning.rescale_adjusted_ranges(bars, notes)
    bars = cleaning.blank_impossible_values(bars, notes)
    if "turnover" in bars and not options.volume_unit:
        bars = apply_implied_units(bars, notes)
    adjustment = compute_adjustment(bars, options, notes if adjust else [])

    notes += _state_price_basis(bars, adjustment, sources, options, adjust)
    notes += _state_ignored_columns(sources)
    return bars, adjustment


def _drop_worksheets(sources: list[Source], notes: list[Note]) -> list[Source]:
    """Among files with a header, one without that has a single series is not known to be prices."""
    guessed = [s for s in sources if not s.has_header and "high" not in s.headers]
    if len(guessed) >= sum(len(s.file_tickers) for s in sources if s.has_header):
        return sources
    for source in guessed:
        ((label, ticker),) = source.file_tickers.items()
        detail = f"{label} has no header, unlike the other files. Add one if it holds prices."
        notes.append(Note(UNREADABLE_FILES, ticker, detail=detail))
    return [source for source in sources if source.has_header or "high" in source.headers]


def _drop_unused_tickers(bars: pd.DataFrame) -> pd.DataFrame:
    codes, names = get_codes(bars, "ticker"), bars["ticker"].cat.categories
    if np.count_nonzero(mark_starts(codes)) == len(names):
        return bars
    return rename_tickers(bars, codes, list(names))


def _state_price_basis(
    bars: pd.DataFrame,
    adjustment: Adjustment | None,
    sources: list[Source],
    options: PriceOptions,
    adjust: bool,
) -> list[Note]:
    """One note for each basis, whose detail starts with its name and a colon."""
    quoted = BASIS_NAMES.index(BASES.get(options.price_basis or "", NOT_STATED))
    names = bars["ticker"].cat.categories
    bases = np.full(len(names), quoted)
    if adjustment:
        first_rows = mark_starts(get_codes(bars, "ticker"))
        bases[adjustment.as_traded[first_rows]] = BASIS_NAMES.index(RAW)
        if adjust:
            bases = np.maximum(bases, adjustment.basis[first_rows])
    columns = {s.headers[role] for s in sources for role in STATEMENT_ROLES if role in s.headers}
    notes = []
    for basis in np.unique(bases):
        if BASIS_NAMES[basis] == NOT_STATED:
            reason = "prices are used as given"
        elif basis == quoted:
            reason = "from data.price_basis"
        else:
            reason = f"from {format_list(sorted(columns))}"
        tickers = "" if (bases == basis).all() else f" ({format_list(names[bases == basis], 3)})"
        notes.append(Note(PRICE_BASIS, detail=f"{BASIS_NAMES[basis]}: {reason}{tickers}"))
    return notes


def _state_ignored_columns(sources: list[Source]) -> list[Note]:
    """One note for each column, whose detail is its header."""
    names = dict.fromkeys(name for source in sources for name in source.ignored_columns)
    return [Note(IGNORED_COLUMNS, detail=name) for name in names]
