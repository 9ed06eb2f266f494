"""What the tables that accompany prices share: their config entry and their tickers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tickercast.arrays import Ints
from tickercast.config.settings import build_from_settings
from tickercast.errors import TickercastError, format_list
from tickercast.market.panel import Panel
from tickercast.market.reading import SECURITY_ID
from tickercast.readers.headers import Roles
from tickercast.readers.options import ParseOptions
from tickercast.readers.tables import Table
from tickercast.readers.tickers import normalize_ticker

type Entry = str | dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class SideTable(ParseOptions):
    path: str

    def format_key(self, name: str) -> str:
        return f"this table's key {name}"


@dataclass(frozen=True)
class TickerMatch:
    """Codes that are equal for equal securities. A table row that matches none has -1."""

    table_codes: Ints
    panel_codes: Ints
    unmatched: list[str]  # as the table writes them


def build_from_entry[T](factory: Callable[..., T], section: str, entry: Entry) -> T:
    """An entry is a path, or a mapping with `path` and other keys."""
    return build_from_settings(
        factory, section, {"path": entry} if isinstance(entry, str) else entry
    )


def select_key_column(roles: Roles, panel: Panel, options: SideTable) -> int | None:
    """The permanent identifier if the panel has one too, since tickers change; else the ticker."""
    if "security_id" in roles and SECURITY_ID in panel.frame and not options.columns.get("ticker"):
        return roles["security_id"]
    return roles.get("ticker")


def match_tickers(table: Table, roles: Roles, index: int, panel: Panel) -> TickerMatch:
    """Match column `index`, from `select_key_column`, with the tickers of `panel`."""
    row_codes, names = pd.factorize(table.get_text(index).to_pandas())
    if index == roles.get("security_id") and SECURITY_ID in panel.frame:
        panel_keys = panel[SECURITY_ID][panel.last_rows]
        table_keys = pd.to_numeric(names, errors="coerce").to_numpy(float, na_value=np.nan)
    else:
        panel_keys = np.array([normalize_ticker(name) for name in panel.tickers], object)
        table_keys = np.array([normalize_ticker(name) for name in names], object)
    ticker_codes, keys = pd.factorize(panel_keys)
    codes = pd.Index(keys).get_indexer(table_keys)
    if (codes < 0).all():
        raise TickercastError(
            f"{table.label} has none of the tickers {format_list(panel.tickers, 4)} in "
            f"{table.names[index]!r}, but {format_list(names, 4)}. Name the right column with this "
            "table's key columns.ticker, or write the tickers as the price files do."
        )
    ticker_codes = np.where(ticker_codes < 0, len(keys), ticker_codes)
    unmatched = sorted(set(names[codes < 0]) - {""})
    return TickerMatch(codes[row_codes], ticker_codes[panel.ticker_ids], unmatched)
