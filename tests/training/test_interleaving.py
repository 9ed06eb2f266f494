"""Networks that train at the same time give what each gives alone."""

import threading
from itertools import pairwise

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from support import TINY, train_quickly

from tickercast.errors import TickercastError
from tickercast.modules.supervised import SupervisedModule
from tickercast.pipeline.train import resume_run
from tickercast.runs.curves import read_network_curves
from tickercast.runs.run_directory import Run

DATA = (*TINY, "data.n_bars=150", "backtest=none", "trainer.max_epochs=4")
MLP_KEYS = ("dropout=0.3", "lr=0.1", "patience=1")
ENSEMBLE = (
    *DATA,
    *("model=ensemble", "model.seeds=2", "model@model.members.a=mlp"),
    *("model@model.members.c=lstm", "model.members.c.dropout=0.2"),
    *(f"model.members.a.{key}" for key in MLP_KEYS),
    "trainer.limit_train_batches=9",
)


@pytest.fixture(scope="module")
def sequential(tmp_path_factory):
    return train_quickly(tmp_path_factory.mktemp("sequential"), *ENSEMBLE)


def assert_same_run(actual, expected):
    pd.testing.assert_frame_equal(actual.forecasts, expected.forecasts, check_exact=True)
    curves = (read_network_curves(Run(results.folder)) for results in (actual, expected))
    pd.testing.assert_frame_equal(*curves, check_exact=True)


def test_members_alternate_and_equal_separate_runs(sequential, tmp_path, monkeypatch):
    stepped_modules = []
    record_rate = SupervisedModule.on_train_batch_start

    def record_step(module, *step):
        stepped_modules.append(module)
        record_rate(module, *step)

    monkeypatch.setattr(SupervisedModule, "on_train_batch_start", record_step)
    interleaved = train_quickly(tmp_path / "interleaved", *ENSEMBLE, "model.parallel=3")
    assert sum(a is not b for a, b in pairwise(stepped_modules)) > 8
    assert_same_run(interleaved, sequential)
    epoch_counts = read_network_curves(Run(interleaved.folder)).groupby("member").size()
    assert epoch_counts.nunique() > 1, "each member stops by itself"
    overrides = ("model=mlp", *(f"model.{key}" for key in MLP_KEYS), "seed=1", ENSEMBLE[-1])
    alone = train_quickly(tmp_path / "alone", *DATA, *overrides)
    torch.testing.assert_close(
        load_file(interleaved.folder / "folds/0/members/1/weights.safetensors"),
        load_file(alone.folder / "folds/0/weights.safetensors"),
        rtol=0,
        atol=0,
    )


def test_an_interruption_ends_all_threads_and_can_be_resumed(sequential, tmp_path):
    config, threads = Run(sequential.folder).config, set(threading.enumerate())
    Run.create(tmp_path, config | {"model": config["model"] | {"parallel": 4}})

    def interrupt(run):
        if len(read_network_curves(run)) == 6:
            raise SystemExit

    with pytest.raises(SystemExit):
        resume_run(tmp_path, on_epoch=interrupt)
    assert set(threading.enumerate()) <= threads
    assert_same_run(resume_run(tmp_path), sequential)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ((*DATA, "model=ensemble"), "fewer than two networks"),
        ((*ENSEMBLE, "trainer.devices=2"), "on one device"),
        ((*ENSEMBLE, "model.members.a.lr=1e30"), "Try a model.lr below"),
    ],
)
def test_an_error_names_its_cause(overrides, message, tmp_path):
    with pytest.raises(TickercastError, match=message):
        train_quickly(tmp_path, *overrides, "model.parallel=2")
