"""Parse dates and times in any notation into local times and UTC offsets."""

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tickercast.arrays import Dates, Floats
from tickercast.errors import TickercastError
from tickercast.readers.options import ParseOptions

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_ZONE = r" ?(?:z|utc|gmt|[a-z]{1,3}[sd]?t|(?:utc|gmt)? ?[+-]\d\d?(?::?\d\d)?)"
YEAR_FIRST = r"\d{4}[-/.年] ?\d\d?[-/.月] ?\d\d?日?|\d{4}[-/]\d\d|(?:19|20)\d{6}(?:\d{4}|\d{6})?"
YEAR_LAST = r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)"
MINGUO = r"(1[0-4]\d)[-/.年]?(\d\d)[-/.月]?(\d\d)日?"  # Taiwan counts years from 1911
NAMED_MONTH = (
    rf"(?:[a-z]+,? )?(?:(?:{_DAY}[-/. ]*{_MONTH}|{_MONTH}[-/ ]*{_DAY}\b)[-/, ]*(?:\d\d)?\d\d"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?|{_MONTH}[- ]\d{{4}})"
)
COUNT = r"-?\d{5,19}(?:\.\d+)?(?:e\+?\d+)?|\d\.\d+e\+?\d+"
_TIME = rf"(?:,?[ t]+(?P<clock>{_CLOCK}|\d{{6}})(?P<zone>{_ZONE})?)?"
_WRITTEN_DATE = re.compile(
    rf"(?:{YEAR_FIRST}|{YEAR_LAST}|{NAMED_MONTH}|(?!\d{{7}}){MINGUO}){_TIME}"
)
SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "ns")
SPREADSHEET_DAYS = (10_000, 80_000)  # 1927 to 2119
NOT_A_DATE = np.datetime64("NaT", "ns")
MIN_YEAR, MAX_YEAR = 1678, 2261  # of datetime64[ns]
SECOND = np.timedelta64(1, "s")
SIX_DIGIT_FORMATS = ("%y%m%d", "%d%m%y", "%m%d%y", "%Y%m")
# Only abbreviations with one meaning: CST and IST have several.
ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
ZONE_HOURS |= {"est": -5, "edt": -4, "pst": -8, "pdt": -7, "jst": 9, "hkt": 8}


class Timestamps(NamedTuple):
    local: Dates
    utc_offsets: Floats | None = None  # in seconds; NaN where a cell states none


def looks_like_date(cell: str, options: ParseOptions, counts: bool = True) -> bool:
    """With `counts`, so does any number that could be a Unix time or a spreadsheet's date."""
    if options.date_format:
        with suppress(ValueError, re.error):
            return bool(datetime.strptime(cell.strip(), options.date_format))
    cell = cell.strip().lower()
    return bool(_WRITTEN_DATE.fullmatch(cell) or (counts and re.fullmatch(COUNT, cell)))


def parse_dates(label: str, column: pa.ChunkedArray, options: ParseOptions) -> Timestamps:
    """The local time is NaT where a cell is not a date from 1678 to 2261."""
    if pa.types.is_timestamp(column.type) and column.type.tz:
        local = _cast_nanoseconds(pc.local_timestamp(column))
        if column.type.tz in ("UTC", "+00:00"):
            return convert_from_utc(local, options)
        return Timestamps(local, (local - _cast_nanoseconds(column)) / SECOND)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return Timestamps(_cast_nanoseconds(column))
    indices, text = _encode_distinct(column)
    local, offsets = _parse_distinct(label, text, options)
    return Timestamps(local[indices], None if offsets is None else offsets[indices])


def convert_from_utc(instants: Dates, options: ParseOptions) -> Timestamps:
    """The local times in `options.timezone`, or in UTC without one."""
    if not options.timezone:
        return Timestamps(instants, np.zeros(len(instants)))
    times = pd.DatetimeIndex(instants, tz="UTC").tz_convert(get_timezone(options))
    local = times.tz_localize(None).to_numpy()
    return Timestamps(local, (local - instants) / SECOND)


def get_timezone(options: ParseOptions) -> ZoneInfo:
    try:
        return ZoneInfo(options.timezone or "UTC")
    except KeyError, ValueError, OSError:
        raise TickercastError(
            f"{options.format_key('timezone')}={options.timezone} is not a zone such as Asia/Tokyo."
        ) from None


