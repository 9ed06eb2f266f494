"""The content of metrics.json for a run with any number of horizons."""

from typing import Any

import pandas as pd

from tickercast.config.settings import Settings, build_from_settings
from tickercast.market.panel import Panel
from tickercast.scoring.realised_volatility import compare_with_realised
from tickercast.scoring.risk import compute_risk_scores
from tickercast.scoring.scores import ScoringConfig, compute_metrics
from tickercast.scoring.verdict import correct_for_horizons
from tickercast.targets.annualising import ANNUAL_FORECAST
from tickercast.targets.base import Target
from tickercast.targets.horizons import select_horizon


def compute_run_metrics(
    table: pd.DataFrame, targets: list[Target], panel: Panel, settings: Settings
) -> dict[str, Any]:
    """The metrics of the first of `targets`. If there are several, `horizons` has each one's."""
    results = [
        _compute_horizon_metrics(select_horizon(table, target.horizon), target, panel, settings)
        for target in targets
    ]
    if len(results) == 1:
        return results[0]
    flags = [[flag["kind"] for flag in metrics["flags"]] for metrics in results]
    correct_for_horizons([metrics["verdict"] for metrics in results], flags)
    return results[0] | {"horizons": {str(metrics["horizon"]): metrics for metrics in results}}


def _compute_horizon_metrics(
    table: pd.DataFrame, target: Target, panel: Panel, settings: Settings
) -> dict[str, Any]:
    metrics = compute_metrics(table, target, panel, settings)
    scoring = build_from_settings(ScoringConfig, "scoring", settings)

    def select_rows(split: str) -> pd.DataFrame:
        return table[scoring.select_scored(table, split)]

    if target.quantiles:
        metrics["risk"] = {
            split: compute_risk_scores(select_rows(split), target, panel)
            for split in ("val", "test")
            if split in metrics
        }
    if ANNUAL_FORECAST in table and "test" in metrics:
        metrics["volatility"] = compare_with_realised(select_rows("test"), target.horizon, panel)
    return metrics
