"""A file or directory of prices as a checked panel, parsed once and then cached."""

import hashlib
import os
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tickercast.config.settings import build_from_settings
from tickercast.errors import TickercastError, format_list
from tickercast.market.panel import BAR_COLUMNS, COLUMNS, Panel
from tickercast.market.selection import anchor_prices, require_tickers
from tickercast.market.storage import dump_panel, map_panel
from tickercast.readers.bars import UTC_OFFSET, Source
from tickercast.readers.batches import is_requested, read_files
from tickercast.readers.cleaning import to_finite_float32
from tickercast.readers.directories import list_files
from tickercast.readers.frames import get_codes
from tickercast.readers.layouts import EXTRA, PRICES
from tickercast.readers.notes import (
    IGNORED_COLUMNS,
    PRICE_BASIS,
    SKIPPED_KINDS,
    UNSUPPORTED_FILES,
    Note,
)
from tickercast.readers.options import PriceOptions
from tickercast.readers.prices import assemble_bars
from tickercast.readers.tickers import SUFFIXES, derive_tickers, normalize_ticker
from tickercast.storage.cache import load_or_compute

CLOCK_TICK = 0.02  # seconds; file times advance in steps shorter than this
# Columns that the universe and the joins need, and that `load_panel` then removes.
AS_TRADED, SECURITY_ID, CLOCK_OFFSET = METADATA_COLUMNS = ("_as_traded", "_id", "_utc_offset")


def read_prices(path: str | Path, adjust: bool = True, **overrides: Any) -> pd.DataFrame:
    """The bars in a file or directory: ticker, date, open, high, low, close and volume.

    With `adjust`, the corporate actions that the files state scale all four prices, anchored at
    each ticker's last bar. `overrides` are the keys under `data` that settle an ambiguous file,
    such as `dayfirst=True` or `columns={"close": "Bid"}`. The frame's `attrs` hold `price_basis`
    and `ignored_columns`. Skipped files cause a UserWarning.
    """
    panel = read_price_files(
        [path], build_from_settings(PriceOptions, "data", overrides), adjust=adjust
    )
    if skipped := [note.detail for note in panel.notes if note.kind in SKIPPED_KINDS]:
        lines = "".join(f"\n- {detail}" for detail in skipped[:10])
        warnings.warn(f"read_prices skipped {len(skipped):,} inputs:{lines}", stacklevel=2)
    bars = panel.frame[list(BAR_COLUMNS)]
    bases = [note.detail.partition(":")[0] for note in panel.notes if note.kind == PRICE_BASIS]
    ignored = [note.detail for note in panel.notes if note.kind == IGNORED_COLUMNS]
    bars.attrs = {"price_basis": ", ".join(bases), "ignored_columns": ignored}
    return bars


def read_price_files(
    paths: Sequence[str | Path],
    options: PriceOptions,
    tickers: Sequence[str] = (),
    adjust: bool = True,
) -> Panel:
    """At least the bars of `tickers`, with those of METADATA_COLUMNS that the files state."""
    if reserved := {*COLUMNS, *METADATA_COLUMNS} & set(options.extra_columns):
        raise TickercastError(f"data.extra_columns cannot hold {format_list(reserved)}. Rename it.")
    file_tickers: dict[str, str] = {}
    notes = []
    for path in (Path(path).expanduser() for path in paths):
        files, skipped = list_files(path)
        supported = {file: bool(SUFFIXES.search(file)) or file == str(path) for file in files}
        notes += skipped + [Note(UNSUPPORTED_FILES, detail=f) for f in files if not supported[f]]
        root = path.parent if files == [str(path)] else path
        file_tickers |= derive_tickers(filter(supported.get, files), str(root))
    if not file_tickers:
        raise TickercastError(
            f"{format_list(paths)} holds no CSV, Excel or Parquet file of prices. Check data.path."
        )
    requested = frozenset(map(normalize_ticker, tickers))
    if requested and requested <= set(map(normalize_ticker, file_tickers.values())):
        file_tickers = {f: t for f, t in file_tickers.items() if is_requested(f, t, requested)}
    versions = _get_file_versions(list(file_tickers))
    key = ("prices", file_tickers, versions, options, sorted(requested), adjust)
    panel = load_or_compute(
        key, lambda: _parse_files(file_tickers, options, tickers, adjust), dump_panel, map_panel
    )
    return panel.add_notes(notes)


