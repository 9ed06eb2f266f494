"""A run's report.html."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tickercast.config.settings import Settings
from tickercast.market.panel import Note, Panel
from tickercast.report import answers
from tickercast.report.advice import NEXT_STEPS_TITLE, list_next_steps
from tickercast.report.caveats import find_age_caveats, find_caveats
from tickercast.report.config_section import build_config_section, get_data_name
from tickercast.report.drift_section import build_drift_section
from tickercast.report.forecast_section import build_calibration_section, build_forecast_section
from tickercast.report.formats import (
    format_count,
    format_number,
    format_p_value,
    format_time,
)
from tickercast.report.latest_section import LatestForecasts, build_latest_question
from tickercast.report.model_section import Fit, Importance, build_model_section
from tickercast.report.notes_section import build_notes_section, list_linked_notes
from tickercast.report.page import (
    Answer,
    Findings,
    Page,
    Question,
    Section,
    Tile,
    list_ticker_charts,
    load_template,
)
from tickercast.report.price_chart import build_price_chart
from tickercast.report.risk_section import build_risk_section
from tickercast.report.samples_section import build_samples_section
from tickercast.report.score_sections import (
    build_cumulative_skill_chart,
    build_scores_section,
    build_skill_section,
)
from tickercast.report.signal_section import build_signal_section
from tickercast.report.trading_sections import (
    build_trading_sections,
    build_trading_tiles,
    describe_backtest,
)
from tickercast.scoring.backtest import Backtest
from tickercast.scoring.skill import format_skill
from tickercast.scoring.verdict import BASIS_POINT
from tickercast.targets.base import Target
from tickercast.threads import run_concurrently
lazy from tickercast.sampling.report_samples import SampleReport

PRICE_CHART_FRACTION = 0.1  # of the page's free bytes; the forecasts get the rest


@dataclass(frozen=True)
class RunReport:
    config: Settings
    target: Target
    forecasts: pd.DataFrame  # of the first horizon
    test_rows: pd.DataFrame  # the forecasts that the verdict is about
    latest: LatestForecasts
    panel: Panel
    metrics: dict[str, Any]
    trading: Backtest | None
    fits: list[Fit]
    curves: pd.DataFrame  # of learning
    importance: Importance | None
    notes: tuple[Note, ...]
    own_data: bool  # whether the data is what the run was trained on
    samples: SampleReport | None = None  # of a generative model


def write_run_page(run: RunReport, output_directory: Path) -> Path:
    name, target, metrics = run.config["model"]["name"], run.target, run.metrics
    source, verdict = get_data_name(run.config["data"]), metrics["verdict"]
    details = [source if run.own_data else f"Trained on {source}, scored on other data"]
    if test := metrics.get("test"):
        period = f"tested {format_time(test['first_date'])} to {format_time(test['last_date'])}"
        details += [format_count(test["tickers"], "ticker"), period]
    horizon = format_count(target.horizon, run.latest.horizon_unit)
    other_horizons = answers.describe_other_horizons(metrics, run.latest.horizon_unit)
    next_steps = list_next_steps(metrics)
    skill_question, picture, trading_question, caveats_question, _ = run_concurrently(
        lambda: _build_skill_question(run, name),
        lambda: test and build_cumulative_skill_chart(run.test_rows, verdict["baseline"], target),
        lambda: _build_trading_question(run),
        lambda: _build_caveats_question(run),
        load_template,
    )
    charted_tickers = {t for chart in list_ticker_charts([skill_question]) for t in chart.tickers}
    is_skilful = verdict["result"] == "beats"
    return Page(
        title=f"Can {name} forecast {answers.describe_subject(target)} {horizon} ahead?",
        subtitle=" · ".join([*details, f"target={target.name}"]),
        tone=verdict["result"],
        headline=answers.HEADLINES[verdict["result"]].format(name),
        summary=answers.explain_verdict(verdict, target) + other_horizons,
        warnings=[flag["text"] for flag in metrics["flags"]],
        tiles=[],
        sections=[
            skill_question,
            trading_question,
            build_latest_question(
                run.latest, target, run.panel, run.trading, is_skilful, charted_tickers
            ),
            caveats_question,
        ],
        picture=picture,
        next_steps=Findings(NEXT_STEPS_TITLE, next_steps) if next_steps else None,
    ).write_html(output_directory)


def _build_skill_question(run: RunReport, name: str) -> Question:
    metrics, target, verdict = run.metrics, run.target, run.metrics["verdict"]
    question = Question(
        answers.SKILL_QUESTION,
        answers.answer_skill_question(verdict, target),
        [],
        f"Verdict: {verdict['result']}. {verdict['text']}",
    )
    if "test" not in metrics:
        return question
    sections = [
        build_scores_section(metrics, target, name),
        build_risk_section(run.test_rows, metrics, target, name),
        build_forecast_section(run.forecasts, run.test_rows, metrics, target, name, run.panel),
        build_skill_section(metrics, target),
        build_calibration_section(run.test_rows, metrics, target, name),
    ]
    return replace(question, sections=sections, tiles=_build_skill_tiles(run))


def _build_skill_tiles(run: RunReport) -> list[Tile]:
    verdict, test = run.metrics["verdict"], run.metrics["test"]
    skill, lower, upper = (
        format_skill(verdict[key], run.target.cross_sectional)
        for key in ("skill", "lower", "upper")
    )
    tiles = [
        Tile(f"Skill over {verdict['baseline']}", skill, f"90% interval {lower} to {upper}"),
        Tile("Largest p-value", format_p_value(verdict["largest_p"]), "a win needs less than 0.05"),
        Tile("Test dates", f"{test['dates']:,}", format_count(test["rows"], "forecast")),
    ]
    if trading := verdict.get("trading"):
        mean = format_number(trading["mean"] / BASIS_POINT, "+,.1f")
        detail = f"a trade before costs, p-value {format_p_value(trading['p'])}"
        tiles.append(Tile("From the first tradable price", f"{mean} bp", detail))
    return tiles


def _build_trading_question(run: RunReport) -> Question:
    answer = answers.answer_trading_question(run.metrics, run.target)
    signal = build_signal_section(run.metrics.get("signal"), run.target.horizon)
    if run.trading is None:
        return Question(answers.TRADING_QUESTION, answer, [signal], answer.detail)
    return Question(
        answers.TRADING_QUESTION,
        answer,
        [*build_trading_sections(run.trading), signal],
        describe_backtest(run.trading.summary),
        build_trading_tiles(run.trading.summary),
    )


def _build_caveats_question(run: RunReport) -> Question:
    caveats = find_caveats(run.metrics, run.notes) | find_age_caveats(run.latest)
    answer = Answer("Nothing found", "The checks of the data and the results found no fault.")
    if caveats:
        headings = ". ".join(list(caveats)[:3])
        answer = Answer(
            f"{format_count(len(caveats), 'thing')} to check", f"{headings}.", "no_evidence"
        )
    sections = [
        Section("", "", [Findings("To check", caveats)]) if caveats else None,
        build_drift_section(run.metrics),
        _build_data_section(run),
        build_model_section(run.fits, run.curves, run.importance, run.target) if run.fits else None,
        build_samples_section(run.samples),
        build_config_section(run.config),
    ]
    return Question("What could be wrong?", answer, sections, "" if caveats else answer.detail)


def _build_data_section(run: RunReport) -> Section:
    """The notes, and a price chart of the tickers that they name."""
    panel, linked = run.panel, list_linked_notes(run.notes, set(run.panel.tickers))
    tickers = {note.ticker for note in linked}
    section = build_notes_section("Data notes", run.notes, run.metrics["left_out"], tickers)
    if not linked:
        return section
    noted = panel.take(np.isin(panel.tickers, list(tickers))[panel.ticker_ids])
    chart = build_price_chart(noted, linked, PRICE_CHART_FRACTION)
    return replace(
        section, blocks=[*section.blocks, replace(chart, title="Prices of these tickers")]
    )
