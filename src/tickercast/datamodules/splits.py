"""Splitting the calendar, and sometimes the companies, into folds."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from tickercast.arrays import Dates, Mask
from tickercast.config.settings import Settings, build_from_settings, omit_keys, parse_date
from tickercast.errors import TickercastError, make_unknown_error
from tickercast.market.panel import Panel

type Fraction = Annotated[float, Field(gt=0, lt=1)]
DATE_KEYS = ("val_start", "test_start", "val_fraction", "test_fraction")
MAX_FOLDS = 500
DURATION_UNITS = {"y": "years", "m": "months", "w": "weeks", "d": "days"}


@dataclass(frozen=True)
class Period:
    """Rows dated from `start` to before `stop`, whose labels are known before `labels_before`.

    Dates are ISO text; None is no limit.
    """

    start: str | None
    stop: str | None
    labels_before: str | None

    def contains(self, dates: Dates, label_dates: Dates) -> Mask:
        inside = np.ones(len(dates), bool)
        if self.start:
            inside &= dates >= np.datetime64(self.start)
        if self.stop:
            inside &= dates < np.datetime64(self.stop)
        if self.labels_before:
            inside &= label_dates < np.datetime64(self.labels_before)
        return inside

    def __str__(self) -> str:
        text = f"from {self.start or 'the first bar'} up to {self.stop or 'the last bar'}"
        return text.replace("T00:00:00", "")


@dataclass(frozen=True)
class Fold:
    """One fit. `periods` has "train", "holdout" and the splits that it forecasts: "val", "test".

    The holdout serves early stopping and calibration. In a single fold it is the validation split.
    """

    periods: dict[str, Period]
    companies: dict[str, str] = field(default_factory=dict)  # ticker -> split, if held out by name
    warm_start: bool = False

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Fold:
        periods = {name: Period(**period) for name, period in saved["periods"].items()}
        return cls(periods, saved["companies"], saved["warm_start"])

    @property
    def scored_splits(self) -> list[str]:
        return [split for split in ("val", "test") if split in self.periods]

    def contains(self, split: str, panel: Panel, label_dates: Dates) -> Mask:
        inside = self.periods[split].contains(panel.dates, label_dates)
        if self.companies:
            inside &= self._select_companies("val" if split == "holdout" else split, panel)
        return inside

    def hide_held_out(self, panel: Panel) -> Panel:
        """Keep held-out companies out of every cross-section that training or validation sees."""
        if not self.companies:
            return panel
        member = panel["member"].copy()
        for split, earlier in (("val", "train"), ("test", "val")):
            too_early = panel.dates < np.datetime64(self.periods[earlier].stop)
            member &= ~(too_early & self._select_companies(split, panel))
        return panel.assign(member=member)

    def _select_companies(self, split: str, panel: Panel) -> Mask:
        is_selected = [self.companies.get(ticker, "test") == split for ticker in panel.tickers]
        return np.array(is_selected)[panel.ticker_ids]


def make_folds(settings: Settings, panel: Panel, usable: Mask) -> list[Fold]:
    """The folds that the config's `split` section asks for, over the rows that can be forecast."""
    dates = {key: settings[key] for key in DATE_KEYS if key in settings}
    base_fold = build_from_settings(split_chronologically, "split", dates, panel, usable)
    name, arguments = settings["name"], omit_keys(settings, "name", *DATE_KEYS)
    splits: dict[str, Callable[..., list[Fold]]] = {
        "chronological": lambda fold, panel, usable: [fold],
        "companies": split_by_company,
        "walk_forward": walk_forward,
    }
    if name not in splits:
        raise make_unknown_error("split", name, splits)
    return build_from_settings(splits[name], "split", arguments, base_fold, panel, usable)


def split_chronologically(
    panel: Panel,
    usable: Mask,
    val_start: str | None = None,
    test_start: str | None = None,
    val_fraction: Fraction = 0.15,
    test_fraction: Fraction = 0.2,
) -> Fold:
    """Train, validate and test on consecutive dates. A start date overrules its fraction."""
    dates = _get_calendar(panel, usable)
    val, test = map(
        _format_date, _find_split_starts(dates, val_start, test_start, val_fraction, test_fraction)
    )
    validation = Period(val, test, test)
    periods = {"train": Period(None, val, val), "holdout": validation, "val": validation}
    return Fold(periods | {"test": Period(test, None, None)})


def split_by_company(
    base_fold: Fold, panel: Panel, usable: Mask, seed: int = 31415926
) -> list[Fold]:
    """As chronological, and with the companies divided 60/20/20 as well."""
    periods = base_fold.periods
    in_training = usable & (panel.dates < np.datetime64(periods["val"].start))
    training_tickers = {panel.tickers[i] for i in np.unique(panel.ticker_ids[in_training])}
    if len(training_tickers) < 3:
        raise TickercastError(
            f"split=companies needs at least 3 tickers in the training period, and there are "
            f"{len(training_tickers)}. Use split=chronological."
        )

    def hash_ticker(ticker: str) -> int:
        return int.from_bytes(hashlib.sha256(f"{seed} {ticker}".encode()).digest())

    # Later listings are assigned by their hash alone, so they cannot change the training set.
    ranks = {ticker: hash_ticker(ticker) for ticker in panel.tickers}
    ranks |= {ticker: rank for rank, ticker in enumerate(sorted(training_tickers, key=hash_ticker))}
    cycle = ("train", "val", "test", "train", "train")
    return [Fold(periods, {ticker: cycle[rank % 5] for ticker, rank in ranks.items()})]


