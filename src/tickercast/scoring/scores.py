"""From the forecasts table to the content of metrics.json."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat

from tickercast.arrays import Mask
from tickercast.config.settings import Settings, build_from_settings
from tickercast.errors import TickercastError
from tickercast.market.panel import Panel
from tickercast.market.ranks import rank_by_group
from tickercast.scoring.direction import run_direction_tests
from tickercast.scoring.flags import Flag, find_flags, has_external_rows
from tickercast.scoring.liquidity import MIN_LIQUIDITY, select_headline_rows
from tickercast.scoring.look_ahead import find_look_ahead_flags
from tickercast.scoring.metrics import Scores, compute_descriptive_scores
from tickercast.scoring.skill import (
    MODEL,
    compare_losses,
    compute_daily_losses,
    select_best_baseline,
    select_labelled,
)
from tickercast.scoring.verdict import Evidence, Verdict, decide_verdict
from tickercast.targets.base import Target

TERCILES = ("low", "middle", "high")
MAX_LISTED_TICKERS = 20


@dataclass(frozen=True)
class ScoringConfig:
    """The config's `scoring` section."""

    min_liquidity: NonNegativeFloat = MIN_LIQUIDITY

    def select_headline(self, table: pd.DataFrame, row_mask: pd.Series | bool = True) -> Mask:
        selected = np.full(len(table), row_mask)
        liquidity = table["liquidity"].to_numpy()
        selected[selected] = select_headline_rows(liquidity[selected], self.min_liquidity)
        return selected

    def select_scored(self, table: pd.DataFrame, split: str) -> Mask:
        """The labelled headline rows of `split`."""
        is_headline = self.select_headline(table, table["split"] == split)
        return is_headline & table["actual"].notna().to_numpy()

    def filter_headline(
        self, table: pd.DataFrame, row_mask: pd.Series | bool = True
    ) -> pd.DataFrame:
        return table[self.select_headline(table, row_mask)]


class Judgement(NamedTuple):
    evidence: Evidence
    verdict: Verdict
    flags: list[Flag]


def judge_forecasts(
    table: pd.DataFrame, target: Target, panel: Panel, scoring: ScoringConfig
) -> Judgement:
    """The verdict on the headline test rows of a forecasts table."""
    _check_finite(table, target)
    rows = scoring.filter_headline(table, table["split"] == "test")
    labelled = select_labelled(rows)
    evidence = Evidence.from_forecasts(rows, labelled, target, panel)
    unflagged = decide_verdict(evidence, target)
    flags = find_flags(labelled, target, unflagged, scoring.min_liquidity)
    if has_external_rows(rows):
        flags += find_look_ahead_flags(table[table["split"] == "test"], rows, target, panel)
    verdict = decide_verdict(evidence, target, [flag["kind"] for flag in flags])
    return Judgement(evidence, verdict, flags)


def compute_metrics(
    table: pd.DataFrame,
    target: Target,
    panel: Panel,
    settings: Settings,
    judgement: Judgement | None = None,
) -> dict[str, Any]:
    """Scores by split for the model and its baselines, the verdict, and what qualifies it.

    `val` and `test` are the labelled headline (liquid) rows. A split without any has no key.
    `judgement` is that of `judge_forecasts`, if the caller has it already.
    """
    scoring = build_from_settings(ScoringConfig, "scoring", settings)
    evidence, verdict, flags = judgement or judge_forecasts(table, target, panel, scoring)
    labelled = table["actual"].notna()
    headline, all_rows = {}, {}
    for split in ("val", "test"):  # what follows the loop uses the test rows that it ends on
        split_mask = (table["split"] == split) & labelled
        selected = scoring.select_scored(table, split)
        if selected.sum() < split_mask.sum():
            all_rows[split] = _score_rows(table[split_mask], target)
        rows = table[selected]
        if len(rows):
            losses = evidence.losses if split == "test" else compute_daily_losses(rows, target)
            headline[split] = _summarise_scores(rows, losses, target)
            all_rows.setdefault(split, headline[split])
    metrics = {
        "target": target.name,
        "horizon": target.horizon,
        "loss": target.loss_name,
        "cross_sectional": target.cross_sectional,
        "min_liquidity": scoring.min_liquidity,
        "verdict": verdict,
        "flags": flags,
        **headline,
        "all_rows": all_rows,
    }
    if rows.empty:
        return metrics
    baseline = select_best_baseline(losses, target)
    return metrics | {
        "direction": run_direction_tests(rows, target, panel),
        "best_baseline": baseline,
        "by_year": {
            str(year): _summarise_skill(group, target, baseline)
            for year, group in losses.groupby(losses.index.year)
        },
        "by_liquidity": _score_by_liquidity(table, split_mask, target, baseline),
        "by_ticker": _score_by_ticker(rows, target),
    }


