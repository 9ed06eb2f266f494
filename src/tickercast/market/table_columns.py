"""Which columns of a joined table are its dates, its ticker and its features."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from tickercast.errors import TickercastError, format_list, make_unknown_error
from tickercast.market.panel import Panel
from tickercast.market.sectors import has_sector_names
from tickercast.market.side_tables import SideTable, select_key_column
from tickercast.readers.dates import looks_like_date
from tickercast.readers.headers import (
    NAMES,
    Roles,
    find_column,
    find_ignored_columns,
    find_roles,
    has_role,
    normalize_name,
)
from tickercast.readers.numerals import is_numeric
from tickercast.readers.tables import Table
from tickercast.readers.tickers import normalize_ticker

SAMPLE_SIZE = 50
MAX_DAYS = 36_500
MAX_IDENTIFIER_LENGTH = 40
_DATE_HEADER = re.compile(r"(?i)(date|time|timestamp|_at|_dt)$|^(date|time)[ _]")


@dataclass(frozen=True, kw_only=True)
class DatedTable(SideTable):
    """`delay` is the days from a row's date until it may be used, `max_age` the days thereafter."""

    max_age: Annotated[float, Field(gt=0)] | None = None
    delay: Annotated[float, Field(ge=0, le=MAX_DAYS)] | None = None
    aggregate: Literal["mean", "sum", "last"] = "mean"
    features: tuple[str, ...] = ()
    prefix: str = ""


def has_date_kind(name: str, kind: str) -> bool:
    """Whether a header such as `filing_date` is in the list `kind` of the synonym table."""
    text = normalize_name(name)
    stem = re.sub(r"^date(of)?|(datetime|date|dt|at|on|time|timestamp)$", "", text)
    return text in NAMES[kind] or stem in NAMES[kind]


def find_table_roles(table: Table, options: DatedTable) -> Roles:
    roles = find_roles(table.label, table.names, options)
    return {
        role: roles[role] for role in ("security_id", "ticker", "date", "time") if role in roles
    }


def find_date_columns(table: Table, roles: Roles, options: DatedTable) -> list[int]:
    """Every column that holds dates, whatever its header, unless the user named one."""
    if options.columns.get("date"):
        return [roles["date"]]
    excluded = find_ignored_columns(table.names, options) | {roles.get("ticker")}
    indices = []
    for index, name in enumerate(table.names):
        if index in excluded or pa.types.is_nested(table.columns[index].type):
            continue
        cells = [cell.removesuffix(".0") for cell in _sample_cells(table, index, r"\d")]
        is_named = has_role(name, "date") or bool(_DATE_HEADER.search(name))
        # Under another header a number is a date only if it is a valid YYYYMMDD.
        dates = [
            looks_like_date(cell, options, counts=is_named)
            and (is_named or not cell.isdigit() or _is_compact_date(cell))
            for cell in cells
        ]
        if index == roles.get("date") or (cells and np.mean(dates) >= 0.8):
            indices.append(index)
    if not indices:
        raise TickercastError(
            f"{table.label} has no column of dates among {format_list(table.names, 20)}. Name "
            f"the one that says when a row became known with {options.format_key('columns')}.date."
        )
    return indices


def find_ticker_column(
    table: Table, roles: Roles, date_indices: list[int], panel: Panel, options: DatedTable
) -> int | None:
    """By header, or else by content. None only if the table is not about single companies."""
    named = select_key_column(roles, panel, options)
    if named is not None and (options.columns.get("ticker") or named == roles.get("security_id")):
        return named
    excluded = {*date_indices, *find_ignored_columns(table.names, options), roles.get("time")}
    candidates = [
        index
        for index, column in enumerate(table.columns)
        if index not in excluded and not pa.types.is_nested(column.type)
        if normalize_name(table.names[index]) not in NAMES["free_text"]
    ]
    tickers = set(map(normalize_ticker, panel.tickers))
    suspects = []
    for index in [*([] if named is None else [named]), *candidates]:
        if index != named and table.match_cells(index, r"^-?\d+[.,]\d+$").any():
            continue
        values = {normalize_ticker(v) for v in pc.unique(table.get_text(index)).to_pylist() if v}
        is_text = not is_numeric(table, index)
        # A numeric feature may equal a few numeric tickers by chance.
        required = (
            0 if index == named else min(len(values), len(tickers) if is_text else np.inf) / 2
        )
        # A constant such as M may be a frequency as well as a ticker.
        is_flag = index != named and len(values) == 1 and len(min(values)) <= 2
        if len(values & tickers) > required and not is_flag:
            return index
        if _is_possible_identifier(table, index, values, is_text, tickers, date_indices):
            suspects.append(index)
    if named is None and suspects:
        name = table.names[suspects[0]]
        raise TickercastError(
            f"{table.label} has no ticker column, but {name!r} seems to identify companies, whose "
            f"figures would then reach every ticker. Add a ticker column, name it with "
            f"{options.format_key('columns')}.ticker, or list {name!r} in "
            f"{options.format_key('ignore_columns')} if the rows apply to all tickers."
        )
    return named


