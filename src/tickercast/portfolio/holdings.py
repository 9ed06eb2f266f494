"""A file of current holdings: `ticker` and `shares`."""

from pathlib import Path

import numpy as np
import pandas as pd

from tickercast.errors import TickercastError, format_exception_line, format_list
from tickercast.readers.headers import normalize_name

HEADERS = {"ticker": ("ticker", "symbol"), "shares": ("shares", "quantity")}
SEPARATORS = "\t;|,"
MAX_HEADER_LINE = 20


def read_holdings(path: Path) -> pd.Series:
    """Shares by ticker as the file writes it, negative if short. Rows of one ticker add up."""
    try:
        table = _read_cells(path)
    except (OSError, ValueError) as error:
        raise TickercastError(
            f"Cannot read holdings={path} ({format_exception_line(error)}). Give a .csv file in "
            "UTF-8, or a .json or .parquet file, with the columns ticker and shares."
        ) from None
    names = [normalize_name(str(name)) for name in table.columns]
    if "referenceprice" in names:
        raise TickercastError(
            f"holdings={path} is a file of orders, whose shares are trades. Give what you hold."
        )
    tickers, cells = (_get_column(path, table, names, column) for column in HEADERS)
    shares = pd.to_numeric(cells, errors="coerce").astype(float)
    is_blank = (tickers == "") & (cells == "")
    for row in np.flatnonzero(~is_blank & ((tickers == "") | ~np.isfinite(shares)))[:1]:
        raise TickercastError(
            f"holdings={path} has the ticker {tickers.iloc[row]!r} with the shares "
            f"{cells.iloc[row]!r}. Give a ticker and a plain number, such as 1200 or -35."
        )
    # A spreadsheet's apostrophe marks text, and is no part of the ticker.
    return shares[~is_blank].groupby(tickers[~is_blank].str.removeprefix("'")).sum()


def _read_cells(path: Path) -> pd.DataFrame:
    if path.suffix.lower() == ".parquet":
        return pd.read_parquet(path)
    if path.suffix.lower() == ".json":
        return pd.read_json(path, dtype=False)
    lines = path.read_text(encoding="utf-8-sig").split("\n", MAX_HEADER_LINE)[:MAX_HEADER_LINE]
    for line_index, line in enumerate(lines):
        for separator in SEPARATORS:
            if set(HEADERS["ticker"]) & set(map(normalize_name, line.split(separator))):
                # With header=None, a row with too many cells, as in A,1,200, is an error.
                cells = pd.read_csv(
                    path,
                    sep=separator,
                    skiprows=line_index,
                    header=None,
                    dtype=str,
                    na_filter=False,
                )
                if separator == ";" and cells[1:].stack().str.fullmatch(r"-?\d+\.\d{3}").any():
                    raise ValueError("a point in 1.234 may mark decimals or thousands")
                return cells[1:].set_axis(cells.iloc[0], axis=1)
    raise ValueError("no header with the column ticker")


def _get_column(path: Path, table: pd.DataFrame, names: list[str], column: str) -> pd.Series:
    indices = [index for index, name in enumerate(names) if name in HEADERS[column]]
    if len(indices) != 1:
        raise TickercastError(
            f"holdings={path} needs exactly one column {column}. It has {format_list(table)}."
        )
    return table.iloc[:, indices[0]].astype("string").fillna("").str.strip()
