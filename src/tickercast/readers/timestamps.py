"""Put daily bars on their trading date, and intraday bars in their true order on one clock."""

import numpy as np
import pandas as pd

from tickercast.arrays import Dates, Ints, Mask
from tickercast.errors import TickercastError
from tickercast.readers.bars import UTC_OFFSET
from tickercast.readers.dates import convert_from_utc, get_timezone
from tickercast.readers.frames import DAY, get_codes, mark_starts, sort_bars, sum_by_group
from tickercast.readers.notes import Note, create_row_notes, format_date
from tickercast.readers.options import ParseOptions

HOUR = np.timedelta64(1, "h")
MONDAY, FRIDAY, SATURDAY, SUNDAY = 0, 4, 5, 6


def align_timestamps(bars: pd.DataFrame, options: ParseOptions, notes: list[Note]) -> pd.DataFrame:
    """Sorted bars, from bars in file order. UTC_OFFSET remains only for intraday bars."""
    if not has_time_of_day(bars["date"].to_numpy()):
        return sort_bars(bars.drop(columns=UTC_OFFSET, errors="ignore"))
    bars = sort_bars(_resolve_backward_steps(bars, options, notes))
    dates, tickers = bars["date"].to_numpy(), get_codes(bars, "ticker")
    days = _floor_days(dates)
    stamp_counts = sum_by_group(tickers, mark_starts(tickers, dates))
    daily = stamp_counts < 1.5 * sum_by_group(tickers, mark_starts(tickers, days))
    offsets = bars[UTC_OFFSET].to_numpy() if UTC_OFFSET in bars else np.full(len(bars), np.nan)
    if daily.any():
        shifted, ambiguous = find_early_dates(dates, tickers)
        for row in np.flatnonzero(daily & ambiguous & (offsets == 0))[:1]:
            if not options.timezone:
                raise create_timezone_error(bars["file"].array[row], options)
        shifted &= daily & ~(np.abs(offsets) > 0)
        first_shifted = shifted & (np.cumsum(shifted) == 1)
        notes += create_row_notes("evening stamps moved to the next day", bars, first_shifted)
        dates = np.where(daily, days + shifted * DAY, dates)
    bars = bars.assign(date=dates, **{UTC_OFFSET: np.where(daily, np.nan, offsets)})
    if bars[UTC_OFFSET].isna().all():
        return sort_bars(bars.drop(columns=UTC_OFFSET))
    return sort_bars(_convert_to_one_clock(bars, options, notes))


def has_time_of_day(dates: Dates) -> bool:
    return bool((dates.view(np.int64) % (86_400 * 10**9)).any())


def find_early_dates(dates: Dates, groups: Ints) -> tuple[Mask, Mask]:
    """The daily stamps that certainly, and that possibly, fall on the eve of their trading date.

    A morning east of Greenwich is the evening before in UTC, which shows as weekends without
    Fridays. Before 21:00 the same pattern may be a market that trades from Sunday to Thursday.
    """
    index = pd.DatetimeIndex(dates)
    hours, weekdays = index.hour.to_numpy(), index.day_of_week.to_numpy()

    def has_any(mask: Mask) -> Mask:
        return sum_by_group(groups, mask) > 0

    late = (hours >= 11) & (index.minute.to_numpy() % 15 == 0)
    displaced = has_any(late & (weekdays >= SATURDAY)) & ~has_any(late & (weekdays == FRIDAY))
    # Daylight saving time moves a stamp across midnight. Saturdays mean that it moved forward.
    early = hours <= 1
    has_early_weekend = has_any(early & (weekdays == SATURDAY)) & ~has_any(
        early & (weekdays == MONDAY)
    )
    straddles = has_any(early) & ~has_early_weekend & (hours >= 23)
    certain = late & ((displaced & (hours >= 21)) | straddles)
    return certain, late & displaced & ~certain


def create_timezone_error(label: str, options: ParseOptions) -> TickercastError:
    return TickercastError(
        f"{label} is in UTC and has weekends but no Fridays, so its dates would be a day early. "
        f"Set the exchange's zone, as in {options.format_key('timezone')}=Asia/Tokyo."
    )


def _floor_days(dates: Dates) -> Dates:
    return dates.astype("datetime64[D]").astype("datetime64[ns]")


