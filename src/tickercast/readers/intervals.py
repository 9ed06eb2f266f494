"""The bar interval of each ticker's file: one for the whole read, and one bar for each period."""

from collections import Counter

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints
from tickercast.errors import TickercastError
from tickercast.readers.frames import DAY, drop_rows, get_codes, mark_starts
from tickercast.readers.headers import normalize_name
from tickercast.readers.notes import OTHER_INTERVAL, Note, create_row_notes
from tickercast.readers.options import PriceOptions
from tickercast.readers.tickers import normalize_ticker
from tickercast.readers.units import VOLUME_UNITS

MIN_STEPS, MAX_STEPS = 4, 30
# The range of the steps in days, and the fraction of steps that must lie in it.
INTERVALS = {
    "daily": (1, 1, 0.5),
    "weekly": (6, 8, 0.75),
    "monthly": (26, 35, 0.75),
    "quarterly": (85, 97, 0.75),
}
MAX_SKIPPED_FRACTION = 0.1


def check_intervals(
    bars: pd.DataFrame,
    headers: dict[str, dict[str, str]],
    options: PriceOptions,
    requested: frozenset[str],
    notes: list[Note],
) -> pd.DataFrame:
    """`bars` is sorted and has no repeated date. `headers` has each file's header by role."""
    tickers, files = get_codes(bars, "ticker"), get_codes(bars, "file")
    starts = np.flatnonzero(mark_starts(tickers, files))
    stops = np.append(starts[1:], len(bars))
    starts, stops = starts[stops - starts > MIN_STEPS], stops[stops - starts > MIN_STEPS]
    intervals = _classify_runs(bars["date"].to_numpy(), starts, stops)
    if set(intervals) <= {"daily", ""}:
        return bars
    if not options.volume_unit:
        bars = _scale_monthly_volume(bars, files[starts[intervals == "monthly"]], headers, notes)
    dropped = np.zeros(len(bars), bool)
    is_last = np.append(mark_starts(tickers), True)[stops]
    rows = stops[is_last] - 1
    dropped[rows] = _is_covered(bars["date"].to_numpy(), rows, intervals[is_last])
    notes += create_row_notes("last rows within the bar before", bars, dropped)
    names = bars["ticker"].cat.categories
    counted = intervals != ""
    if requested:
        counted &= names.map(normalize_ticker).isin(requested)[tickers[starts]]
    counts = Counter(intervals[counted])
    if len(counts) > 1 and not options.mixed_intervals:
        main_interval, count = counts.most_common(1)[0]
        others = np.flatnonzero(counted & (intervals != main_interval))
        example = starts[(counted & (intervals == main_interval)).argmax()]
        for run in others:
            row = starts[run]
            detail = (
                f"{names[tickers[row]]} in {bars['file'].array[row]} has {intervals[run]} bars, "
                f"but {names[tickers[example]]} in {bars['file'].array[example]} has "
                f"{main_interval} bars. Select one interval with data.tickers, or set "
                "data.mixed_intervals=true."
            )
            if len(others) > MAX_SKIPPED_FRACTION * count:
                raise TickercastError(detail)
            notes.append(Note(OTHER_INTERVAL, names[tickers[row]], detail=f"Skipped: {detail}"))
            dropped[row : stops[run]] = True
    return drop_rows(bars, dropped)


def _classify_runs(dates: np.ndarray, starts: Ints, stops: Ints) -> np.ndarray:
    """The interval of each run of rows; blank if irregular, as for an illiquid ticker."""
    # Steps spread over the whole run, so that a few sparse months do not decide.
    counts = np.minimum(stops - starts - 1, MAX_STEPS)[:, None]
    positions = np.arange(MAX_STEPS)
    rows = (
        starts[:, None]
        + np.minimum(positions, counts - 1) * (stops - starts - 1)[:, None] // counts
    )
    steps: Floats = np.where(positions < counts, (dates[rows + 1] - dates[rows]) / DAY, np.nan)

    def compute_fraction(low: Floats | float, high: Floats | float) -> Floats:
        return ((steps >= low) & (steps <= high)).sum(axis=1) / counts[:, 0]

    intervals = np.full(len(starts), "", object)
    shortest = np.fmin.reduce(steps, axis=1)
    inner_steps = np.where(rows + 2 < stops[:, None], steps, np.nan)  # the last may be partial
    for name, (low, high, fraction) in INTERVALS.items():
        has_short_step = (inner_steps < low / 2).any(axis=1)
        intervals[(compute_fraction(low, high) >= fraction) & ~has_short_step] = name
    intervals[shortest < 1] = ""
    regular = compute_fraction(shortest[:, None], shortest[:, None]) >= 0.5
    for run in np.flatnonzero((shortest < 1) & regular):
        intervals[run] = f"{shortest[run] * 1440:.6g}-minute"
    return intervals


def _is_covered(dates: np.ndarray, rows: Ints, intervals: np.ndarray) -> np.ndarray:
    """Whether each of `rows` is a day within the week or month that the row before starts."""
    last, previous = pd.DatetimeIndex(dates[rows]), pd.DatetimeIndex(dates[rows - 1])
    in_week = previous.day_of_week.isin((6, 0, 1)) & (
        last.to_period("W-SAT") == previous.to_period("W-SAT")
    )
    in_month = (previous.day <= 4) & (last.to_period("M") == previous.to_period("M"))
    return np.where(intervals == "weekly", in_week, (intervals == "monthly") & in_month)


def _scale_monthly_volume(
    bars: pd.DataFrame, monthly_files: Ints, headers: dict[str, dict[str, str]], notes: list[Note]
) -> pd.DataFrame:
    """Beside PERMNO, a monthly VOL counts hundreds of shares, and no header states it."""
    scaled = []
    for code in np.unique(monthly_files):
        label = bars["file"].cat.categories[code]
        names = [normalize_name(headers[label].get(role, "")) for role in ("security_id", "volume")]
        if names == ["permno", "vol"]:
            scaled.append(code)
            notes.append(Note(VOLUME_UNITS, detail=f"{label}: multiplied by 100"))
    units = np.where(np.isin(get_codes(bars, "file"), scaled), 100.0, 1.0)
    return bars.assign(volume=bars["volume"] * units)
