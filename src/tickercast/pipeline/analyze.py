"""Auditing and exploring data, with no model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat

from tickercast.config.keys import COMMAND_KEYS
from tickercast.config.settings import check_setting
from tickercast.datamodules.examples import find_forecastable_rows
from tickercast.datamodules.splits import make_folds
from tickercast.folds.dataset import ForecastDataset
from tickercast.folds.run_config import RunConfig
from tickercast.market.audit import audit_panel
from tickercast.market.measures import compute_liquidity
from tickercast.market.panel import Note, Panel
from tickercast.market.sources import load_panel
from tickercast.pipeline.data_diagnostics import write_data_notes
from tickercast.report.data_page import DataReport, FeatureSample, write_data_page
from tickercast.report.formats import get_class_names
from tickercast.report.price_chart import rank_by_traded_value
from tickercast.report.price_sections import Histories
from tickercast.runs.outputs import OutputKind
from tickercast.runs.run_directory import refuse_to_overwrite
from tickercast.scoring.backtest import crossover, get_backtest_settings
from tickercast.scoring.liquidity import select_headline_rows
from tickercast.targets.base import ClassTarget

MAX_TICKERS = 4
MAX_BARS = 10_000  # of one ticker, the latest: forty years of daily bars
MAX_FEATURE_ROWS = 100_000
MIN_DATES = 20  # that can be forecast, for a split to mean anything
THIRDS = ["lowest third", "middle third", "highest third"]


@dataclass(frozen=True)
class Analysis:
    panel: Panel
    notes: tuple[Note, ...]
    page: Path


def analyze_data(config: RunConfig, output_directory: Path) -> Analysis:
    """Write report.html and data_notes.json into `output_directory`."""
    refuse_to_overwrite(output_directory, OutputKind.ANALYSIS)
    config.build_scoring()  # refuses an unknown key under `scoring`
    settings, rules = config.to_dict(), config.build_backtest_rules()
    backtest_settings = get_backtest_settings(settings)
    threshold = backtest_settings["min_liquidity"]
    min_liquidity = check_setting(NonNegativeFloat, "scoring.min_liquidity", threshold)
    dataset = ForecastDataset(config, load_panel(config.data.source))
    panel, features = dataset.panel, _sample_features(dataset, min_liquidity)
    notes = write_data_notes(dataset, audit_panel(dataset.panel), output_directory)
    report = DataReport(
        config={key: settings[key] for key in COMMAND_KEYS["analyze"]},
        panel=panel,
        notes=notes,
        histories=collect_histories(panel, rules.fast, rules.slow),
        averages=(rules.fast, rules.slow),
        crossover=None if rules.strategy == "none" else crossover(panel, backtest_settings),
        features=features,
    )
    return Analysis(panel, notes, write_data_page(report, output_directory))


def collect_histories(panel: Panel, fast: int, slow: int) -> Histories:
    """The most traded tickers' last segments. `crossing` is 1 upwards and -1 downwards."""
    last = panel.last_rows
    by_ticker = {}
    for ticker in rank_by_traded_value(panel)[:MAX_TICKERS]:
        rows = slice(last[ticker] - panel.position[last[ticker]], last[ticker] + 1)
        bars = panel.frame.iloc[rows].set_index("date")[["close"]]
        short, long = (bars["close"].rolling(length).mean() for length in (fast, slow))
        crossing = (short > long).astype(float).where(long.notna()).diff()
        bars = bars.assign(fast=short, slow=long, crossing=crossing)
        by_ticker[panel.tickers[ticker]] = bars.tail(MAX_BARS)
    return by_ticker


def _sample_features(dataset: ForecastDataset, min_liquidity: float) -> FeatureSample | None:
    """Liquid training rows with their classes, which for a numeric target are its thirds."""
    usable = find_forecastable_rows(dataset.panel, dataset.window)
    if np.count_nonzero(np.bincount(dataset.panel.date_ids[usable])) < MIN_DATES:
        return None
    fold = make_folds(dataset.config.split, dataset.panel, usable)[0]
    dataset = ForecastDataset(dataset.config, fold.hide_held_out(dataset.panel))
    rows = dataset.find_labelled_rows(fold, "train")
    if not len(rows):
        return None
    rows = rows[select_headline_rows(compute_liquidity(dataset.panel)[rows], min_liquidity)]
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MAX_FEATURE_ROWS])
    labels = dataset.labels.standardised()[rows]
    if isinstance(dataset.target, ClassTarget):
        classes, names = labels.astype(int), get_class_names(dataset.target)
    else:
        classes, names = np.searchsorted(np.quantile(labels, [1 / 3, 2 / 3]), labels), THIRDS
    values, features = dataset.raw_features
    sample = pd.DataFrame(values[rows], columns=features)
    return FeatureSample(str(fold.periods["train"]), sample, classes, names)
