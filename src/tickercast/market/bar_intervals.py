"""Tickers in newly read data whose bars have another interval than those of a run."""

import numpy as np
import pandas as pd

from tickercast.market.measures import MONTH, QUARTER
from tickercast.market.panel import Note, Panel

OTHER_INTERVAL = "tickers with another bar interval than the run's"
MAX_RATIO = 1.5  # months and holiday weeks vary by less
QUANTILE = 0.25  # a low one, since nights, weekends and missing bars lengthen steps
MIN_STEP_COUNT = 5


def find_other_intervals(stored: Panel, new: Panel) -> list[Note]:
    """Compare each ticker's latest steps with the run's interval, and with its own in `stored`."""
    stored_steps = _get_last_steps(stored, QUARTER)
    by_ticker = stored_steps.quantile(QUANTILE).reindex(new.tickers)
    run_interval = stored_steps.obj.quantile(QUANTILE, interpolation="lower")
    notes = {}
    for step_count in (QUARTER, MONTH):  # the interval may change within a file
        steps = _get_last_steps(new, step_count)
        typical, shortest = steps.quantile(QUANTILE), steps.min()
        differs = steps.size() >= MIN_STEP_COUNT
        for expected in (by_ticker.reindex(typical.index).fillna(run_interval), run_interval):
            # An illiquid ticker skips bars, but now and then it has two in a row.
            differs &= (typical < expected / MAX_RATIO) | (shortest > expected * MAX_RATIO)
        for ticker, seconds in typical[differs].items():
            detail = f"bars of {_format_interval(seconds)}, not {_format_interval(run_interval)}"
            notes[ticker] = Note(OTHER_INTERVAL, ticker, detail=detail)
    return list(notes.values())


def _get_last_steps(panel: Panel, step_count: int) -> pd.api.typing.SeriesGroupBy:
    """By ticker, the seconds before each of its last `step_count` bars."""
    rows = panel.last_rows[:, None] - np.arange(step_count)
    first_rows = np.append(0, panel.last_rows[:-1] + 1)
    rows = rows[rows > first_rows[:, None]]
    seconds = (panel.dates[rows] - panel.dates[rows - 1]) / np.timedelta64(1, "s")
    return pd.Series(seconds).groupby(np.array(panel.tickers)[panel.ticker_ids[rows]])


def _format_interval(seconds: float) -> str:
    for unit, unit_seconds in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= unit_seconds:
            return f"{seconds / unit_seconds:.3g} {unit}"
    return f"{seconds:g} s"