def find_feature_columns(table: Table, used: set[int], options: DatedTable) -> dict[str, int]:
    """The index of each column to join, by its name in the panel."""
    indices = []
    for name in options.features:
        index = find_column(name, table.names)
        if index is None:
            raise make_unknown_error(f"column of {table.label}:", name, table.names)
        indices.append(index)
    excluded = used | find_ignored_columns(table.names, options)
    candidates = [
        index
        for index, name in enumerate(table.names)
        if index not in excluded and not _is_bookkeeping(name)
        if not pa.types.is_nested(table.columns[index].type)
    ]
    indices = (
        indices
        or [index for index in candidates if is_numeric(table, index)]
        or [index for index in candidates if has_sector_names(table, index)]
    )
    if not indices:
        raise TickercastError(
            f"{table.label} has no column of numbers among {format_list(table.names)}."
        )
    return {options.prefix + table.names[index]: index for index in indices}


def check_no_row_labels(
    table: Table, keys: pd.DataFrame, used: set[int], options: DatedTable
) -> None:
    """Refuse to aggregate rows that a label, such as a metric's name, distinguishes.

    `keys` has the ticker code and the date of each row that would be aggregated.
    """
    excluded = used | find_ignored_columns(table.names, options)
    for index, name in enumerate(table.names):
        is_excluded = index in excluded or normalize_name(name) in NAMES["free_text"]
        if is_excluded or pa.types.is_nested(table.columns[index].type) or is_numeric(table, index):
            continue
        labels = table.get_text(index).to_pandas()[keys.index]
        if labels.nunique() <= len(keys) / 2 and not keys.assign(label=labels).duplicated().any():
            raise TickercastError(
                f"{table.label} has rows of one date that differ in {name!r}, such as "
                f"{format_list(labels.unique(), 3)}. Give each value its own column or table, "
                f"or list {name!r} in {options.format_key('ignore_columns')} to aggregate the rows."
            )


def _sample_cells(table: Table, index: int, pattern: str) -> list[str]:
    cells = table.get_text(index).filter(table.match_cells(index, pattern))
    return cells.take(np.arange(0, len(cells), max(len(cells) // SAMPLE_SIZE, 1))).to_pylist()


def _is_compact_date(cell: str) -> bool:
    return bool(
        re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?", cell)
    )


def _is_bookkeeping(name: str) -> bool:
    text = normalize_name(name)
    is_listed = text in NAMES["company_id"] or text in NAMES["non_feature"]
    return is_listed or bool(
        re.fullmatch(r"(fiscal|period|data|report|end|[aq])*date|unnamed\d+|", text)
    )


def _is_possible_identifier(
    table: Table, index: int, values: set[str], is_text: bool, tickers: set[str], dates: list[int]
) -> bool:
    """Whether the column could name companies in a form that the panel does not use."""
    name = normalize_name(table.names[index])
    if name in NAMES["company_id"] or any(
        value.split("-")[0] in tickers for value in values if is_text
    ):
        return True
    if len(values) < 2 or not name:
        return False
    if is_text:
        return bool(np.median([len(value) for value in values]) <= MAX_IDENTIFIER_LENGTH)
    # Integers that recur across dates, and that distinguish the rows of each date.
    keys = pd.DataFrame({i: table.get_text(i).to_pandas() for i in (dates[0], index)})
    recurs = max(len(values), keys[dates[0]].nunique()) <= len(keys) / 2
    return recurs and not keys.duplicated().any()
