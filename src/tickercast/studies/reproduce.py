"""Running a published method: load, fit and forecast, score, write."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tickercast.market.sources import load_panel
from tickercast.runs.leaky import LEAKY_WARNING, check_new_leaky_directory, write_leaky_marker
from tickercast.runs.outputs import LEAKY_FORECASTS, check_not_data_directory
from tickercast.scoring.metrics import PriceScorer, Scores, compute_label_scores
from tickercast.scoring.scores import MAX_LISTED_TICKERS
from tickercast.storage.files import write_atomically, write_json
from tickercast.studies.base import FORECAST, Outcome
from tickercast.studies.config import StudyConfig
lazy from tickercast.studies.report import write_page


@dataclass(frozen=True, repr=False, eq=False)
class LeakyResults:
    """What `protocol=as_published` wrote into `output_directory`."""

    output_directory: Path
    forecasts: pd.DataFrame
    metrics: dict[str, Any]

    def __repr__(self) -> str:
        return f"{self.metrics['model']} in {self.output_directory}. {LEAKY_WARNING}"


def reproduce_study(config: StudyConfig, output_directory: Path) -> LeakyResults:
    """No model is stored, so nothing can forecast with it or train from it."""
    check_not_data_directory(output_directory, config.run.data.source.get("path"))
    check_new_leaky_directory(output_directory)
    # 1. Load
    panel = load_panel(config.run.data.source)
    # 2. Fit and forecast
    outcome = config.method.run(config.run, panel)
    # 3. Score
    metrics = _compute_metrics(config, outcome)
    # 4. Write
    write_leaky_marker(output_directory, config.overrides)
    write_json(output_directory / "metrics.json", metrics)
    with write_atomically(output_directory / LEAKY_FORECASTS) as temporary_path:
        outcome.table.to_parquet(temporary_path, index=False)
    if config.run.report is not False:
        write_page(metrics, outcome, config.overrides, output_directory)
    return LeakyResults(output_directory, outcome.table, metrics)


def _compute_metrics(config: StudyConfig, outcome: Outcome) -> dict[str, Any]:
    by_ticker = outcome.table.groupby("ticker")
    return {
        "leaky": True,
        "warning": LEAKY_WARNING,
        "flaws": config.method.flaws,
        "study": config.study,
        "model": config.run.model["name"],
        "seed": config.run.seed,
        "target": "class" if outcome.class_count else "price",
        "naive": outcome.naive_name,
        "details": outcome.details,
        "test": _score_rows(outcome.table, outcome.class_count),
        "by_ticker": {
            ticker: _score_rows(rows, outcome.class_count)
            for ticker, rows in (by_ticker if by_ticker.ngroups <= MAX_LISTED_TICKERS else ())
        },
    }


def _score_rows(table: pd.DataFrame, class_count: int) -> Scores:
    def score_column(column: str) -> Scores:
        actual, forecast, naive = (np.array(table[name]) for name in ("actual", column, "naive"))
        if class_count:
            return compute_label_scores(actual, forecast, class_count)
        return PriceScorer(table["ticker"], actual, naive).score_prices(forecast)

    return {"rows": len(table), "model": score_column(FORECAST), "naive": score_column("naive")}