def _cast_nanoseconds(column: pa.ChunkedArray) -> Dates:
    values = column.to_numpy()
    years = values.astype("datetime64[Y]").astype(np.int64) + 1970
    in_range = (years >= MIN_YEAR) & (years <= MAX_YEAR)
    return np.where(in_range, values, np.array("NaT", values.dtype)).astype("datetime64[ns]")


def _parse_distinct(label: str, text: pd.Series, options: ParseOptions) -> Timestamps:
    if options.date_format:
        # The offset is parsed separately, since pandas does not mix two of them.
        date_format, has_zone = re.subn("%z$", "", options.date_format)
        zones = text.str.extract(f"(?i)({_ZONE})$")[0].fillna("").str.lower()
        bare = text.str.replace(f"(?i){_ZONE}$", "", regex=True) if has_zone else text
        try:
            dates = _parse_format(bare, date_format)
        except ValueError as error:
            key = options.format_key("date_format")
            raise TickercastError(f"{key} is not valid: {error}") from None
        return Timestamps(dates, _parse_offsets(pa.array(zones)) if has_zone else None)
    with suppress(pa.ArrowInvalid):
        return Timestamps(pa.array(text).cast(pa.timestamp("ns")).to_numpy(zero_copy_only=False))
    return _parse_text(label, text.str.lower(), options)


def parse_clock(column: pa.ChunkedArray) -> np.ndarray:
    """A column of times of day as time since midnight. Blank is zero, and invalid text NaT."""
    indices, text = _encode_distinct(column)
    return _parse_time_of_day(text.str.lower())[indices]


def _encode_distinct(column: pa.ChunkedArray) -> tuple[np.ndarray, pd.Series]:
    """A long table repeats each date many times, so only the distinct ones are parsed."""
    encoded = column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(encoded.dictionary, "NFKC"))
    return encoded.indices.to_numpy(), pd.Series(text, dtype="string[pyarrow]")


def _parse_format(text: pd.Series, date_format: str) -> Dates:
    dates = pd.to_datetime(text, format=date_format, errors="coerce")
    return dates.where(dates.dt.year.between(MIN_YEAR, MAX_YEAR)).to_numpy(
        "datetime64[ns]", copy=True
    )


def _parse_text(label: str, text: pd.Series, options: ParseOptions) -> Timestamps:
    parts = pc.extract_regex(pa.array(text), rf"^(?P<day>.*?){_TIME}$")
    day, clock, zone = (pc.struct_field(parts, name) for name in ("day", "clock", "zone"))
    indices, days = _encode_distinct(pa.chunked_array([day]))
    dates, is_unix = _parse_days(label, days, options)
    dates = dates[indices]
    if pc.any(pc.not_equal(clock, "")).as_py():
        dates = dates + parse_clock(pa.chunked_array([clock]))
    offsets = _parse_offsets(zone)
    # A zero offset among others is a local time, such as London's in winter.
    in_utc = is_unix[indices] | ((offsets == 0) & ~(np.abs(offsets) > 0).any())
    if in_utc.any():
        dates[in_utc], offsets[in_utc] = convert_from_utc(dates[in_utc], options)
    return Timestamps(dates, None if np.isnan(offsets).all() else offsets)


def _parse_offsets(zones: pa.Array) -> Floats:
    """Seconds east of UTC; NaN for a blank or an unknown abbreviation."""
    encoded = pa.chunked_array([zones]).combine_chunks().fill_null("").dictionary_encode()
    offsets: list[float] = []
    for zone in encoded.dictionary.to_pylist():
        if match := re.search(r"([+-])(\d\d?):?(\d\d)?$", zone):
            sign, hours, minutes = match.groups("0")
            offsets.append(int(f"{sign}1") * (3600 * int(hours) + 60 * int(minutes)))
        else:
            offsets.append(3600 * ZONE_HOURS.get(zone.strip(), np.nan))
    return np.array(offsets, float)[encoded.indices.to_numpy()]


