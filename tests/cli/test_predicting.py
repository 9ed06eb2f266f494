"""Forecasts from cron, and a run months later. Downloads come from a replaced function."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from support import assert_same_forecasts, train_quickly, write_prices

from tickercast.errors import TickercastError
from tickercast.market import downloads
from tickercast.market.changed_history import find_history_changes
from tickercast.market.panel import BAR_COLUMNS, PRICES, Panel
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.runs.run_directory import Run

LINEAR = ("model=linear", "data.window=20", "report=false")
NOW = generate_synthetic_panel(3, 400).frame
THEN = NOW[NOW["date"] < "2024-12-01"]


@pytest.fixture
def yahoo(monkeypatch, tmp_path):
    """The bars that the service has, by ticker. It fails for any other."""
    monkeypatch.setenv("TICKERCAST_CACHE", str(tmp_path / "cache"))
    served = dict(list(THEN.groupby("ticker")))

    def fetch(_, ticker):
        if ticker not in served:
            raise TickercastError("Yahoo did not answer.")
        return served[ticker][list(BAR_COLUMNS)]

    monkeypatch.setattr(downloads.Yahoo, "fetch", fetch)
    return served


def test_a_morning_from_cron(cli, yahoo):
    trained = cli("train", *LINEAR, "data=yahoo", "data.tickers=S0,S1,S2", "hydra.run.dir=run")
    assert "Verdict" in trained.out and not trained.err
    morning = ("predict", "run=run", "refresh=true", "out=next.json")
    yahoo.update(list(NOW.groupby("ticker")))
    assert vars(cli(*morning)) == {"out": "", "err": ""}
    table = pd.read_json("next.json")
    assert (table["date"] == "2024-12-31").all()
    np.testing.assert_allclose(table["upper_price"], table["close"] * np.exp(table["upper"]))
    assert (table["lower_price"] < table["forecast_price"]).all()
    assert table["probability_of_rise"].between(0.3, 0.7).all()

    del yahoo["S2"]
    assert "from an old download: S2" in cli(*morning).err
    yahoo.clear()
    Path("next.json").unlink()
    assert "Nothing could be refreshed" in cli(*morning, expect=3).err
    assert not Path("next.json").exists()


def test_short_stale_and_unreadable_tickers_are_named_without_a_terminal(cli, tmp_path):
    Path("prices").mkdir()
    write_prices(THEN, "prices/all.csv")
    cli("train", *LINEAR, "data.path=prices", "hydra.run.dir=run")
    newer = pd.concat([NOW.iloc[:-3], NOW.tail(9).assign(ticker="NEW")])
    write_prices(newer, "prices/all.csv")
    Path("prices/xyz.csv").write_text("<html>Error 404</html>")
    printed = cli("predict", "run=run", "refresh=true", "out=next.csv")
    assert [line.rpartition(": ")[2] for line in printed.err.splitlines()] == ["NEW", "S2", "XYZ"]
    assert not printed.out
    assert pd.read_csv("next.csv")["ticker"].tolist() == ["S0", "S1", "S2"]


def test_the_probability_of_a_rise_is_the_planted_one(tmp_path):
    data = ("data=synthetic", "data.n_tickers=20", "data.signal=0.3")
    table = train_quickly(tmp_path / "a", *data, *LINEAR, "backtest=none").forecasts.query(
        "split == 'test'"
    )
    last_move = np.log(table["close"]).groupby(table["ticker"]).diff() / 0.015
    exact = norm.cdf(np.sqrt(0.3) * last_move / np.sqrt(0.7))
    assert (table["probability_of_rise"] - exact).abs().mean() < 0.03


def test_the_probability_of_a_rise_adds_up_the_rising_classes(tmp_path):
    data = ("data=synthetic", "data.n_tickers=3", "data.n_bars=300")
    table = train_quickly(tmp_path, *data, *LINEAR, "target=bands").forecasts
    np.testing.assert_allclose(table["probability_of_rise"], table["p_2"] + table["p_3"])


def changes(new):
    return find_history_changes(Panel.from_bars(THEN), Panel.from_bars(new))


@given(st.floats(0.05, 20), st.integers(0, 300))
def test_newer_rows_fewer_old_ones_and_rescaled_levels_are_no_change(factor, dropped):
    adjusted = {name: (NOW[name] * factor).round(2) for name in PRICES}
    new = NOW.assign(**adjusted, volume=(NOW["volume"] / factor).round())
    assert changes(new.iloc[dropped:] if factor != 1 else NOW.iloc[dropped:]) == []


@pytest.mark.parametrize("column", ["open", "high", "low", "close", "volume"])
def test_one_revised_number_is_found(column):
    new = NOW.copy()
    new.loc[500, column] *= 1.02
    (note,) = changes(new)
    assert (note.ticker, note.date) == ("S1", f"{NOW['date'][500]:%F}")
    assert column in note.detail


def test_a_removed_bar_is_found():
    (note,) = changes(NOW.drop(500))
    assert (note.date, note.detail[:21]) == (f"{NOW['date'][501]:%F}", "bars added or removed")


def test_commands_say_that_history_changed(cli):
    cli("train", *LINEAR, f"data.path={write_prices(THEN, 'prices.csv')}", "hydra.run.dir=run")
    write_prices(NOW, "prices.csv")
    printed = cli("evaluate", "run=run", "data.path=prices.csv")
    assert "by Tickercast 0." in printed.out and not printed.err
    write_prices(NOW.drop(500), "prices.csv")
    for command in ("evaluate", "predict"):
        assert "changed since training: S1" in cli(command, "run=run", "refresh=true").err


def test_retraining_repeats_a_run_or_changes_what_is_typed(cli):
    path = write_prices(THEN, "prices.csv")
    settings = ("target=bands", "model.lags=2", "seed=3", "data.end=2024-11-15")
    cli("train", *LINEAR, *settings, f"data.path={path}", "hydra.run.dir=run")
    write_prices(NOW, path)
    again = ("train", "retrain=run", "report=false")

    cli(*again, "hydra.run.dir=same")
    assert Run("same").config == Run("run").config
    assert_same_forecasts(Run("same").forecasts(), Run("run").forecasts(), 1e-12)

    cli(*again, "refresh=true", "model.alpha=5", "hydra.run.dir=newer")
    newer = Run("newer")
    assert newer.manifest["data"]["last_date"].startswith("2024-12-31")
    assert newer.config["model"] == Run("run").config["model"] | {"alpha": 5}

    cli(*again, "model=knn", "data=synthetic", "data.n_bars=200", "hydra.run.dir=other")
    other = Run("other").config
    assert (other["model"]["name"], other["target"]["name"]) == ("knn", "bands")
    assert (other["data"]["window"], Run("other").manifest["data"]["rows"]) == (20, 4000)
    assert "Did you mean 'alpha'" in cli(*again, "model.alfa=5", expect=2).err


def test_retraining_takes_a_strangers_config_as_data(cli, monkeypatch):
    cli("train", *LINEAR, f"data.path={write_prices(THEN, 'prices.csv')}", "hydra.run.dir=run")
    monkeypatch.setenv("SECRET", "12345")
    Path("theirs.py").write_text("raise SystemExit(99)")
    untrusted = {"plugins": ["theirs.py"], "logger": {"name": "wandb", "offline": True}}
    config = Run("run").config | untrusted | {"note": "${oc.env:SECRET}"}
    config["data"]["path"] = "private.csv"
    Path("run/config.yaml").write_text(yaml.safe_dump(config))
    Run("run").record_checksums("config.yaml", [Path("run/config.yaml")])
    cli("train", "retrain=run", "report=false", "hydra.run.dir=retrained")
    retrained = Run("retrained").config
    assert (retrained["plugins"], retrained["logger"]) == (None, {"name": "csv"})
    assert "12345" not in json.dumps(retrained)


def test_a_missing_extra_names_its_install_command(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TICKERCAST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "yfinance", None)
    message = cli("analyze", "data=yahoo", "data.tickers=S0", expect=2).err
    assert "pip install '.[yahoo]'" in message and "pip install 'yfinance" in message
