"""Diagnostics of suspect values in a panel. The audit uses hindsight, so it changes no data."""

import numpy as np
import pandas as pd

from tickercast.arrays import Ints, Mask
from tickercast.market.jumps import classify_jumps, get_window
from tickercast.market.measures import MONTH, QUARTER, compute_log_return
from tickercast.market.panel import Note, Panel
from tickercast.readers.notes import create_row_notes, format_date

OUTLIER_RATIO = 3.0  # how far an open, high or low may lie beyond both neighbouring closes
SURVIVORS = "signs that only survivors are listed"
YEAR = np.timedelta64(365, "D")


def audit_panel(panel: Panel) -> list[Note]:
    """Return suspected defects by ticker and date. Certain ones are in `panel.notes` already."""
    close, dates = panel["close"], panel.dates

    def describe_change(row: int) -> str:
        return f"close {close[row - 1]:.6g}, then {close[row]:.6g}"

    def describe_gap(row: int) -> str:
        return f"no bar since {format_date(dates[row - 1])}"

    def describe_bar(row: int) -> str:
        return ", ".join(
            f"{name} {panel[name][row]:.6g}" for name in ("open", "high", "low", "close")
        )

    jumps = classify_jumps(panel)
    splits, ticks = _to_mask(panel, jumps.splits), _to_mask(panel, jumps.tick_starts)
    last = _to_mask(panel, panel.last_rows)
    early = last & (panel.dates < panel.dates.max() - panel.max_interval)
    gaps = (panel.position == 0) & ~np.roll(last, 1)
    return [
        *create_row_notes("suspected unadjusted splits", panel.frame, splits, describe_change),
        *create_row_notes("suspected bad ticks", panel.frame, ticks, describe_change),
        *create_row_notes(
            "suspected bad opens, highs or lows",
            panel.frame,
            _find_outlier_prices(panel),
            describe_bar,
        ),
        *create_row_notes(
            "suspected changes of volume unit",
            panel.frame,
            _find_volume_unit_changes(panel),
            lambda row: f"volume {panel['volume'][row - 1]:.6g}, then {panel['volume'][row]:.6g}",
        ),
        *create_row_notes("gaps", panel.frame, gaps, describe_gap),
        *create_row_notes("tickers that end early", panel.frame, early),
        *create_row_notes(
            "suspected unfinished last bars", panel.frame, _find_unfinished_bars(panel)
        ),
        *_report_stale_opens(panel),
        *_report_survivorship(panel),
    ]


def find_bad_ticks(panel: Panel) -> Mask:
    """The returns into, within and out of a run of closes that jumps and comes straight back."""
    return _to_mask(panel, classify_jumps(panel).tick_returns)


def find_bad_opens(panel: Panel) -> Mask:
    """Opens far from both the close before and the close after."""
    opens, close = panel["open"], panel["close"]
    rows = np.flatnonzero((opens > OUTLIER_RATIO * close) | (OUTLIER_RATIO * opens < close))
    rows = rows[panel.position[rows] > 0]
    return _to_mask(panel, rows[abs(np.log(opens[rows] / close[rows - 1])) > np.log(OUTLIER_RATIO)])


def find_unadjusted_splits(panel: Panel) -> Mask:
    """Overnight jumps by a split's ratio, or a change of currency unit, without signs of news."""
    return _to_mask(panel, classify_jumps(panel).splits)


def _to_mask(panel: Panel, rows: Ints) -> Mask:
    mask = np.zeros(len(panel), bool)
    mask[rows] = True
    return mask


