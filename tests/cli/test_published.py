"""`protocol=as_published` is marked as leaky, and nothing takes its output for a run."""

from pathlib import Path

import pandas as pd
import pytest
from support import TINY, compose_settings, train_quickly, write_prices

import tickercast as tc
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.storage.files import read_json

STUDY = ("experiment=return_bands", "model=linear")
LEAKY = ("train", "protocol=as_published", *STUDY, "data.path=prices.csv")


@pytest.fixture(autouse=True)
def prices(tmp_path):
    return write_prices(generate_synthetic_panel(5, 150).frame, tmp_path / "prices.csv")


@pytest.fixture
def leaky_directory(prices, tmp_path):
    directory = tmp_path / "runs" / "leaky"
    return tc.reproduce_study(
        *STUDY, "report=false", data=prices, folder=directory
    ).output_directory


def test_no_experiment_is_leaky_by_default():
    assert "protocol" not in compose_settings(*STUDY)
    assert compose_settings("protocol=leak_free") == compose_settings()


def test_every_output_is_marked_and_has_no_verdict(cli):
    arima = ("experiment=cnnpred", "model=arima", "data=ohlcv", "data.tickers=S0")
    printed = cli(*LEAKY, *arima, "hydra.run.dir=out").out
    assert "results are leaky" in printed and "Verdict:" not in printed
    names = {path.name for path in Path("out").iterdir()}
    assert names == {"leaky.json", "leaky_forecasts.parquet", "metrics.json", "report.html"}
    metrics = read_json(Path("out/metrics.json"))
    assert metrics["leaky"] and not {"verdict", "backtest"} & metrics.keys()
    assert "Leaky: no verdict" in Path("out/report.html").read_text(encoding="utf-8")
    table = pd.read_parquet("out/leaky_forecasts.parquet")
    expected = ((table["leaky_forecast"] - table["actual"]) ** 2).mean() ** 0.5
    assert metrics["test"]["model"]["price_rmse"] == pytest.approx(expected)


def test_a_sweep_gives_the_spread_over_seeds_and_no_leaderboard(cli):
    printed = cli(*LEAKY, "-m", "seed=0,1", "hydra.sweep.dir=out").out
    assert {path.name for path in Path("out").iterdir()} == {"leaky.json", "0", "1"}
    by_seed = [read_json(Path(f"out/{seed}/metrics.json")) for seed in (0, 1)]
    accuracy = pd.Series([metrics["test"]["model"]["accuracy"] for metrics in by_seed])
    assert f"{accuracy.mean():.4f} ± {accuracy.std():.4f}" in printed
    assert "never overwritten" in cli(*LEAKY, "-m", "seed=2", "hydra.sweep.dir=out", expect=2).err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("experiment=none", "needs the experiment= of a study"),
        ("backtest=top_k", "leaky, so they get no verdict or backtest"),
        ("init_from=a", "leaky, so it neither stores a model nor loads one"),
        ("search=linear", "leaky, so it joins no search"),
        ("split.test_start=2024-01-01", "the study's protocol fixes that"),
        ("-m protocol=leak_free,as_published", "leaky, and joins no leaderboard"),
        ("-m model=linear,gru", "published no protocol for model=gru"),
    ],
)
def test_an_override_without_effect_is_refused_before_training(cli, overrides, message):
    assert message in cli(*LEAKY, *overrides.split(), expect=2).err
    assert not list(Path().rglob("leaky.json"))


def test_the_main_path_refuses_the_protocol(prices):
    for function in (tc.train, tc.lightning_modules):
        with pytest.raises(tc.TickercastError, match="leaky, so it makes no run"):
            function("protocol=as_published", *STUDY, data=prices)


@pytest.mark.parametrize(
    "command",
    [
        "predict run={}",
        "evaluate run={}",
        "evaluate run={}/..",
        "evaluate forecasts={}/leaky_forecasts.parquet data.path=prices.csv",
        "train resume={}",
        "train retrain={}",
        "train init_from={}",
        "train model=ensemble model.runs={} data=synthetic data.n_bars=300 data.n_tickers=2",
    ],
)
def test_leaky_output_is_not_a_run(cli, leaky_directory, command):
    assert "which is leaky" in cli(*command.format("runs/leaky").split(), expect=2).err


def test_leaky_output_joins_no_leaderboard(cli, leaky_directory):
    train_quickly(Path("runs/arima"), *TINY, "model=arima")
    assert "is leaky: runs/leaky" in cli("evaluate", "run=runs", "hydra.run.dir=board").out
    assert pd.read_csv("board/leaderboard.csv").query("kind == 'model'")["name"].tolist() == [
        "arima"
    ]


def test_nothing_is_overwritten(cli, leaky_directory):
    for command in (LEAKY, ("train", *TINY, "model=linear")):
        assert "never overwritten" in cli(*command, "hydra.run.dir=runs/leaky", expect=2).err
    Path("metrics.json").write_text("{}")
    assert "Refusing to overwrite" in cli(*LEAKY, "hydra.run.dir=runs/..", expect=2).err
    assert Path("metrics.json").read_text() == "{}"
