"""A lack of disk space or memory ends in one line with the cause, and loses nothing."""

import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from support import TINY

import tickercast as tc
from tickercast.errors import find_resource_error
from tickercast.folds.fitted_fold import FittedFold
from tickercast.runs.run_directory import Run

resource = pytest.importorskip("resource")
VALUES = np.random.default_rng(0).random(100_000)


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: pd.DataFrame({"a": VALUES}).to_parquet(path),
        lambda path: save_file({"a": torch.tensor(VALUES)}, path),
        lambda path: torch.save(torch.tensor(VALUES), path),
        lambda path: np.savez(path, VALUES),
        lambda path: np.save(path, VALUES),
    ],
)
def test_each_librarys_write_failure_is_recognised(write, tmp_path):
    with limit_file_size(10_000), pytest.raises(Exception) as raised:
        write(tmp_path / "file")
    assert "disk is full" in str(find_resource_error(raised.value))


@pytest.mark.parametrize("byte_count", [500, 20_000, 100_000])
def test_a_run_can_be_repeated_or_resumed_after_a_full_disk(byte_count, cli):
    arguments = ("train", *TINY, "trainer.max_epochs=1", "trainer.accelerator=cpu", "report=false")
    with limit_file_size(byte_count):
        (line,) = cli(*arguments, "hydra.run.dir=run", expect=2).err.splitlines()
    assert "disk is full" in line
    assert not list(Path("run").rglob("*.partial*"))
    cli(*arguments, "hydra.run.dir=run", "resume=run")
    assert Run("run").status == "finished"


def test_the_earlier_forecasts_survive_a_full_disk(cli):
    cli("train", *TINY, "model=linear", "report=false", "hydra.run.dir=run")
    cli("predict", "run=run", "out=next.parquet")
    earlier = Path("next.parquet").read_bytes()
    with limit_file_size(500):
        assert "disk is full" in cli("predict", "run=run", "out=next.parquet", expect=2).err
    assert Path("next.parquet").read_bytes() == earlier


@pytest.mark.parametrize(
    "allocate",
    [
        lambda *_: torch.empty(2**58),
        lambda *_: torch.empty(2**40, 2**40),
        lambda *_: np.empty(2**58),
    ],
)
def test_an_allocation_failure_gets_one_line(allocate, cli, monkeypatch):
    monkeypatch.setattr(FittedFold, "fit", allocate)
    (line,) = cli("train", *TINY, "hydra.run.dir=run", expect=2).err.splitlines()
    assert line.startswith("Error: Out of memory")
    assert Run("run").reason.startswith("Out of memory")
    with pytest.raises(tc.TickercastError, match="Out of memory"):
        tc.train(*TINY)


def test_a_bug_is_not_taken_for_a_lack_of_resources():
    assert find_resource_error(RuntimeError("shape mismatch")) is None
