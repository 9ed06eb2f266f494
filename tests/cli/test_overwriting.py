"""A command replaces only its own earlier output of the same kind."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import TINY, train_quickly, write_prices

import tickercast as tc
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.runs.run_directory import Run

LINEAR = (*TINY, "model=linear")
COMMANDS = {
    "train": ("train", *LINEAR, "hydra.run.dir=out"),
    "sweep": ("train", "-m", *LINEAR, "hydra.sweep.dir=out"),
    "evaluate": ("evaluate", "run=runs/0", "hydra.run.dir=out"),
    "leaderboard": ("evaluate", "run=runs", "hydra.run.dir=out"),
    "analyze": ("analyze", *TINY, "hydra.run.dir=out"),
    "predict": ("predict", "run=runs/0", "hydra.run.dir=out"),
    "multirun": ("analyze", "-m", *TINY, "hydra.sweep.dir=out"),
}


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    return train_quickly(tmp_path_factory.mktemp("run"), *LINEAR).folder


@pytest.fixture(autouse=True)
def copy_run(trained_run, tmp_path):
    shutil.copytree(trained_run, tmp_path / "runs/0")


def read_files(directory="."):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("train", name) for name in ("config.yaml", "report.html", "manifest.json")),
        *(("train", name) for name in ("panel.parquet", "folds/0/a.csv", "wandb/run/log")),
        *(("sweep", name) for name in ("report.html", "leaderboard.csv", "sweep.json")),
        *(("evaluate", name) for name in ("metrics.json", "forecasts.parquet")),
        ("leaderboard", "leaderboard.tex"),
        ("analyze", "report.html"),
        ("analyze", "data_notes.json"),
        ("predict", "forecasts.csv"),
        ("multirun", "multirun.yaml"),
    ],
)
def test_a_users_file_in_the_output_directory_is_kept(command, name, cli):
    path = Path("out", name)
    path.parent.mkdir(parents=True)
    path.write_text('{"name": "mine"}')
    before = read_files()
    assert name.partition("/")[0] in cli(*COMMANDS[command], expect=2).err
    assert read_files() == before


def test_the_python_api_keeps_a_users_file(cli):
    Path("report.html").write_text("mine")
    with pytest.raises(tc.TickercastError, match="Refusing to overwrite report"):
        tc.train(*LINEAR, folder=".")
    with pytest.raises(tc.TickercastError, match="Refusing to overwrite report"):
        tc.evaluate("runs/0", folder=".")
    assert Path("report.html").read_text() == "mine"


@pytest.mark.parametrize("command", ["evaluate", "leaderboard", "analyze"])
def test_output_is_replaced_only_by_its_own_kind(command, cli):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    cli(*COMMANDS[command])
    cli(*COMMANDS[command])
    before = read_files()
    for other in {"train", "sweep", "evaluate", "leaderboard", "analyze"} - {command}:
        assert "never overwritten" in cli(*COMMANDS[other], expect=2).err
    assert read_files() == before
    Path("out/report.html").write_text("mine")
    assert "report.html" in cli(*COMMANDS[command], expect=2).err


def test_a_failed_run_is_replaced_but_not_a_finished_one_without_folds(cli):
    cli(*COMMANDS["train"], "target.horizon=0", expect=2)
    cli(*COMMANDS["train"], "report=false")
    shutil.rmtree("out/folds")
    assert "never overwritten" in cli(*COMMANDS["train"], expect=2).err


def test_resuming_keeps_a_users_file(cli):
    Run("runs/0").record(status="interrupted")
    Path("runs/0/report.html").write_text("mine")
    assert "report.html" in cli("train", "resume=runs/0", expect=2).err


def test_a_new_sweep_does_not_take_an_existing_run_for_a_trial(cli):
    before = read_files("runs/0")
    sweep = ("train", "-m", *TINY, "model=knn", "hydra.sweep.dir=runs")
    assert "not a trial of this sweep" in cli(*sweep, expect=2).err
    assert read_files("runs/0") == before
    assert not Path("runs/sweep.json").exists()


@pytest.mark.parametrize("command", ["train", "sweep"])
def test_the_data_directory_cannot_become_a_run_or_sweep(command, cli):
    Path("out").mkdir()
    write_prices(generate_synthetic_panel(1, 300).frame, "out/AAA.csv")
    before = read_files()
    assert "data.path=out itself" in cli(*COMMANDS[command], "data.path=out", expect=2).err
    assert read_files() == before


def test_an_existing_empty_directory_is_not_removed(cli):
    Path("out").mkdir()
    cli(*COMMANDS["predict"], "out=next.csv")
    assert Path("out").is_dir()


@pytest.mark.parametrize(
    "out",
    [
        *("AAA.csv", "link.csv", "directory.csv", "copy.parquet", "annotated.csv", "log.csv"),
        *("runs/0/forecasts.parquet", "runs/0/metrics.json", "runs/0/folds/0/fold.json"),
        "manifest.json",
    ],
)
def test_predict_refuses_to_replace_any_other_file(out, cli):
    write_prices(generate_synthetic_panel(1, 50).frame, "AAA.csv")
    Path("link.csv").symlink_to("AAA.csv")
    Path("directory.csv").mkdir()
    shutil.copy("runs/0/forecasts.parquet", "copy.parquet")
    forecasts = tc.predict("runs/0")
    forecasts.assign(bought=True).to_csv("annotated.csv", index=False)
    pd.concat([forecasts, forecasts]).to_csv("log.csv", index=False)
    before = read_files()
    assert "Refusing to" in cli("predict", "run=runs/0", f"out={out}", expect=2).err
    assert read_files() == before


@pytest.mark.parametrize("suffix", [".csv", ".json", ".parquet"])
def test_predict_replaces_an_empty_file_and_its_own_output(suffix, cli):
    path, link = Path(f"next{suffix}"), Path(f"link{suffix}")
    path.touch()
    link.symlink_to(path)
    cli("predict", "run=runs/0", f"out={path}", "data.end=2024-12-20")
    earlier = path.read_bytes()
    cli("predict", "run=runs/0", f"out={link}")
    assert earlier and path.read_bytes() != earlier
