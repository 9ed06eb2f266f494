"""Sector names in a joined table as integer codes."""

import re

import numpy as np
import pandas as pd

from tickercast.arrays import Dates, Floats
from tickercast.errors import format_list
from tickercast.readers.notes import SECTOR_CODES, Note
from tickercast.readers.numerals import is_numeric
from tickercast.readers.tables import Table

SECTOR_HEADER = re.compile("sector|industry", re.IGNORECASE)
MISSING_NAMES = ("", "-", "n/a", "#n/a", "na", "nan", "none", "null")
MAX_LISTED_NAMES = 30


def has_sector_names(table: Table, index: int) -> bool:
    return bool(SECTOR_HEADER.search(table.names[index])) and not is_numeric(table, index)


def encode_sector_names(table: Table, index: int, dates: Dates) -> Floats:
    """Codes from 1 by first appearance in `dates`, so that a later row changes no earlier code."""
    names = table.get_text(index).to_pandas().str.casefold()
    rows = pd.DataFrame({"date": dates, "name": names})[~names.isin(MISSING_NAMES)]
    ordered = pd.Index(rows.sort_values(["date", "name"])["name"].unique())
    legend = format_list(
        [f"{code} {name}" for code, name in enumerate(ordered, 1)], MAX_LISTED_NAMES
    )
    table.notes.append(Note(SECTOR_CODES, detail=f"{table.names[index]}: {legend}"))
    positions = ordered.get_indexer(names)
    return np.where(positions >= 0, positions + 1, np.nan)
