"""What a published method declares and returns, and the steps that several have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from tickercast.arrays import Floats, Ints
from tickercast.errors import TickercastError
from tickercast.folds.run_config import RunConfig
from tickercast.market.panel import Panel

FORECAST = "leaky_forecast"  # not `forecast`, so that no command takes the table for its own
MIN_SPLIT_ROWS = 10


@dataclass(frozen=True)
class Outcome:
    """Test forecasts: prices, or indices of `class_count` classes."""

    table: pd.DataFrame  # see `build_table`
    naive_name: str
    class_count: int = 0
    details: dict[str, float] = field(default_factory=dict)  # such as the last training loss


type Procedure = Callable[[RunConfig, Panel], Outcome]


@dataclass(frozen=True)
class Method:
    """One model of one study."""

    run: Procedure
    flaws: tuple[str, ...]  # of the published protocol, which `run` repeats
    keys: tuple[str, ...] = ()  # the overrides that `run` reads, beside those that all methods do


def build_table(
    panel: Panel, target_rows: Ints, actual: Floats, forecast: Floats, naive: Floats
) -> pd.DataFrame:
    """`target_rows` are the rows of `panel` that the forecasts are compared with."""
    return pd.DataFrame(
        {
            "ticker": np.array(panel.tickers)[panel.ticker_ids[target_rows]],
            "target_date": panel.dates[target_rows],
            "actual": actual,
            FORECAST: forecast,
            "naive": naive,
        }
    )


def build_close_outcome(
    panel: Panel, target_rows: Ints, forecast: Floats, details: dict[str, float]
) -> Outcome:
    """Forecasts of the closes of `target_rows`, beside the close before each."""
    close = panel["close"]
    table = build_table(panel, target_rows, close[target_rows], forecast, close[target_rows - 1])
    return Outcome(table, "last close", details=details)


def split_by_ticker(panel: Panel) -> list[Panel]:
    """One panel for each ticker. The protocols take consecutive rows for consecutive days."""
    if len(panel.starts) > len(panel.tickers):
        row = panel.starts[1:][np.diff(panel.ticker_ids[panel.starts]) == 0][0]
        bar = panel.frame.iloc[row]
        raise TickercastError(
            f"{bar['ticker']} has a gap before {bar['date']:%F}, and this study's protocol needs "
            "consecutive bars. Set data.start or data.end."
        )
    return [panel.take(panel.ticker_ids == index) for index in range(len(panel.tickers))]


def merge_outcomes(tickers: list[str], outcomes: list[Outcome]) -> Outcome:
    details = {
        f"{name}, {ticker}" if len(tickers) > 1 else name: value
        for ticker, outcome in zip(tickers, outcomes, strict=True)
        for name, value in outcome.details.items()
    }
    table = pd.concat([outcome.table for outcome in outcomes], ignore_index=True)
    return Outcome(table, outcomes[0].naive_name, outcomes[0].class_count, details)


def repeat_per_ticker(procedure: Procedure) -> Procedure:
    """Decorate a `procedure` for one ticker, so that it fits a model to each."""

    def run_each(config: RunConfig, panel: Panel) -> Outcome:
        outcomes = [procedure(config, bars) for bars in split_by_ticker(panel)]
        return merge_outcomes(panel.tickers, outcomes)

    return run_each


def split_rows(rows: Ints, *boundaries: int) -> list[Ints]:
    """`rows` cut before each index in `boundaries`. Raises TickercastError if a split is tiny."""
    splits = np.split(rows, np.maximum(boundaries, 0))
    if min(map(len, splits)) < MIN_SPLIT_ROWS:
        raise TickercastError(
            f"This study's protocol splits the data into {[len(split) for split in splits]} "
            f"samples, and each split needs {MIN_SPLIT_ROWS}. Give more data."
        )
    return splits


def gather_windows(values: Floats, last_rows: Ints, window: int) -> Floats:
    """[n, window, F]: the rows of `values` [N, F] up to each of `last_rows`."""
    return sliding_window_view(values, window, axis=0).mT[last_rows - window + 1]


def standardise_columns(values: Floats, train_rows: Ints) -> Floats:
    """Z-scores by the statistics of `train_rows`. A constant column is only centred."""
    train = values[train_rows]
    deviation = train.std(axis=0, dtype=np.float64)
    return (values - train.mean(axis=0, dtype=np.float64)) / np.where(deviation > 0, deviation, 1)


def require_columns(panel: Panel, *names: str) -> Floats:
    """[N, len(names)]. Raises TickercastError for a missing value."""
    for name in names:
        if len(missing_rows := np.flatnonzero(np.isnan(panel[name]))):
            bar = panel.frame.iloc[missing_rows[0]]
            raise TickercastError(
                f"This study's protocol reads the {name} of every bar, and {bar['ticker']} has "
                f"none on {bar['date']:%F}."
            )
    return np.column_stack([panel[name] for name in names])
