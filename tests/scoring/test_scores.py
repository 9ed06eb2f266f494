import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scoring.forecast_tables import make_table
from sklearn import metrics as sk
from statsmodels.stats import diagnostic

from tickercast.errors import TickercastError
from tickercast.market.measures import compute_log_return, compute_trailing_volatility
from tickercast.market.panel import Note, Panel
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.report.terminal import print_notes, print_scores
from tickercast.scoring.backtest import run_backtest
from tickercast.scoring.direction import run_pesaran_timmermann
from tickercast.scoring.metrics import compute_descriptive_scores
from tickercast.scoring.scores import compute_metrics
from tickercast.storage.files import read_json, write_json
from tickercast.targets.base import TARGETS, make_target

PANEL = generate_synthetic_panel(6, 400, signal=0.02)
BEST = np.nan_to_num(0.14 * compute_log_return(PANEL))
RETURN, BANDS, RANK = (make_target({"name": name}) for name in ("return", "bands", "rank"))


def get_flag_kinds(table, target=RETURN, **settings):
    return [flag["kind"] for flag in compute_metrics(table, target, PANEL, settings)["flags"]]


def test_price_scores_by_hand():
    table = pd.DataFrame(
        {
            "ticker": "A",
            "close": [100.0, 110.0],
            "actual": np.log([110 / 100, 90 / 110]),
            "forecast": np.log([104 / 100, 98 / 110]),
            **{f"baseline_{name}": 0.0 for name in RETURN.baseline_names},
            "lower": [0.0, -0.1],
            "upper": [0.2, 0.0],
        }
    )
    scores = compute_descriptive_scores(table, RETURN)[None]
    expected = {
        "price_rmse": np.sqrt(50),
        "price_mae": 7,
        "price_r2": 1 - 50 / 250,
        "adjusted_mse": 100 * 50 / 20,
        "rmse": sk.root_mean_squared_error(table["actual"], table["forecast"]),
        "coverage": 0.5,
        "width": 0.15,
    }
    assert {key: scores[key] for key in expected} == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("absent", [None, 3])
def test_class_scores_match_scikit_learn(absent):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), len(PANEL))
    table = make_table(PANEL, BANDS, probabilities)
    table = table[(table["actual"] != absent) & (table["forecast"] != absent)]
    actual, predicted, p = table["actual"], table["forecast"], BANDS.probabilities(table)
    expected = {
        "accuracy": sk.accuracy_score(actual, predicted),
        "macro_f1": sk.f1_score(actual, predicted, average="macro"),
        "max_f1": sk.f1_score(actual, predicted, average=None).max(),
        "mcc": sk.matthews_corrcoef(actual, predicted),
        "log_loss": sk.log_loss(actual, p, labels=range(4)),
        "band_distance": sk.mean_absolute_error(actual, predicted),
        "sign_accuracy": np.mean((p[:, 2] + p[:, 3] > 0.5) == (actual >= 2)),
        "size_accuracy": np.mean((p[:, 0] + p[:, 3] > 0.5) == actual.isin([0, 3])),
    }
    scores = compute_descriptive_scores(table, BANDS)[None]
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-6)


def test_rank_ics_match_scipy():
    table = make_table(PANEL, RANK, BEST)
    bars = PANEL.frame.groupby("ticker")[["open", "close"]].shift(-1)
    later = PANEL.frame[["ticker", "date"]].assign(from_open=bars["close"] / bars["open"])
    days = [day for _, day in table[table["split"] == "test"].merge(later).groupby("date")]
    metrics = compute_metrics(table, RANK, PANEL, {})
    for key, outcome in (("rank_ic", "actual"), ("rank_ic_next_open", "from_open")):
        expected = np.mean([stats.spearmanr(day["forecast"], day[outcome])[0] for day in days])
        assert metrics["direction"][key]["mean"] == pytest.approx(expected)
    assert metrics["test"]["model"]["rank_ic"] == metrics["direction"]["rank_ic"]["mean"]


@pytest.mark.skipif(not hasattr(diagnostic, "pesaran_timmermann"), reason="needs statsmodels 0.15")
def test_pesaran_timmermann_matches_statsmodels():
    actual, noise = np.random.default_rng(0).normal(0.2, 1, (2, 2000))
    forecast = 0.1 * actual + noise
    result = run_pesaran_timmermann(forecast > 0, actual > 0, np.arange(2000), 1)
    assert result["z"] == pytest.approx(
        diagnostic.pesaran_timmermann(actual, forecast).statistic, 1e-3
    )


def test_pesaran_timmermann_counts_a_date_once():
    predicted_up, actual_up = np.random.default_rng(0).random((2, 100)) > 0.5
    one = run_pesaran_timmermann(predicted_up, actual_up, np.arange(100), 1)
    nine = run_pesaran_timmermann(
        *(np.tile(rows, 9) for rows in (predicted_up, actual_up, np.arange(100))), 1
    )
    assert (nine["t"], nine["z"]) == pytest.approx((one["t"], 3 * one["z"]))