def _resolve_backward_steps(
    bars: pd.DataFrame, options: ParseOptions, notes: list[Note]
) -> pd.DataFrame:
    """In a file that is otherwise in order, a time that goes back within a date has a meaning.

    Either an evening session carries the next trading date, or daylight saving time has ended.
    """
    tickers, files = get_codes(bars, "ticker"), get_codes(bars, "file")
    times = bars["date"].to_numpy()
    is_later = (tickers[1:] == tickers[:-1]) & (times[1:] > times[:-1])
    if (is_later | (tickers[1:] > tickers[:-1])).all():
        return bars
    order = np.lexsort((tickers, files))
    starts = mark_starts(files[order], tickers[order])
    groups = np.cumsum(starts) - 1
    steps = np.diff(_floor_days(bars["date"].to_numpy()[order]).view(np.int64), prepend=0)
    rises, falls = (sum_by_group(groups, ~starts & (sign * steps > 0)) > 0 for sign in (1, -1))
    positions = np.arange(len(order))
    order = order[np.lexsort((np.where(falls, -positions, positions), groups))]  # oldest first
    dates = bars["date"].to_numpy()[order]
    days = _floor_days(dates)
    day_starts = mark_starts(groups, days)
    sessions, hours = np.cumsum(day_starts) - 1, (dates - days) / HOUR
    changes = np.where(day_starts, np.nan, np.diff(hours, prepend=0))
    in_order = ~(rises & falls)
    backward = in_order & (changes < 0)
    first_hours = hours[day_starts][sessions]
    last_hours = hours[np.roll(day_starts, -1)][sessions]
    is_night = (sum_by_group(sessions, backward) == 1) & (first_hours >= 16)
    is_night &= (last_hours < first_hours) & (sum_by_group(sessions, changes > 0) > 0)
    evening = is_night & (hours >= first_hours)
    weekdays = pd.DatetimeIndex(days).day_of_week.to_numpy()
    if evening.any():
        # A Monday's night session is on Friday, unless the market opens on Sunday evening.
        has_weekends = sum_by_group(groups, weekdays >= SATURDAY) > 0
        on_friday = (weekdays == MONDAY) & (first_hours >= 19) & ~has_weekends
        corrected = np.empty_like(dates)
        corrected[order] = dates - evening * np.where(on_friday, 3, 1) * DAY
        for code in np.unique(tickers[order][evening]):
            ticker = bars["ticker"].cat.categories[code]
            notes.append(Note("night sessions moved to the evening before", ticker))
        bars = bars.assign(date=corrected)
    offsets = bars[UTC_OFFSET].to_numpy() if UTC_OFFSET in bars else np.full(len(bars), np.nan)
    months = pd.DatetimeIndex(days).month.to_numpy()
    repeats = in_order & (changes <= 0) & (changes > -1) & (weekdays == SUNDAY) & (hours >= 1)
    repeats &= (hours <= 3) & np.isin(months, (4, 10, 11)) & np.isnan(offsets[order])
    repeats &= np.diff(bars["close"].to_numpy()[order], prepend=np.nan) != 0
    repeats &= sum_by_group(sessions, (changes <= 0) & (hours > 3)) == 0
    if not repeats.any():
        return bars
    if not options.timezone:
        row = repeats.argmax()
        raise TickercastError(
            f"{bars['file'].array[order[row]]} repeats the hour of {format_date(dates[row])}, when "
            "clocks went back. Set its zone, as in data.timezone=Europe/Berlin."
        )
    seen = np.cumsum(repeats)
    is_summer = seen == (seen - repeats)[day_starts][sessions]
    zoned = pd.DatetimeIndex(dates).tz_localize(get_timezone(options), is_summer, "shift_forward")
    inferred = np.empty(len(bars))
    inferred[order] = (zoned.tz_localize(None) - zoned.tz_convert(None)).total_seconds()
    return bars.assign(**{UTC_OFFSET: np.where(np.isnan(offsets), inferred, offsets)})


def _convert_to_one_clock(
    bars: pd.DataFrame, options: ParseOptions, notes: list[Note]
) -> pd.DataFrame:
    """Keep local time if it orders all bars as their instants do; otherwise use UTC."""
    dates, offsets = bars["date"].to_numpy(copy=True), bars[UTC_OFFSET].to_numpy(copy=True)
    valid = ~np.isnan(offsets)
    instants = dates[valid] - offsets[valid].astype("timedelta64[s]")
    if options.timezone:
        dates[valid], offsets[valid] = convert_from_utc(instants, options)
    clock = pd.DataFrame({"instant": instants, "offset": offsets[valid]}).drop_duplicates()
    clock = clock.sort_values("instant")
    local = clock["instant"].to_numpy() + clock["offset"].to_numpy().astype("timedelta64[s]")
    # Zones alternate within a day, whereas one zone changes its offset twice a year.
    offset_changes = clock["instant"][clock["offset"].diff().fillna(0) != 0]
    has_several_zones = (offset_changes.diff() < pd.Timedelta(days=7)).any()
    if has_several_zones or (local[1:] <= local[:-1]).any():
        dates[valid], offsets[valid] = instants, 0.0
        detail = "the bars have several zones, or an hour that local time repeats"
        notes.append(Note("intraday times converted to UTC", detail=detail))
    return bars.assign(date=dates, **{UTC_OFFSET: offsets})
