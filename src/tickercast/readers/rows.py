"""The rows of a table that hold data, and their dates."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickercast.readers.dates import Timestamps, parse_clock, parse_dates
from tickercast.readers.headers import Roles
from tickercast.readers.notes import MAX_NOTES_PER_KIND, Note
from tickercast.readers.options import ParseOptions, UnreadableError
from tickercast.readers.tables import Table


def fill_merged_cells(table: Table, index: int, value_index: int) -> None:
    """Repeat each cell of column `index` downwards if it appears once for a block of rows.

    Only rows with a number in column `value_index` count as data.
    """
    text = table.get_text(index)
    filled = np.asarray(pc.not_equal(text, ""))
    if filled.all():
        return
    has_value = table.match_cells(value_index, r"\d")
    labels = text.filter(filled & has_value)
    is_sparse = 0 < len(labels) <= has_value.sum() * 2 / 3 and filled[has_value.argmax()]
    if is_sparse and not pc.any(pc.equal(labels[1:], labels[:-1])).as_py():
        source = np.maximum.accumulate(np.where(filled, np.arange(len(text)), 0))
        column = table.columns[index]
        table.columns[index] = pc.if_else(pa.array(has_value), column.take(source), column)


def parse_row_dates(table: Table, roles: Roles, options: ParseOptions) -> Timestamps:
    """Each row's date and time. Rows without one, such as units and totals, leave `table`."""
    index = roles["date"]
    dates, offsets = parse_dates(table.label, table.columns[index], options)
    # A column named "time" may also just repeat the date.
    if "time" in roles and not np.isnat(clock := parse_clock(table.columns[roles["time"]])).all():
        dates = np.where(dates == dates.astype("datetime64[D]"), dates + clock, dates)
    dated = ~np.isnat(dates)
    if dated.all():
        return Timestamps(dates, offsets)
    undated, row_count = replace(table), int(dated.sum())
    undated.filter_rows(~dated)
    numeric = [undated.match_cells(column, r"^\W*\d") for column in set(roles.values())]
    dropped = undated.get_text(index).filter(np.any(numeric, axis=0)).to_pylist()
    if len(dropped) > min(row_count, max(5, row_count // 10)) or not dated.any():
        example = (dropped or undated.get_text(index).to_pylist())[0]
        raise UnreadableError(
            f"{table.label}: many cells of {table.names[index]!r} are not dates from 1678 to 2261, "
            f"such as {example[:40]!r}. Name the column with {options.format_key('columns')}"
            f".date=NAME, or the format, as in {options.format_key('date_format')}=%d%m%Y."
        )
    details = (f"{table.label}: {cell[:40]!r}" for cell in dropped[:MAX_NOTES_PER_KIND])
    table.notes += [Note("rows without a date", detail=detail) for detail in details]
    table.filter_rows(dated)
    return Timestamps(dates[dated], None if offsets is None else offsets[dated])
