"""How often the verdict is `beats` in fair markets, without skill, and with a planted signal.

    python -m benchmarks.verdict_calibration [fair] [strategies] [idle] [planted] [--jobs 2]

fair: models are fitted to every target in markets where nothing can be earned.

strategies: every strategy trades the forecasts that those models make of `target=return`.

idle: the first test alone, on the edge of its null hypothesis. A forecast that is merely bad never
wins, and would prove nothing. These are unrelated to the coming return, and so small that their
expected loss equals that of "no change", the best forecast there is. Each is judged against all the
baselines, as in a run, and against "no change" alone, which is the size of a single comparison.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.fair_markets import FAIR_MARKETS, simulate_market
from tickercast.arrays import Floats, Ints
from tickercast.config.composing import compose_config
from tickercast.config.settings import Settings
from tickercast.folds.fitted_fold import FittedFold
from tickercast.folds.run_config import RunConfig
from tickercast.market.measures import HISTORY, MONTH, compute_liquidity, compute_log_return
from tickercast.market.panel import Panel
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.model import FitOptions
from tickercast.pipeline.model_factory import make_model
from tickercast.pipeline.train import split_dataset
from tickercast.scoring.backtest import run_backtest
from tickercast.scoring.scores import ScoringConfig, judge_forecasts
from tickercast.scoring.significance import SIGNIFICANCE_LEVEL
from tickercast.scoring.skill import compute_daily_losses
from tickercast.scoring.verdict import Evidence, decide_verdict
from tickercast.targets.base import Target
from tickercast.targets.price_change import Return

PARTS = ("fair", "strategies", "idle", "planted")
TARGETS = ("return", "open", "direction", "rank", "bands", "volatility")
# Quicker than the default settings. The table of the first test shows that they still find what is
# predictable.
LINEAR = ("model=linear", "model.alpha=1000")
LIGHTGBM = ("model=lightgbm", "model.lr=0.15", "model.patience=10")
PEERS = ("+features.columns.peers.periods=[1]", "+features.columns.market.periods=[1]")
OVERRIDES = {"two_exchanges": (*LIGHTGBM, *PEERS), "lottery": LIGHTGBM}
STRATEGIES: dict[str, dict[str, Any]] = {
    "cost_aware": {"strategy": "cost_aware"},
    "long_only": {"strategy": "cost_aware", "long_only": True},
    "limited": {
        "strategy": "cost_aware",
        "rebalance": "weekly",
        "trade_rate": 0.5,
        "max_weight": 0.06,
        "volatility_target": 0.03,
    },
    "qlib": {"strategy": "qlib", "top_k": 10, "trade_at": "next_close", "price_limit": 0.095},
    "long_short": {"strategy": "long_short"},
    "long_flat": {"strategy": "long_flat"},
    "top_k": {"strategy": "top_k", "top_k": 5},
    "crossover": {"strategy": "crossover", "fast": 5, "slow": 20},
}
MARKET = {"market": 0.3, "tails": 4.0, "clustering": 0.4}
TRAINING_DATES = 500
FORECAST_SCALE = (
    1e-4  # the expected loss grows with its square, the noise in the loss only with itself
)


@cache
def compose_market_config(market: str, target: str) -> Settings:
    overrides = OVERRIDES.get(market, LINEAR)
    # From the close, a lower loss is there to be found, which is the harder case for the verdict.
    entry = ["target.entry=close"] if target == "rank" else []
    return compose_config("train", [*overrides, f"target={target}", *entry]).settings


def forecast_fair_market(
    market: str, panel: Panel, seed: int, targets: Sequence[str], splits: list[str]
) -> Iterator[tuple[Target, pd.DataFrame]]:
    """Fit one model for each of `targets`, as `train` does, and yield its forecasts table."""
    features = None
    for name in targets:
        config = compose_market_config(market, name)
        dataset, (fold,) = split_dataset(RunConfig.from_dict(config), panel)
        dataset.raw_features = features = features or dataset.raw_features
        model = make_model(config["model"], dataset.targets)
        fitted = FittedFold.fit(dataset, fold, model, FitOptions(Path(), seed))
        yield dataset.target, fitted.build_scored_table(dataset, 0, splits)


def judge_fair_market(
    market: str, seed: int, targets: Sequence[str] = TARGETS
) -> list[dict[str, Any]]:
    panel, records = simulate_market(market, seed), []
    for target, table in forecast_fair_market(market, panel, seed, targets, ["test"]):
        verdict = judge_forecasts(table, target, panel, ScoringConfig()).verdict
        record = {"market": market, "seed": seed, "target": target.name, "skill": verdict["skill"]}
        record["beats"] = verdict["result"] == "beats"
        record["lower_loss"] = verdict["largest_p"] < SIGNIFICANCE_LEVEL
        records.append(record)
    return records


def trade_fair_market(market: str, seed: int) -> list[dict[str, Any]]:
    panel, records = simulate_market(market, seed), []
    ((target, table),) = forecast_fair_market(market, panel, seed, ["return"], ["val", "test"])
    for name, settings in STRATEGIES.items():
        summary = run_backtest(table, target, panel, settings).summary
        record = {"market": market, "strategy": name}
        record |= {curve: summary[curve]["total_return"] for curve in ("gross", "net")}
        records.append(record | {"profit": summary["net"]["sharpe_lower"] > 0})
    return records


def print_strategies(results: pd.DataFrame) -> None:
    cells = results.groupby(["market", "strategy"], sort=False)
    print(f"Strategies in fair markets, {cells.size().min():,} panels each.")
    print_tables(
        {
            "Mean gross return": cells["gross"].mean(),
            "Mean net return": cells["net"].mean(),
            "Its standard error": cells["net"].sem(),
            "A net Sharpe ratio whose interval is above 0": cells["profit"].mean(),
        }
    )


def print_fair_markets(results: pd.DataFrame) -> None:
    cells = results.groupby(["market", "target"], sort=False)
    print(f"Fair markets, {cells.size().min():,} panels each.")
    tables = {
        "`beats`": cells["beats"].mean(),
        "A significantly lower loss, the first test alone": cells["lower_loss"].mean(),
        "Mean skill": cells["skill"].mean(),
    }
    print_tables(tables)


def print_tables(tables: dict[str, pd.Series]) -> None:
    for title, values in tables.items():
        print(title, values.unstack(sort=False).to_string(float_format="{:.2%}".format), sep="\n")


def generate_null_forecasts(panel: Panel, seed: int) -> dict[str, Floats]:
    """Forecasts without skill, from ones that never change to ones that change daily."""
    month = panel.compute_trailing_mean(compute_log_return(panel), MONTH)
    return {
        "always up": np.full(len(panel), 0.01),
        "momentum": month,
        "reversal": -month,
        "noise": np.random.default_rng([seed, 1]).normal(0, 0.01, len(panel)),
    }


def generate_null_verdicts(
    seed: int, horizons: Sequence[int], lengths: Sequence[int]
) -> Iterator[tuple[int, int, str, str, bool]]:
    start = HISTORY + TRAINING_DATES + max(horizons)
    panel = generate_synthetic_panel(20, start + max(lengths) + max(horizons), seed=seed, **MARKET)
    train = np.flatnonzero((panel.position >= HISTORY) & (panel.position < start - max(horizons)))
    test = np.flatnonzero((panel.position >= start) & (panel.position < start + max(lengths)))
    forecasts = generate_null_forecasts(panel, seed)
    for horizon in horizons:
        target = Return(horizon)
        table = build_baseline_table(panel, target, train, test)
        for name, forecast in forecasts.items():
            losses = compute_daily_losses(
                table.assign(forecast=FORECAST_SCALE * forecast[test]), target
            )
            no_change_losses = losses.assign(
                **dict.fromkeys(target.baseline_names, losses["no_change"])
            )
            for length in lengths:
                for kind, compared_losses in (
                    ("all baselines", losses),
                    ("no change alone", no_change_losses),
                ):
                    beats = (
                        decide_verdict(Evidence(compared_losses[:length]), target)["result"]
                        == "beats"
                    )
                    yield length, horizon, kind, name, beats


def measure_false_positives(
    panel_count: int, horizons: Sequence[int] = (1, 5, 20), lengths: Sequence[int] = (70, 1000)
) -> pd.DataFrame:
    verdicts = pd.DataFrame(
        [
            row
            for seed in range(panel_count)
            for row in generate_null_verdicts(seed, horizons, lengths)
        ],
        columns=["dates", "horizon", "against", "forecast", "beats"],
    )
    return verdicts.pivot_table("beats", ["dates", "horizon"], ["against", "forecast"])


def detect_planted_signal(seed: int, date_count: int = 750) -> bool:
    """An R² of 1% on 100 stocks, with the slope and the baselines fitted on earlier dates."""
    panel = generate_synthetic_panel(
        100, HISTORY + 2 * date_count + 1, signal=0.01, seed=seed, **MARKET
    )
    target, returns = Return(), compute_log_return(panel)
    labels, period = target.labels(panel), (panel.position - HISTORY) // date_count
    train, test = np.flatnonzero(period == 0), np.flatnonzero(period == 1)
    slope = np.polyfit((returns / labels.scale)[train], labels.standardised()[train], 1)[0]
    table = build_baseline_table(panel, target, train, test).assign(forecast=slope * returns[test])
    return judge_forecasts(table, target, panel, ScoringConfig()).verdict["result"] == "beats"


def build_baseline_table(panel: Panel, target: Return, train: Ints, test: Ints) -> pd.DataFrame:
    labels = target.labels(panel)
    columns = {"date": panel.dates, "actual": labels.actual, "scale": labels.scale}
    columns |= {"ticker": panel.frame["ticker"].array, "liquidity": compute_liquidity(panel)}
    table = pd.DataFrame({name: values[test] for name, values in columns.items()})
    table = table.assign(split="test", fold=0)
    baselines = target.baselines(panel, test, target.fit_baselines(panel, labels, train))
    return table.assign(**{target.columns(name)[0]: value for name, value in baselines.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("parts", nargs="*", choices=PARTS, help="default: all")
    add("--markets", nargs="+", choices=FAIR_MARKETS, default=list(FAIR_MARKETS))
    add("--fair", type=int, default=200, help="panels of each fair market")
    add("--panels", type=int, default=1000, help="panels without skill")
    add("--planted", type=int, default=200, help="panels with a signal")
    add("--jobs", type=int, default=1, help="processes")
    arguments = parser.parse_args()
    parts, parallel = arguments.parts or PARTS, Parallel(arguments.jobs)
    panels = [(market, seed) for market in arguments.markets for seed in range(arguments.fair)]
    for part, simulate, print_results in (
        ("fair", judge_fair_market, print_fair_markets),
        ("strategies", trade_fair_market, print_strategies),
    ):
        if part in parts:
            results = parallel(delayed(simulate)(*panel) for panel in panels)
            print_results(pd.DataFrame([record for records in results for record in records]))
    if "idle" in parts:
        print(f"A lower loss without skill, over {arguments.panels:,} panels:")
        print(measure_false_positives(arguments.panels).to_string(float_format="{:.1%}".format))
    if "planted" in parts:
        detections = parallel(
            delayed(detect_planted_signal)(seed) for seed in range(arguments.planted)
        )
        print(f"Planted signal found in {np.mean(detections):.1%} of {arguments.planted:,} panels.")


if __name__ == "__main__":
    main()
