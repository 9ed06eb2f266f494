"""The five index files of CNNpred (Hoseinzade and Haratizadeh, 2019) as one panel."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from tickercast.errors import TickercastError, format_list
from tickercast.market.panel import Note, Panel
from tickercast.market.reading import create_panel
from tickercast.readers.archives import extract_documents
from tickercast.readers.bars import Source, repeat_names
from tickercast.readers.directories import list_files
from tickercast.readers.layouts import EXTRA
from tickercast.readers.numerals import parse_numbers
from tickercast.readers.options import PriceOptions
from tickercast.readers.rows import parse_row_dates
from tickercast.readers.tables import Table, read_table

# From a file's Name column to our ticker, and to the column of its return in the other files.
MARKETS = {
    "DJI": ("DJI", "DJI"),
    "NASDAQ": ("NASDAQ", "IXIC"),
    "NYA": ("NYSE", "NYSE"),
    "RUT": ("RUSSELL", "RUT"),
    "S&P": ("SP500", "GSPC"),
}
EMAS = ["EMA_10", "EMA_20", "EMA_50", "EMA_200"]
# A yield of 0 in the key column marks a bond market holiday, which invalidates these columns.
HOLIDAY_COLUMNS = {
    "DGS10": [
        *["DTB4WK", "DTB3", "DTB6", "DGS5", "DGS10"],
        *["TE1", "TE2", "TE3", "TE5", "TE6", "DE2", "DE4", "DE5", "DE6"],
    ],
    "DBAA": ["DAAA", "DBAA", "DE1", "DE2", "DE4", "DE5", "DE6"],
}
# Relative changes of series whose gaps were zeros. The futures are in percent, where -1 is real.
CHANGE_COLUMNS = ["Volume", "Oil", "Gold", "CTB3M", "CTB6M", "CTB1Y"]
# In this period these carry the next day's move. CNY has the same source and the same gaps.
EARLY_CURRENCIES = ["CAD", "JPY", "GBP", "CNY"]
EARLY_PERIOD = ("2010-04-01", "2010-07-31")
REQUIRED_COLUMNS = {"Date", "Name", "Close", "mom"}.union(
    EMAS, CHANGE_COLUMNS, EARLY_CURRENCIES, *HOLIDAY_COLUMNS.values()
)


def read_cnnpred(path: Path, options: PriceOptions) -> Panel:
    """One ticker per market, with the 82 features as extra columns."""
    documents = [
        document
        for file in list_files(path)[0]
        for document in extract_documents(file, options)
        if path.is_file() or document.ticker.startswith("PROCESSED") or file.endswith(".zip")
    ]
    if not documents:
        raise TickercastError(
            f"{path} has no CNNpred file such as Processed_DJI.csv. Check data.path."
        )
    notes: list[Note] = []
    markets = [
        _convert_market(read_table(document, options), options, notes) for document in documents
    ]
    return create_panel(markets, options, notes)


def _convert_market(table: Table, options: PriceOptions, notes: list[Note]) -> Source:
    if missing := REQUIRED_COLUMNS - set(table.names):
        raise TickercastError(
            f"{table.label} is not a CNNpred file: it lacks {format_list(sorted(missing), 4)}. "
            "For ordinary price files use data=ohlcv."
        )
    indices = {name: index for index, name in enumerate(table.names) if name}
    dates = parse_row_dates(table, {"date": indices.pop("Date")}, options).local
    name = table.get_text(indices.pop("Name"))[0].as_py()
    ticker, return_column = MARKETS.get(name, (name, "mom"))
    numbers = parse_numbers(table, indices.values(), options)
    frame = pd.DataFrame({name: numbers[index] for name, index in indices.items()}, dates)
    frame = frame.rename(columns={"S&P": "GSPC"}).sort_index()
    frame[return_column] = frame["mom"]
    close = frame.pop("Close")
    frame[EMAS] = frame[EMAS].rdiv(close, axis=0) - 1
    notes += table.notes
    for kind, invalid in _find_invalid_cells(frame, ticker).items():
        counts = (invalid & frame.notna()).sum()
        notes += [
            Note(kind, ticker, detail=f"{c}: {n} blanked") for c, n in counts[counts > 0].items()
        ]
        frame = frame.mask(invalid)
    columns = {
        "ticker": repeat_names([ticker], [len(frame)]),
        "file": repeat_names([table.label], [len(frame)]),
        "date": frame.index,
        "close": close,
        **{EXTRA + name: frame[name] for name in sorted(frame)},
    }
    return Source([pa.table(columns)], {table.label: ""})


def _find_invalid_cells(frame: pd.DataFrame, ticker: str) -> dict[str, pd.DataFrame]:
    gaps, early, garbled = (
        pd.DataFrame(np.zeros(frame.shape, bool), frame.index, frame.columns) for _ in range(3)
    )
    for marker, columns in HOLIDAY_COLUMNS.items():
        gaps.loc[frame[marker] == 0, columns] = True
    # The change into a zero is -1, and that out of it was stored as 0.
    is_zero = frame[CHANGE_COLUMNS] == -1
    gaps[CHANGE_COLUMNS] = is_zero | is_zero.shift(1, fill_value=False)
    early.loc[EARLY_PERIOD[0] : EARLY_PERIOD[1], EARLY_CURRENCIES] = True
    # The Dow's Volume is no change of volume: a third of it lies below -100%.
    garbled["Volume"] = ticker == "DJI"
    return {
        "columns with disguised gaps": gaps,
        "columns that knew the next day": early,
        "garbled columns": garbled,
    }
