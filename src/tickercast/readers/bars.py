"""A table of any layout as raw bars: one column for each role, with no row checked yet."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickercast.arrays import Floats
from tickercast.readers.dates import Timestamps
from tickercast.readers.headers import NAMES, QUALIFIER, Roles, normalize_header
from tickercast.readers.layouts import PRICES, find_layouts
from tickercast.readers.notes import Note
from tickercast.readers.numerals import parse_numbers, parse_ratios
from tickercast.readers.options import PriceOptions
from tickercast.readers.rows import fill_merged_cells, parse_row_dates
from tickercast.readers.tables import Table
from tickercast.readers.units import apply_stated_units
from tickercast.readers.unknown_columns import check_unknown_columns

TEXT_ROLES = ("ticker", "security_id", "series", "currency", QUALIFIER)  # as prefixes
UTC_OFFSET = "utc_offset"


@dataclass
class Source:
    """The raw bars of some files that have the same columns."""

    bars: list[pa.Table]
    file_tickers: dict[str, str]  # by each file's label; blank if the table names its tickers
    headers: dict[str, str] = field(default_factory=dict)  # by role
    ignored_columns: list[str] = field(default_factory=list)
    has_header: bool = True


def convert_table(table: Table, ticker: str, options: PriceOptions) -> Source:
    """`ticker` is used unless the table names its own."""
    layouts = find_layouts(table, ticker, options)
    first = next(iter(layouts.values()))
    if "ticker" in first and "close" in first:
        for role in ("ticker", "date"):
            fill_merged_cells(table, first[role], first["close"])
    by_date_column: dict[int, dict[str, Roles]] = defaultdict(dict)
    for name, roles in layouts.items():
        by_date_column[roles["date"]][name] = roles
    parts = []
    for block_layouts in by_date_column.values():
        block = replace(table)
        timestamps = parse_row_dates(block, next(iter(block_layouts.values())), options)
        numbers = parse_role_numbers(block, list(block_layouts.values()), options)
        files = repeat_names([table.label], [len(timestamps.local)])
        for name, roles in block_layouts.items():
            tickers = repeat_names([name], [len(files)])
            bars = create_bars(block, roles, numbers, timestamps, tickers, files, options)
            if len(layouts) == 1:
                check_unknown_columns(block, roles, bars, options)
            elif (blank := np.isnan(bars["close"].to_numpy())).any():
                bars = bars.filter(~blank)  # the blanks before a listing are not worth a note
            parts.append(bars)
    file_ticker = ticker if list(layouts) == [ticker] else ""
    return describe_source(table, list(layouts.values()), parts, {table.label: file_ticker})


def describe_source(
    table: Table, layouts: list[Roles], bars: list[pa.Table], file_tickers: dict[str, str]
) -> Source:
    used = {index for roles in layouts for index in roles.values()}
    ignored = dict.fromkeys(name for index, name in enumerate(table.names) if index not in used)
    return Source(
        bars,
        dict.fromkeys(file_tickers, "") if "ticker" in layouts[0] else file_tickers,
        {role: table.names[index] for role, index in layouts[0].items()},
        [name for name in ignored if name],
        table.has_header,
    )


def is_numeric_role(role: str) -> bool:
    return role not in ("date", "time") and not role.startswith(TEXT_ROLES)


def parse_role_numbers(
    table: Table, layouts: list[Roles], options: PriceOptions
) -> dict[int, Floats]:
    """All numeric columns of `layouts`, by index."""
    pairs = {pair for roles in layouts for pair in roles.items() if is_numeric_role(pair[0])}
    ratios = {
        index
        for role, index in pairs
        if role == "split" and table.match_cells(index, r"\d[ -]*([:/]|for)[ -]*\d").any()
    }
    numbers = parse_numbers(table, sorted({index for _, index in pairs} - ratios), options)
    return numbers | {index: parse_ratios(table, index) for index in ratios}


def create_bars(
    table: Table,
    roles: Roles,
    numbers: dict[int, Floats],
    timestamps: Timestamps,
    tickers: pa.Array,
    files: pa.Array,
    options: PriceOptions,
) -> pa.Table:
    """The bars of one layout. `tickers` is used unless `roles` has a ticker column."""
    values = {role: numbers[index] for role, index in roles.items() if is_numeric_role(role)}
    if "bid_close" in values:
        _convert_quotes(values)
    elif normalize_header(table.names[roles["close"]]) in NAMES["signed_close"]:
        values |= {role: np.abs(values[role]) for role in PRICES if role in values}
    elif roles["close"] == roles.get("adjusted") and not _has_one_scale(values):
        values = {role: values[role] for role in values if role not in ("open", "high", "low")}
        ticker = tickers.dictionary[0].as_py()
        table.notes.append(Note("files with only the close adjusted", ticker, detail=table.label))
    if "bonus_shares" in values:
        values.setdefault("split", 1 + values.pop("bonus_shares"))
    apply_stated_units(table, roles, values, options)
    columns: dict[str, Any] = {"ticker": tickers, "file": files, "date": timestamps.local, **values}
    for role, index in roles.items():
        if role.startswith(TEXT_ROLES):
            columns[role] = pc.dictionary_encode(table.get_text(index)).combine_chunks()
    if timestamps.utc_offsets is not None:
        columns[UTC_OFFSET] = timestamps.utc_offsets
    return pa.table(columns)


def repeat_names(names: list[str], counts: Sequence[int]) -> pa.DictionaryArray:
    codes = np.repeat(np.arange(len(names), dtype=np.int32), counts)
    return pa.DictionaryArray.from_arrays(codes, pa.array(names, pa.string()), safe=False)


def _convert_quotes(values: dict[str, Floats]) -> None:
    """Replace the bid and the ask of each price by their midpoint."""
    for role in PRICES:
        bid, ask = values.pop(f"bid_{role}", None), values.pop(f"ask_{role}", None)
        if bid is not None and ask is not None:
            values[role] = np.where((bid > 0) & (ask > 0), (bid + ask) / 2, np.nan)


def _has_one_scale(values: dict[str, Floats]) -> bool:
    """Beside an adjusted close, unadjusted prices would reveal later dividends and splits."""
    if not {"high", "low"} <= set(values):
        return not {"open", "high", "low"} & set(values)
    outside = (values["close"] > values["high"]) | (values["close"] < values["low"])
    return bool(outside.mean() < 0.01)
