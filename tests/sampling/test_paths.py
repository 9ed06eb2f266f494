import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from statsmodels.tsa.stattools import acf
from support import train_quickly, write_prices

import tickercast as tc
from tickercast.folds.dataset import ForecastDataset
from tickercast.market.panel import PRICES, Panel
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.pipeline.saved_run import create_dataset, load_fold
from tickercast.runs.run_directory import Run
from tickercast.sampling import paths as paths_module
from tickercast.sampling import stylised_facts
from tickercast.sampling.generative_runs import get_sampler
from tickercast.sampling.latent_states import compute_latent_states
from tickercast.sampling.paths import PathGenerator
from tickercast.sampling.simulated_bars import SimulatedBars, extend_dates

PANEL = generate_synthetic_panel(3, 400, signal=0.3)
ORIGINS = PANEL.last_rows - 30


@pytest.fixture(scope="module", params=["gan", "ode_vae"])
def loaded(request, tmp_path_factory):
    """The dataset and fold of a run that has learnt some of the planted autocorrelation."""
    directory = tmp_path_factory.mktemp("run")
    path = write_prices(PANEL.frame, directory / "prices.csv")
    overrides = (f"model={request.param}", f"data.path={path}", "data.window=20", "model.lr=0.02")
    run = Run(train_quickly(directory / "run", *overrides, "trainer.max_epochs=3").folder)
    fitted = load_fold(run, 0)
    return create_dataset(run, fitted, run.panel()), fitted


def test_a_path_depends_on_its_seed_and_on_no_other_path(loaded, monkeypatch):
    generator = PathGenerator(*loaded)
    closes = generator.generate_closes(ORIGINS, 4, 6, seed=0)
    assert len(np.unique(closes)) == closes.size
    assert not np.isclose(closes, generator.generate_closes(ORIGINS, 4, 6, 1), 1e-7).any()
    monkeypatch.setattr(paths_module, "BARS_PER_BATCH", 1)
    subset = generator.generate_closes(ORIGINS[1:2], 2, 3, seed=0)
    np.testing.assert_allclose(subset, closes[1:2, :2, :3], rtol=1e-6)


def test_later_bars_change_no_path(loaded):
    dataset, fitted = loaded
    panel = dataset.panel
    is_later = panel.dates > panel.dates[ORIGINS[0]]
    factors = np.where(is_later, np.random.default_rng(0).uniform(0.5, 2, len(panel)), 1)
    altered = panel.assign(**{name: panel[name] * factors for name in (*PRICES, "volume")})
    expected, actual = (
        PathGenerator(each, fitted).generate_closes(ORIGINS, 3, 5, 0)
        for each in (dataset, ForecastDataset(dataset.config, altered))
    )
    np.testing.assert_array_equal(actual, expected)


def test_each_step_is_the_models_forecast_from_the_path_so_far(loaded, monkeypatch):
    """With the fixed noise of forecasts, the mean next return is what `predict` would give."""
    (dataset, fitted), panels = loaded, []
    noise = get_sampler(fitted).network.noise[0].numpy()
    draws = np.full((len(noise), 4, noise.shape[1] + 1), 1.5)  # the paths agree until the last step
    draws[:, -1, 1:] = noise
    build_panel = SimulatedBars.build_panel
    monkeypatch.setattr(PathGenerator, "_draw_noise", lambda *_: draws)
    monkeypatch.setattr(
        SimulatedBars, "build_panel", lambda bars: panels.append(build_panel(bars)) or panels[-1]
    )
    closes = PathGenerator(dataset, fitted).generate_closes(ORIGINS[:1], len(noise), 4, 0)[0]
    history = dataset.panel.frame.iloc[: ORIGINS[0] + 1]
    bars = pd.concat([history, panels[-1].frame.tail(3).assign(ticker=dataset.panel.tickers[0])])
    extended = ForecastDataset(dataset.config, Panel.from_bars(bars.astype({"ticker": str})))
    expected = fitted.build_table(extended, extended.panel.last_rows).iloc[0]
    assert abs(expected["forecast"]) > 0.05 * expected["scale"]
    assert np.log(closes[:, -1] / closes[:, -2]).mean() == pytest.approx(
        expected["forecast"], abs=0.003 * expected["scale"]
    )


def test_a_diverging_path_is_an_error(loaded, monkeypatch):
    monkeypatch.setattr(PathGenerator, "_draw_moves", lambda _, x, noise: np.full(len(x), 50.0))
    with pytest.raises(tc.TickercastError, match="diverged at step"):
        PathGenerator(*loaded).generate_closes(ORIGINS[:1], 1, 50, 0)


def test_reconstructions_are_dated_by_the_bar_that_they_rebuild(loaded, monkeypatch):
    dataset, fitted = loaded
    inputs, network = dataset.get_inputs(fitted.preprocessor), get_sampler(fitted).network
    if not hasattr(network, "reconstruct_bars"):
        assert compute_latent_states(inputs, fitted, 300, 20) is None
        return
    exact = np.stack([inputs.values[300 - lag : 320 - lag] for lag in range(4)])
    monkeypatch.setattr(network, "reconstruct_bars", lambda _: torch.tensor(exact))
    states = compute_latent_states(inputs, fitted, 300, 20)
    pd.testing.assert_frame_equal(states.reconstructions[3][:-3], states.observed[:-3])
    assert states.trajectories.shape == (20, 5, 2)


def test_simulated_bars_are_valid_and_shaped_like_real_bars_of_their_return():
    origins, rng = np.repeat(ORIGINS, 100), np.random.default_rng(0)
    bars, moves = SimulatedBars(PANEL, origins, 70, 1), rng.standard_normal(300)
    bars.append_bar(0, moves, np.full(300, 0.015), rng.random(300))
    last = bars.build_panel().frame.groupby("ticker").tail(1)
    assert (last["high"] >= last[["open", "close"]].max(axis=1)).all()
    assert (last["low"] <= last[["open", "close"]].min(axis=1)).all()
    assert np.corrcoef(moves, np.log(last["close"] / last["open"]))[0, 1] > 0.8
    assert (last["volume"] * last["quoted_close"]).median() == pytest.approx(5e7, rel=0.15)


@pytest.mark.parametrize(
    "dates",
    [
        pd.bdate_range("2024-01-01", periods=60),
        pd.date_range("2024-01-01", periods=60),
        pd.date_range("2024-01-05", periods=60, freq="7D"),
        pd.date_range("2024-01-01 09:00", periods=200, freq="bh"),
    ],
)
def test_dates_continue_the_tickers_week(dates):
    panel = Panel.from_bars(pd.DataFrame({"ticker": "A", "date": dates, "close": 1.0}))
    np.testing.assert_array_equal(extend_dates(panel, len(dates) - 31, 30), dates[-30:])


def test_statistics_agree_with_scipy_and_statsmodels():
    returns = np.random.default_rng(0).standard_t(4, (2, 3, 80))
    actual, paths = stylised_facts.compute_statistics(returns).iloc[1], returns[:, 1]
    assert actual["kurtosis"] == pytest.approx(stats.kurtosis(paths, axis=1).mean())
    assert actual["clustering"] == pytest.approx(
        np.mean([acf(abs(x), nlags=10)[1:] for x in paths])
    )
    tails = stylised_facts.compute_tail_fractions(returns)
    assert tails[2.0] == pytest.approx((abs(stats.zscore(returns, axis=-1)) >= 2).mean())
