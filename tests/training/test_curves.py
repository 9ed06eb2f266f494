"""What curves.csv and the report show of training."""

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback
from support import TINY, train_quickly

from tickercast.datamodules import loss_tables
from tickercast.pipeline.train import resume_run
from tickercast.report.learning_curves import build_training_charts
from tickercast.runs.curves import read_network_curves
from tickercast.runs.run_directory import Run
from tickercast.storage.files import read_json
from tickercast.training import callbacks, fitting

DATA = (*TINY, "data.signal=0.3", "backtest=none")
OVERFITTING = (*TINY, "backtest=none", "model=mlp", "model.lr=0.03", "model.patience=2")


def read_summary(results):
    return read_json(results.folder / "folds/0/fold.json")["training"]


def add_callback(monkeypatch, callback):
    run_trainer = fitting.run_trainer
    monkeypatch.setattr(
        fitting,
        "run_trainer",
        lambda module, data, own, options: run_trainer(module, data, [*own, callback], options),
    )


@pytest.mark.parametrize(
    "job",
    [
        "model=mlp model.dropout=0.3",
        "model=mlp target=volatility",
        "model=mlp target=rank data.n_tickers=32 data.n_bars=120",
        "model=transformer target=bands model.mixture=2 data.batches.noisy_copies=0.5",
        "model=cnnpred3d target=direction",
    ],
)
def test_the_kept_epoch_has_the_printed_validation_losses(job, tmp_path):
    results = train_quickly(tmp_path, *DATA, *job.split())
    epoch = Run(tmp_path).read_curves().set_index("epoch").loc[read_summary(results)["best_epoch"]]
    scores = results.metrics["val"]
    best_baseline_loss = min(baseline["loss"] for baseline in scores["baselines"].values())
    assert epoch["val_target_loss"] == pytest.approx(scores["model"]["loss"], rel=1e-4)
    assert epoch["val_baseline_loss"] == pytest.approx(best_baseline_loss, rel=1e-4)


def test_the_training_loss_shows_overfitting_to_noise(tmp_path):
    train_quickly(
        tmp_path, *OVERFITTING, "trainer.max_epochs=5", "model.patience=5", "model.lr=0.005"
    )
    last = Run(tmp_path).read_curves().iloc[-1]
    assert last["train_target_loss"] < 0.95 * last["train_baseline_loss"]
    assert last["val_target_loss"] > last["val_baseline_loss"]


def test_a_sample_of_training_rows_is_scored_like_the_baseline(tmp_path, monkeypatch):
    """An untrained network forecasts no change, as one of the baselines does."""
    monkeypatch.setattr(loss_tables, "MIN_SAMPLED_ROWS", 300)
    monkeypatch.setattr("tickercast.targets.price_change.Return.baseline_names", ("no_change",))
    train_quickly(tmp_path, *DATA, "model.lr=1e-12", "trainer.max_epochs=1")
    (epoch,) = Run(tmp_path).read_curves().itertuples()
    assert epoch.train_target_loss == pytest.approx(epoch.train_baseline_loss, rel=1e-5)


@pytest.mark.parametrize(
    ("clip_value", "steps"), [("0.01", slice(None)), ("null", slice(0, None, 16))]
)
def test_learning_rate_and_gradient_norm_are_those_of_the_steps(
    clip_value, steps, tmp_path, monkeypatch
):
    norms, rates = [], []

    class Recorder(Callback):
        def on_before_optimizer_step(self, trainer, module, optimizer):
            norms.append(torch.cat([p.grad.flatten() for p in module.parameters()]).norm().item())
            rates.append(optimizer.param_groups[0]["lr"])

    add_callback(monkeypatch, Recorder())
    clipping = f"trainer.gradient_clip_val={clip_value}"
    train_quickly(tmp_path, *DATA, "model=mlp", "scheduler=cosine", clipping)
    curves = Run(tmp_path).read_curves()
    expected_norms = np.reshape(norms, (2, -1))[:, steps].mean(axis=1)
    np.testing.assert_allclose(curves["gradient_norm"], expected_norms, rtol=1e-4)
    np.testing.assert_allclose(curves["learning_rate"], np.reshape(rates, (2, -1))[:, -1], 1e-6)


