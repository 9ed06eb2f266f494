"""Operations on a frame of bars whose text columns are categorical."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa

from tickercast.arrays import Floats, Ints, Mask

# Vendors round each price on its own, so prices within this ratio count as equal.
ROUNDING = 1.001
MIN_PARALLEL_ROWS = 100_000
DAY = np.timedelta64(1, "D")


def concatenate_bars(parts: list[pa.Table]) -> pd.DataFrame:
    """One frame of all `parts`, which are consumed to spare memory."""
    table = pa.concat_tables(parts, promote_options="default")
    columns = dict(zip(table.column_names, table.columns, strict=True))
    del table, parts[:]

    def convert_column(name: str) -> pd.Categorical | np.ndarray:
        column = columns.pop(name)
        return _to_categorical(column) if pa.types.is_dictionary(column.type) else column.to_numpy()

    names = list(columns)
    with ThreadPoolExecutor(2) as pool:
        map_columns = pool.map if len(columns["date"]) > MIN_PARALLEL_ROWS else map
        converted = dict(zip(names, map_columns(convert_column, names), strict=True))
    pa.default_memory_pool().release_unused()  # or it keeps a copy's worth for the whole run
    for name in {"open", "high", "low", "close", "volume"} - set(names):
        converted[name] = np.full(len(converted["date"]), np.nan)
    return pd.DataFrame(converted, copy=False)


def _to_categorical(column: pa.ChunkedArray) -> pd.Categorical:
    """With sorted categories. A file that lacks the column has blanks."""
    names = [[""] if chunk.null_count else chunk.dictionary.to_pylist() for chunk in column.chunks]
    code_of = {name: code for code, name in enumerate(sorted(set().union(*names)))}
    code_type = np.min_scalar_type(-len(code_of))
    codes = [
        np.array([code_of[name] for name in chunk_names], code_type)[
            np.zeros(len(chunk), np.int8) if chunk.null_count else chunk.indices.to_numpy()
        ]
        for chunk_names, chunk in zip(names, column.chunks, strict=True)
    ]
    return pd.Categorical.from_codes(np.concatenate(codes), list(code_of), validate=False)


def get_codes(bars: pd.DataFrame, name: str) -> Ints:
    return bars[name].array.codes


def drop_rows(bars: pd.DataFrame, dropped: Mask) -> pd.DataFrame:
    return bars[~dropped].reset_index(drop=True) if dropped.any() else bars


def sort_bars(bars: pd.DataFrame) -> pd.DataFrame:
    """By ticker and date; equal rows stay in the order of their files and lines."""
    order = compute_sort_order(get_codes(bars, "ticker"), bars["date"].to_numpy())
    return bars if order is None else bars.take(order).reset_index(drop=True)


def compute_sort_order(tickers: Ints, dates: np.ndarray) -> Ints | None:
    """None if the rows are sorted already."""
    times = dates.view(np.int64)
    later, same = tickers[1:] > tickers[:-1], tickers[1:] == tickers[:-1]
    if (later | (same & (times[1:] >= times[:-1]))).all():
        return None
    return np.lexsort((times, tickers))


def mark_starts(*keys: np.ndarray) -> Mask:
    """The first row of each run of rows that are equal in all `keys`."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def compute_differences(values: Floats, starts: Mask) -> Floats:
    """Each value less the one before; NaN at `starts`."""
    return np.where(starts, np.nan, np.diff(values, prepend=np.nan))


def compute_log(values: Floats) -> Floats:
    """NaN unless a value is positive and finite."""
    return np.log(np.where((values > 0) & (values < np.inf), values, np.nan))


def sum_by_group(groups: Ints, values: Floats | Mask) -> Floats:
    """For each row, the sum of `values` over its group."""
    return np.bincount(groups, values)[groups]


def median_by_group(groups: Ints, values: Floats) -> Floats:
    """For each row, the median of its group's known `values`."""
    return pd.Series(values).groupby(groups).transform("median").to_numpy()


def rename_tickers(bars: pd.DataFrame, codes: Ints, names: list[str]) -> pd.DataFrame:
    """Give each row the ticker `names[code]`. Equal names merge, and unused ones are dropped."""
    used = np.bincount(codes, minlength=len(names)) > 0
    categories = sorted({name for name, is_used in zip(names, used, strict=True) if is_used})
    new_codes = pd.Index(categories, dtype=object).get_indexer(names)[codes]
    return bars.assign(ticker=pd.Categorical.from_codes(new_codes, categories, validate=False))
