"""Assign the columns of a price table to roles and tickers."""

import re
from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace

import numpy as np

from tickercast.errors import format_list
from tickercast.readers.dates import looks_like_date
from tickercast.readers.headers import (
    ROLES,
    Roles,
    find_column,
    find_ignored_columns,
    find_roles,
    has_role,
    normalize_header,
    normalize_name,
)
from tickercast.readers.notes import Note
from tickercast.readers.numerals import parse_numbers
from tickercast.readers.options import PriceOptions, Role, UnreadableError
from tickercast.readers.tables import Table

PRICES = ("open", "high", "low", "close")
ACTION_ROLES = (
    "total_return",
    "previous_close",
    "change",
    "factor",
    "divisor",
    "split",
    "bonus_shares",
    "dividend",
)
EXTRA = "extra:"  # the prefix of the role of a column in data.extra_columns
FIELD = r"(?P<field>adj(?:usted)?(?:[ ._]?close)?|open|high|low|close|volume)"
TICKER = r"(?P<ticker>\S+?)"


def find_layouts(table: Table, ticker: str, options: PriceOptions) -> dict[str, Roles]:
    """The columns of each ticker that has its own. A long table has one layout for all."""
    if not table.has_header and not options.columns.get("close"):
        return {ticker: _assign_by_position(table, options)}
    date_roles = _find_date_roles(table, options)
    if layouts := _find_wide_layouts(table, date_roles, options):
        return layouts
    roles = find_price_roles(table.label, table.names, options) | date_roles
    # A single series, as statistical offices publish it, is named after its file.
    if not has_close(roles) and len(table.names) == 2 and find_column(ticker, table.names) == 1:
        roles = date_roles | {"close": 1}
    if not has_close(roles) or roles.get("close") == roles["date"]:
        raise UnreadableError(
            f"{table.label} has no column known as a close among "
            f"{format_list(table.names, 20)}. Name "
            "it with data.columns.close=NAME, or set data.wide=true if each column is a ticker."
        )
    return {ticker: roles}


def has_close(roles: Roles) -> bool:
    return "close" in roles or {"bid_close", "ask_close"} <= roles.keys()


def find_price_roles(label: str, names: list[str], options: PriceOptions) -> Roles:
    """The roles of the columns that a price table uses."""
    roles = find_roles(label, names, options)
    if "close" not in roles and "adjusted" in roles:
        prefix = r"(?i)^adj(usted|ustment)?[ ._]*(?=open|high|low|vol)"
        roles = find_roles(label, [re.sub(prefix, "", name) for name in names], options)
        # The adjusted close includes every corporate action already.
        roles = {role: index for role, index in roles.items() if role not in ACTION_ROLES}
        roles["close"] = roles["adjusted"]
    quotes = {role: roles.pop(role) for role in list(roles) if role.startswith(("bid_", "ask_"))}
    if "close" not in roles:
        if has_close(quotes):
            roles |= quotes
        elif len(quotes) >= len(PRICES):  # the bars of one side
            roles |= {role.partition("_")[2]: index for role, index in quotes.items()}
    if options.columns.get("ticker") and not options.columns.get("security_id"):
        roles.pop("security_id", None)
    elif "security_id" in roles:
        roles.setdefault("ticker", roles["security_id"])
    extras = {EXTRA + name: find_column(name, names) for name in options.extra_columns}
    return roles | {role: index for role, index in extras.items() if index is not None}


def _find_wide_layouts(table: Table, date_roles: Roles, options: PriceOptions) -> dict[str, Roles]:
    """The layouts of a table with columns per ticker; otherwise none."""
    date_indices = [
        index
        for index, name in enumerate(table.names)
        if name and name == table.names[date_roles["date"]]
    ]
    excluded = {*date_roles.values(), *date_indices, *find_ignored_columns(table.names, options)}
    fields: dict[str, dict[int, str]] = defaultdict(dict)
    for index, (owner, field) in enumerate(_split_headers(table, date_indices, options)):
        if owner and index not in excluded:
            fields[owner][index] = field
    per_ticker = {role: name for role, name in options.columns.items() if role not in date_roles}
    field_options, layouts = replace(options, columns=per_ticker), {}
    for owner, own_fields in fields.items():
        indices = list(own_fields)
        roles = find_price_roles(table.label, list(own_fields.values()), field_options)
        if has_close(roles):
            layouts[owner] = {role: indices[index] for role, index in roles.items()} | date_roles
            if len(date_indices) > 1:  # blocks side by side, each with its own dates
                block = max(bisect_right(date_indices, indices[0]) - 1, 0)
                layouts[owner]["date"] = date_indices[block]
    return layouts


