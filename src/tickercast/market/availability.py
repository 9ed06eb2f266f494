"""When the rows of a joined table became available, and for how long they stay valid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tickercast.arrays import Dates, Floats, Ints
from tickercast.errors import TickercastError
from tickercast.market.panel import Panel
from tickercast.market.reading import CLOCK_OFFSET
from tickercast.market.table_columns import DatedTable, has_date_kind
from tickercast.readers.dates import parse_dates
from tickercast.readers.frames import DAY
from tickercast.readers.headers import Roles
from tickercast.readers.rows import parse_row_dates
from tickercast.readers.tables import Table
from tickercast.readers.timestamps import create_timezone_error, find_early_dates

# The longest typical step between rows, in days, and the default max_age of such a table: daily,
# weekly, monthly, quarterly, half-yearly and annual.
MAX_AGES = ((4, 7), (16, 21), (45, 62), (135, 130), (270, 250), (np.inf, 460))
UNKNOWN_FREQUENCY_MAX_AGE = 130
LAST_DATE = pd.Timestamp("2262-01-01")  # datetime64[ns] ends in that year
PERIOD_FRACTION = 0.6  # of the rows, from which a table counts as dated by period


@dataclass(frozen=True)
class RowDates:
    column: int  # the index of the column with the latest dates
    latest: Dates
    earliest: Dates  # of all date columns, which is usually the period's end
    utc_offsets: Floats | None


def parse_table_dates(
    table: Table, roles: Roles, indices: list[int], options: DatedTable
) -> RowDates:
    """Each row's latest date in the columns at `indices`. Undated rows leave `table`."""

    def parse_columns() -> pd.DataFrame:
        return pd.DataFrame(
            {i: parse_dates(table.label, table.columns[i], options).local for i in indices}
        )

    column = indices[0]
    if len(indices) > 1:
        dates = parse_columns()
        # A row without a date in this column is left out: its other dates would be too early.
        column = dates.rank(axis=1).median().idxmax()
    time_roles = {"time": roles["time"]} if roles.get("time", column) not in indices else {}
    latest, offsets = parse_row_dates(table, {"date": column, **time_roles}, options)
    if len(indices) == 1:
        return RowDates(column, latest, latest, offsets)
    dates = parse_columns()
    return RowDates(
        column, np.fmax(latest, dates.max(axis=1)).to_numpy(), dates.min(axis=1).to_numpy(), offsets
    )


def compute_availability(
    table: Table, dates: RowDates, codes: Ints, panel: Panel, options: DatedTable
) -> Dates:
    """The time, on the panel's clock, from which each row is used. `codes` are its tickers."""
    times, name = pd.DatetimeIndex(dates.latest), table.names[dates.column]
    is_timed = times != times.normalize()
    if dates.utc_offsets is not None:
        times = _convert_to_panel_clock(table, times, dates.utc_offsets, codes, panel, options)
    if options.delay is not None:
        available = times.as_unit("us") + pd.Timedelta(days=options.delay).as_unit("us")
    elif not has_date_kind(name, "publication_date") and (
        has_date_kind(name, "period_date") or _is_dated_by_period(times, codes)
    ):
        raise TickercastError(
            f"{table.label}: {name!r} seems to date each row by the period it describes, not by "
            "when a row became known. Add a column with the publication date, or give the days "
            f'until publication, as in "data.tables=[{{path:{options.path},delay:45}}]".'
        )
    else:  # a filing without a time may come after the close
        available = times.where(is_timed, times + pd.Timedelta(days=1))
    exact = available.where(available < LAST_DATE, LAST_DATE).to_numpy("datetime64[ns]")
    # Rows with a time of day count together when they reach the same bar.
    next_midnight = pd.DatetimeIndex(exact).ceil("D").to_numpy()
    bar_times = np.append(panel.calendar, LAST_DATE.to_datetime64())
    next_bar = bar_times[np.searchsorted(panel.calendar, exact)]
    return np.where(is_timed, np.minimum(next_bar, next_midnight), exact)


def derive_max_ages(codes: Ints, dates: Dates, by_ticker: bool) -> Floats:
    """For each row, the days for which a value of its table's frequency is valid; NaN if unknown.

    The rows are sorted by ticker code and date.
    """
    steps = pd.DataFrame({"group": codes * by_ticker, "days": 0.0})
    steps["days"] = np.diff(dates, prepend=dates[:1]) / DAY
    steps = steps[(np.diff(codes, prepend=-1) == 0) & (steps["days"] > 0)].sort_values("days")
    groups = steps.groupby("group")["days"]
    # The median over time ignores bursts of rows, and the quantile over rows a long gap.
    covers_half = groups.cumsum() >= groups.transform("sum") / 2
    typical_steps = np.minimum(
        steps[covers_half].groupby("group")["days"].first(),
        groups.quantile(0.9, interpolation="lower"),
    )
    if by_ticker:
        typical_steps = typical_steps[groups.size() >= 2]
    limits, ages = np.array(MAX_AGES).T
    by_group = pd.Series(ages[np.searchsorted(limits, typical_steps)], typical_steps.index)
    return by_group.reindex(codes * by_ticker).to_numpy()


def _convert_to_panel_clock(
    table: Table,
    times: pd.DatetimeIndex,
    offsets: Floats,
    codes: Ints,
    panel: Panel,
    options: DatedTable,
) -> pd.DatetimeIndex:
    """Where both state their UTC offset, rows and intraday bars are compared by instant."""
    is_daily_utc = not options.timezone and (offsets == 0).all() and len(set(times.time)) <= 2
    if is_daily_utc and np.any(find_early_dates(times.to_numpy(), codes - codes.min())):
        raise create_timezone_error(table.label, options)
    if CLOCK_OFFSET not in panel.frame:
        return times
    clock = pd.Series(panel[CLOCK_OFFSET]).groupby(panel.date_ids).max().ffill().bfill().to_numpy()
    panel_offsets = clock[np.searchsorted(panel.calendar, times).clip(max=len(clock) - 1)]
    shifts = np.where(times != times.normalize(), np.nan_to_num(panel_offsets - offsets), 0)
    return times + pd.to_timedelta(shifts, unit="s")


def _is_dated_by_period(times: pd.DatetimeIndex, codes: Ints) -> bool:
    """Whether the dates are starts or ends of calendar, business or 13-week periods."""
    rows = pd.DataFrame({"code": codes, "date": times.normalize()}).drop_duplicates()
    rows = rows.sort_values(["code", "date"])
    dates = pd.DatetimeIndex(rows["date"])
    if dates.is_quarter_end.all() or (dates.nunique() > 2 and dates.is_month_start.all()):
        return True
    steps = rows.groupby("code")["date"].diff().dt.days
    if dates.nunique() < 3 or steps.median() < 20:
        return False
    days = dates.to_numpy().astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    # One weekday may lie between, since a month can start or end with a holiday.
    weekdays_before = np.busday_count(months.astype(days.dtype), days)
    weekdays_after = np.busday_count(
        days + DAY, (months + np.timedelta64(1, "M")).astype(days.dtype)
    )
    at_boundary = (weekdays_before <= 1) | (weekdays_after <= 1)
    in_whole_weeks = steps.isin((28, 35, 84, 91, 98, 112, 119, 182, 189, 364, 371))
    in_whole_weeks |= in_whole_weeks.shift(-1, fill_value=False)
    return bool((at_boundary | in_whole_weeks).mean() > PERIOD_FRACTION)
