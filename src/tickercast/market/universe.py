"""Which rows belong to the universe, judged only by what was known at their close."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveFloat, PositiveInt

from tickercast.arrays import Dates, Mask
from tickercast.errors import TickercastError, format_list
from tickercast.market.measures import compute_liquidity
from tickercast.market.panel import Note, Panel
from tickercast.market.reading import AS_TRADED
from tickercast.market.side_tables import (
    Entry,
    SideTable,
    build_from_entry,
    match_tickers,
    select_key_column,
)
from tickercast.readers.dates import parse_dates
from tickercast.readers.headers import NAMES, find_roles, normalize_name
from tickercast.readers.tables import Table, read_single_table


@dataclass(frozen=True)
class Universe:
    min_price: PositiveFloat | None = None
    as_traded: bool = False
    most_liquid: PositiveInt | None = None
    membership: Entry | None = None

    def apply(self, panel: Panel) -> Panel:
        """Set `member`. The most liquid are picked from what the other filters leave."""
        member = panel["member"]
        if self.membership:
            member, notes = _read_membership(panel, self.membership)
            panel = panel.add_notes(notes)
        if self.min_price:
            self._require_traded_prices(panel)
            member = member & (panel["quoted_close"] >= self.min_price)
        if self.most_liquid:
            member = _select_most_liquid(panel, member, self.most_liquid)
        if not member.any():
            raise TickercastError("data.min_price and data.membership leave no bar. Relax them.")
        return panel.assign(member=member)

    def _require_traded_prices(self, panel: Panel) -> None:
        proven = panel[AS_TRADED] if AS_TRADED in panel.frame else np.zeros(len(panel), bool)
        if not (self.as_traded or proven.all()):
            raise TickercastError(
                f"data.min_price needs prices as traded, and those of "
                f"{format_list(panel.frame['ticker'][~proven].unique(), 3)} may be adjusted "
                "for later splits, as even Yahoo's Close is. Such levels know the future. Use "
                "data.most_liquid instead, or set data.as_traded=true if the close is unadjusted."
            )


def _select_most_liquid(panel: Panel, eligible: Mask, count: int) -> Mask:
    traded = pd.Series(compute_liquidity(panel))
    if not (traded > 0).any():
        raise TickercastError("data.most_liquid needs volumes, and the data has none.")
    ranks = traded.where(eligible).groupby(panel.date_ids).rank(method="first", ascending=False)
    return (ranks <= count).to_numpy()


def _read_membership(panel: Panel, entry: Entry) -> tuple[Mask, list[Note]]:
    options = build_from_entry(SideTable, "data.membership", entry)
    table = read_single_table(options.path, options)
    roles = find_roles(table.label, table.names, options)
    key_index = select_key_column(roles, panel, options)
    names = [normalize_name(name).removeprefix("date").removesuffix("date") for name in table.names]
    bounds = [
        next((names.index(name) for name in NAMES[bound] if name in names), None)
        for bound in ("entry", "exit")
    ]
    if key_index is None or None in bounds:
        raise TickercastError(
            f"{table.label} needs the columns ticker, entry and exit. It has "
            f"{format_list(table.names)}."
        )
    entries, exits = _parse_spells(table, bounds, options)
    for row in np.flatnonzero(exits < entries)[:1]:
        raise TickercastError(
            f"{table.label}: {table.get_text(key_index)[row]} exits on {exits[row]}, before it "
            f"enters on {entries[row]}. Correct that row."
        )
    match = match_tickers(table, roles, key_index, panel)
    spells_by_code = pd.Series(match.table_codes).groupby(match.table_codes).indices
    days, member = panel.dates.astype("datetime64[D]"), np.zeros(len(panel), bool)
    first_rows = np.append(0, panel.last_rows[:-1] + 1)
    for first, last in zip(first_rows, panel.last_rows, strict=True):
        rows = slice(first, last + 1)
        for spell in spells_by_code.get(match.panel_codes[first], ()):
            member[rows] |= ~(days[rows] < entries[spell]) & ~(days[rows] > exits[spell])
    return member, table.notes + [Note("members without prices", name) for name in match.unmatched]


def _parse_spells(table: Table, indices: list, options: SideTable) -> list[Dates]:
    """The first and last day of each spell; NaT leaves that end open."""
    cells = pa.chunked_array([chunk for index in indices for chunk in table.get_text(index).chunks])
    # Databases write the year 9999 for "not yet", which is an open exit but no open entry.
    is_open = np.concatenate([~table.match_cells(index, r"\d") for index in indices])
    is_open[len(cells) // 2 :] |= table.match_cells(indices[1], "9999")
    cells = pc.if_else(pa.array(is_open), "", cells)
    days = parse_dates(table.label, cells, options).local.astype("datetime64[D]")
    for cell in cells.filter(~is_open & np.isnat(days))[:1]:
        raise TickercastError(f"{table.label}: {cell} is not a date. Write it like 2014-01-31.")
    return np.split(days, 2)
