import os
import weakref
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
import torch
from support import TINY, compose_settings, train_quickly, write_prices

from tickercast.datamodules.examples import DeferredInputs
from tickercast.errors import TickercastError
from tickercast.features import feature_set
from tickercast.features.preprocessing import Preprocessor
from tickercast.folds import dataset as dataset_module
from tickercast.market.panel import PRICES
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.modules.heads import NumericHead
from tickercast.pipeline.entrance import create_config
from tickercast.pipeline.predict import predict
from tickercast.runs.run_directory import Run
from tickercast.targets.base import TARGETS

COLUMNS = {"ticker", "date", "target_date", "fold", "split", "actual", "forecast"}


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    path = tmp_path_factory.mktemp("prices") / "prices.csv"
    return write_prices(generate_synthetic_panel(5, 300).frame, path)


@pytest.mark.parametrize(
    ("data", "target"),
    list(zip(cycle(["synthetic", "ohlcv", "kaggle", "sample"]), TARGETS.names())),
)
def test_fast_dev_run_scores_the_same_rows_for_every_model(data, target, prices, tmp_path):
    source = {"sample": ["data.start=2017-06-01"], "synthetic": TINY}.get(
        data, [f"data.path={prices}"]
    )
    overrides = (f"data={data}", *source, f"target={target}", "trainer.fast_dev_run=true")
    tables = [
        train_quickly(tmp_path / m, f"model={m}", *overrides).forecasts
        for m in ("gru", "lstm", "mlp")
    ]
    for table in tables:
        assert set(table) >= COLUMNS | ({"p_0"} if target in ("direction", "bands") else {"lower"})
        assert table.drop(columns=["liquidity", "actual", "target_date"]).notna().all(axis=None)
        assert table["actual"].notna().mean() > 0.95
        shared = sorted(COLUMNS - {"forecast"})
        pd.testing.assert_frame_equal(table[shared], tables[0][shared])


def test_a_planted_signal_is_found_with_honest_intervals(tmp_path):
    overrides = (
        "data=synthetic",
        "data.signal=0.05",
        "data.clustering=0.4",
        "trainer.max_epochs=6",
    )
    results = train_quickly(tmp_path, *overrides)
    test = results.forecasts.query("split == 'test'")
    assert results.metrics["verdict"]["result"] == "beats"
    assert 0.88 < test["actual"].between(test["lower"], test["upper"]).mean() < 0.92
    np.testing.assert_allclose(test["forecast_price"], test["close"] * np.exp(test["forecast"]))


@pytest.mark.parametrize("target", TARGETS.names())
def test_noise_is_not_beaten(target, tmp_path):
    # Noise has a constant volatility, for which the HAR regression is already the best forecast.
    results = train_quickly(
        tmp_path, "data=synthetic", "data.n_tickers=10", "model=lstm", f"target={target}"
    )
    assert results.metrics["verdict"]["result"] != "beats"


def test_a_seed_fixes_the_run_and_zero_is_a_seed(tmp_path):
    first, again, other = (
        train_quickly(tmp_path / str(number), *TINY, "model.dropout=0.2", f"seed={seed}").forecasts
        for number, seed in enumerate([0, 0, 1])
    )
    pd.testing.assert_frame_equal(first, again, check_exact=True)
    assert not first["forecast"].equals(other["forecast"])


def test_the_best_epoch_is_kept_and_training_stops_early(tmp_path):
    overrides = (*TINY, "model=mlp", "model.lr=0.01", "model.patience=2")
    long = train_quickly(tmp_path / "long", *overrides, "trainer.max_epochs=50")
    losses = Run(long.folder).read_curves()["val_loss"]
    assert len(losses) == losses.idxmin() + 3
    short = train_quickly(
        tmp_path / "short", *overrides, f"trainer.max_epochs={losses.idxmin() + 1}"
    )
    pd.testing.assert_frame_equal(long.forecasts, short.forecasts)


@pytest.mark.parametrize("limit", ["trainer.max_steps=10", "trainer.limit_val_batches=0"])
def test_a_run_without_a_validated_epoch_keeps_its_last_weights(limit, tmp_path):
    table = train_quickly(
        tmp_path, *TINY, "data.signal=0.3", "model=mlp", "model.lr=0.01", limit
    ).forecasts
    assert table["forecast"].corr(table["actual"]) > 0.2


def test_a_non_finite_loss_stops_the_run_and_says_where(tmp_path):
    with pytest.raises(TickercastError, match=r"step \d+ of epoch 1 is nan"):
        train_quickly(tmp_path, *TINY, "model.lr=1e30")
    assert Run(tmp_path).status == "failed"


def test_the_loss_estimates_the_mean_and_shrugs_off_a_bad_tick():
    skewed = torch.tensor([-0.5] * 900 + [4.5] * 100)  # mean 0, median -0.5

    def best(labels):
        guesses = torch.linspace(-1, 1, 201)
        losses = [
            NumericHead(1).compute_validation_loss(g.expand(len(labels), 2), labels).double().sum()
            for g in guesses
        ]
        return guesses[np.argmin(losses)].item()

    assert best(skewed) == pytest.approx(0, abs=0.011)
    assert best(torch.cat([skewed, torch.tensor([1e3])])) == pytest.approx(0, abs=0.011)


