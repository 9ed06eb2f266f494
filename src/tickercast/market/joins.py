"""As-of joins of dated tables, such as ratios, sentiment or macro series."""

import numpy as np
import pandas as pd

from tickercast.arrays import Dates, Floats, Ints, Mask
from tickercast.errors import TickercastError, format_list
from tickercast.market.availability import (
    UNKNOWN_FREQUENCY_MAX_AGE,
    RowDates,
    compute_availability,
    derive_max_ages,
    parse_table_dates,
)
from tickercast.market.panel import Panel
from tickercast.market.sectors import encode_sector_names, has_sector_names
from tickercast.market.side_tables import Entry, TickerMatch, build_from_entry, match_tickers
from tickercast.market.table_columns import (
    DatedTable,
    check_no_row_labels,
    find_date_columns,
    find_feature_columns,
    find_table_roles,
    find_ticker_column,
)
from tickercast.readers.cleaning import to_finite_float32
from tickercast.readers.frames import DAY
from tickercast.readers.headers import Roles
from tickercast.readers.notes import (
    IGNORED_COLUMNS,
    MAX_NOTES_PER_KIND,
    TABLE_COVERAGE,
    Note,
    format_date,
)
from tickercast.readers.numerals import parse_numbers
from tickercast.readers.rows import fill_merged_cells
from tickercast.readers.tables import Table, read_single_table

EXPIRED_TABLES, REPEATED_DATES = "expired tables", "tables with repeated dates"  # kinds of note


def join_table(panel: Panel, entry: Entry) -> Panel:
    """Add the table's numbers: on each bar, every column's latest value known by then."""
    options = build_from_entry(DatedTable, "data.tables", entry)
    table = read_single_table(options.path, options)
    roles = find_table_roles(table, options)
    date_indices = find_date_columns(table, roles, options)
    if "ticker" in roles:
        fill_merged_cells(table, roles["ticker"], date_indices[0])
    dates = parse_table_dates(table, roles, date_indices, options)
    key_index = find_ticker_column(table, roles, date_indices, panel, options)
    match = TickerMatch(np.zeros(len(dates.latest), np.int64), np.zeros(len(panel), np.int64), [])
    if key_index is not None:
        match = match_tickers(table, roles, key_index, panel)
    available = compute_availability(table, dates, match.table_codes, panel, options)
    used = {*date_indices, *roles.values(), *([] if key_index is None else [key_index])}
    features = find_feature_columns(table, used, options)
    for name in features.keys() & set(panel.frame):
        raise TickercastError(
            f"{table.label} has a column {name}, which the data has already. Set "
            f"{options.format_key('prefix')}, or select with {options.format_key('features')}."
        )
    sector_indices = [index for index in features.values() if has_sector_names(table, index)]
    numbers = parse_numbers(
        table, [i for i in features.values() if i not in sector_indices], options
    )
    numbers |= {index: encode_sector_names(table, index, available) for index in sector_indices}
    values = pd.DataFrame({name: numbers[index] for name, index in features.items()})
    keys = _select_rows(table, roles, match.table_codes, available, dates, options)
    if (tied := keys.duplicated(keep=False)).any():
        check_no_row_labels(table, keys[tied], used, options)
    sector_names = [name for name, index in features.items() if index in sector_indices]
    values = _aggregate_rows(table, values, keys, sector_names, options)
    codes, available = (values.index.get_level_values(level).to_numpy() for level in (0, 1))

    latest = _find_latest_rows(codes, available, match.panel_codes, panel)
    ticker_ages = derive_max_ages(codes, available, by_ticker=True)
    columns, expired, max_ages = {}, {}, set()
    for name in features:
        column = to_finite_float32(values[name].to_numpy())
        ages = _get_max_ages(codes, available, ~np.isnan(column), ticker_ages, options)
        if features[name] in sector_indices and options.max_age is None:
            ages = np.full(len(codes), np.inf)
        sources = np.where(latest >= 0, _find_last_values(column, codes)[latest], -1)
        too_old = (sources >= 0) & ((panel.dates - available[sources]) / DAY > ages[sources])
        columns[name] = np.where((sources >= 0) & ~too_old, column[sources], np.nan)
        expired[name] = too_old[panel.last_rows]
        max_ages |= set(np.unique(ages).tolist())
    joined = pd.DataFrame(columns, copy=False)
    ignored = set(range(len(table.names))) - used - set(features.values())
    notes = [
        *table.notes,
        _describe_coverage(table, dates, joined, max_ages, panel),
        *(
            Note(IGNORED_COLUMNS, detail=f"{table.label}: {table.names[i]}")
            for i in sorted(ignored)
            if table.names[i]
        ),
        *(
            Note("joined columns without values", detail=f"{table.label}: {name}")
            for name in joined.columns[joined.isna().all()]
        ),
        *(
            Note("unmatched tickers of tables", name, detail=table.label)
            for name in match.unmatched[:MAX_NOTES_PER_KIND]
        ),
    ]
    last_dates = pd.Series(dates.latest).groupby(match.table_codes).max()
    for index in np.flatnonzero(_find_expired_tickers(pd.DataFrame(expired), joined, panel)):
        last_date = last_dates[match.panel_codes[panel.last_rows[index]]]
        detail = f"{table.label}: last row of {format_date(last_date)}"
        notes.append(Note(EXPIRED_TABLES, panel.tickers[index], detail=detail))
    return Panel(pd.concat([panel.frame, joined], axis=1), (*panel.notes, *notes))


