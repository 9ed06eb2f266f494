"""The signal tables beside those of alphalens-reloaded: their largest difference, and CPU time.

python -m benchmarks.signal_tables US500
"""

import argparse
import io
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.metadata import version
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
lazy import alphalens

from tickercast.config.settings import flatten_settings
from tickercast.market.entry import find_suspended_bars
from tickercast.market.measures import compute_liquidity, compute_trailing_volatility
from tickercast.market.panel import Panel
from tickercast.market.sources import load_panel
from tickercast.scoring.scores import ScoringConfig
from tickercast.scoring.signal_tables import HORIZONS, LAGS, QUANTILE_COUNT, compute_signal_tables
from tickercast.scoring.suspect_prices import correct_prices
from tickercast.targets.rank import Rank

TARGET_RATIO = 10


def create_forecasts(panel: Panel, start: str) -> pd.DataFrame:
    """A five-bar reversal from `start` on. Alphalens drops rows that lack any return, so do we."""
    noise = np.random.default_rng(0).standard_normal(len(panel))  # qcut refuses ties
    reversal = np.log(panel.lag(panel["close"], 5) / panel["close"])
    table = panel.frame[["ticker", "date"]].assign(
        split="test",
        forecast=reversal / compute_trailing_volatility(panel) + 0.1 * noise,
        liquidity=compute_liquidity(panel),
    )
    is_complete = panel.count_remaining_bars() > max(HORIZONS)
    is_complete &= ~np.roll(find_suspended_bars(panel), -1)
    return table[is_complete & (table["date"] >= start) & table["forecast"].notna()]


def compute_our_tables(table: pd.DataFrame, panel: Panel) -> dict[str, float]:
    tables = compute_signal_tables(table, Rank(entry="tradable"), panel, ScoringConfig(0))
    return flatten_settings(tables or {})


def prepare_alphalens_inputs(table: pd.DataFrame, panel: Panel) -> tuple[pd.Series, pd.DataFrame]:
    """The factor, and for each date the price at which it can first be traded."""
    factor = table.astype({"ticker": str}).set_index(["date", "ticker"])["forecast"].sort_index()
    entries = panel.frame[["ticker", "date"]].assign(
        price=panel.lag(correct_prices(panel).entry, -1)
    )
    prices = entries.astype({"ticker": str}).pivot(index="date", columns="ticker", values="price")
    return factor, prices[table["date"].min() :]


def compute_alphalens_tables(factor: pd.Series, prices: pd.DataFrame) -> dict[str, float]:
    """The figures that both have, by their dotted keys in our tables. Nothing is plotted."""
    performance, tables = alphalens.performance, {}
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        data = alphalens.utils.get_clean_factor_and_forward_returns(
            factor, prices, quantiles=QUANTILE_COUNT, periods=HORIZONS, filter_zscore=None
        )
        ics = performance.factor_information_coefficient(data).mean()
        returns = performance.mean_return_by_quantile(data, by_date=True)[0]
        returns = returns.groupby(level="factor_quantile").mean()
        for horizon, column in zip(HORIZONS, ics.index, strict=True):
            tables[f"by_horizon.{horizon}.rank_ic.mean"] = ics[column]
            for quantile, value in returns[column].items():
                tables[f"by_horizon.{horizon}.quantile_returns.{quantile}.mean"] = value
        for lag in LAGS:
            autocorrelation = performance.factor_rank_autocorrelation(data, lag)
            tables[f"by_lag.{lag}.autocorrelation.mean"] = autocorrelation.mean()
            for name, quantile in (("top", QUANTILE_COUNT), ("bottom", 1)):
                turnover = performance.quantile_turnover(data["factor_quantile"], quantile, lag)
                tables[f"by_lag.{lag}.{name}_turnover.mean"] = turnover.mean()
    return tables


def measure_cpu_time(compute: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return compute(*arguments), time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prices", help="a price file or directory")
    parser.add_argument("--start", default="2014-01-01", help="the first forecast date")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    loaded = load_panel({"path": arguments.prices})
    table = create_forecasts(loaded, arguments.start)
    inputs = prepare_alphalens_inputs(table, loaded)
    our_seconds, peer_seconds = [], []
    for _ in range(arguments.repeats):
        panel = Panel(loaded.frame)  # so that no beta is cached
        prepare_alphalens_inputs(table, panel)  # both start from corrected entry prices
        compute_liquidity(panel)
        actual, seconds = measure_cpu_time(compute_our_tables, table, panel)
        our_seconds.append(seconds)
        expected, seconds = measure_cpu_time(compute_alphalens_tables, *inputs)
        peer_seconds.append(seconds)
    ratio = median(peer_seconds) / median(our_seconds)
    key = max(expected, key=lambda key: abs(actual[key] - expected[key]))
    print(f"{len(table):,} forecasts; the median CPU time of {arguments.repeats} repeats")
    print(f"alphalens-reloaded {version('alphalens-reloaded')}: {median(peer_seconds):.2f} s")
    print(f"Tickercast: {median(our_seconds):.2f} s")
    print(
        f"Ratio {ratio:.1f}, target {TARGET_RATIO}: {'met' if ratio >= TARGET_RATIO else 'missed'}"
    )
    print(f"Largest difference of {len(expected)}: {abs(actual[key] - expected[key]):.1e} in {key}")


if __name__ == "__main__":
    main()