def test_balanced_training_gives_probabilities_at_the_real_frequencies(tmp_path):
    overrides = ("target=bands", "target.edges=[-0.02,0.02]", "target.balance=true", "model=mlp")
    table = train_quickly(tmp_path, "data=synthetic", *overrides).forecasts
    assert table["p_1"].mean() == pytest.approx((table["actual"] == 1).mean(), abs=0.02)


def test_auxiliary_targets_shape_the_network(tmp_path):
    alone = train_quickly(tmp_path / "alone", *TINY).forecasts
    helped = train_quickly(
        tmp_path / "helped", *TINY, "target.auxiliary=[volatility,bands]"
    ).forecasts
    assert list(alone) == list(helped)
    assert not np.allclose(alone["forecast"], helped["forecast"])


def test_dirty_tickers_are_used_as_far_as_they_can_be_and_named(tmp_path):
    bars = generate_synthetic_panel(6, 400).frame
    ticker, day = bars["ticker"], bars.groupby("ticker").cumcount()
    bars.loc[(ticker == "S0") & (day == 150), list(PRICES)] *= 1e4
    bars.loc[ticker == "S1", list(PRICES)] = 5.0
    gap, short = (ticker == "S2") & day.between(300, 340), (ticker == "S3") & (day < 390)
    stale = (ticker == "S4") & (day > 380)
    path = write_prices(bars[~(gap | short | stale)], tmp_path / "prices.csv")
    results = train_quickly(tmp_path / "run", f"data.path={path}", "data.window=20")
    table = results.forecasts
    assert (table["target_date"] - table["date"]).max() <= pd.Timedelta(days=3)
    assert table["forecast"].abs().max() < 0.01
    named = {(note.kind, note.ticker) for note in results.notes}
    assert named >= {("tickers too short to use", "S3"), ("gaps", "S2")}
    prediction = predict(results.folder)
    assert (prediction.too_short, prediction.stale) == ({"S3": 21}, [])
    assert [note.ticker for note in prediction.declined] == ["S4"]
    assert "Not forecast, too short (21 bars needed): S3" in prediction.warnings
    assert prediction.forecasts["ticker"].tolist() == ["S0", "S1", "S2", "S5"]


def test_features_reread_from_the_cache_give_the_same_run(tmp_path, monkeypatch):
    calls, compute = [], feature_set.compute_columns
    monkeypatch.setattr(feature_set, "compute_columns", lambda *a: calls.append(1) or compute(*a))
    overrides = (*TINY, "split=walk_forward", "split.every=50", "model=linear", "report=true")
    held = train_quickly(tmp_path / "held", *overrides)
    monkeypatch.setattr(feature_set, "MIN_CACHED_ROWS", 0)
    reread = train_quickly(tmp_path / "reread", *overrides)
    pd.testing.assert_frame_equal(reread.forecasts, held.forecasts)
    assert len(calls) == 2  # once for each run


@pytest.mark.parametrize("model", [("model=linear", "model.lags=3"), ("model=mlp",)])
def test_features_on_disk_give_the_same_run(tmp_path, monkeypatch, model):
    overrides = (*TINY, *model, "backtest=none", f"report={'model=linear' in model}")
    in_memory = train_quickly(tmp_path / "memory", *overrides)
    monkeypatch.setattr(feature_set, "MIN_CACHED_ROWS", 0)
    monkeypatch.setattr(feature_set, "MIN_DISK_VALUES", 0)
    if "model=linear" in model:  # it must never load the whole matrix
        values = DeferredInputs.values.getter(lambda _: pytest.fail("All values were loaded."))
        monkeypatch.setattr(DeferredInputs, "values", values)
    on_disk = train_quickly(tmp_path / "disk", *overrides)
    pd.testing.assert_frame_equal(on_disk.forecasts, in_memory.forecasts)


@pytest.mark.parametrize("target", ["return", "rank"])
def test_two_threads_give_the_same_run_as_one(target, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    overrides = ("data=synthetic", "data.n_bars=600", f"target={target}", "model=linear")
    for thread_count in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        train_quickly(tmp_path / thread_count, *overrides, "report=true")
    serial, threaded = (Run(tmp_path / thread_count) for thread_count in "12")
    assert threaded.metrics().keys() >= {"backtest", "signal"}
    for name in ("panel.parquet", "forecasts.parquet", "positions.parquet", "metrics.json"):
        assert threaded.verify_file(name).read_bytes() == serial.verify_file(name).read_bytes()


def test_inputs_in_a_reference_cycle_are_released(monkeypatch):
    monkeypatch.setattr(dataset_module, "MIN_COLLECTED_BYTES", 0)
    config, _ = create_config(compose_settings(*TINY), {})
    dataset = dataset_module.ForecastDataset(config, generate_synthetic_panel(2, 100))
    holder = [dataset.get_inputs(Preprocessor.empty())]
    holder.append(holder)
    values = weakref.ref(holder[0].values)
    del holder
    dataset.release_inputs()
    assert values() is None