def _select_rows(
    table: Table, roles: Roles, codes: Ints, available: Dates, dates: RowDates, options: DatedTable
) -> pd.DataFrame:
    """The ticker code and time of each row to use, indexed by row and in the order of the dates.

    Among rows that become known together, the smallest identifier (the main share class) and the
    latest period take precedence.
    """
    keys = pd.DataFrame({"code": codes, "available": available})
    priorities = []
    if (index := roles.get("security_id")) is not None:
        priorities.append(-np.nan_to_num(parse_numbers(table, [index], options)[index], nan=np.inf))
    if dates.earliest is not dates.latest:
        priorities.append(dates.earliest.astype("datetime64[D]").view(np.int64))
    keys = keys.iloc[np.argsort(dates.latest, kind="stable")].query("code >= 0")
    row_count = len(keys)
    for priority in priorities:
        ranks = pd.Series(priority[keys.index], keys.index)
        keys = keys[ranks == ranks.groupby([keys["code"], keys["available"]]).transform("max")]
    if len(keys) < row_count:
        detail = f"{table.label}: {row_count - len(keys):,} rows superseded"
        table.notes.append(Note(REPEATED_DATES, detail=detail))
    return keys


def _aggregate_rows(
    table: Table,
    values: pd.DataFrame,
    keys: pd.DataFrame,
    categorical: list[str],
    options: DatedTable,
) -> pd.DataFrame:
    """One row for each ticker code and time, sorted by both. `categorical` take the last value."""
    groups = values.loc[keys.index].groupby([keys["code"], keys["available"]])
    result = (
        groups.sum(min_count=1) if options.aggregate == "sum" else groups.agg(options.aggregate)
    )
    result[categorical] = groups[categorical].last()
    if len(result) < len(keys):
        detail = f"{len(keys):,} rows became {len(result):,} by aggregate={options.aggregate}"
        table.notes.append(Note(REPEATED_DATES, detail=f"{table.label}: {detail}"))
    return result


def _get_max_ages(
    codes: Ints, available: Dates, has_value: Mask, ticker_ages: Floats, options: DatedTable
) -> Floats:
    """For each row, by the lower of its column's and its ticker's frequency."""
    if options.max_age is not None:
        return np.full(len(codes), options.max_age)
    column_ages = derive_max_ages(codes[has_value], available[has_value], by_ticker=False)
    ages = np.fmax(ticker_ages, column_ages[0] if len(column_ages) else np.nan)
    return np.nan_to_num(ages, nan=UNKNOWN_FREQUENCY_MAX_AGE)


def _find_latest_rows(codes: Ints, available: Dates, panel_codes: Ints, panel: Panel) -> Ints:
    """For each bar, the last row of its ticker that was known by then, or -1."""
    stride = len(panel.calendar) + 1
    keys = codes * stride + np.searchsorted(panel.calendar, available)
    latest = np.searchsorted(keys, panel_codes * stride + panel.date_ids, "right") - 1
    return np.where(codes[latest] == panel_codes, latest, -1)


def _find_last_values(column: Floats, codes: Ints) -> Ints:
    """For each row, the last one of its ticker up to it that has a value, or -1."""
    sources = np.maximum.accumulate(np.where(np.isnan(column), -1, np.arange(len(column))))
    return np.where(codes[sources] == codes, sources, -1)


def _find_expired_tickers(expired: pd.DataFrame, joined: pd.DataFrame, panel: Panel) -> Mask:
    """Tickers whose last bar has lost all of the table, or a column that no ticker has left.

    A single figure that one company no longer reports does not count.
    """
    valid = joined.iloc[panel.last_rows].notna().to_numpy()
    lost = ~valid.any(axis=1, keepdims=True) | ~valid.any(axis=0, keepdims=True)
    return (expired.to_numpy() & lost).any(axis=1)


def _describe_coverage(
    table: Table, dates: RowDates, joined: pd.DataFrame, max_ages: set[float], panel: Panel
) -> Note:
    covered = joined.notna().any(axis=1).to_numpy()
    has_values = np.bincount(panel.ticker_ids, covered) > 0
    missing = [name for name, present in zip(panel.tickers, has_values, strict=True) if not present]
    ages = " or ".join(f"{age:g}" for age in sorted(max_ages))
    detail = (
        f"{table.label}: {covered.mean():.0%} of bars and {has_values.sum():,} of "
        f"{len(has_values):,} tickers, dated by {table.names[dates.column]!r}, max_age {ages} days"
    )
    return Note(
        TABLE_COVERAGE, detail=detail + (f"; none for {format_list(missing)}" if missing else "")
    )
