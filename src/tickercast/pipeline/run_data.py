"""The data for a finished run: its stored copy, other data, or its source read again."""

from typing import Any

from tickercast.config.settings import Settings
from tickercast.errors import DownloadError, TickercastError, format_list
from tickercast.folds.dataset import load_data
from tickercast.market.bar_intervals import find_other_intervals
from tickercast.market.changed_history import find_history_changes, find_missing_columns
from tickercast.market.downloads import NO_DOWNLOAD, OLD_DOWNLOAD
from tickercast.market.panel import Note, Panel
from tickercast.market.selection import parse_tickers, slice_panel
from tickercast.readers.notes import EMPTY_FILES, UNREADABLE_FILES, format_date
from tickercast.readers.tickers import normalize_ticker
from tickercast.runs.run_directory import Run

NARROWING_KEYS = ("start", "end", "tickers")
FILTER_KEYS = ("tickers", "min_price", "most_liquid", "membership", "tables")
MISSING = "tickers of the run that the data lacks"
# Notes that say why a ticker is absent.
ABSENCE_KINDS = (MISSING, UNREADABLE_FILES, EMPTY_FILES, NO_DOWNLOAD)


def reads_source(data: Settings, refresh: bool) -> bool:
    return bool(refresh or "name" in data or data.get("path"))


def load_run_panel(run: Run, data: Settings, refresh: bool = False) -> Panel:
    """`read_run_data`'s panel, with notes on how it differs from the run's own."""
    panel = read_run_data(run, data, refresh)[1]
    if not reads_source(data, refresh) or panel.fingerprint == run.manifest["data"]["fingerprint"]:
        return panel
    stored = run.panel()
    other_intervals = find_other_intervals(stored, panel)
    if len(other_intervals) == len(panel.tickers):
        raise TickercastError(
            f"The data has {other_intervals[0].detail} as in training "
            f"({format_list(panel.tickers)}). Give bars of the run's interval, or retrain."
        )
    notes = (
        other_intervals + find_history_changes(stored, panel) + find_missing_columns(stored, panel)
    )
    if not data.get("tickers"):
        notes += _find_missing_tickers(stored, panel)
    return panel.add_notes(notes)


def read_run_data(run: Run, data: Settings, refresh: bool) -> tuple[dict[str, Any], Panel]:
    """The `data` section that results from the user's keys `data`, and its panel.

    New data is read as the run read its own, less its end date.
    """
    stored = run.config["data"]
    if not reads_source(data, refresh):
        if other_keys := set(data) - {"path", *NARROWING_KEYS}:
            raise TickercastError(f"data.{min(other_keys)} applies only when data.path is given.")
        return stored | dict(data), slice_panel(
            run.panel(), *(data.get(key) for key in NARROWING_KEYS)
        )
    settings = dict(data) if "name" in data else stored | {"end": None} | dict(data)
    if refresh and "refresh_hours" in settings:
        settings["refresh_hours"] = 0
    if settings.get("path") and settings.get("tickers") and "tickers" not in data:
        return _read_available_tickers(settings)
    panel = load_data(settings)
    outdated = [note for note in panel.notes if note.kind == OLD_DOWNLOAD]
    if refresh and len(outdated) >= len(panel.tickers):
        raise DownloadError(
            f"Nothing could be refreshed. {outdated[0].ticker} is {outdated[0].detail}"
        )
    return settings, panel


def _read_available_tickers(settings: dict[str, Any]) -> tuple[dict[str, Any], Panel]:
    """Read those of the run's `data.tickers` that the files have, with a note for each other."""
    try:
        return settings, load_data(settings)
    except TickercastError:
        unfiltered = load_data(settings | dict.fromkeys(FILTER_KEYS))
        keys, requested = (
            set(map(normalize_ticker, unfiltered.tickers)),
            parse_tickers(settings["tickers"]),
        )
        missing = [ticker for ticker in requested if normalize_ticker(ticker) not in keys]
        if not missing:
            raise
    if missing == requested:
        raise TickercastError(
            f"{settings['path']} has none of the run's data.tickers "
            f"({format_list(requested)}). It has {format_list(unfiltered.tickers)}. "
            "To use those, add data.tickers=null."
        )
    settings = settings | {"tickers": [ticker for ticker in requested if ticker not in missing]}
    causes = {normalize_ticker(n.ticker): n for n in unfiltered.notes if n.kind in ABSENCE_KINDS}
    notes = [causes.get(normalize_ticker(ticker), Note(MISSING, ticker)) for ticker in missing]
    return settings, load_data(settings).add_notes(notes)


def _find_missing_tickers(stored: Panel, new: Panel) -> list[Note]:
    """Tickers that traded at the end of `stored`, or of `new` if earlier, and that `new` lacks."""
    date = min(stored.calendar[-1], new.calendar[-1])
    is_recent = (stored.dates <= date) & (stored.dates >= date - stored.max_interval)
    recent_ids = set(stored.ticker_ids[is_recent & stored["member"]].tolist())
    present = set(map(normalize_ticker, new.tickers))
    if not present & set(map(normalize_ticker, stored.tickers)):  # other tickers were intended
        return []
    accounted_for = present | {
        normalize_ticker(note.ticker) for note in new.notes if note.kind in ABSENCE_KINDS
    }
    return [
        Note(MISSING, ticker, detail=f"the run has it until {format_date(stored.dates[row])}")
        for index, (ticker, row) in enumerate(zip(stored.tickers, stored.last_rows, strict=True))
        if index in recent_ids and normalize_ticker(ticker) not in accounted_for
    ]