def walk_forward(
    base_fold: Fold,
    panel: Panel,
    usable: Mask,
    every: PositiveInt | str = "1y",
    train_length: PositiveInt | str | None = None,
    holdout: Fraction = 0.15,
    warm_start: bool = False,
) -> list[Fold]:
    """Refit at `val_start`, at `test_start` and at intervals of `every` after each.

    A fold learns from the `train_length` before its block (default: everything), of which the
    last `holdout` fraction serves early stopping. So validation blocks are out of sample too.
    """
    calendar = _get_calendar(panel, usable)
    folds = []
    for split in ("val", "test"):
        period = base_fold.periods[split]
        end = pd.Timestamp(period.stop or calendar[-1])
        starts = [pd.Timestamp(period.start)]
        while (start := _shift_date(calendar, starts[0], "every", every, len(starts))) < end:
            starts.append(start)
            if len(starts) > MAX_FOLDS:
                raise TickercastError(
                    f"split.every={every} makes over {MAX_FOLDS} folds. Refit less often."
                )
        for start, stop in zip(starts, [*map(_format_date, starts[1:]), period.stop], strict=True):
            past_dates = calendar[calendar < start]
            if train_length:
                past_dates = past_dates[
                    past_dates >= _shift_date(calendar, start, "train_length", train_length, -1)
                ]
            if len(past_dates) < 2:
                raise TickercastError(f"Nothing to train on before {start}. Start later.")
            holdout_start = _format_date(_get_tail_start(past_dates, holdout))
            block = _format_date(start)
            periods = {
                "train": Period(_format_date(past_dates[0]), holdout_start, holdout_start),
                "holdout": Period(holdout_start, block, block),
                split: Period(block, stop, period.labels_before),
            }
            folds.append(Fold(periods, warm_start=warm_start))
    return folds


def _get_calendar(panel: Panel, rows: Mask) -> pd.DatetimeIndex:
    occurs = np.bincount(panel.date_ids[rows], minlength=len(panel.calendar)) > 0
    return pd.DatetimeIndex(panel.calendar[occurs])


def _get_tail_start(dates: pd.DatetimeIndex, fraction: float) -> pd.Timestamp:
    """The first of the last `fraction` of `dates`, which is at least one date."""
    return dates[min(int(len(dates) * (1 - fraction)), len(dates) - 1)]


def _find_split_starts(
    dates: pd.DatetimeIndex,
    val_start: str | None,
    test_start: str | None,
    val_fraction: float,
    test_fraction: float,
) -> tuple[pd.Timestamp, pd.Timestamp]:
    if val_fraction + test_fraction >= 1:
        raise TickercastError("split.val_fraction and split.test_fraction must add up to under 1.")
    val = parse_date("split.val_start", val_start) if val_start else None
    test = parse_date("split.test_start", test_start) if test_start else None

    def find_tail_start(candidates: pd.DatetimeIndex, fraction: float) -> pd.Timestamp:
        return _get_tail_start(candidates, fraction) if len(candidates) else dates[-1]

    if test is None and val is None:
        test = find_tail_start(dates, test_fraction)
    elif test is None:
        test = find_tail_start(dates[dates >= val], test_fraction / (val_fraction + test_fraction))
    if val is None:
        val = find_tail_start(dates[dates < test], val_fraction / (1 - test_fraction))
    if not dates[0] < val < test <= dates[-1]:
        raise TickercastError(
            f"Validation would start on {val:%F} and testing on {test:%F}, but they must follow "
            f"each other within the dates that can be forecast, {dates[0]:%F} to {dates[-1]:%F}. "
            "Change split.val_start and split.test_start, or give more data."
        )
    return val, test


def _shift_date(
    calendar: pd.DatetimeIndex, date: pd.Timestamp, key: str, length: int | str, times: int
) -> pd.Timestamp:
    """`date` plus `times` lengths, a length being a number of dates or a duration."""
    if isinstance(length, int):
        index = int(calendar.searchsorted(date)) + times * length
        return calendar[min(max(index, 0), len(calendar) - 1)]
    parts = re.fullmatch(r"([1-9]\d*)([ymwd])", length.lower())
    if not parts:
        raise TickercastError(
            f"split.{key}={length} is not a length. Write 1y, 6m, 2w, 10d or a number of bars."
        )
    try:
        shifted = date + pd.DateOffset(**{DURATION_UNITS[parts[2]]: times * int(parts[1])})
        return shifted.as_unit("ns")
    except ValueError, OverflowError:
        raise TickercastError(
            f"split.{key}={length} is too long: from {date:%F} it reaches beyond the supported "
            f"years, {pd.Timestamp.min.year + 1} to {pd.Timestamp.max.year - 1}. Shorten it."
        ) from None


def _format_date(date: pd.Timestamp) -> str:
    return date.isoformat()