def test_the_gans_terms_add_up_to_its_training_loss(tmp_path):
    train_quickly(tmp_path, *DATA, "model=gan", "trainer.limit_train_batches=3")
    curves = Run(tmp_path).read_curves()
    total = curves["generator_loss"] + curves["discriminator_loss"]
    np.testing.assert_allclose(total, curves["train_loss"], rtol=1e-5)
    # An untrained discriminator gives even odds.
    assert curves["discriminator_loss"][0] == pytest.approx(2 * np.log(2), abs=0.05)
    assert curves["adversarial_loss"][0] == pytest.approx(np.log(2), abs=0.15)
    assert (curves["discriminator_gradient_norm"] != curves["gradient_norm"]).all()


def test_the_vaes_terms_add_up_to_its_training_loss(tmp_path):
    train_quickly(tmp_path, *DATA, "model=ode_vae", "trainer.limit_train_batches=3")
    curves = Run(tmp_path).read_curves()
    value_count = 4 * read_json(tmp_path / "folds/0/network.json")["shape"]["n_features"]
    negative_elbo = (curves["reconstruction_loss"] + curves["kl_divergence"]) / value_count
    np.testing.assert_allclose(negative_elbo + curves["outcome_nll"], curves["train_loss"], 1e-5)
    charts = build_training_charts(curves, [{}], "Huber loss")
    names = {trace["name"] for trace in charts[-1].views[""]["data"]}
    assert names == {"reconstruction_loss", "kl_divergence", "outcome_nll"}


def test_last_weights_are_those_of_the_last_epoch(tmp_path):
    results = train_quickly(tmp_path, *OVERFITTING, "trainer.max_epochs=9", "model.weights=last")
    summary, losses = read_summary(results), Run(tmp_path).read_curves()["val_target_loss"]
    assert summary["best_epoch"] < summary["epochs"] == len(losses)
    assert results.metrics["val"]["model"]["loss"] == pytest.approx(losses.iloc[-1], rel=1e-5)


def test_each_network_of_an_ensemble_has_its_curves(tmp_path):
    members = ("model=ensemble", "model@model.members.a=mlp", "model.seeds=2")
    summary = read_summary(train_quickly(tmp_path, *DATA, *members))
    curves = read_network_curves(Run(tmp_path))
    assert curves[["member", "epoch"]].to_numpy().tolist() == [[0, 1], [0, 2], [1, 1], [1, 2]]
    views = build_training_charts(curves, [summary], "Huber loss")[0].views
    assert list(views) == ["a: mlp, seed 0", "a: mlp, seed 1"]
    traces = {trace["name"]: trace["y"] for trace in views["a: mlp, seed 1"]["data"]}
    np.testing.assert_array_equal(traces["validation"], curves["val_target_loss"][2:])
    seconds = [member["training_seconds"] for member in summary["members"].values()]
    assert summary["training_seconds"] == pytest.approx(sum(seconds), abs=0.002)


def test_curves_stored_before_the_target_loss_was_logged_are_charted():
    curves = pd.DataFrame({"fold": 0, "epoch": [1, 2], "train_loss": 1.0, "val_loss": [0.5, 0.4]})
    (chart,) = build_training_charts(curves, [{"best_epoch": 2}], "Huber loss")
    assert chart.title == "Learning curves"
    assert chart.views[""]["data"][-1]["y"].tolist() == [0.4]


def test_training_seconds_include_those_before_a_resume(tmp_path, monkeypatch):
    class StepClock(Callback):
        """A step takes one second."""

        seconds = 0

        def perf_counter(self):
            return self.seconds

        def on_train_batch_end(self, *_):
            self.seconds += 1

    def interrupt(run):
        if len(run.read_curves()) == 2:
            raise SystemExit

    monkeypatch.setattr(callbacks, "time", clock := StepClock())
    add_callback(monkeypatch, clock)
    job = (*DATA, "model=mlp", "trainer.max_epochs=3", "trainer.limit_train_batches=5")
    complete = train_quickly(tmp_path / "complete", *job)
    Run.create(tmp_path / "resumed", Run(complete.folder).config)
    with pytest.raises(SystemExit):
        resume_run(tmp_path / "resumed", on_epoch=interrupt)
    resumed = resume_run(tmp_path / "resumed")
    assert read_summary(resumed)["training_seconds"] == 15
    assert read_summary(resumed) == read_summary(complete)
    pd.testing.assert_frame_equal(*(Run(x.folder).read_curves() for x in (resumed, complete)))
