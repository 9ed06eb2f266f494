"""Damage to a stored run is detected, and nothing else is reported as damage."""

import errno
import shutil
from pathlib import Path

import pytest
from support import TINY, train_quickly

import tickercast as tc
from tickercast.folds.fitted_fold import FittedFold
from tickercast.pipeline.predict import predict
from tickercast.pipeline.train import resume_run
from tickercast.runs.run_directory import Run, find_runs

FORMAT_1 = Path(__file__).parent / "format_1" / "arrays"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    directory = tmp_path_factory.mktemp("originals")
    train_quickly(directory / "mlp", *TINY, "model=mlp")
    train_quickly(directory / "linear", *TINY, "model=linear", "split=walk_forward")
    shutil.copytree(FORMAT_1, directory / "format_1")
    return directory


@pytest.fixture
def copy_run(originals, tmp_path):
    return lambda name: shutil.copytree(originals / name, tmp_path / name)


def flip_bit(path, index):
    content = bytearray(path.read_bytes())
    content[index] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("model", "name", "read"),
    [
        ("mlp", "folds/0/weights.safetensors", predict),
        ("mlp", "folds/0/preprocessing.json", predict),
        ("mlp", "folds/0/curves.csv", lambda directory: Run(directory).read_curves()),
        ("linear", "folds/1/model.npz", predict),
        ("linear", "folds/0/fold.json", lambda path: tc.evaluate(path, folder=path / "again")),
        ("linear", "config.yaml", predict),
        ("linear", "panel.parquet", predict),
        ("linear", "forecasts.parquet", lambda directory: Run(directory).forecasts()),
        ("linear", "metrics.json", lambda directory: Run(directory).metrics()),
    ],
)
def test_a_flipped_bit_is_detected(model, name, read, copy_run):
    directory = copy_run(model)
    flip_bit(directory / name, -20)
    for function in (read, tc.load_run):
        with pytest.raises(tc.TickercastError, match=f"damaged \\({name} does not match"):
            function(directory)


def test_a_changed_manifest_is_detected(copy_run):
    path = copy_run("linear") / "manifest.json"
    flip_bit(path, path.read_bytes().index(b'"history": ') + len('"history": '))
    with pytest.raises(tc.TickercastError, match=r"manifest\.json does not match"):
        predict(path.parent)


def test_checkpoints_may_be_deleted_but_weights_may_not(copy_run):
    directory = copy_run("mlp")
    shutil.rmtree(directory / "folds/0/checkpoints")
    assert len(predict(directory).forecasts) == 5
    (directory / "folds/0/weights.safetensors").unlink()
    with pytest.raises(tc.TickercastError, match=r"weights\.safetensors is missing"):
        predict(directory)


def test_resuming_verifies_finished_folds_and_refits_deleted_ones(copy_run):
    directory = copy_run("linear")
    Run(directory).record(status="interrupted")
    flip_bit(directory / "folds/0/model.npz", -20)
    with pytest.raises(tc.TickercastError, match="damaged"):
        resume_run(directory)
    shutil.rmtree(directory / "folds/0")
    resume_run(directory)
    assert tc.load_run(directory).verdict


@pytest.mark.parametrize("name", ["linear", "format_1"])
@pytest.mark.parametrize(
    ("error", "message"),
    [
        (PermissionError(errno.EACCES, "Permission denied"), "Cannot load.*Permission denied"),
        (ModuleNotFoundError("No module named 'talib'"), "Cannot load.*No module named"),
        (TypeError("takes 4 arguments"), "Cannot load.*TypeError: takes 4 arguments"),
        (MemoryError(), "Out of memory"),
    ],
)
def test_other_exceptions_keep_their_own_cause(name, error, message, originals, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(FittedFold, "load", fail)
    with pytest.raises(tc.TickercastError, match=f"^{message}") as raised:
        predict(originals / name)
    assert "damaged" not in str(raised.value)


@pytest.mark.parametrize(
    "name", ["manifest.json", "panel.parquet", "folds/0/fold.json", "folds/0/model.npz"]
)
def test_a_truncated_format_1_file_is_damage(name, copy_run):
    path = copy_run("format_1") / name
    path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(tc.TickercastError, match="damaged"):
        predict(path.parents[name.count("/")])


def test_a_format_1_run_with_an_infinite_setting_resumes_in_format_1(copy_run):
    directory = copy_run("format_1")
    path = directory / "config.yaml"
    assert "max_gb: 4\n" in path.read_text()
    path.write_text(path.read_text().replace("max_gb: 4\n", "max_gb: .inf\n"))
    Run(directory).record(status="interrupted")
    resume_run(directory)
    assert Run.open_finished(directory).manifest["format_version"] == 1


def test_another_programs_manifest_is_not_a_damaged_run(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "web app"}')
    assert find_runs(tmp_path) == []
    with pytest.raises(tc.TickercastError, match="not a run folder"):
        tc.load_run(tmp_path)