def create_panel(
    sources: list[Source],
    options: PriceOptions,
    notes: list[Note],
    requested: frozenset[str] = frozenset(),
    adjust: bool = True,
) -> Panel:
    bars, adjustment = assemble_bars(sources, options, notes, requested, adjust)
    columns = {name: bars[name] for name in BAR_COLUMNS}
    columns |= {"quoted_close": bars["close"], "member": np.ones(len(bars), bool)}
    for name in bars.columns[bars.columns.str.startswith(EXTRA)]:
        columns[name.removeprefix(EXTRA)] = to_finite_float32(bars[name].to_numpy())
    if "security_id" in bars:
        identifiers = pd.to_numeric(bars["security_id"].cat.categories, errors="coerce")
        columns[SECURITY_ID] = identifiers.to_numpy(float)[get_codes(bars, "security_id")]
    if UTC_OFFSET in bars:
        columns[CLOCK_OFFSET] = bars[UTC_OFFSET]
    if adjustment and adjustment.as_traded.any():
        columns[AS_TRADED] = adjustment.as_traded
    if adjustment and adjust:
        columns |= {name: bars[name] * adjustment.factor for name in PRICES}
        return anchor_prices(Panel(pd.DataFrame(columns, copy=False), tuple(notes)))
    return Panel(pd.DataFrame(columns, copy=False), tuple(notes))


def _get_file_versions(files: list[str]) -> list[object]:
    """For each file, a value that changes whenever the file does.

    No program can set back the time of a file's last change of status. Windows does not keep
    that time, and some disks keep only its seconds; there the content is hashed.
    """
    versions: list[object] = []
    newest = 0.0
    for file in files:
        try:
            status = os.stat(file)  # noqa: PTH116 - a Path for each would take twice as long
            if os.name == "posix" and status.st_ctime_ns % 10**7:
                versions.append(
                    (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                )
                newest = max(newest, status.st_ctime)
            else:
                with Path(file).open("rb") as content:
                    versions.append(hashlib.file_digest(content, "sha256").digest())
        except OSError as error:
            versions.append(error.errno)
    # A second write within the same tick would otherwise go unseen.
    time.sleep(min(CLOCK_TICK, max(0.0, newest + CLOCK_TICK - time.time())))
    return versions


def _parse_files(
    file_tickers: dict[str, str], options: PriceOptions, tickers: Sequence[str], adjust: bool
) -> Panel:
    file_tickers, copies = _drop_copies(file_tickers)
    requested, first_file = frozenset(map(normalize_ticker, tickers)), next(iter(file_tickers))
    result = read_files(file_tickers, options, requested)
    unread = list(file_tickers.values())
    if not any(len(bars) for source in result.sources for bars in source.bars):
        causes = [note for kind in SKIPPED_KINDS for note in result.notes if note.kind == kind]
        if len(file_tickers) > 1 or not causes:
            require_tickers(tickers, [], result.notes, unread)
        raise TickercastError(causes[0].detail if causes else f"{first_file} holds no prices.")
    panel = create_panel(result.sources, options, result.notes + copies, requested, adjust)
    require_tickers(tickers, panel.tickers, panel.notes, unread)
    if missing := [name for name in options.extra_columns if name not in panel.extras]:
        raise TickercastError(
            f"{first_file} has no column {format_list(missing)}. Check data.extra_columns."
        )
    return panel


def _drop_copies(file_tickers: dict[str, str]) -> tuple[dict[str, str], list[Note]]:
    """The files in the order of their tickers, which usually spares sorting the bars."""
    groups: dict[str, list[str]] = {}
    notes = []
    for file, ticker in file_tickers.items():
        files = groups.setdefault(ticker, [])
        if files and _has_equal_content(files[0], file):
            notes.append(Note("copies of other files", ticker, detail=f"{file} = {files[0]}"))
        else:
            files.append(file)
    return {file: ticker for ticker in sorted(groups) for file in groups[ticker]}, notes


def _has_equal_content(first: str, second: str) -> bool:
    # filecmp remembers its answers by size and mtime, and so could be stale.
    one, other = Path(first), Path(second)
    try:
        return (
            one.stat().st_size == other.stat().st_size < 1e8
            and one.read_bytes() == other.read_bytes()
        )
    except OSError:
        return False
