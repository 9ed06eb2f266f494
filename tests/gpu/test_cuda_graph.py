"""A replayed step gives what an eager step gives, and neither waits for the GPU."""

from contextlib import ExitStack

import pandas as pd
import pytest
import torch
from lightning import Callback
from support import TINY, compose_settings, train_quickly

from tickercast.modules import date_effects
from tickercast.modules.supervised import SupervisedModule
from tickercast.networks.base import NETWORKS
from tickercast.networks.mlp import MLP
from tickercast.pipeline.train import resume_run
from tickercast.runs.curves import read_network_curves
from tickercast.runs.run_directory import Run
from tickercast.training import cuda_graph, fitting
from tickercast.training.cuda_graph import forbid_host_synchronisation

ON_GPU = (*TINY, "data.signal=0.2", "trainer.accelerator=gpu", "trainer.strategy=cuda_graph")
EAGER = "trainer.strategy=auto"
JOBS = [
    *(f"model={name}" for name in NETWORKS.names() if NETWORKS[name].capturable),
    "model=neural_ode model.solver=rk4",
    "model=ode_vae",
    "model=gru data.n_tickers=32 target=bands model.mixture=2 target.auxiliary=[rank]",
    "model=lstm data.n_tickers=32 model.num_layers=2 model.dropout=0.2",
    "model=mlp model.dropout=0.2 model.l1=1e-4 target=bands model.band_distance=0.5",
]


class StepMonitor(Callback):
    """Raises at any host synchronisation between an epoch's third step and its last."""

    def __init__(self):
        self.guard, self.forbids_synchronisation = ExitStack(), True

    def on_train_batch_start(self, trainer, module, batch, step):
        if step == 2 and self.forbids_synchronisation:
            self.guard.enter_context(forbid_host_synchronisation())

    def on_train_batch_end(self, trainer, module, outputs, batch, step):
        self.replay_count = getattr(trainer.strategy, "replay_count", 0)
        self.eager_count = trainer.global_step - self.replay_count
        if trainer.is_last_batch:
            self.guard.close()


@pytest.fixture
def callbacks(monkeypatch):
    """Callbacks to add to each Trainer. The first is a StepMonitor."""
    added, run_trainer = [StepMonitor()], fitting.run_trainer

    def run_with_callbacks(module, data, own_callbacks, options):
        with added[0].guard:
            return run_trainer(module, data, [*own_callbacks, *added], options)

    monkeypatch.setattr(fitting, "run_trainer", run_with_callbacks)
    monkeypatch.setattr(date_effects, "ROWS_PER_DEFAULT_LR", 1000)  # so that the rate falls
    return added


def assert_same_training(actual, expected):
    curves = (read_network_curves(Run(results.folder)) for results in (actual, expected))
    pd.testing.assert_frame_equal(*curves, rtol=1e-4)
    tables = (
        results.forecasts.filter(regex=r"^(p_\d+|lower|upper)$") for results in (actual, expected)
    )
    pd.testing.assert_frame_equal(*tables, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("job", JOBS)
def test_replays_train_the_same_model_without_synchronising(job, callbacks, tmp_path, monkeypatch):
    replayed = train_quickly(tmp_path / "replayed", *ON_GPU, *job.split())
    assert callbacks[0].eager_count == 2  # the first step of each epoch
    assert callbacks[0].replay_count > 40
    monkeypatch.setattr(cuda_graph, "_supports_capture", lambda _: False)  # on the same batches
    eager = train_quickly(tmp_path / "eager", *ON_GPU, *job.split())
    assert callbacks[0].replay_count == 0
    assert_same_training(replayed, eager)


def test_the_gan_does_not_synchronise(callbacks, tmp_path):
    train_quickly(tmp_path, *ON_GPU, "model=gan")
    assert callbacks[0].eager_count > 40


@pytest.mark.parametrize("strategy", ["auto", "cuda_graph"])
def test_interleaved_members_equal_those_trained_in_turn(strategy, tmp_path):
    job = (
        *ON_GPU,
        f"trainer.strategy={strategy}",
        "trainer.max_epochs=4",
        *("model=ensemble", "model.seeds=3", "model.weighting=equal"),
        *("model@model.members.a=gru", "model@model.members.b=mlp"),
        *("model.members.b.dropout=0.2", "model.members.b.patience=1"),
    )
    interleaved = train_quickly(tmp_path / "interleaved", *job, "model.parallel=6")
    assert_same_training(interleaved, train_quickly(tmp_path / "sequential", *job))


def test_padded_batches_train_the_same_model_as_on_a_cpu(tmp_path):
    on_gpu = train_quickly(tmp_path / "gpu", *ON_GPU, "model=mlp")
    assert_same_training(
        on_gpu, train_quickly(tmp_path / "cpu", *ON_GPU, "model=mlp", "trainer.accelerator=cpu")
    )


@pytest.mark.parametrize("cycle_momentum", [False, True])
def test_a_scheduler_has_its_effect(cycle_momentum, callbacks, tmp_path, monkeypatch):
    def configure_optimizers(module):
        optimizer = module.build_optimization(module.parameters())["optimizer"]
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, 0.03, total_steps=100, cycle_momentum=cycle_momentum
        )
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    monkeypatch.setattr(SupervisedModule, "configure_optimizers", configure_optimizers)
    scheduled = train_quickly(tmp_path / "scheduled", *ON_GPU, "model=mlp")
    assert (callbacks[0].replay_count == 0) == cycle_momentum
    assert_same_training(scheduled, train_quickly(tmp_path / "eager", *ON_GPU, "model=mlp", EAGER))


def test_a_callback_on_gradients_sees_every_step(callbacks, tmp_path):
    class GradientCounter(Callback):
        count = 0

        def on_before_optimizer_step(self, trainer, module, optimizer):
            self.count += module.predictor.head.weight.grad is not None

    callbacks.append(GradientCounter())
    train_quickly(tmp_path, *ON_GPU, "model=mlp")
    assert callbacks[1].count == callbacks[0].eager_count > 40


@pytest.mark.parametrize("interruption", [torch.Tensor.item, lambda _: torch.cuda.synchronize()])
def test_a_network_that_cannot_be_captured_runs_eagerly(
    interruption, callbacks, tmp_path, monkeypatch, caplog
):
    job = (*ON_GPU, "model=mlp", "model.dropout=0.2")
    with monkeypatch.context() as patch:
        patch.setattr(cuda_graph, "_supports_capture", lambda _: False)
        expected, forward = train_quickly(tmp_path / "eager", *job), MLP.forward

    def interrupted_forward(network, x):
        states = forward(network, x)
        interruption(states.sum())
        return states

    monkeypatch.setattr(MLP, "forward", interrupted_forward)
    callbacks[0].forbids_synchronisation = False
    assert_same_training(train_quickly(tmp_path / "fallback", *job), expected)
    assert callbacks[0].replay_count == 0
    assert "runs eagerly" in caplog.text


@pytest.mark.parametrize("accelerator", ["gpu", "cpu"])
def test_a_gpu_run_resumes_on_either_device(accelerator, tmp_path):
    job = (*ON_GPU, "model=mlp", "trainer.max_epochs=3", "report=false")
    Run.create(tmp_path / "resumed", compose_settings(*job))

    def interrupt(stored_run):
        if len(stored_run.read_curves()) == 2:
            raise SystemExit

    with pytest.raises(SystemExit):
        resume_run(tmp_path / "resumed", on_epoch=interrupt)
    resumed = resume_run(tmp_path / "resumed", {"trainer": {"accelerator": accelerator}})
    assert_same_training(resumed, train_quickly(tmp_path / "unbroken", *job))
