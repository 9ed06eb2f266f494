"""A row for each ticker and date on which it may be held, whether or not it has a bar."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from tickercast.arrays import Floats, Ints, Mask
from tickercast.market.entry import find_suspended_bars, select_entry_prices
from tickercast.portfolio.config import BacktestConfig
from tickercast.portfolio.period import TradingPeriod

MIN_LIMIT_MOVE = 0.045  # exchanges' narrowest daily limits are 5%, before rounding to a tick


class Grid:
    """Arrays over rows sorted by ticker and date, so that row + 1 is always a row's next date.

    Each ticker ends with a padding row, which has a date of its own after the calendar's last.
    """

    def __init__(self, period: TradingPeriod, config: BacktestConfig) -> None:
        self.bars = bars = period.bars
        self.date_count, last_bars = len(bars.calendar), bars.last_rows
        # Until a pause is a gap, nothing tells a delisting from a halt, so both lock capital.
        expiry_ids = np.searchsorted(bars.calendar, bars.calendar + bars.max_interval, "right")
        stop_ids = np.roll(bars.date_ids, -1)
        stop_ids[last_bars] = expiry_ids[bars.date_ids[last_bars]] + 1
        row_counts = stop_ids - bars.date_ids
        stop_rows = np.cumsum(row_counts)
        self.bar_rows: Ints = stop_rows - row_counts  # the row of each bar
        self.bar_ids: Ints = np.repeat(np.arange(len(bars)), row_counts)  # each row's latest bar
        offsets = np.arange(len(self.bar_ids)) - self.bar_rows[self.bar_ids]
        bar_date_ids = bars.date_ids[self.bar_ids]
        self.date_ids: Ints = bar_date_ids + offsets
        self.is_active: Mask = self.date_ids < expiry_ids[bar_date_ids]
        self.padding_rows: Ints = stop_rows[last_bars] - 1
        self.date_ids[self.padding_rows] = self.date_count

        is_trading = ~find_suspended_bars(period.panel)[period.rows]
        self.can_order: Mask = self.expand(is_trading, False)
        # An order lapses at a gap.
        is_fillable = is_trading & (bars.position > 0) & ~find_limit_bars(period, config)
        self.can_fill: Mask = self.expand(is_fillable, False)

    def expand(self, values: Floats | Mask, fill_value: float | bool) -> np.ndarray:
        """From an array over the bars, with `fill_value` in the rows that have none."""
        expanded = np.full(len(self.bar_ids), fill_value, values.dtype)
        expanded[self.bar_rows] = values
        return expanded

    def sum_by_date(self, values: Floats | Mask) -> Floats:
        """The last entry is that of the padding rows."""
        return np.bincount(self.date_ids, values).astype(np.float64)

    @cached_property
    def by_date(self) -> DateOrder:
        return DateOrder(self)


class DateOrder:
    """A grid's rows sorted by date. A loop over dates then reads slices, and not scattered rows."""

    def __init__(self, grid: Grid) -> None:
        # NumPy sorts 16-bit keys in linear time.
        keys = grid.date_ids.astype(np.min_scalar_type(grid.date_count))
        self.rows: Ints = np.argsort(keys, kind="stable")  # of the grid, by index in this order
        self.indices: Ints = np.empty_like(self.rows)  # the inverse of `rows`
        self.indices[self.rows] = np.arange(len(self.rows))
        bounds = np.cumulative_sum(np.bincount(grid.date_ids), include_initial=True)
        self.slices = [slice(start, stop) for start, stop in pairwise(bounds.tolist())]
        self.bar_indices: Ints = self.indices[grid.bar_rows[grid.bar_ids[self.rows]]]
        self.next_indices: Ints = np.roll(self.indices, -1)[self.rows]
        self.is_active, self.can_order = grid.is_active[self.rows], grid.can_order[self.rows]
        self.can_fill_next: Mask = np.roll(grid.can_fill, -1)[self.rows]


def get_fill_prices(period: TradingPeriod, config: BacktestConfig) -> Floats:
    """For each bar, the price as given at which an order of the previous close is filled."""
    panel = period.panel
    if config.trade_at == "next_close":
        return panel["close"][period.rows]
    return select_entry_prices(panel, panel["open"], panel["close"])[period.rows]


def find_limit_bars(period: TradingPeriod, config: BacktestConfig) -> Mask:
    """Bars whose fill price is at a price limit.

    Without `config.price_limit`, those that stay at one price far from the previous close.
    """
    bars = period.bars
    moves = np.abs(get_fill_prices(period, config) / bars.lag(bars["close"]) - 1)
    if config.price_limit:
        return np.round(moves, 12) >= config.price_limit
    return (moves >= MIN_LIMIT_MOVE) & (bars["high"] == bars["low"]) & _has_had_range(period)


def _has_had_range(period: TradingPeriod) -> Mask:
    """False while a ticker's highs only repeat its lows, as those of funds do."""
    panel = period.panel
    counts = np.cumulative_sum(panel["high"] > panel["low"], dtype=np.int32, include_initial=True)
    return counts[period.rows] > counts[period.rows - panel.position[period.rows]]