def _check_finite(table: pd.DataFrame, target: Target) -> None:
    """Raise TickercastError for a non-finite forecast, which means by date would skip."""
    for name in (None, *target.baseline_names):
        invalid = ~np.isfinite(table[target.get_loss_columns(name)].to_numpy()).all(axis=1)
        if invalid.any():
            first = table.iloc[invalid.argmax()]
            raise TickercastError(
                f"{invalid.sum():,} forecasts of {name or 'the model'} are not finite, the first "
                f"for {first['ticker']} on {first['date']}. Check the prices before that date "
                "with `tickercast analyze`, or lower model.lr."
            )


def _score_rows(table: pd.DataFrame, target: Target) -> Scores:
    return _summarise_scores(table, compute_daily_losses(table, target), target)


def _summarise_scores(table: pd.DataFrame, losses: pd.DataFrame, target: Target) -> Scores:
    if "lower" in table and table["lower"].isna().all():  # outside forecasts without an interval
        table = table.drop(columns=["lower", "upper"])
    descriptive = compute_descriptive_scores(table, target)

    def score_forecaster(baseline: str | None) -> Scores:
        loss = float(losses[baseline or MODEL].mean())
        rank_ic = {"rank_ic": 0.0 - loss} if target.cross_sectional else {}
        return {"loss": loss, **rank_ic, **descriptive[baseline]}

    return {
        "rows": len(table),
        "dates": len(losses),
        "tickers": table["ticker"].nunique(),
        "first_date": losses.index[0].isoformat(),
        "last_date": losses.index[-1].isoformat(),
        MODEL: score_forecaster(None),
        "baselines": {
            name: score_forecaster(name) | compare_losses(losses[MODEL], losses[name], target)
            for name in target.baseline_names
        },
    }


def _summarise_skill(losses: pd.DataFrame, target: Target, baseline: str) -> Scores:
    return {
        "dates": len(losses),
        "loss": float(losses[MODEL].mean()),
        "baseline_loss": float(losses[baseline].mean()),
        **compare_losses(losses[MODEL], losses[baseline], target),
    }


def _score_by_liquidity(
    table: pd.DataFrame, split_mask: pd.Series, target: Target, baseline: str
) -> dict[str, Scores]:
    """Return the skill in each liquidity tercile of a date's tickers, lowest first."""
    rows = np.flatnonzero(split_mask & table["liquidity"].notna())
    date_ids = pd.factorize(table["date"].to_numpy()[rows])[0]
    ranks = rank_by_group(table["liquidity"].to_numpy()[rows], date_ids)
    counts = np.bincount(date_ids)[date_ids]
    min_ticker_count = len(TERCILES) * (2 if target.cross_sectional else 1)
    tercile = np.where(counts >= min_ticker_count, len(TERCILES) * (ranks - 0.5) / counts, -1)
    tercile = np.floor(tercile)
    return {
        name: {
            "rows": len(group),
            "median_liquidity": float(group["liquidity"].median()),
            **_summarise_skill(compute_daily_losses(group, target, [baseline]), target, baseline),
        }
        for index, name in enumerate(TERCILES)
        if len(group := table.take(rows[tercile == index]))
    }


def _score_by_ticker(table: pd.DataFrame, target: Target) -> dict[str, Scores]:
    if target.cross_sectional or table["ticker"].nunique() > MAX_LISTED_TICKERS:
        return {}
    return {
        str(ticker): _score_rows(group, target)
        for ticker, group in table.groupby("ticker", observed=True)
    }
