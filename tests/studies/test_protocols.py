"""Each published method repeats its study's protocol, flaws included."""

import numpy as np
import pandas as pd
import pytest
import torch
from statsmodels.tsa.arima.model import ARIMA
from support import compose_settings

from tickercast.errors import TickercastError
from tickercast.market.panel import PRICES
from tickercast.market.sources import load_panel
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.studies import fitting
from tickercast.studies.base import FORECAST
from tickercast.studies.cnnpred_data import gather_scrambled_windows, restore_features
from tickercast.studies.company_gru import batch_by_length
from tickercast.studies.config import STUDIES, StudyConfig
from tickercast.studies.return_bands import shuffle_balanced_rows
from tickercast.studies.two_branch import compute_indicators

ONE_TICKER, FIVE_TICKERS = generate_synthetic_panel(1, 200), generate_synthetic_panel(5, 120)
EXTRAS = {f"x{i}": x for i, x in enumerate(np.random.default_rng(0).normal(size=(6, 240)))}
MARKETS = generate_synthetic_panel(2, 120).assign(**EXTRAS)
PANELS = {"return_bands": FIVE_TICKERS, "company_gru": FIVE_TICKERS, "cnnpred": MARKETS}
SMALL = {
    **{"model.hidden_size": 4, "data.window": 10, "model.num_layers": 1, "model.trees": 2},
    **{"model.generator_sizes": [4], "model.discriminator_sizes": [4], "model.step_size": 0.5},
    **{"model.batch_size": 64, "model.feed_forward_size": 4, "model.p": 2, "model.q": 1},
}


def build_config(study, model, *overrides):
    small = [f"{k}={v}" for k, v in SMALL.items() if k in STUDIES[study][model].keys]
    quick = ("protocol=as_published", "trainer.max_epochs=1", "trainer.accelerator=cpu")
    overrides = [f"experiment={study}", f"model={model}", *quick, *small, *overrides]
    return StudyConfig.from_settings(compose_settings(*overrides), overrides)


def run_method(study, model, panel, *overrides):
    config = build_config(study, model, *overrides)
    return config.method.run(config.run, panel)


def scale_prices(panel, row, factor):
    factors = np.where(np.arange(len(panel)) == row, factor, 1)
    return panel.assign(**{name: panel[name] * factors for name in PRICES})


@pytest.mark.parametrize(("study", "model"), [(s, m) for s in STUDIES for m in STUDIES[s]])
def test_every_method_gives_seeded_finite_forecasts(study, model):
    config, panel = build_config(study, model), PANELS.get(study, ONE_TICKER)
    first, second = (config.method.run(config.run, panel).table for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    assert len(first) and np.isfinite(first[["actual", FORECAST, "naive"]]).all(axis=None)
    with pytest.raises(TickercastError):
        config.method.run(config.run, panel.take(np.arange(15)))


def test_training_is_plain_adam_and_keeps_the_last_weights():
    config = build_config(
        "two_branch", "lstm", "trainer.max_epochs=3", "model.dropout=0", "model.l2=0.1"
    ).run
    inputs, labels = torch.randn(20, 10, 2), 100 * torch.randn(20)  # large enough to be clipped

    def build_module():
        network = fitting.build_network(config, fitting.InputShape(2, 10, 1))
        return fitting.PublishedModule(config, network, torch.nn.Linear(4, 1))

    actual, expected = build_module(), build_module()
    actual.fit_rows(inputs, labels)
    optimizer = torch.optim.Adam(expected.parameters(), 5e-4, weight_decay=0.2)
    for _ in range(3):
        optimizer.zero_grad()
        (expected(inputs) - labels).square().mean().backward()
        optimizer.step()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=1e-6)


def test_return_bands_are_balanced_and_tested_on_training_dates():
    classes = np.array([0, 0, 0, 1, 1, 2, 2, 2, 2])
    rows = shuffle_balanced_rows(np.arange(9), classes, 3, seed=0)
    assert len(set(rows)) == 6 and np.bincount(classes[rows]).tolist() == [2, 2, 2]
    table = run_method("return_bands", "linear", FIVE_TICKERS).table
    assert table["target_date"].min() < FIVE_TICKERS.calendar[60]
    returns = (
        FIVE_TICKERS.frame.set_index(["ticker", "date"]).groupby("ticker")["close"].pct_change()
    )
    rises = returns.loc[list(zip(table["ticker"], table["target_date"], strict=True))] >= 0
    assert table["actual"].tolist() == rises.tolist()


