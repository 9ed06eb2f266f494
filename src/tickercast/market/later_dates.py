"""The expected dates of bars that do not exist yet, from the pattern of a ticker's recent bars."""

import numpy as np
import pandas as pd

from tickercast.arrays import Dates, Ints
from tickercast.market.measures import QUARTER
from tickercast.market.panel import Panel

DAY = np.timedelta64(1, "D")
MONTH_DAYS = 30.44
LAST_WEEK = 23 * DAY  # after the first day of a month
HOLIDAY_YEARS = 6  # of the calendar that is searched for holidays
MIN_HOLIDAY_COUNT = 2
SESSION_COUNT = 10  # recent days that give the times of intraday bars


def estimate_later_dates(panel: Panel, rows: Ints, bar_counts: Ints) -> Dates:
    """For each of `rows`, the expected date of the bar that comes `bar_counts` bars later.

    Holidays on a fixed date are skipped. Others, such as Easter, make the true date later.
    """
    dates = panel.dates[rows]
    days_per_bar = panel.bar_length / DAY
    if days_per_bar >= 28:
        months = bar_counts * round(days_per_bar / MONTH_DAYS)
        return _add_months(dates, months)
    if days_per_bar >= 2:
        return dates + bar_counts * panel.bar_length
    holidays = _find_fixed_holidays(panel.calendar)
    first_rows = np.append(0, panel.last_rows[:-1] + 1)[panel.ticker_ids[rows]]
    history = round(QUARTER / min(days_per_bar, 1))
    expected, panel_dates = np.empty_like(dates), panel.dates
    for index, (first_row, row) in enumerate(zip(first_rows, rows, strict=True)):
        recent = panel_dates[max(first_row, row - history) : row + 1]
        expected[index] = _step_through_sessions(recent, bar_counts[index], holidays, days_per_bar)
    return expected


def _add_months(dates: Dates, months: Ints) -> Dates:
    """A bar that is dated in the last days of its month is followed by bars at month ends."""
    month_starts = dates.astype("datetime64[M]")
    later_starts = month_starts + months.astype("timedelta64[M]")
    month_ends = (later_starts + np.timedelta64(1, "M")).astype("datetime64[D]") - DAY
    offsets = dates - month_starts
    return np.where(offsets >= LAST_WEEK, month_ends, later_starts + offsets).astype(dates.dtype)


def _step_through_sessions(
    recent: Dates, bar_count: int, holidays: Dates, days_per_bar: float
) -> np.datetime64:
    """The date `bar_count` bars after the last of `recent`, on its weekdays and times of day."""
    days = recent.astype("datetime64[D]")
    weekmask = np.bincount((days.view(np.int64) + 3) % 7, minlength=7) > 0  # 1970 began on Thursday
    times = (recent - days)[-1:]
    if days_per_bar < 1:
        times = np.unique((recent - days)[days >= np.unique(days)[-SESSION_COUNT:][0]])
    day_count, slot = divmod(
        int(np.searchsorted(times, recent[-1] - days[-1])) + bar_count, len(times)
    )
    if not day_count:
        return days[-1] + times[slot]
    day = np.busday_offset(days[-1], day_count, "backward", weekmask.tolist(), holidays)
    return day + times[slot]


def _find_fixed_holidays(calendar: Dates) -> Dates:
    """The coming days whose date has had no bar in recent years, although its weekday trades."""
    traded = pd.DatetimeIndex(calendar).normalize().unique()
    start = max(traded[0], traded[-1] - pd.DateOffset(years=HOLIDAY_YEARS))
    days = pd.date_range(start, traded[-1] + pd.DateOffset(years=2))
    days_of_year = days.month * 100 + days.day
    is_due = (days <= traded[-1]) & days.day_of_week.isin(traded.day_of_week)
    outcomes = (
        pd.Series(days.isin(traded)[is_due]).groupby(days_of_year[is_due]).agg(["any", "size"])
    )
    closed = outcomes.index[~outcomes["any"] & (outcomes["size"] >= MIN_HOLIDAY_COUNT)]
    return days[days_of_year.isin(closed)].to_numpy("datetime64[D]")
