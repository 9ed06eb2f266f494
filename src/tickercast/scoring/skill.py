"""A model's loss against its baselines', on one mean loss per date."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tickercast.scoring.significance import are_losses_equal, run_mean_test
from tickercast.targets.base import Target

MODEL = "model"

type Comparison = dict[str, float]


def select_labelled(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of a forecasts table that scores use. Trading uses the others too."""
    labelled = table["actual"].notna()
    return table if labelled.all() else table[labelled]


def compute_daily_losses(
    table: pd.DataFrame, target: Target, baselines: Sequence[str] | None = None
) -> pd.DataFrame:
    """Each date's mean loss, in a column `model` and one for each of `baselines` (default: all).

    The tickers of one date are correlated, so a date is one observation however many they are.
    """
    table = select_labelled(table)
    names = (None, *(target.baseline_names if baselines is None else baselines))
    losses = {name or MODEL: np.asarray(target.row_losses(table, name)) for name in names}
    # By level: given a Series, groupby formats it into an error message that it then discards.
    return pd.DataFrame(losses, index=table["date"], copy=False).groupby(level=0).mean()


def compare_losses(model: pd.Series, baseline: pd.Series, target: Target) -> Comparison:
    """Test skill on daily losses: the fraction of loss removed, or the gain in rank IC."""
    is_equal = are_losses_equal(model, baseline)
    gain = np.zeros(len(model)) if is_equal else (baseline - model).to_numpy()
    unit = 1.0 if target.cross_sectional else float(baseline.mean()) or np.nan
    return run_mean_test(gain, target.horizon).summarise_mean("skill", unit)


def select_best_baseline(losses: pd.DataFrame, target: Target) -> str:
    return str(losses[list(target.baseline_names)].mean().idxmin())


def format_skill(skill: float | None, is_rank_ic: bool) -> str:
    if skill is None or np.isnan(skill):
        return "-"
    if is_rank_ic:
        return f"{skill:+.4f}"
    return f"{skill:+.3%}" if abs(skill) < 0.01 else f"{skill:+.1%}"
