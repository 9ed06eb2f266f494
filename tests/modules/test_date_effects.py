import numpy as np
import pandas as pd
import pytest
import torch
from support import TINY, compose_settings, train_quickly

from tickercast.errors import TickercastError
from tickercast.folds.run_config import RunConfig
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.modules import date_effects
from tickercast.pipeline.lightning_parts import build_lightning_modules
from tickercast.pipeline.train import resume_run, train
from tickercast.runs.run_directory import Run, start_run

BROAD = ("data=synthetic", "data.n_tickers=32", "data.n_bars=200", "data.window=20")


def test_a_network_memorises_dates_far_less(tmp_path):
    """Columns of noise name each date, and most of a return is the date's own news."""
    panel = generate_synthetic_panel(60, 300, market=0.8)
    names = np.random.default_rng(0).normal(size=(8, len(panel.calendar)))
    panel = panel.assign(**{f"name_{n}": column[panel.date_ids] for n, column in enumerate(names)})
    settings = ("model=mlp", "model.lags=1", "model.lr=0.003", "data.window=20", "report=false")
    settings += ("trainer.max_epochs=12", "model.patience=12")

    def compute_loss_ratio(effects):
        folder = tmp_path / str(effects)
        train(
            RunConfig.from_dict(compose_settings(*settings, f"model.date_effects={effects}")),
            folder,
            panel,
        )
        losses = Run(folder).read_curves()["val_loss"]
        return losses.iloc[-1] / losses.iloc[0]

    without, with_effects = (compute_loss_ratio(effects) - 1 for effects in (False, True))
    assert without > 0.2
    assert with_effects < without / 3


def test_a_planted_signal_is_still_found(tmp_path):
    overrides = ("data.n_bars=600", "data.signal=0.1", "data.market=0.3", "trainer.max_epochs=6")
    # The verdict withholds `beats` from a signal this strong, as implausible.
    table = train_quickly(tmp_path, *BROAD, *overrides).forecasts.query("split == 'test'")
    assert table["forecast"].corr(table["actual"]) > 0.25


def test_the_forecasting_head_has_no_gradient_for_the_network():
    module, data = build_lightning_modules(
        compose_settings(*BROAD), generate_synthetic_panel(32, 200)
    )
    torch.nn.init.normal_(module.predictor.head.weight)
    batch = next(iter(data.train_dataloader()))
    module.compute_loss(batch).backward()
    assert module.predictor.head.weight.grad.any()
    assert not any(weights.grad.any() for weights in module.predictor.network.parameters())
    labelled = batch.dates[batch.labels[..., 0].isfinite()].unique().tolist()
    assert module.shifts.grad.any(dim=1).nonzero().flatten().tolist() == labelled


def test_few_tickers_train_as_without_them(tmp_path):
    on, off = (
        train_quickly(tmp_path / v, *TINY, f"model.date_effects={v}") for v in ("true", "false")
    )
    pd.testing.assert_frame_equal(on.forecasts, off.forecasts, check_exact=True)


@pytest.mark.parametrize(("lr", "expected"), [("auto", [0.02, 0.005, 0.003]), (0.01, [0.01] * 3)])
def test_only_an_automatic_rate_starts_high_and_falls(lr, expected, tmp_path, monkeypatch):
    rates = []

    def record_rate(module, batch, step):
        if step == 0:
            rates.append(module.trainer.optimizers[0].param_groups[1]["lr"])
        return module.compute_loss(batch)

    monkeypatch.setattr(date_effects, "ROWS_PER_DEFAULT_LR", 100)
    monkeypatch.setattr(date_effects.DateEffectsModule, "training_step", record_rate)
    train_quickly(tmp_path, *BROAD, f"model.lr={lr}", "trainer.max_epochs=3")
    assert rates == pytest.approx(expected)


def test_a_resumed_run_repeats_an_uninterrupted_one(tmp_path, monkeypatch):
    monkeypatch.setattr(date_effects, "ROWS_PER_DEFAULT_LR", 100)
    overrides = (*BROAD, "target=bands", "model.mixture=2", "target.auxiliary=[volatility]")
    overrides += ("data.batches.noisy_copies=0.2", "trainer.max_epochs=3", "report=false")
    uninterrupted = train_quickly(tmp_path / "uninterrupted", *overrides)

    def interrupt(started):
        if len(started.read_curves()) == 2:
            raise TickercastError("interrupted")

    start_run(tmp_path / "broken", compose_settings(*overrides, "trainer.accelerator=cpu"))
    with pytest.raises(TickercastError, match="interrupted"):
        resume_run(tmp_path / "broken", on_epoch=interrupt)
    pd.testing.assert_frame_equal(
        resume_run(tmp_path / "broken").forecasts, uninterrupted.forecasts
    )
