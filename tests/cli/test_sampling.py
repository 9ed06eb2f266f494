"""`tickercast sample`, and the report's section on samples."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report.page_reading import read_charts, read_page_text
from support import TINY, compose_settings, train_quickly

import tickercast as tc
from tickercast.runs.run_directory import Run
from tickercast.sampling.generative_runs import find_sampling_obstacle

FORMAT_1 = Path(__file__).parents[1] / "runs/format_1"
SIZE = ("paths=3", "steps=4")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    overrides = ("model=ode_vae", "target=direction", "trainer.max_epochs=1", "report=true")
    return train_quickly(tmp_path_factory.mktemp("run"), *TINY, *overrides).folder


def test_the_command_and_the_function_give_the_same_paths(run, cli):
    for _ in range(2):  # it replaces its own file
        assert "15 paths" in cli("sample", f"run={run}", *SIZE, "out=paths.csv").out
    table = tc.sample(run, *SIZE, "refresh=true")
    pd.testing.assert_frame_equal(pd.read_csv("paths.csv"), table)
    assert list(table) == ["ticker", "path", "step", "close"]
    assert table.iloc[[0, -1], :3].to_numpy().tolist() == [["S0", 0, 1], ["S4", 2, 4]]
    last_closes = Run(run).panel().frame.groupby("ticker")["close"].last()
    first_steps = table[table["step"] == 1]
    np.testing.assert_allclose(first_steps["close"], last_closes[first_steps["ticker"]], rtol=0.1)
    assert not tc.sample(run, *SIZE, "seed=1").equals(table)
    one_ticker = tc.sample(run, *SIZE, "data.tickers=S4")
    np.testing.assert_allclose(one_ticker["close"], table["close"][-12:], rtol=1e-6)


def test_a_start_within_the_fitted_dates_is_reported(run):
    with pytest.warns(UserWarning, match="trained or selected on"):
        tc.sample(run, *SIZE, "data.end=2024-06-28")


def test_inputs_that_depend_on_other_tickers_are_named(tmp_path):
    overrides = ("model=gan", "features=cross_section", "trainer.max_epochs=1")
    with pytest.warns(UserWarning, match="imputed: market, ranks"):
        table = tc.sample(train_quickly(tmp_path, *TINY, *overrides), *SIZE)
    assert (table["close"] > 0).all()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("paths=0", "paths=0 is not valid"),
        ("paths=1000000", "the limit is"),
        ("out=mine.csv", "Refusing to overwrite"),
        (f"run={FORMAT_1 / 'lstm'}", "model=lstm is not generative"),
        (f"run={FORMAT_1 / 'garch'}", "model=garch is not generative"),
    ],
)
def test_mistakes_are_named(override, message, run, cli):
    Path("mine.csv").write_text("ticker,close\nA,1\n")
    assert message in cli("sample", f"run={run}", override, expect=2).err


@pytest.mark.parametrize(
    "setting", ["target=volatility", "target=open", "target.horizon=5", "target.entry=tradable"]
)
def test_a_target_that_is_not_the_next_return_is_named(setting):
    assert setting in find_sampling_obstacle(compose_settings("model=gan", setting))


def test_the_report_shows_the_samples_beside_what_happened(run):
    charts = read_charts(run)
    assert {"Tails", "Volatility clustering", "Reconstructions", "Latent trajectories"} < {*charts}
    actual, frame = charts["Sample paths"]["actual"], Run(run).panel().frame
    closes = frame.pivot(index="date", columns="ticker", values="close")
    assert np.isclose(closes.loc[pd.to_datetime(actual["x"])].T, actual["y"]).all(axis=1).any()
    assert actual["x"][0][:10] == Run(run).metrics()["test"]["first_date"][:10]
    assert charts["Sample paths"]["90% of paths"]["y"][0] == actual["y"][0]
    assert "Fat tails: excess kurtosis" in read_page_text(run)
