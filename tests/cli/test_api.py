import signal
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hydra import initialize_config_module
from support import assert_same_forecasts, write_prices

import tickercast as tc
from tickercast.market.panel import BAR_COLUMNS
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.runs.run_directory import Run

LINEAR = ("model=linear", "data.window=20", "report=false")
BARS = generate_synthetic_panel(3, 400, signal=0.2).frame[list(BAR_COLUMNS)]


@pytest.fixture(autouse=True)
def kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["ipykernel_launcher.py", "-f", "kernel.json"])


def test_a_frame_trains_as_its_file_does_on_the_command_line(cli, tmp_path):
    handler = signal.getsignal(signal.SIGINT)
    with initialize_config_module("tickercast.conf", version_base="1.3"):  # the caller's own Hydra
        run = tc.train(*LINEAR, data=BARS)
    assert signal.getsignal(signal.SIGINT) is handler
    cli("train", *LINEAR, f"data.path={write_prices(BARS, 'prices.csv')}", "hydra.run.dir=file")
    assert_same_forecasts(run.forecasts, Run("file").forecasts())

    loaded = tc.load_run(run.folder)
    pd.testing.assert_frame_equal(loaded.scores, run.scores)
    losses = loaded.scores.loc["test", "loss"]
    assert losses["linear"] == run.metrics["test"]["model"]["loss"] < losses["no_change"]
    assert repr(loaded).startswith(f"linear in {run.folder}: {run.verdict}.")
    assert_same_forecasts(tc.predict(loaded, "data.end=2024-12-20"), run.forecasts)
    assert_same_forecasts(tc.evaluate(loaded).forecasts, run.forecasts)
    assert_same_forecasts(
        tc.train(f"retrain={run.folder}", "report=false").forecasts, run.forecasts
    )


@pytest.mark.parametrize(
    "reshape",
    [
        lambda bars: bars.sample(frac=1, random_state=0),
        lambda bars: bars.set_index(["date", "ticker"]).rename(columns=str.title),
        lambda bars: bars.set_index("date", drop=False),
        lambda bars: bars.assign(date=bars["date"].dt.date, close=bars["close"].astype(object)),
        lambda bars: bars.assign(date=bars["date"].dt.tz_localize("America/New_York")),
        lambda bars: bars.pivot(index="date", columns="ticker").rename(columns=str.title, level=0),
    ],
)
def test_frames_come_in_many_shapes(reshape):
    stored = Run(tc.train(*LINEAR, data=reshape(BARS)).folder).panel().frame
    pd.testing.assert_frame_equal(stored[list(BAR_COLUMNS)], BARS)


def test_a_frame_is_cleaned_and_short_tickers_are_named():
    dirty = BARS.copy()
    dirty.loc[100, "close"] = -1
    run = tc.train(*LINEAR, data=dirty)
    assert [note.ticker for note in run.notes if note.date == f"{BARS['date'][100]:%F}"] == ["S0"]
    newcomer = BARS.tail(5).assign(ticker="NEW")
    with pytest.warns(UserWarning, match="too short .*: NEW"):
        assert len(tc.predict(run, data=pd.concat([dirty, newcomer]))) == 3


def test_closes_alone_are_named_where_the_run_had_whole_bars():
    closes = BARS[BARS["ticker"] == "S0"].set_index("date")["close"]
    with pytest.warns(UserWarning, match="without the opens.*: PRICES"):
        tc.predict(tc.train(*LINEAR, data=BARS), data=closes)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert len(tc.predict(tc.train(*LINEAR, data=closes[:-2]), data=closes)) == 1


def test_mistakes_raise():
    with pytest.raises(tc.TickercastError, match=r"^The frame has no column known as a close"):
        tc.train(data=BARS.drop(columns="close"))
    with pytest.raises(tc.TickercastError, match="Did you mean 'gru'"):
        tc.train("model=grru")
    with pytest.raises(tc.TickercastError, match="as data="):
        tc.train(BARS)
    with pytest.raises(tc.TickercastError, match=r"data\.path= has an empty value"):
        tc.train(data="")
    with pytest.raises(tc.TickercastError, match=r"data\.path is given twice"):
        tc.train("data.path=prices.csv", data=BARS)
    with pytest.raises(tc.TickercastError, match="no effect outside a sweep"):
        tc.train("hydra.sweep.dir=a")
    with pytest.raises(tc.TickercastError, match="not a network"):
        tc.lightning_modules(*LINEAR, data=BARS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "choice",
    ["model=mlp", "data.batches.layout=companies", "model=cnnpred3d", "model=gan", "model=ode_vae"],
)
def test_a_plain_trainer_fits_the_modules(choice):
    from lightning import Trainer

    module, data = tc.lightning_modules(choice, "data.window=20", data=BARS)
    trainer = Trainer(max_epochs=2, accelerator="cpu", logger=False, enable_progress_bar=False)
    before = trainer.validate(module, data, verbose=False)[0]["val_loss"]
    trainer.fit(module, data)
    after = trainer.callback_metrics["val_loss"].item()
    assert np.isfinite(after) and after != before
    assert after < before or choice != "model=mlp"
