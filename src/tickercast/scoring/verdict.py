"""The verdict: a lower loss than every baseline, a profit at tradable prices, and no flag."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tickercast.market.panel import Panel
from tickercast.scoring.direction import compute_size_losses, has_direction
from tickercast.scoring.significance import SIGNIFICANCE_LEVEL, apply_holm_correction, run_mean_test
from tickercast.scoring.skill import (
    MODEL,
    Comparison,
    compare_losses,
    compute_daily_losses,
    format_skill,
    select_best_baseline,
)
from tickercast.scoring.tradability import compute_trading_returns
from tickercast.targets.bands import Bands
from tickercast.targets.base import ClassTarget, Target

NO_ROWS_TEXT = "No liquid test row has a label. Use more data, or lower scoring.min_liquidity."
MIN_DATES = 60
MIN_HORIZONS = 3
BASIS_POINT = 1e-4
DISQUALIFYING_FLAGS = (
    "collapsed",
    "implausible",
    "look_ahead",
    "selected_rows",
    "single_path",
    "pretrained",
)

type Verdict = dict[str, Any]


@dataclass(frozen=True)
class Evidence:
    """The series by date that the verdict tests. Frames have a column for each forecaster."""

    losses: pd.DataFrame
    trading_returns: pd.Series | None = None  # for targets that give a direction
    size_losses: pd.DataFrame | None = None  # for bands: the part of `losses` that ignores the sign

    @classmethod
    def from_forecasts(
        cls, table: pd.DataFrame, labelled: pd.DataFrame, target: Target, panel: Panel
    ) -> Self:
        """`table` has the headline test rows, and `labelled` those of them that have a label."""
        losses = compute_daily_losses(labelled, target)
        if losses.empty or target.quantiles or not has_direction(target):
            return cls(losses)
        returns = compute_trading_returns(table, target, panel)
        if not (isinstance(target, ClassTarget) and has_size_classes(target)):
            return cls(losses, returns)
        names = (None, *target.baseline_names)
        sizes = {name or MODEL: compute_size_losses(labelled, target, name) for name in names}
        size_losses = pd.DataFrame(sizes, labelled.index).groupby(labelled["date"]).mean()
        return cls(losses, returns, size_losses)


def has_size_classes(target: Target) -> bool:
    """Whether the target's classes can say how large a move is, and not only its sign."""
    return isinstance(target, Bands) or target.n_classes > 2


def get_min_date_count(target: Target) -> int:
    return max(MIN_DATES, MIN_HORIZONS * target.horizon)


def decide_verdict(evidence: Evidence, target: Target, flags: Collection[str] = ()) -> Verdict:
    """`beats`, `untradable`, `no_evidence` or `worse`. `flags` are the kinds that were raised.

    The comparison with the `baseline` that the text names is repeated at the top level.
    """
    losses = evidence.losses
    verdict: Verdict = {"result": "no_evidence", "text": NO_ROWS_TEXT}
    verdict |= {"loss": target.loss_name, "dates": len(losses), "baselines": {}}
    if losses.empty:
        return verdict
    comparisons = _compare_with_baselines(losses, target)
    name = max(comparisons, key=lambda name: comparisons[name]["p"])
    largest_p = comparisons[name]["p"]
    if largest_p < SIGNIFICANCE_LEVEL:
        name = select_best_baseline(losses, target)
    verdict |= {"largest_p": largest_p, "baseline": name, **comparisons[name]}
    verdict["baselines"] = comparisons
    if evidence.trading_returns is not None:
        test = run_mean_test(evidence.trading_returns.to_numpy(), target.horizon)
        verdict["trading"] = test.summarise_mean("mean")
    if evidence.size_losses is not None:
        sizes, unit = evidence.size_losses, losses[name].mean() or np.nan
        size_skill = float((sizes[name] - sizes[MODEL]).mean() / unit)
        size_p = max(c["p"] for c in _compare_with_baselines(sizes, target).values())
        verdict |= {"size_skill": size_skill, "sign_skill": verdict["skill"] - size_skill}
        verdict["size_p"] = size_p

    if len(losses) < get_min_date_count(target):
        verdict["text"] = (
            f"Too few test dates: the test needs {get_min_date_count(target)} and there are "
            f"{len(losses)}. Use more data or an earlier split.test_start."
        )
        return verdict
    if "single_path" in flags:
        skill = format_skill(verdict["skill"], target.cross_sectional)
        verdict["text"] = (
            f"One path is one observation, too few to test: skill {skill} over {name}."
        )
        return verdict
    if largest_p < SIGNIFICANCE_LEVEL:
        verdict["result"] = classify_win(get_second_p(verdict), flags)
    elif 1 - largest_p < SIGNIFICANCE_LEVEL / len(comparisons):  # Bonferroni: any baseline suffices
        verdict["result"] = "worse"
    verdict["text"] = _describe_verdict(verdict, target, flags)
    return verdict