def test_skill_in_thin_tickers_stays_out_of_the_headline():
    table = make_table(PANEL, RETURN, np.zeros(len(PANEL)))
    ticker_ids = table["ticker"].cat.codes
    table["liquidity"] = 5e5 * (ticker_ids + 0.5)
    table["forecast"] = table["actual"] * (ticker_ids < 2)
    metrics = compute_metrics(table, RETURN, PANEL, {})
    assert metrics["verdict"]["result"] == "no_evidence"
    assert (metrics["test"]["rows"], metrics["all_rows"]["test"]["rows"]) == (4 * 199, 6 * 199)
    assert list(metrics["by_ticker"]) == ["S2", "S3", "S4", "S5"]
    assert metrics["by_liquidity"]["low"]["skill"] == 1
    assert abs(metrics["by_liquidity"]["high"]["skill"]) < 0.01
    assert (
        compute_metrics(table, RETURN, PANEL, {"min_liquidity": 0})["verdict"]["largest_p"] < 0.001
    )


def test_test_rows_do_not_touch_validation_scores():
    table = make_table(PANEL, RETURN, BEST)
    altered = table.copy()
    altered.loc[table["split"] == "test", ["actual", "forecast", "liquidity"]] *= 0.01
    assert (
        compute_metrics(table, RETURN, PANEL, {})["val"]
        == compute_metrics(altered, RETURN, PANEL, {})["val"]
    )


def test_years_add_up_to_the_whole():
    metrics = compute_metrics(
        make_table(PANEL, RETURN, BEST, train=0.1, val=0.1), RETURN, PANEL, {}
    )
    years = pd.DataFrame(metrics["by_year"]).T
    assert list(years.index) == ["2023", "2024"]
    mean = np.average(years["loss"], weights=years["dates"])
    assert mean == pytest.approx(metrics["test"]["model"]["loss"])


def test_flags():
    table = make_table(PANEL, RETURN, BEST)
    assert get_flag_kinds(table) == []
    assert get_flag_kinds(table, min_liquidity=1e12) == ["illiquid"]
    assert get_flag_kinds(table.assign(forecast=0.5 * table["actual"])) == ["implausible"]
    assert get_flag_kinds(table.assign(forecast=0.001)) == ["collapsed"]
    assert get_flag_kinds(make_table(PANEL, RETURN, 0.1 * compute_trailing_volatility(PANEL))) == [
        "collapsed"
    ]
    assert get_flag_kinds(make_table(PANEL, RANK, PANEL.date_ids / 400), RANK) == ["collapsed"]


def test_a_forecast_that_is_not_finite_is_refused():
    table = make_table(PANEL, RETURN, BEST)
    table.loc[len(table) - 1, "forecast"] = np.nan
    with pytest.raises(TickercastError, match="S5 on 2024-12-30"):
        compute_metrics(table, RETURN, PANEL, {})


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", TARGETS.names())
def test_scant_tables_are_scored_stored_and_printed(name, tmp_path, capsys):
    target = make_target({"name": name})
    table = make_table(PANEL, target)
    last_date, val = table["date"] == table["date"].max(), table["split"] == "val"
    for subset in (table[:0], table[-1:], table[-2:], table[last_date], table[val], table[~val]):
        metrics, traded = (
            compute_metrics(subset, target, PANEL, {}),
            run_backtest(subset, target, PANEL, {}),
        )
        metrics["backtest"] = traded and traded.summary
        json.dumps(metrics)
        write_json(tmp_path / "metrics.json", metrics)
        print_scores(read_json(tmp_path / "metrics.json"), "two_branch_lstm")
        *lines, last = capsys.readouterr().out.splitlines()
        assert metrics["verdict"]["result"] != "beats"
        assert last == f"Verdict: {metrics['verdict']['result']}. {metrics['verdict']['text']}"
        assert max(map(len, lines)) <= 80
        assert {"val", "test"} & set(metrics) == set(subset["split"])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_prices_that_never_move():
    panel = Panel.from_bars(PANEL.frame.assign(open=1.0, close=1.0))
    table = make_table(panel, RETURN)
    assert compute_metrics(table, RETURN, panel, {})["verdict"]["result"] == "no_evidence"
    assert run_backtest(table, RETURN, panel, {}).summary["net"]["total_return"] == 0


def test_names_are_not_markup(capsys):
    print_scores(compute_metrics(make_table(PANEL, RETURN), RETURN, PANEL, {}), "[/b]:up:")
    print_notes([Note("gaps", "[red]"), Note("gaps", "[red]"), Note("empty files")])
    printed = capsys.readouterr().out
    assert "[/b]:up:" in printed
    assert printed.endswith("Data: gaps: 2 ([red])\nData: empty files: 1\n")