def _parse_days(label: str, days: pd.Series, options: ParseOptions) -> tuple[Dates, np.ndarray]:
    """The dates, and which of them were Unix times."""
    dates = np.full(len(days), NOT_A_DATE)

    def match_unparsed(pattern: str) -> np.ndarray:
        if not (unparsed := np.isnat(dates)).any():
            return unparsed
        return unparsed & np.asarray(pc.match_substring_regex(pa.array(days), f"^(?:{pattern})$"))

    days = days.str.replace(r"^(\d{8})\.0$", r"\1", regex=True)
    counts = pd.to_numeric(days.where(match_unparsed(COUNT)), errors="coerce").to_numpy(
        float, na_value=np.nan
    )
    if match_unparsed(r"\d{6}").sum() > len(days) / 4:
        rows = match_unparsed(r"\d{5,6}")  # a spreadsheet drops the leading zero
        dates[rows] = _parse_six_digits(label, days[rows].str.zfill(6), options)
        counts = np.full(len(days), np.nan)
    if (rows := match_unparsed(MINGUO)).sum() > len(days) / 2:
        year, month, day = _extract_integers(days[rows], MINGUO)
        dates[rows] = _compose_dates(year + 1911, month, day)
    if (rows := match_unparsed(YEAR_FIRST)).any():
        iso = days[rows].str.replace(r"[/.年月] ?", "-", regex=True).str.rstrip("日")
        dates[rows] = _parse_format(
            iso.str.replace(r"^(\d{8})(\d+)$", r"\1T\2", regex=True), "ISO8601"
        )
        # A few Unix times happen to read as digits of a date.
        if np.isnat(dates[~np.isnan(counts)]).sum() > np.isfinite(counts).sum() / 2:
            dates[~np.isnan(counts)] = NOT_A_DATE
        else:
            counts = np.full(len(days), np.nan)
    if (rows := match_unparsed(YEAR_LAST)).any():
        converted = pd.DatetimeIndex(dates).dropna()
        dates[rows] = _parse_year_last(label, days[rows], options)
        if (
            len(converted) > 1
            and converted.day.max() <= 12 < pd.DatetimeIndex(dates[rows]).day.min()
        ):
            raise TickercastError(
                f"{label} writes days above 12 like {days[rows].iloc[0]} and the others like "
                f"{converted[0].date()}. A spreadsheet does that when it swaps day and month. "
                "Use the file as it was before the spreadsheet opened it."
            )
    if (rows := match_unparsed(NAMED_MONTH)).any():
        dates[rows] = _resolve_century(_parse_format(days[rows], "mixed"), days[rows])
    unix = np.isfinite(counts) & (np.abs(counts) >= 1e8).any()
    serial = ~unix & (counts >= SPREADSHEET_DAYS[0]) & (counts < SPREADSHEET_DAYS[1])
    dates[serial] = SPREADSHEET_EPOCH + np.round(counts[serial] * 86_400).astype("timedelta64[s]")
    if unix.any():
        dates[unix] = _parse_unix_times(counts[unix])
    return dates, unix


def _extract_integers(text: pd.Series, pattern: str) -> list[pd.Series]:
    """The three groups of `pattern`, which matches all of `text`. pandas' `extract` is slower."""
    separated = pc.replace_substring_regex(pa.array(text), f"^{pattern}$", r"\1 \2 \3")
    integers = pc.list_flatten(pc.split_pattern(separated, " ")).cast(pa.int64()).to_numpy()
    return [pd.Series(column, text.index) for column in integers.reshape(-1, 3).T]


def _compose_dates(year: pd.Series, month: pd.Series, day: pd.Series) -> Dates:
    digits = pa.array(10_000 * year + 100 * month + day).cast(pa.string())
    return _parse_format(digits.to_pandas().str.zfill(8), "%Y%m%d")


