"""Device handling that can be checked without a GPU. tests/gpu has the rest."""

import os
import subprocess
from types import SimpleNamespace

import pytest
import torch
from support import TINY, compose_settings, train_quickly
from torchdiffeq import odeint

from tickercast.cli.printing import print_device
from tickercast.datamodules.modules import Batch
from tickercast.errors import TickercastError
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.modules import devices
from tickercast.modules.device_log import pop_device_summary, record_gpu
from tickercast.modules.generative import LabelledPositions
from tickercast.networks import ode
from tickercast.networks.base import NETWORKS
from tickercast.pipeline.lightning_parts import build_lightning_modules
from tickercast.training import cluster
from tickercast.training.strategies import count_devices


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("trainer.precision=bf16-mixed", "needs a GPU"),
        ("trainer.precision=bf16-true", "not supported"),
        ("trainer.precision=64-true", "not supported"),
        ("trainer.devices=two", "trainer.devices=two is not valid"),
        ("trainer.devices='0,1'", "Lightning refused"),  # CPUs have no indices
    ],
)
def test_an_impossible_trainer_setting_gets_a_short_message(setting, message, tmp_path):
    with pytest.raises(TickercastError, match=message):
        train_quickly(tmp_path, *TINY, setting)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [(2, 2), ("2", 2), ([3], 1), ("0,1", 2), ("1,", 1), ("auto", 4), (-1, 4), ("-1", 4)],
)
def test_every_spelling_of_devices_is_counted(setting, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    assert count_devices(setting, "gpu") == expected


@pytest.mark.parametrize(("pass_count", "expected"), [(10**3, "cpu"), (10**9, "cuda")])
def test_only_a_large_forecast_starts_a_gpu(pass_count, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert devices.choose_forecast_device(pass_count, weight_count=10**4).type == expected


def test_the_device_line_covers_one_command(capsys):
    pop_device_summary()
    record_gpu("A GPU (cuda:1)")
    print_device()
    print_device()
    assert capsys.readouterr().out == "Device: A GPU (cuda:1)\nDevice: CPU\n"


def test_forecasts_work_beside_torchs_newer_tf32_settings(tmp_path):
    with devices.override_attribute(torch.backends.cudnn.conv, "fp32_precision", "ieee"):
        train_quickly(tmp_path, *TINY, "trainer.fast_dev_run=true")
    with devices.disable_tf32():
        assert torch.backends.cudnn.rnn.fp32_precision == "ieee"
    assert torch.backends.cudnn.rnn.fp32_precision == "tf32"


@pytest.mark.parametrize(
    "job",
    [
        *(
            f"model={name} model.mixture=2"
            for name in NETWORKS.names()
            if NETWORKS[name].capturable
        ),
        *("model=gan", "model=ode_vae", "model=neural_ode model.solver=heun3"),
    ],
)
def test_a_step_reads_no_value_on_the_host(job):
    """Meta tensors have no values, so reading one raises."""
    module, data = build_lightning_modules(
        compose_settings(*TINY, "target=bands", *job.split()), generate_synthetic_panel(32, 100)
    )
    batch = Batch(*(x if x is None else x.to("meta") for x in next(iter(data.train_dataloader()))))
    loss = module.to("meta").compute_loss(batch)
    loss.backward()
    module.on_train_batch_end({"loss": loss.detach()}, batch, 0)
    assert loss.is_meta


@pytest.mark.parametrize("model", ["gan", "ode_vae"])
def test_masked_positions_give_the_loss_of_selected_ones(model, monkeypatch):
    settings = compose_settings(*TINY, f"model={model}")
    module, data = build_lightning_modules(settings, generate_synthetic_panel(5, 300))
    batch = next(iter(data.train_dataloader()))
    batch.labels[0, :2] = torch.nan
    # A GPU draws noise for more positions, so here it does not depend on the position.
    network = module.predictor.network
    network.sample_noise = lambda count, draws: network.noise[:, :draws].expand(count, -1, -1)
    expected = module.compute_loss(batch)
    monkeypatch.setattr(LabelledPositions, "includes_unlabelled", True)
    torch.testing.assert_close(module.compute_loss(batch), expected)


@pytest.mark.parametrize("method", ["euler", "midpoint", "heun3", "rk4"])
@pytest.mark.parametrize("times", [[0.0], [0.0, 1.0], [0.0, -0.2, -0.4]])
def test_a_fixed_step_solver_equals_odeint(method, times):
    def compute_derivative(time, state):
        return torch.sin(state + time)

    start, times = torch.linspace(-1, 1, 5), torch.tensor(times)
    expected = odeint(compute_derivative, start, times, method=method, options={"step_size": 0.3})
    actual = ode.Solver(method, 0.3, adjoint=False)(compute_derivative, start, times)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize(("device", "expected"), [("mps", torch.float32), ("cpu", torch.float64)])
def test_the_adaptive_solver_asks_mps_for_no_float64(device, expected, monkeypatch):
    monkeypatch.setattr(ode, "odeint", lambda *_, options, **__: options["dtype"])
    start = SimpleNamespace(device=torch.device(device), float=lambda: None)
    assert (
        ode.Solver("dopri5", 0.1, adjoint=False)(None, start, SimpleNamespace(to=lambda _: None))
        == expected
    )


@pytest.mark.skipif(not os.access("/proc/self/fd", os.R_OK), reason="Slurm runs on Linux")
@pytest.mark.parametrize(
    ("variables", "has_terminal", "expected"),
    [
        ({"SLURM_PTY_PORT": "1"}, True, 1),  # srun --ntasks=4 --pty bash
        ({"SLURM_JOB_NAME": "interactive"}, True, 1),  # salloc
        ({"SLURM_PTY_PORT": "1", "SLURM_JOB_NAME": "bash"}, False, 4),  # srun within that shell
        ({"SLURM_JOB_NAME": "train"}, False, 4),
    ],
)
def test_a_slurm_shell_is_not_a_distributed_job(variables, has_terminal, expected, monkeypatch):
    descriptors = os.openpty() if has_terminal else os.pipe()[::-1]
    with subprocess.Popen(["sleep", "60"], stdin=descriptors[1]) as task:
        step = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_TASK_PID": str(task.pid)}
        for name, value in (step | variables).items():
            monkeypatch.setenv(name, value)
        world_size = cluster.get_world_size()
        task.kill()
    for descriptor in descriptors:
        os.close(descriptor)
    assert world_size == expected
