"""Drop impossible rows and blank impossible values. Nothing is filled from a later row."""

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Mask
from tickercast.errors import TickercastError
from tickercast.readers.frames import (
    ROUNDING,
    compute_differences,
    drop_rows,
    get_codes,
    mark_starts,
    sum_by_group,
)
from tickercast.readers.layouts import PRICES
from tickercast.readers.notes import Note, create_row_notes, format_date

MIN_PRICE_IN_CHANGES = 20  # below 20 mean absolute changes, a difference is no relative return


def drop_unidentified_rows(bars: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    undated = bars["date"].isna().to_numpy()
    if undated.any():  # a blank row is not worth a note
        bars = _drop_faults(bars, undated & bars["close"].isna().to_numpy())
    bars = _drop_faults(bars, bars["date"].isna().to_numpy(), "rows without a date", notes)
    if "" not in bars["ticker"].cat.categories:
        return bars
    unnamed = (bars["ticker"] == "").to_numpy()
    if "security_id" in bars:
        unnamed = unnamed & (bars["security_id"] == "").to_numpy()
    return _drop_faults(bars, unnamed, "rows without a ticker", notes)


def drop_invalid_closes(bars: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """`bars` is sorted."""
    close = bars["close"].to_numpy()
    invalid = ~((close > 0) & (close < np.inf))
    if (close < 0).any():
        near_zero = _find_additive_range(bars) & ~invalid
        bars = _drop_faults(bars, near_zero, "bars near zero after subtracted dividends", notes)
        invalid = invalid[~near_zero]
    return _drop_faults(bars, invalid, "rows without a positive close", notes)


def _drop_faults(
    bars: pd.DataFrame, faults: Mask, kind: str = "", notes: list[Note] | None = None
) -> pd.DataFrame:
    if faults.all():
        raise TickercastError(
            f"{bars['file'].cat.categories[0]} has no row with a ticker, a date and a positive "
            "close. If the wrong columns were used, name them, as in data.columns.close=NAME."
        )
    if notes is not None:
        files = bars["file"].array
        notes += create_row_notes(kind, bars, faults, lambda row: files[row])
    return drop_rows(bars, faults)


def _find_additive_range(bars: pd.DataFrame) -> Mask:
    """Where a series crosses zero, as after subtracting dividends, the bars that lie near zero."""
    close, tickers = bars["close"].replace([np.inf, -np.inf], np.nan), get_codes(bars, "ticker")
    # A constant such as -1 or -999 is a marker of a missing value instead.
    negative = close.where(close < 0)
    crosses = negative.groupby(tickers).transform("nunique") >= 3
    price_changes = pd.Series(compute_differences(negative.to_numpy(), mark_starts(tickers))).abs()
    threshold = MIN_PRICE_IN_CHANGES * price_changes.groupby(tickers).transform("mean")
    # A sign that merely flags a value leaves its size in line with the positive closes.
    smallest = close.where(close > 0).groupby(tickers).transform("min")
    near_zero = crosses & (smallest < threshold / 4) & (close < threshold)
    since_first = near_zero.groupby(tickers).cummax()
    until_last = near_zero[::-1].groupby(tickers[::-1]).cummax()[::-1]
    return (since_first & until_last).to_numpy()


def drop_repeated_dates(bars: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """The last line of a date is kept. Files that share a date must agree on it."""
    tickers, files, dates = (
        get_codes(bars, "ticker"),
        get_codes(bars, "file"),
        bars["date"].to_numpy(),
    )
    repeated = ~np.roll(mark_starts(tickers, dates.view(np.int64)), -1)
    rows = np.flatnonzero(repeated)
    if not len(rows):
        return bars
    closes = bars.filter(["close", "adjusted"])
    earlier, later = closes.iloc[rows].to_numpy(), closes.iloc[rows + 1].to_numpy()
    conflicts = rows[((earlier > ROUNDING * later) | (later > ROUNDING * earlier)).any(axis=1)]
    file = bars["file"].array
    for row in conflicts[files[conflicts] != files[conflicts + 1]][:1]:
        raise TickercastError(
            f"{file[row]} and {file[row + 1]} both hold {bars['ticker'][row]}, with different "
            f"prices on {format_date(dates[row])}. Rename one if they are different securities, or "
            "set data.path to a directory with only one of them."
        )
    for groups in (files, tickers):
        counts = np.bincount(groups[conflicts], minlength=int(groups.max()) + 1)
        is_systematic = counts > np.maximum(3, np.bincount(groups) / 5)
        for row in conflicts[is_systematic[groups[conflicts]]][:1]:
            raise TickercastError(
                f"{file[row]} has several closes of {bars['ticker'][row]} for many dates, such as "
                f"{format_date(dates[row])}. Name the column that distinguishes them with "
                "data.columns.ticker=NAME, data.columns.qualifier=NAME or data.columns.time=NAME."
            )
    close = bars["close"].to_numpy()
    notes += create_row_notes(
        "repeated dates",
        bars,
        repeated,
        lambda row: f"kept close {close[row + 1]}, not {close[row]}",
    )
    return drop_rows(bars, repeated)


def rescale_adjusted_ranges(bars: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Where the high and low enclose the adjusted close instead of the close, undo their factor."""
    high, low, close, adjusted = (bars[n].to_numpy() for n in ("high", "low", "close", "adjusted"))
    close_outside = (close > high * ROUNDING) | (close * ROUNDING < low)
    if close_outside.sum() < 5:
        return bars
    adjusted_inside = (adjusted <= high * ROUNDING) & (adjusted * ROUNDING >= low) & (adjusted > 0)
    groups = np.cumsum(mark_starts(get_codes(bars, "ticker"), get_codes(bars, "file"))) - 1
    evidence = sum_by_group(groups, close_outside & adjusted_inside)
    against = sum_by_group(groups, ~adjusted_inside & (high >= low) & (adjusted > 0))
    rescaled = (evidence >= 5) & (evidence > 10 * against)
    first_rows = rescaled & mark_starts(groups)
    notes += create_row_notes("files with only the close unadjusted", bars, first_rows)
    scale = np.where(rescaled, close / np.where(adjusted > 0, adjusted, np.nan), 1.0)
    return bars.assign(**{name: bars[name] * scale for name in ("open", "high", "low")})


def blank_impossible_values(bars: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    open_, high, low, close, volume = (bars[name].to_numpy() for name in (*PRICES, "volume"))
    ordered = (low > 0) & (low <= open_) & (low <= close) & (open_ <= high) & (close <= high)
    rows = np.flatnonzero(~(ordered & (high < np.inf)))
    faults = np.zeros((3, len(bars)), bool)
    faults[:, rows] = _find_price_faults(open_[rows], high[rows], low[rows], close[rows])
    notes += create_row_notes(
        "impossible bars",
        bars,
        faults[0] | faults[1] | faults[2],
        lambda row: f"open {open_[row]}, high {high[row]}, low {low[row]}, close {close[row]}",
    )
    bad_volume = (volume < 0) | (volume == np.inf)
    notes += create_row_notes("impossible volumes", bars, bad_volume, lambda row: str(volume[row]))
    masks = zip(("open", "high", "low", "volume"), (*faults, bad_volume), strict=True)
    blanked = {name: np.where(mask, np.nan, bars[name]) for name, mask in masks if mask.any()}
    return bars.assign(**{name: pd.Series(v, copy=False) for name, v in blanked.items()})


def _find_price_faults(
    open_: Floats, high: Floats, low: Floats, close: Floats
) -> tuple[Mask, Mask, Mask]:
    """The close is trusted. The high and low must enclose it and the open."""
    swapped = (high * ROUNDING < low) & (high > 0)
    bad_high = swapped | (high * ROUNDING < close) | (high == np.inf)
    bad_low = swapped | (low > close * ROUNDING) | (low <= 0)
    outside = (~bad_high & (open_ > high * ROUNDING)) | (~bad_low & (open_ * ROUNDING < low))
    return outside | (open_ <= 0) | (open_ == np.inf), bad_high, bad_low


def to_finite_float32(values: Floats) -> Floats:
    return np.where(np.abs(values) < np.finfo(np.float32).max, values, np.nan).astype(np.float32)
