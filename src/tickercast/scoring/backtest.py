"""Backtest of trading on the test forecasts."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tickercast.arrays import Floats, Ints, Mask
from tickercast.config.settings import Settings, build_from_settings
from tickercast.market.benchmark import compute_benchmark_returns, read_benchmark
from tickercast.market.entry import find_fresh_opens
from tickercast.market.exposures import encode_sectors
from tickercast.market.panel import Panel
from tickercast.portfolio.accounting import (
    Ledger,
    Prices,
    compute_leg_returns,
    simulate_buy_and_hold,
)
from tickercast.portfolio.config import BASIS_POINT, BacktestConfig
from tickercast.portfolio.costs import CostModel, get_spreads
from tickercast.portfolio.grid import Grid, get_fill_prices
from tickercast.portfolio.limits import MIN_CALENDAR_SPAN, YEAR
from tickercast.portfolio.period import TradingPeriod
from tickercast.portfolio.plan import Plan
from tickercast.portfolio.selection import (
    MAX_VALIDATION_DATES,
    Selection,
    list_candidates,
    select_rules,
)
from tickercast.portfolio.simulation import compute_positions, count_unfilled_orders, simulate_plan
from tickercast.portfolio.strategies import compute_crossover_signal
from tickercast.scoring.direction import PANEL_ROW, compute_signal, find_panel_rows, has_direction
from tickercast.scoring.liquidity import MIN_LIQUIDITY
from tickercast.scoring.performance import (
    compare_with_benchmark,
    compute_bar_returns,
    compute_break_even_cost,
    compute_deflated_sharpe,
    summarise_costs,
    summarise_equity,
)
from tickercast.scoring.suspect_prices import REASONS, correct_prices
from tickercast.targets.base import Target

MAX_LISTED_GAINS = 50
WEIGHT_ROUNDING = 1e-12  # rounding error of a rolling sum


@dataclass(frozen=True)
class Backtest:
    summary: dict[str, Any]  # plain JSON values
    curves: pd.DataFrame  # equity by date, from 1: gross, net, buy_and_hold and any benchmark
    positions: pd.DataFrame  # date of the signal, ticker and weight, where that is not 0
    turnover: Floats  # for each row of `curves`: money bought and sold, as a fraction of capital
    last_signal_date: pd.Timestamp  # `positions` has no row for it if the portfolio ends in cash


def get_backtest_settings(config: Settings) -> dict[str, Any]:
    """The `backtest` section, in which a null `min_liquidity` follows that of `scoring`."""
    settings = dict(config["backtest"])
    if settings.get("min_liquidity") is None:
        settings["min_liquidity"] = config["scoring"].get("min_liquidity")
    return settings


def run_backtest(
    table: pd.DataFrame,
    target: Target,
    panel: Panel,
    settings: Settings,
    n_trials: int = 1,
    selection: Selection | None = None,
) -> Backtest | None:
    """Backtest the test rows of `table`. Return None if they give no trading signal.

    `n_trials` is the number of trials from which this model was selected. Without a `selection`
    that suits these tickers, the validation rows of `table` choose the rules.
    """
    config = build_from_settings(BacktestConfig, "backtest", settings)
    test = _select_split(table, target, "test")
    if test.empty or not can_trade(config, target):
        return None
    selection = choose_rules(table, target, panel, config, selection)
    horizon = 1 if config.strategy == "crossover" else target.horizon
    period = create_period(test, target, panel, config)
    return _simulate_strategy(period, config, selection, horizon, n_trials)


def crossover(panel: Panel, settings: Settings) -> Backtest | None:
    """The moving-average crossover, from the first date with a slow average. It needs no model."""
    config = build_from_settings(BacktestConfig, "backtest", settings)
    dates = panel.dates[panel.position >= config.slow - 1]
    if len(np.unique(dates)) < 2:
        return None
    signals = compute_crossover_signal(panel, config.fast, config.slow)
    period = _create_period(panel, panel.dates >= dates.min(), signals, config)
    (rules,) = list_candidates(config, "crossover", len(panel.tickers))
    return _simulate_strategy(period, config, Selection(rules), 1, 1)


def check_columns(config: BacktestConfig, panel: Panel) -> None:
    """Raise TickercastError if `config` names a column that `panel` cannot supply."""
    if config.sectors:
        encode_sectors(panel, "backtest.sectors", config.sectors)
    if config.spread:
        get_spreads(panel, config.spread)


def can_trade(config: BacktestConfig, target: Target) -> bool:
    return config.strategy == "crossover" or (config.strategy != "none" and has_direction(target))


def choose_rules(
    table: pd.DataFrame,
    target: Target,
    panel: Panel,
    config: BacktestConfig,
    earlier: Selection | None = None,
) -> Selection:
    """Settle the `auto` keys of `config`. Of the test rows, only tickers and first date count."""
    test = table.loc[table["split"] == "test", ["ticker", "date"]]
    first_date = test["date"].min()
    # Tickers that list later must not decide how earlier dates are traded.
    is_listed = panel.dates[np.append(0, panel.last_rows[:-1] + 1)] <= first_date
    ticker_count = int((pd.Index(panel.tickers).isin(test["ticker"].unique()) & is_listed).sum())
    strategy = config.choose_strategy(ticker_count, target.cross_sectional)
    if earlier and earlier.rules.strategy == strategy:
        return replace(earlier, rules=replace(earlier.rules, ticker_count=ticker_count))
    candidates = list_candidates(config, strategy, ticker_count)
    if len(candidates) == 1:
        return Selection(candidates[0])
    validation = _select_split(table, target, "val")
    dates = np.sort(validation["date"].unique())[-MAX_VALIDATION_DATES:]
    dates = dates[dates < first_date]
    if not len(dates):
        return Selection(candidates[0])
    validation = validation[validation["date"].between(dates[0], dates[-1])]
    period = create_period(validation.drop(columns="target_date"), target, panel, config)
    return select_rules(period, config, candidates)


def create_period(
    table: pd.DataFrame, target: Target, panel: Panel, config: BacktestConfig
) -> TradingPeriod:
    """From the first date of the forecasts in `table` to the last, or to the last `target_date`."""
    rows = find_panel_rows(table, panel)
    last_date = table.filter(["date", "target_date"]).max().max()
    mask = panel.frame["date"].between(table["date"].min(), last_date).to_numpy()
    if config.strategy == "crossover":
        mask = mask & np.isin(panel.ticker_ids, panel.ticker_ids[rows])
        signals = compute_crossover_signal(panel, config.fast, config.slow)
    else:
        signals = np.full(len(panel), np.nan)
        signals[rows] = compute_signal(table, target)
    return _create_period(panel, mask, signals, config)


def _create_period(
    panel: Panel, mask: Mask, signals: Floats, config: BacktestConfig
) -> TradingPeriod:
    min_liquidity = MIN_LIQUIDITY if config.min_liquidity is None else config.min_liquidity
    return TradingPeriod.from_signals(panel, mask, signals, min_liquidity)


def _select_split(table: pd.DataFrame, target: Target, split: str) -> pd.DataFrame:
    columns = ["ticker", "date", "target_date", PANEL_ROW, *target.columns()]
    return table.filter(columns)[table["split"] == split]


def _simulate_strategy(
    period: TradingPeriod, config: BacktestConfig, selection: Selection, horizon: int, n_trials: int
) -> Backtest | None:
    """None if there is no bar to trade in."""
    panel, bars, rows = period.panel, period.bars, period.rows
    if len(bars.calendar) < 2:
        return None
    grid, plan = Grid(period, config), Plan.create(period, config, selection.rules, horizon)
    prices = raw_prices = Prices(get_fill_prices(period, config), bars["close"])
    simulation = simulate_plan(grid, plan, compute_leg_returns(bars, raw_prices))
    ledger = raw_ledger = simulation.ledger
    reasons: Ints = np.zeros(len(bars), np.int8)
    if config.void_suspect_gains and (corrected := correct_prices(panel)).reasons[rows].any():
        entry = corrected.entry if config.trade_at == "next_open" else corrected.close
        prices, reasons = Prices(entry[rows], corrected.close[rows]), corrected.reasons[rows]
        # These prices use hindsight, so they only value the orders that were decided without it.
        returns = compute_leg_returns(bars, prices)
        ledger = simulate_plan(grid, plan, returns, simulation.orders).ledger

    cost_model = CostModel(period, config)
    curves = {
        "gross": ledger.compute_equity(),
        "net": ledger.compute_equity(cost_model.compute_total(ledger)),
        "buy_and_hold": simulate_buy_and_hold(bars, period.is_tradable, prices),
    }
    bars_per_year = _count_bars_per_year(period)
    at_open = config.trade_at == "next_open" and find_fresh_opens(panel)[rows].mean() >= 0.5
    n_trials *= max(len(selection.candidates), 1)
    summary = {
        "strategy": selection.rules.strategy,
        "trade_at": "next_open" if at_open else "next_close",
        "cost_bps": config.cost_bps,
        "sell_cost_bps": config.sell_bps,
        "first_date": pd.Timestamp(bars.calendar[0]).isoformat(),
        "last_date": pd.Timestamp(bars.calendar[-1]).isoformat(),
        "tickers": len(bars.tickers),
        **{name: summarise_equity(equity, bars_per_year) for name, equity in curves.items()},
        "exposure": float(ledger.exposure[1:].mean()),
        "annual_turnover": float(ledger.turnover[1:].mean() * bars_per_year),
        "unfilled_orders": count_unfilled_orders(grid, simulation),
        "break_even_bps": compute_break_even_cost(ledger) / BASIS_POINT,
        **summarise_costs(ledger, cost_model, bars_per_year),
        "rules": asdict(selection.rules),
        "candidates": selection.candidates,
        "n_trials": n_trials,
        "deflated_sharpe": compute_deflated_sharpe(compute_bar_returns(curves["net"]), n_trials),
        "voided": {
            "count": int(np.count_nonzero(reasons)),
            "gross_return_if_kept": float(raw_ledger.compute_equity()[-1] - 1),
            "net_return_if_kept": float(
                raw_ledger.compute_equity(cost_model.compute_total(raw_ledger))[-1] - 1
            ),
            "buy_and_hold_return_if_kept": float(
                simulate_buy_and_hold(bars, period.is_tradable, raw_prices)[-1] - 1
            ),
            "largest": _list_voided_gains(bars, reasons, ledger, prices, raw_prices),
        },
    }
    if config.benchmark:
        index_returns = compute_benchmark_returns(read_benchmark(config.benchmark), bars.calendar)
        summary["excess"] = compare_with_benchmark(curves["net"], index_returns, bars_per_year)
        if summary["excess"]["dates"]:
            curves["benchmark"] = np.nancumprod(np.append(1, 1 + index_returns))
    weights = compute_positions(grid, simulation, config.leverage)
    is_held = np.abs(weights) > WEIGHT_ROUNDING
    last_signal_id = bars.date_ids[period.is_tradable].max()
    is_held &= bars.date_ids <= last_signal_id
    positions = {
        "date": bars.dates[is_held],
        "ticker": bars.get_ticker_names(is_held),
        "weight": weights[is_held],
    }
    return Backtest(
        summary,
        pd.DataFrame(curves, index=pd.Index(bars.calendar, name="date")),
        pd.DataFrame(positions, copy=False),
        ledger.turnover,
        pd.Timestamp(bars.calendar[last_signal_id]),
    )


def _count_bars_per_year(period: TradingPeriod) -> float:
    """The rate of the period's dates, extended back through its tickers' if they are few."""
    panel, dates = period.panel, period.bars.calendar
    start, end = dates[-1] - MIN_CALENDAR_SPAN, dates[-1]
    if dates[0] > start:
        earlier = panel.dates[np.isin(panel.ticker_ids, panel.ticker_ids[period.rows])]
        dates = np.unique(earlier[(start <= earlier) & (earlier <= end)])
    return float((len(dates) - 1) / ((end - dates[0]) / YEAR))


def _list_voided_gains(
    bars: Panel, reasons: Ints, ledger: Ledger, prices: Prices, raw_prices: Prices
) -> list[dict[str, Any]]:
    """The suspect bars with the largest gain or loss at `raw_prices`, as fractions of capital."""
    rows = np.flatnonzero(reasons)
    legs = np.subtract(compute_leg_returns(bars, raw_prices), compute_leg_returns(bars, prices))
    gains = (legs * ledger.leg_weights).sum(axis=0)
    return [
        {
            "ticker": bars.tickers[bars.ticker_ids[row]],
            "date": pd.Timestamp(bars.dates[row]).isoformat(),
            "reason": REASONS[reasons[row]],
            "gain": float(gains[row]),
        }
        for row in rows[np.argsort(-np.abs(gains[rows]), kind="stable")[:MAX_LISTED_GAINS]]
    ]
