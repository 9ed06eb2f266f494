"""Select tickers and a date range from a panel."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from tickercast.config.settings import parse_date
from tickercast.errors import TickercastError, format_list
from tickercast.market.panel import PRICES, Note, Panel
from tickercast.readers.dates import MAX_YEAR, MIN_YEAR
from tickercast.readers.notes import format_date
from tickercast.readers.tickers import normalize_ticker


def slice_panel(panel: Panel, start: Any = None, end: Any = None, tickers: Any = None) -> Panel:
    """The bars from `start` to the whole of `end`, anchored anew at each ticker's last close."""
    names = parse_tickers(tickers)
    if start is None and end is None and not names:
        return panel
    first = pd.Timestamp.min if start is None else _parse_bound("data.start", start)
    stop = pd.Timestamp.max if end is None else _compute_stop(end)
    keep = (panel.dates >= first) & (panel.dates < stop)
    keys = set(map(normalize_ticker, names))
    if names:
        require_tickers(names, panel.tickers, panel.notes)
        keep &= np.array([normalize_ticker(name) in keys for name in panel.tickers])[
            panel.ticker_ids
        ]
    if not keep.any():
        raise TickercastError(
            f"No bars lie between data.start={start} and data.end={end}. The data runs from "
            f"{format_date(panel.dates.min())} to {format_date(panel.dates.max())}. "
            "Change those keys, or set them to null."
        )
    first_text, stop_text = format_date(first), format_date(stop)

    def is_selected(note: Note) -> bool:
        in_time = not note.date or first_text <= note.date < stop_text
        return in_time and (not keys or not note.ticker or normalize_ticker(note.ticker) in keys)

    selected = panel if keep.all() else anchor_prices(panel.take(keep))
    return Panel(selected.frame, tuple(filter(is_selected, panel.notes)))


def anchor_prices(panel: Panel) -> Panel:
    """Scale each ticker's prices so that its last close is the quoted one."""
    scale = panel["quoted_close"][panel.last_rows] / panel["close"][panel.last_rows]
    if (scale == 1).all():
        return panel
    prices = {name: panel[name] * scale[panel.ticker_ids] for name in PRICES}
    prices["close"][panel.last_rows] = panel["quoted_close"][panel.last_rows]
    return panel.assign(**prices)


def parse_tickers(tickers: Any) -> list[str]:
    """`data.tickers` as names, from a list, one name or names joined by commas."""
    if tickers is None:
        return []
    entries = [tickers] if isinstance(tickers, str | int | float) else list(tickers)
    for name in entries:
        if isinstance(name, bool) or not isinstance(name, str | int):
            raise TickercastError(
                f"A name in data.tickers was parsed as the value {name}. "
                "Put it in quotes, as in \"data.tickers=['ON']\"."
            )
    return [name.strip() for entry in entries for name in str(entry).split(",") if name.strip()]


def require_tickers(
    names: Sequence[str], present: Sequence[str], notes: Sequence[Note], others: Sequence[str] = ()
) -> None:
    """Raise unless all `names` are `present`. `others` exist too, but were not read."""
    present_keys = set(map(normalize_ticker, present))
    missing = [name for name in names if normalize_ticker(name) not in present_keys]
    if not missing:
        return
    message = f"data.tickers names {format_list(missing)}, which the data lacks."
    for note in notes:
        if normalize_ticker(note.ticker) == normalize_ticker(missing[0]):
            raise TickercastError(f"{message} {note.detail}")
    available = sorted({*present, *others})
    nearest = get_close_matches(missing[0].upper(), available, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    if missing[0].isdigit():
        hint += " In YAML, a name such as 0700 needs quotes."
    raise TickercastError(f"{message}{hint} It has {format_list(available)}.")


def _parse_bound(key: str, value: Any) -> pd.Timestamp:
    """A date such as 9999-12-31 is clipped to the years that a bar can have."""
    first, last = pd.Timestamp(MIN_YEAR, 1, 1), pd.Timestamp(MAX_YEAR, 12, 31)
    return min(max(parse_date(key, value), first), last)


def _compute_stop(end: Any) -> pd.Timestamp:
    """The first moment after the year, month, day or time that `end` names."""
    date, text = _parse_bound("data.end", end), str(end)
    if ":" in text and date != date.normalize():
        return date + pd.Timedelta(microseconds=1)
    period = {4: "Y", 7: "M"}.get(len(text), "D")
    return (date.to_period(period) + 1).start_time