def _find_date_roles(table: Table, options: PriceOptions) -> Roles:
    """The date and time columns by name, or else the first unnamed or leading one with dates."""
    dated = [
        name if has_role(name, "date") or has_role(name, "time") else "" for name in table.names
    ]
    overrides: dict[Role, str | None] = {
        role: name for role, name in options.columns.items() if role in ("date", "time")
    }
    names = table.names if any(overrides.values()) else dated
    roles = find_roles(table.label, names, replace(options, columns=overrides))
    if "date" in roles:
        return {role: roles[role] for role in ("date", "time") if role in roles}
    for index, name in enumerate(table.names):
        if index == 0 or not name or not table.has_header:
            # Under a name that is not a date's, a large number is no Unix time.
            cells = table.get_text(index)[:5].to_pylist()
            if any(looks_like_date(cell, options, counts=not table.has_header) for cell in cells):
                return {"date": index}
    raise UnreadableError(
        f"{table.label} has no column known as a date among {format_list(table.names, 20)}. "
        "Name it with data.columns.date=NAME."
    )


def _split_headers(
    table: Table, date_indices: list[int], options: PriceOptions
) -> list[tuple[str, str]]:
    """The ticker and field of each column of a table with columns per ticker; otherwise none."""
    names = table.names
    if options.wide:
        return [(name, "close") for name in names]
    has_blocks = len(date_indices) > 1  # then a ticker may stand above its dates
    fields = names if has_blocks else _fill_merged_cells(names)
    for row in table.other_headers:
        owners = _fill_merged_cells(["", *row])[1:] if has_blocks else _fill_merged_cells(row)
        pairs = list(zip(owners, fields, strict=True))
        with_close = [ticker for ticker, field in pairs if ticker and _is_close(field)]
        price_pairs = [pair for pair in pairs if pair[1] and not has_role(pair[1], "date")]
        distinct = len(set(fields)) < len(fields) and len(set(price_pairs)) == len(price_pairs)
        labelled = normalize_name(row[0]) in ("ticker", "symbol", "symbols")
        if with_close and (labelled or (distinct and len(set(with_close)) > 1)):
            return pairs
    quoted = all(any(has_role(name, side) for name in names) for side in ("bid_close", "ask_close"))
    if quoted or any(map(_is_close, names)):
        return []
    pairs = [_split_header(name) for name in names]
    # "Prev Close" alone is not the close of a ticker named PREV.
    owners = [ticker for ticker, _ in pairs if ticker]
    closes = [name for name, (_, field) in zip(names, pairs, strict=True) if _is_close(field)]
    several = len(closes) > 1 and not any(" " in name and "(" not in name for name in closes)
    return pairs if several or len(owners) > len(set(owners)) else []


def _is_close(name: str) -> bool:
    """By its exact name, which `AAPL_Adj_Close` is not."""
    return any(normalize_header(name) in ROLES[role] for role in ("close", "adjusted"))


def _fill_merged_cells(row: list[str]) -> list[str]:
    """A spreadsheet writes a merged cell's text only in its first column."""
    filled = row[:2]
    for cell in row[2:]:
        filled.append(cell or filled[-1])
    return filled


def _split_header(name: str) -> tuple[str, str]:
    """The ticker and field of `AAPL.Close`, `Close_AAPL` or `('Close', 'AAPL')`."""
    bare = re.sub(r"[()',]", "", name)
    for pattern in (rf"{FIELD}[ ._]{TICKER}", rf"{TICKER}[ ._]{FIELD}"):
        if match := re.fullmatch(pattern, bare, re.IGNORECASE):
            return match["ticker"], match["field"]
    return "", ""


def _assign_by_position(table: Table, options: PriceOptions) -> Roles:
    """Without a header: [ticker,] date, [time,] then a close alone or open, high, low, close."""
    roles = _find_date_roles(table, options)
    later = range(roles["date"] + 1, len(table.names))
    numeric = [index for index in later if table.match_cells(index, r"\d").any()]
    if roles["date"] and table.match_cells(0, r"\D").any():
        roles["ticker"] = 0
    if numeric and table.match_cells(numeric[0], r"^\d\d?:\d\d").any():
        roles["time"] = numeric.pop(0)
    plausible = len(numeric) == 1
    roles |= dict(zip(("close",) if plausible else (*PRICES, "volume"), numeric, strict=False))
    if len(numeric) >= len(PRICES):
        prices = parse_numbers(replace(table, notes=[]), numeric[:4], options)
        open_, high, low, close = prices.values()
        enclosed = (high >= np.fmax(open_, close)) & (low <= np.fmin(open_, close))
        plausible = bool(enclosed.mean() > 0.9)
    if not plausible:
        raise UnreadableError(
            f"{table.label} has no header, and its columns are not date, open, high, low, close. "
            "Number them from 1, as in data.columns.date=1 data.columns.close=2."
        )
    detail = f"{table.label}: read as {format_list(sorted(roles, key=roles.__getitem__))}"
    table.notes.append(Note("files without a header", detail=detail))
    return roles