def get_second_p(verdict: Verdict) -> float:
    """The p-value that a win needs beside `largest_p`; 0 for a forecast of risk alone.

    A gain in the size of bands is a forecast of risk. A gain in their sign alone is a forecast of
    direction, which must be tradable like any other.
    """
    if "trading" not in verdict:
        return 0.0
    if "size_p" not in verdict:
        return verdict["trading"]["p"]
    return min(1.0, 2 * min(verdict["trading"]["p"], verdict["size_p"]))  # either may pass


def classify_win(second_p: float, flags: Collection[str]) -> str:
    """The result for a model whose loss is significantly below every baseline's."""
    if {"collapsed", "single_path"}.isdisjoint(flags) and not second_p < SIGNIFICANCE_LEVEL:
        return "untradable"
    return "no_evidence" if set(flags) & set(DISQUALIFYING_FLAGS) else "beats"


def correct_for_horizons(verdicts: list[Verdict], flags: list[list[str]]) -> None:
    """Add Holm's `p_holm` to each horizon's verdict, and decide it anew for their number."""
    loss_p = np.nan_to_num([verdict.get("largest_p", 1.0) for verdict in verdicts], nan=1.0)
    joint_p = np.maximum(loss_p, np.nan_to_num(list(map(get_second_p, verdicts)), nan=1.0))
    corrected = zip(apply_holm_correction(loss_p), apply_holm_correction(joint_p), strict=True)
    for verdict, kinds, (loss_holm, joint_holm) in zip(verdicts, flags, corrected, strict=True):
        verdict["p_holm"], result = float(loss_holm), verdict["result"]
        if result == "worse":
            test_count = len(verdicts) * len(verdict["baselines"])
            is_kept = 1 - verdict["largest_p"] < SIGNIFICANCE_LEVEL / test_count
        else:
            is_kept = loss_holm < SIGNIFICANCE_LEVEL
        if not is_kept:
            verdict["result"] = "no_evidence"
        elif result == "beats":
            verdict["result"] = classify_win(joint_holm, kinds)
        if verdict["result"] != result:
            finding = "The profit is" if is_kept else "The difference in loss is"
            verdict["text"] = (
                f"{finding} not significant after allowing for {len(verdicts)} horizons. "
                f"For this horizon alone: {verdict['text']}"
            )


def _compare_with_baselines(losses: pd.DataFrame, target: Target) -> dict[str, Comparison]:
    return {
        name: compare_losses(losses[MODEL], losses[name], target) for name in target.baseline_names
    }


def _describe_verdict(verdict: Verdict, target: Target, flags: Collection[str]) -> str:
    skill, lower, upper, detectable = (
        format_skill(verdict[key], target.cross_sectional)
        for key in ("skill", "lower", "upper", "detectable")
    )
    result, name = verdict["result"], verdict["baseline"]
    metric = "rank IC" if target.cross_sectional else target.loss_name
    scope = f"in {metric} over {verdict['dates']:,} test dates"
    estimate = f"skill {skill} (90% interval {lower} to {upper})"
    if result == "worse":
        return f"Significantly worse than {name} {scope}: {estimate}."
    if not verdict["largest_p"] < SIGNIFICANCE_LEVEL:
        power = f"; skill below {detectable} could have been missed" * (verdict["detectable"] > 0)
        return f"Not shown to be better than {name} {scope}: {estimate}{power}."
    text = f"Better than every baseline {scope}: {estimate} against the best, {name}."
    if "size_skill" in verdict:
        size, sign = (format_skill(verdict[key], False) for key in ("size_skill", "sign_skill"))
        text += f" Of that, {size} is in the size of the move and {sign} in its sign."
    if result == "no_evidence":
        kinds = " and ".join(kind for kind in DISQUALIFYING_FLAGS if kind in flags)
        return f"Not accepted, because the forecast is flagged as {kinds}. {text}"
    wins_on_size = result == "beats" and verdict.get("size_p", 1.0) < SIGNIFICANCE_LEVEL / 2
    if "trading" in verdict and not wins_on_size:
        outcome = "It earns" if result == "beats" else "But it is not shown to earn"
        text += (
            f" {outcome} a profit from the first tradable price, before costs: "
            f"{format_trading_return(verdict['trading'])}."
        )
    return text


def format_trading_return(trading: Comparison) -> str:
    mean, lower, upper = (trading[key] / BASIS_POINT for key in ("mean", "lower", "upper"))
    return f"{mean:+.1f} bp a trade (90% interval {lower:+.1f} to {upper:+.1f})"