def _find_volume_unit_changes(panel: Panel) -> Mask:
    """Bars from which every volume is on another scale, while the price continues."""
    # A bar that is locked at a price limit has almost no volume.
    traded = (panel["volume"] > 0) & (panel["high"] != panel["low"])
    volume = np.where(traded, panel["volume"], np.nan)
    ratio = volume / panel.lag(volume)
    rows = np.flatnonzero((ratio > 15) | (ratio < 1 / 15))
    rows = rows[np.abs(compute_log_return(panel)[rows]) < 0.1]
    rows = rows[~(np.abs(get_window(panel, compute_log_return(panel), rows, -5)) > 1).any(axis=1)]
    direction = np.sign(ratio[rows, None] - 1)
    before = direction * np.log(get_window(panel, volume, rows, -MONTH))
    after = direction * np.log(get_window(panel, volume, rows - 1, MONTH))
    separated = after.min(axis=1) - before.max(axis=1) > np.log(5)
    shifted = after.median(axis=1) - before.median(axis=1) > np.log(40)
    sufficient = (before.count(axis=1) >= 10) & (after.count(axis=1) >= 5)
    return _to_mask(panel, rows[separated & shifted & sufficient])


def _find_outlier_prices(panel: Panel) -> Mask:
    close, before = panel["close"], panel.lag(panel["close"])
    top, bottom = np.fmax(panel["high"], panel["open"]), np.fmin(panel["low"], panel["open"])
    return (top > OUTLIER_RATIO * np.fmax(close, before)) | (
        bottom < np.fmin(close, before) / OUTLIER_RATIO
    )


def find_partial_bars(panel: Panel) -> Mask:
    """The newest bars, if their volume is far below any recent one, or they come too soon."""
    newest = panel.dates.max()
    rows = panel.last_rows[panel.dates[panel.last_rows] == newest]
    volumes = get_window(panel, panel["volume"], rows, -QUARTER)
    thin = panel["volume"][rows] < volumes.min(axis=1, skipna=False).to_numpy() / 2
    short = (panel.position[rows] > 0) & (newest - panel.dates[rows - 1] < panel.bar_length / 2)
    return _to_mask(panel, rows[thin | short])


def _find_unfinished_bars(panel: Panel) -> Mask:
    """Partial bars, and the newest ones if their interval has not elapsed."""
    newest = panel.dates.max()
    is_running = newest + panel.bar_length > pd.Timestamp.now()
    return find_partial_bars(panel) | ((panel.dates == newest) & is_running)


def _report_stale_opens(panel: Panel) -> list[Note]:
    """Tickers with years in which the open merely repeats the last close, though prices move."""
    if panel.bar_length < np.timedelta64(1, "D"):
        return []
    is_moving = (panel["high"] > panel["low"]) & (panel.position > 0)
    rows = np.flatnonzero(np.abs(panel["open"][1:] / panel["close"][:-1] - 1) < 1e-6) + 1
    rows = rows[is_moving[rows]]
    years = pd.DatetimeIndex(panel.calendar).year.to_numpy()
    years = years - years[0]
    groups = panel.ticker_ids * (years[-1] + 1) + years[panel.date_ids]
    bars = np.bincount(groups[is_moving])
    repeats = np.bincount(groups[rows], minlength=len(bars))
    rows = rows[((bars >= MONTH) & (repeats > 0.75 * bars))[groups[rows]]]
    extents = panel.frame.iloc[rows].groupby("ticker", observed=True)["date"].agg(["min", "max"])
    return [
        Note("tickers with stale opens", ticker, format_date(first), f"until {format_date(last)}")
        for ticker, first, last in extents.itertuples()
    ]


def _report_survivorship(panel: Panel) -> list[Note]:
    """Report a panel without delistings for most of its dates; several percent a year is normal."""
    firsts = panel.dates[np.append(0, panel.last_rows[:-1] + 1)]
    lasts = panel.dates[panel.last_rows]
    start, first_exit = firsts.min(), lasts.min()
    ticker_years = np.maximum((first_exit - firsts) / YEAR, 0).sum()
    if len(firsts) < 10 or ticker_years < 50 or first_exit - start < (lasts.max() - start) / 2:
        return []
    detail = (
        f"none of the {len(firsts):,} tickers ends before {format_date(first_exit)}, so delisted "
        "companies are probably missing and returns look too high"
    )
    return [Note(SURVIVORS, detail=detail)]
