"""Where a bar lies in the day, week, month and year, and in the exchange's schedule."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from tickercast.arrays import Mask
from tickercast.features.base import FEATURES, Columns, Feature
from tickercast.market.panel import Panel

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday")
THURSDAY, FRIDAY = 3, 4


@FEATURES.register("calendar")
@dataclass
class Calendar(Feature):
    """Each cycle as a point on a circle, so that December lies next to January."""

    cycles: tuple[Literal["day", "week", "month", "year"], ...] = ("week", "month", "year")

    @property
    def history(self) -> int:
        return 1

    def columns(self, panel: Panel) -> Columns:
        dates = pd.Series(panel.calendar).dt
        elapsed = {
            "day": (panel.calendar - dates.normalize()) / pd.Timedelta(days=1),
            "week": dates.day_of_week / 7,
            "month": (dates.day - 1) / dates.days_in_month,
            "year": (dates.day_of_year - 1) / (365 + dates.is_leap_year),
        }
        for cycle in self.cycles:
            angle = 2 * np.pi * elapsed[cycle].to_numpy()
            yield f"{cycle}_sin", np.sin(angle)[panel.date_ids]
            yield f"{cycle}_cos", np.cos(angle)[panel.date_ids]


@FEATURES.register("schedule")
@dataclass
class Schedule(Feature):
    """Flags for a next weekday on which US markets are known to be quiet or busy.

    They follow from the row's own date. Where a market keeps other days, a model finds no use
    for them.
    """

    @property
    def history(self) -> int:
        return 2

    def columns(self, panel: Panel) -> Columns:
        days = panel.calendar.astype("datetime64[D]")
        today, next_day, second_next_day = (
            pd.DatetimeIndex(dates)
            for dates in (days, *(np.busday_offset(days, n, roll="backward") for n in (1, 2)))
        )
        friday, new_month = next_day.day_of_week == FRIDAY, next_day.month != today.month
        season = 4 * 2 * np.pi * next_day.day_of_year / 365.25
        flags = {f"next_{name}": next_day.day_of_week == n for n, name in enumerate(WEEKDAYS)} | {
            "half_day": _match_thanksgiving(today, 1) | _match_holiday_eve(today),
            "next_half_day": _match_thanksgiving(next_day, 0) | _match_holiday_eve(next_day),
            "next_thanksgiving_eve": _match_thanksgiving(next_day, -1),
            "next_year_end": (next_day.month == 12) & (next_day.day >= 22),
            "next_new_year": new_month & (next_day.month == 1),
            "next_month_start": new_month,
            "next_month_end": second_next_day.month != next_day.month,
            "next_jobs_report": friday & (next_day.day <= 7),
            "next_option_expiry": friday & ((next_day.day - 1) // 7 == 2),
            "quarter_sin": np.sin(season),
            "quarter_cos": np.cos(season),
        }
        for name, values in flags.items():
            yield name, np.asarray(values, float)[panel.date_ids]
        weekdays = np.busday_count(days[:1], days).astype(float)[panel.date_ids]
        yield "after_holiday", np.clip(weekdays - panel.lag(weekdays) - 1, 0, 1)


def _match_thanksgiving(dates: pd.DatetimeIndex, days_after: int) -> Mask:
    """Return the mask of `dates` that are `days_after` November's fourth Thursday."""
    days = dates - pd.Timedelta(days=days_after)
    return (days.month == 11) & (days.day_of_week == THURSDAY) & ((days.day - 1) // 7 == 3)


def _match_holiday_eve(dates: pd.DatetimeIndex) -> Mask:
    return ((dates.month == 7) & (dates.day == 3)) | ((dates.month == 12) & (dates.day == 24))