def _parse_six_digits(label: str, days: pd.Series, options: ParseOptions) -> Dates:
    """The only interpretation that is valid, in order and, failing that, on weekdays."""
    candidates: list[pd.DatetimeIndex] = []
    for date_format in SIX_DIGIT_FORMATS:
        dates = pd.DatetimeIndex(_parse_format(days, date_format))
        if "%y" in date_format:
            future = dates.year > pd.Timestamp.now().year + 1
            dates = dates.where(~future, dates - pd.DateOffset(years=100))
        is_valid = dates.notna().mean() > 0.9 and dates.year.min() >= 1900
        if is_valid and not any(dates.equals(other) for other in candidates):
            candidates.append(dates)
    if not candidates:
        return np.full(len(days), NOT_A_DATE)
    criteria = (
        lambda dates: dates.is_monotonic_increasing or dates.is_monotonic_decreasing,
        lambda dates: dates.day_of_week.max() < 5,
    )
    for criterion in criteria if len(days) >= 3 else ():
        candidates = [dates for dates in candidates if criterion(dates.dropna())] or candidates
    if len(candidates) > 1:
        raise TickercastError(
            f"{label}: {days.iloc[0]} could have the year, the month or the day first. "
            f"Set the order, as in {options.format_key('date_format')}=%y%m%d."
        )
    return candidates[0].to_numpy("datetime64[ns]")


def _parse_year_last(label: str, days: pd.Series, options: ParseOptions) -> Dates:
    first, second, year = _extract_integers(days, YEAR_LAST)
    day_first, month_first = (first > 12) & (second <= 12), (second > 12) & (first <= 12)
    if day_first.any() and month_first.any():
        raise TickercastError(
            f"{label} has both {days[day_first].iloc[0]} and {days[month_first].iloc[0]}, so day "
            "and month change places. Export it again with dates such as 2024-01-31."
        )
    dayfirst = day_first.any() or (not month_first.any() and options.dayfirst)
    if dayfirst is None and (first != second).any():
        raise TickercastError(
            f"{label}: {days[first != second].iloc[0]} could have the day or the month first, and "
            f"no day is above 12. Set {options.format_key('dayfirst')}=true or =false."
        )
    # Years change more slowly than days, unless the year is what comes first.
    if (year <= 31).all() and not month_first.any() and year.nunique() > 2 * first.nunique():
        raise TickercastError(
            f"{label}: {days.iloc[0]} could have the year first or last. Set the order, as in "
            f"{options.format_key('date_format')}=%y-%m-%d."
        )
    day, month = (first, second) if dayfirst else (second, first)
    full_year = year.where(year > 99, year + 2000)
    return _resolve_century(_compose_dates(full_year, month, day), days)


def _resolve_century(dates: Dates, days: pd.Series) -> Dates:
    """A year of two digits is in the last century if it would lie in the future."""
    stamps = pd.Series(dates)
    short = ~days.str.contains(r"\d{4}").to_numpy(bool)
    if not short.any():
        return dates
    future = short & (stamps.dt.year > pd.Timestamp.now().year + 1)
    return stamps.mask(future, stamps - pd.DateOffset(years=100)).to_numpy("datetime64[ns]")


def _parse_unix_times(counts: Floats) -> Dates:
    """Seconds, or thousandths of them down to nanoseconds. Some files change unit midway."""
    sizes = np.sort(np.abs(counts))
    group_maxima = sizes[np.append((sizes[1:] > 100 * sizes[:-1]) & (sizes[:-1] > 1e8), True)]
    group_maximum = group_maxima[np.searchsorted(group_maxima, np.abs(counts))]
    per_second = 1000.0 ** np.searchsorted([5e9, 5e12, 5e15], group_maximum)
    seconds = np.where(group_maximum < 5e18, counts / per_second, np.nan)
    return np.round(seconds * 1000).astype("datetime64[ms]").astype("datetime64[ns]")


def _parse_time_of_day(clock: pd.Series) -> np.ndarray:
    digits = clock.str.fullmatch(r"\d{1,6}")
    if digits.any():
        width = 6 if clock[digits].str.len().max() > 4 else 4
        colons = clock.str.zfill(width).str.replace(r"(\d\d)\B", r"\1:", regex=True)
        clock = clock.mask(digits, colons)
    parts = clock.str.extract(r"^([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap])?")
    hour, minute, second = (parts[index].astype("Float64").fillna(0) for index in range(3))
    hour = hour.mask(parts[3].notna(), hour % 12 + 12 * parts[3].isin(["p"]))
    seconds = (3600 * hour + 60 * minute + second).to_numpy(float)
    invalid = (parts[0].isna() & (clock != "")).to_numpy(bool)
    return np.round(np.where(invalid, np.nan, seconds) * 1e6).astype("timedelta64[us]")
