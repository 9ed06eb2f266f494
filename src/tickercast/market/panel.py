"""The panel: one row per ticker and bar, and arithmetic along a ticker's own bars."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from bottleneck import move_mean, move_median
from pandas.api.extensions import ExtensionArray
from pandas.api.indexers import BaseIndexer

from tickercast.arrays import Dates, Floats, Ints, Mask
from tickercast.readers.notes import Note

PRICES = ("open", "high", "low", "close")
BAR_COLUMNS = ("ticker", "date", *PRICES, "volume")
COLUMNS = (*BAR_COLUMNS, "quoted_close", "member")

# An interval is a gap when it exceeds both the longest exchange holidays and a few bars.
GAP_TIME = np.timedelta64(14, "D")
GAP_BARS = 3.5
DATE_COUNT_HINT = 8192  # pandas would size its hash table by the rows, which is twice as slow


@dataclass(frozen=True, eq=False)
class Panel:
    """Bars sorted by ticker and date, with no date repeated within a ticker.

    `frame` has a plain index and these columns:

    - `ticker`: categorical, with sorted categories that all occur.
    - `date`: datetime64[ns], without a zone: local time, or UTC where that would misorder bars.
    - `open`, `high`, `low`, `close`: float64, adjusted. The close is always positive; the others
      are NaN where unknown or impossible.
    - `volume`: in shares, not adjusted, NaN where unknown.
    - `quoted_close`: the close before adjustment, which belongs with `volume`.
    - `member`: whether the row is in the universe. Other rows serve only as a ticker's history.
    - any further columns: numbers known at the row's close, which become features.

    Gaps divide a ticker's bars into *segments*. Nothing is computed across a gap.
    """

    frame: pd.DataFrame
    notes: tuple[Note, ...] = ()

    @classmethod
    def from_bars(cls, bars: pd.DataFrame, notes: tuple[Note, ...] = ()) -> Panel:
        """From clean bars in any order, with at least `ticker`, `date` and `close`."""
        ticker = bars["ticker"].astype("category").cat.remove_unused_categories()
        frame = bars.assign(
            ticker=ticker.cat.reorder_categories(sorted(ticker.cat.categories)),
            date=bars["date"].astype("datetime64[ns]"),
            quoted_close=bars.get("quoted_close", bars["close"]),
            member=bars.get("member", True),
        )
        extras = [name for name in frame if name not in COLUMNS]
        frame = frame.reindex(columns=[*COLUMNS, *extras])
        frame = frame.astype(dict.fromkeys([*PRICES, "volume", "quoted_close"], "float64"))
        return cls(frame.sort_values(["ticker", "date"], ignore_index=True), notes)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, column: str) -> Any:
        return self.frame[column].to_numpy()

    def take(self, rows: Mask | Ints) -> Panel:
        """The panel of some rows, given as a mask or as ascending row indices."""
        frame = self.frame.iloc[rows].reset_index(drop=True)
        return Panel(
            frame.assign(ticker=frame["ticker"].cat.remove_unused_categories()), self.notes
        )

    def assign(self, **columns: Any) -> Panel:
        return Panel(self.frame.assign(**columns), self.notes)

    def add_notes(self, notes: list[Note]) -> Panel:
        return Panel(self.frame, (*self.notes, *notes))

    @property
    def extras(self) -> list[str]:
        return [name for name in self.frame if name not in COLUMNS]

    @cached_property
    def tickers(self) -> list[str]:
        return list(self.frame["ticker"].cat.categories)

    @cached_property
    def ticker_ids(self) -> Ints:
        """Each row's index in `tickers`."""
        return self.frame["ticker"].cat.codes.to_numpy().astype(np.int32)

    def get_ticker_names(self, rows: Mask | Ints) -> ExtensionArray:
        """The ticker of each of `rows` as text. Converting the categorical is ten times slower."""
        return pd.array(self.tickers, dtype=str).take(self.ticker_ids[rows])

    @property
    def dates(self) -> Dates:
        return self["date"]

    @property
    def calendar(self) -> Dates:
        """Every date on which some ticker has a bar, ascending."""
        return self._dates_factorised[1]

    @property
    def date_ids(self) -> Ints:
        """Each row's index in `calendar`."""
        return self._dates_factorised[0]

    @cached_property
    def _dates_factorised(self) -> tuple[Ints, Dates]:
        ids, calendar = pd.factorize(self.dates, sort=True, size_hint=DATE_COUNT_HINT)
        return ids.astype(np.int32), np.asarray(calendar)

    @cached_property
    def last_rows(self) -> Ints:
        """The last row of each of `tickers`."""
        return np.cumsum(np.bincount(self.ticker_ids)) - 1

    @cached_property
    def bar_length(self) -> np.timedelta64:
        """The median time from one bar to the next."""
        steps = np.diff(self.dates)[np.diff(self.ticker_ids) == 0]
        if not len(steps):
            return np.timedelta64(1, "D")
        steps.view(np.int64).sort()  # among so many ties, far quicker than a partition
        return steps[(len(steps) - 1) // 2]

    @property
    def max_interval(self) -> np.timedelta64:
        """Any longer interval between two bars of a ticker is a gap."""
        return max(GAP_TIME, self.bar_length * GAP_BARS)

    @cached_property
    def starts(self) -> Ints:
        """The first row of each segment."""
        is_boundary = (np.diff(self.ticker_ids) != 0) | (np.diff(self.dates) > self.max_interval)
        return np.flatnonzero(np.append(len(self) > 0, is_boundary))

    @cached_property
    def stops(self) -> Ints:
        """One past the last row of each segment."""
        return np.append(self.starts[1:], len(self))

    @cached_property
    def segment_ids(self) -> Ints:
        return np.repeat(np.arange(len(self.starts), dtype=np.int32), self.stops - self.starts)

    @cached_property
    def position(self) -> Ints:
        """How many earlier bars each row has in its segment."""
        starts = np.repeat(self.starts.astype(np.int32), np.diff(self.starts, append=len(self)))
        return np.arange(len(self), dtype=np.int32) - starts

    @cached_property
    def fingerprint(self) -> str:
        """Equal for panels with equal content."""
        digest = hashlib.sha256(repr((self.tickers, list(self.frame))).encode())
        digest.update(self.ticker_ids.tobytes())
        for name in self.frame.columns[1:]:
            digest.update(np.ascontiguousarray(self[name]).view(np.uint8).data)
        return digest.hexdigest()[:32]

    def lag(self, values: Floats, bars: int = 1) -> Floats:
        """The value `bars` earlier in the segment, or later if negative; NaN if there is none."""
        lagged = np.roll(values, bars)
        lagged = lagged.astype(np.result_type(lagged, np.nan), copy=False)
        lagged[self.position < bars if bars >= 0 else self.count_remaining_bars() < -bars] = np.nan
        return lagged

    def count_remaining_bars(self) -> Ints:
        """How many later bars each row has in its segment. Only labels may use this."""
        lengths = np.diff(self.starts, append=len(self))
        return np.repeat((lengths - 1).astype(np.int32), lengths) - self.position

    def rolling(self, values: Floats, bars: int, least: int | None = None) -> Any:
        """A pandas window over each row and those before it, `bars` in all, within the segment.

        Its statistics skip NaN, and are NaN with fewer than `least` values (default: `bars`).
        """
        window = _SegmentIndexer(window_size=bars, position=self.position)
        return pd.Series(values, copy=False).rolling(window, bars if least is None else least)

    def compute_trailing_mean(self, values: Floats, bars: int) -> Floats:
        """The mean of the last `bars` values, ignoring NaN."""
        return self.rolling(values, bars, 1).mean().to_numpy()

    def compute_running_mean(self, values: Floats, bars: int) -> Floats:
        """`compute_trailing_mean` in a fraction of the time, for finite values of similar size.

        Its sum is not compensated, so the mean of a window of zeros may be 1e-17.
        """
        return self._apply_by_segment(move_mean, values, bars)

    def compute_trailing_median(self, values: Floats, bars: int) -> Floats:
        """The median of the last `bars` values, ignoring NaN. pandas' is far slower."""
        return self._apply_by_segment(move_median, values, bars)

    def _apply_by_segment(self, move: Callable[..., Floats], values: Floats, bars: int) -> Floats:
        results = np.empty(len(self))
        for start, stop in zip(self.starts.tolist(), self.stops.tolist(), strict=False):
            results[start:stop] = move(values[start:stop], min(bars, stop - start), 1)
        return results


class _SegmentIndexer(BaseIndexer):
    def get_window_bounds(
        self,
        num_values: int = 0,
        min_periods: int | None = None,
        center: bool | None = None,
        closed: str | None = None,
        step: int | None = None,
    ) -> tuple[Ints, Ints]:
        stops = np.arange(1, num_values + 1, dtype=np.int64)
        return stops - np.minimum(self.position + 1, self.window_size), stops
