"""The index that `backtest.benchmark` names."""

from pathlib import Path

import numpy as np
lazy import pyarrow.parquet as pq

from tickercast.arrays import Dates, Floats
from tickercast.errors import TickercastError, format_list
from tickercast.market.panel import Panel
from tickercast.market.reading import read_price_files
from tickercast.market.storage import read_panel
from tickercast.readers.options import PriceOptions


def read_benchmark(path: str) -> Panel:
    """A price file with one ticker, or the copy of one that a run has stored."""
    file = Path(path).expanduser()
    try:
        panel = (
            read_panel(file) if _is_stored_panel(file) else read_price_files([file], PriceOptions())
        )
    except TickercastError as error:
        raise TickercastError(f"Cannot read backtest.benchmark={path}. {error}") from None
    if len(panel.tickers) > 1:
        raise TickercastError(
            f"backtest.benchmark={path} must hold one index, but it has the tickers "
            f"{format_list(panel.tickers)}."
        )
    return panel


def _is_stored_panel(path: Path) -> bool:
    try:
        return b"panel" in (pq.read_schema(path).metadata or {})
    except ValueError, OSError:  # not Parquet
        return False


def compute_benchmark_returns(benchmark: Panel, dates: Dates) -> Floats:
    """The simple return from each of `dates` to the next; NaN beyond the benchmark's bars."""
    rows = np.searchsorted(benchmark.dates, dates, "right") - 1
    is_covered = (rows >= 0) & (dates <= benchmark.dates[-1])
    is_covered &= dates - benchmark.dates[rows] <= benchmark.max_interval
    closes = np.where(is_covered, benchmark["close"][rows], np.nan)
    return closes[1:] / closes[:-1] - 1
