"""From fitted folds to a scored forecasts table on disk."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from tickercast.errors import TickercastError
from tickercast.folds.dataset import ForecastDataset
from tickercast.folds.fitted_fold import FittedFold
from tickercast.heap import trim_heap
from tickercast.market.audit import audit_panel
from tickercast.market.exposures import compute_market_beta
from tickercast.market.measures import compute_liquidity
from tickercast.market.panel import Note, Panel
from tickercast.pipeline.data_diagnostics import NOTES_FILE, write_data_notes
from tickercast.portfolio.selection import Selection
from tickercast.runs.curves import read_network_curves
from tickercast.runs.run_directory import Run, write_positions, write_results
from tickercast.sampling.generative_runs import is_generative
from tickercast.scoring.backtest import Backtest, get_backtest_settings, run_backtest
from tickercast.scoring.compact_table import compact_forecasts
from tickercast.scoring.direction import has_direction
from tickercast.scoring.horizons import compute_run_metrics
from tickercast.scoring.signal_tables import compute_signal_tables
from tickercast.scoring.suspect_prices import correct_prices
from tickercast.storage.files import read_json
from tickercast.targets.base import Target
from tickercast.targets.horizons import join_horizons, select_horizon, split_horizons
from tickercast.threads import run_concurrently
lazy from tickercast.pipeline.importance import measure_feature_importance
lazy from tickercast.pipeline.latest_forecasts import select_latest_forecasts
lazy from tickercast.report.model_section import Fit, Importance
lazy from tickercast.report.run_page import RunReport, write_run_page
lazy from tickercast.sampling.report_samples import sample_test_period


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    """What training or evaluation wrote into `folder`."""

    folder: Path
    model_name: str
    forecasts: pd.DataFrame
    metrics: dict[str, Any]
    notes: tuple[Note, ...]  # on the data
    warnings: list[str] = field(default_factory=list)  # on what has changed since training

    @classmethod
    def of(cls, run: Run) -> Results:
        with run.explain_load_errors():
            notes = tuple(Note(**note) for note in read_json(run.folder / NOTES_FILE))
        return cls(run.folder, run.config["model"]["name"], run.forecasts(), run.metrics(), notes)

    @property
    def verdict(self) -> str:
        """beats, untradable, no_evidence or worse"""
        return self.metrics["verdict"]["result"]

    @property
    def scores(self) -> pd.DataFrame:
        """By split, a row for the model and one for each baseline."""
        rows = {
            (split, name): scores
            for split in ("val", "test")
            if (split_metrics := self.metrics.get(split))
            for name, scores in {
                self.model_name: split_metrics["model"],
                **split_metrics["baselines"],
            }.items()
        }
        index = pd.MultiIndex.from_tuples(rows, names=["split", "forecaster"])
        return pd.DataFrame(rows.values(), index).select_dtypes("number")

    def __repr__(self) -> str:
        return (
            f"{self.model_name} in {self.folder}: {self.verdict}. {self.metrics['verdict']['text']}"
        )


@dataclass(frozen=True)
class ScoredForecasts:
    forecasts: pd.DataFrame
    first_horizon: pd.DataFrame  # its rows of `compact_forecasts`
    metrics: dict[str, Any]
    trading: Backtest | None
    audit_notes: list[Note]
    has_report: bool
    importance: Importance | None  # only for a report


def cache_measures(panel: Panel, target: Target) -> None:
    """Compute the cached measures of `panel` that scoring will read. They need no forecast."""
    compute_liquidity(panel)
    if has_direction(target):
        correct_prices(panel)
        compute_market_beta(panel)


def build_forecasts_table(
    dataset: ForecastDataset, folds: list[FittedFold], splits: list[str]
) -> pd.DataFrame:
    by_fold = [
        fitted.build_scored_table(dataset, index, splits) for index, fitted in enumerate(folds)
    ]
    tables = [table for table in by_fold if table is not None]
    if not any(table["actual"].notna().any() for table in tables):
        raise TickercastError(
            "The data has no labelled row in the run's test period, and earlier dates were "
            "trained or selected on. Give data that reaches later."
        )
    if len(tables) == 1:  # one fold's rows are in order already
        return tables[0]
    horizons = dataset.target.horizons
    by_horizon = {
        horizon: table.sort_values(["ticker", "date"], ignore_index=True)
        for horizon, table in split_horizons(pd.concat(tables), horizons).items()
    }
    return join_horizons(by_horizon, horizons)


def score_forecasts(
    dataset: ForecastDataset,
    folds: list[FittedFold],
    forecasts: pd.DataFrame,
    with_report: bool,
    selection: Selection | None = None,
) -> ScoredForecasts:
    config, panel, target = dataset.config, dataset.panel, dataset.target

    def measure_importance() -> Importance | None:
        if not (with_report and folds):
            return None
        # Later folds' holdouts lie in the test period, which must not guide a choice of features.
        last_before_test = next(fitted for fitted in folds if "test" in fitted.fold.periods)
        return measure_feature_importance(dataset, last_before_test, len(forecasts))

    dataset.release_inputs()
    importance, table = run_concurrently(
        measure_importance, lambda: compact_forecasts(forecasts, panel)
    )
    left_out = dataset.labels.left_out
    # Scoring needs the memory, and the temporary arrays of two measures would add up.
    dataset.release_raw_features()
    dataset.release_labels()
    cache_measures(panel, target)
    trim_heap()
    targets = [view.target for view in dataset.by_horizon.values()]
    traded = select_horizon(table, target.horizon)
    backtest_settings = get_backtest_settings(config.to_dict())
    scoring, sectors = config.build_scoring(), config.build_backtest_rules().sectors
    metrics, trading, signal_tables, audit_notes = run_concurrently(
        lambda: compute_run_metrics(table, targets, panel, config.scoring),
        lambda: run_backtest(traded, target, panel, backtest_settings, selection=selection),
        lambda: compute_signal_tables(traded, target, panel, scoring, sectors),
        lambda: audit_panel(panel),
    )
    metrics["left_out"] = left_out
    if trading:
        metrics["backtest"] = trading.summary
    if signal_tables:
        metrics["signal"] = signal_tables
    return ScoredForecasts(
        forecasts, traded, metrics, trading, audit_notes, with_report, importance
    )


def write_outputs(
    run: Run,
    dataset: ForecastDataset,
    folds: list[FittedFold],
    scores: ScoredForecasts,
    output_directory: Path,
    is_run_data: bool = True,
) -> Results:
    """`is_run_data` says that the panel of `dataset` is the one that `run` was trained on."""
    config, target, table = dataset.config, dataset.target, scores.forecasts
    trim_heap()
    notes = write_data_notes(dataset, scores.audit_notes, output_directory, is_run_data)

    def write_tables() -> None:
        write_results(output_directory, table, scores.metrics)
        write_positions(output_directory, scores.trading and scores.trading.positions)

    def write_report() -> None:
        first = scores.first_horizon
        test_rows = first[config.build_scoring().select_scored(first, "test")]
        report = RunReport(
            config=config.to_dict(),
            target=target,
            forecasts=first,
            test_rows=test_rows.astype({"actual": int}) if target.n_classes else test_rows,
            latest=select_latest_forecasts(run, dataset, folds, table, is_run_data),
            panel=dataset.panel,
            metrics=scores.metrics,
            trading=scores.trading,
            fits=[Fit(str(fitted.fold.periods["train"]), fitted.training) for fitted in folds],
            curves=read_network_curves(run),
            importance=scores.importance,
            notes=notes,
            own_data=is_run_data,
            samples=sample_test_period(dataset, folds, first)
            if folds and is_generative(config.model)
            else None,
        )
        write_run_page(report, output_directory)

    run_concurrently(*([write_report] if scores.has_report else []), write_tables)
    return Results(output_directory, config.model["name"], table, scores.metrics, notes)