def test_company_batches_hold_equal_lengths_and_end_on_their_label():
    batches = batch_by_length([np.arange(float(n)) for n in (3, 4, 3, 3)], batch_size=2)
    assert [(x.shape[:2], y.tolist()) for x, y in batches] == [
        ((2, 2), [2, 2]),
        ((1, 2), [2]),
        ((1, 3), [3]),
    ]


def test_the_company_test_reads_only_the_first_close():
    config = build_config("company_gru", "gru")
    table = config.method.run(config.run, FIVE_TICKERS).table
    first_row = FIVE_TICKERS.starts[FIVE_TICKERS.tickers.index(table["ticker"][0])]
    for offset, is_same in ((0, False), (118, True)):
        altered = config.method.run(
            config.run, scale_prices(FIVE_TICKERS, first_row + offset, 0.01)
        )
        assert altered.table[FORECAST].equals(table[FORECAST]) == is_same


def test_cnnpred_windows_are_reshaped_and_not_transposed():
    values = np.arange(8).reshape(4, 2)
    [window] = gather_scrambled_windows(values, np.array([3]), window=3)
    assert window.T.tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("study", "model", "panel"),
    [
        ("two_branch", "two_branch_lstm", ONE_TICKER),
        ("cnnpred", "ode_vae", MARKETS.take(np.arange(120))),
    ],
)
def test_the_last_price_leaks_into_forecasts(study, model, panel):
    original, altered = (
        run_method(study, model, bars).table[FORECAST].iloc[-1]
        for bars in (panel, scale_prices(panel, len(panel) - 1, 3))
    )
    assert original != altered


def test_a_network_forecast_follows_the_next_days_true_close():
    original, altered = (
        run_method("arima_to_transformer", "lstm", bars).table.iloc[-1]
        for bars in (ONE_TICKER, scale_prices(ONE_TICKER, 198, 2))
    )
    assert original["target_date"] == ONE_TICKER.dates[197]
    assert altered[FORECAST] == pytest.approx(2 * original[FORECAST])


def test_two_branch_indicators_by_hand():
    closes = np.append(np.zeros(59), 60.0)[None]  # the mean is 1
    ema_12, ema_26 = ((1 - w) ** n + 60 * w for w, n in ((2 / 13, 12), (2 / 27, 26)))
    np.testing.assert_allclose(compute_indicators(closes), [[1, ema_12 - ema_26]])


@pytest.mark.filterwarnings("ignore")
def test_the_random_walk_path_matches_statsmodels():
    table = run_method("cnnpred", "arima", ONE_TICKER, "model.forecasts=path").table
    expected = ARIMA(ONE_TICKER["close"][3:180], order=(0, 1, 0), trend="t").fit().forecast(20)
    np.testing.assert_allclose(table[FORECAST], expected, rtol=1e-5)
    assert (table["naive"] == ONE_TICKER["close"][179]).all()


def test_a_gap_or_missing_volume_is_refused():
    config = build_config("two_branch", "lstm")
    with pytest.raises(TickercastError, match="S0 has a gap"):
        config.method.run(config.run, ONE_TICKER.take(np.r_[:50, 80:200]))
    with pytest.raises(TickercastError, match="reads the volume"):
        config.method.run(config.run, ONE_TICKER.assign(volume=np.nan))


@pytest.mark.parametrize(
    ("study", "model", "directory", "row_count", "naive_rmse"),
    [
        ("cnnpred", "arima", "cnnpred", 199, 49.89),
        ("cnnpred", "cnn_lstm", "cnnpred/Processed_SP.csv", 397, 12.33),
        ("arima_to_transformer", "arima", "yahoo", 528, 51.53 / 20),
    ],
)
def test_the_test_days_are_the_studys(real_data, study, model, directory, row_count, naive_rmse):
    config = build_config(study, model, f"data.path={real_data / directory}")
    table = config.method.run(config.run, load_panel(config.run.data.source)).table
    assert len(table) == row_count
    assert np.sqrt(((table["actual"] - table["naive"]) ** 2).mean()) == pytest.approx(
        naive_rmse, rel=1e-3
    )


def test_cnnpred_features_are_the_files_columns(real_data):
    path = real_data / "cnnpred" / "Processed_SP.csv"
    expected = pd.read_csv(path).drop(columns=["Date", "Name"]).fillna(0).iloc[-1]
    actual = restore_features(load_panel({"name": "cnnpred2d", "path": path}))[-1]
    np.testing.assert_allclose(np.sort(actual), np.sort(expected), rtol=1e-6)
