"""The size, training time and probabilistic scores of a stored run, without loading its model."""

from typing import Any

import numpy as np
import pandas as pd

from tickercast.runs.run_directory import Run
from tickercast.scoring.crps import compute_class_crps, compute_numeric_crps
from tickercast.storage.files import read_json
from tickercast.targets.base import ClassTarget, Target

STATISTICS = ("parameters", "training_seconds", "coverage", "crps")


def compute_run_statistics(run: Run, rows: pd.DataFrame, target: Target) -> dict[str, float]:
    """`rows` are labelled rows of the run's forecasts. What the run does not record is NaN."""
    with run.explain_load_errors():
        folds = [
            read_json(run.verify_file(f"folds/{index}/fold.json"))
            for index in range(run.manifest.get("folds", 0))
        ]
    statistics = dict.fromkeys(STATISTICS, np.nan)
    if summaries := [fold["training"] for fold in folds]:
        statistics["parameters"] = _sum_over_members(summaries[-1], "parameters")
        seconds = (_sum_over_members(summary, "training_seconds") for summary in summaries)
        statistics["training_seconds"] = sum(seconds)
    if isinstance(target, ClassTarget):
        scores = compute_class_crps(target.probabilities(rows), rows["actual"].to_numpy(int))
        statistics["crps"] = float(scores.mean())
    elif "lower" in rows:
        statistics["coverage"] = rows["actual"].between(rows["lower"], rows["upper"]).mean()
        if folds and all(fold.get("error_percentiles") for fold in folds):
            statistics["crps"] = _compute_mean_crps(rows, folds)
    return statistics


def _sum_over_members(summary: dict[str, Any], key: str) -> float:
    """`summary[key]`, or for an ensemble without it the sum over its members."""
    if key in summary or not summary.get("members"):
        return summary.get(key, np.nan)
    return sum(_sum_over_members(member, key) for member in summary["members"].values())


def _compute_mean_crps(rows: pd.DataFrame, folds: list[dict[str, Any]]) -> float:
    """Of the distribution that the interval comes from: validation errors, in a row's spreads."""
    total = 0.0
    for fold_index, group in rows.groupby("fold"):
        fold = folds[fold_index]
        errors = (group["actual"] - group["forecast"]).to_numpy(np.float64)
        if not (width := np.ptp(fold["interval"])):  # one validation row
            return np.nan
        spreads = (group["upper"] - group["lower"]).to_numpy(np.float64) / width
        scores = compute_numeric_crps(errors, spreads, np.array(fold["error_percentiles"]))
        total += float(scores.sum())
    return total / len(rows)
