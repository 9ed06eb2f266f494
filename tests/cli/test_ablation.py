"""Removing features, and sweeps that do so. The tutorial's test runs a whole ablation."""

import json
from pathlib import Path

import pytest
import yaml
from support import TINY, assert_same_forecasts, compose_settings, train_quickly

import tickercast as tc
from tickercast.cli.leave_one_out import list_removals
from tickercast.config.composing import compose_config
from tickercast.runs.run_directory import Run

SWEEP = Path("sweep")
LINEAR = (*TINY, "model=linear", "backtest=none")


@pytest.fixture
def run_sweep(cli, trial_limit):
    trial_limit["count"] = 99

    def run(*overrides, expect=0):
        return cli("train", "-m", *LINEAR, f"hydra.sweep.dir={SWEEP}", *overrides, expect=expect)

    return run


def list_inputs(run_directory):
    return json.loads((run_directory / "folds/0/fold.json").read_text())["feature_names"]


def test_arms_that_resolve_to_the_same_run_are_reported(run_sweep):
    result = run_sweep("data.batches.noise=1,1.0", "hydra.sweep.subdir=trials/${hydra.job.num}")
    assert "trial 1 (data.batches.noise=1.0) resolves to the same settings as trial 0" in result.err
    assert "noise=1.0 gave the same forecasts as data.batches.noise=1," in result.out


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["ablate=[actvity]"], "Did you mean 'activity'"),
        (["ablate=everything"], "ablate=everything is not valid"),
        (["ablate=features", "features=none"], "nothing to remove"),
        (["ablate=features", "search=grid", "model.lags=1,2"], "Leave out search="),
    ],
)
def test_a_bad_ablate_is_refused_before_any_trial(overrides, message, run_sweep):
    assert message in run_sweep(*overrides, expect=2).err
    assert not SWEEP.exists()


def test_ablate_removes_each_feature_or_each_listed_group():
    def list_keys(override):
        removals = list_removals(compose_settings(override))
        return [[key.removeprefix("features.columns.") for key in each] for each in removals]

    assert list_keys("ablate=features") == [[], ["moves"], ["ranges"], ["activity"]]
    assert list_keys("ablate=[moves,[ranges,activity]]") == [[], ["moves"], ["ranges", "activity"]]


def test_ablate_needs_a_sweep(cli):
    assert "Add -m" in cli("train", "ablate=features", expect=2).err


def test_a_users_ablation_file_is_kept(run_sweep):
    SWEEP.mkdir()
    (SWEEP / "ablation.tex").write_text("mine")
    assert "ablation.tex" in run_sweep(expect=2).err


def test_null_removes_a_feature_within_another_and_in_every_command():
    overrides = ["features=cross_section", "features.columns.ranks.of.activity=null"]
    for command in ("train", "analyze", "check"):
        settings = compose_config(command, [*overrides, "features.columns.moves=null"]).settings
        columns = settings["features"]["columns"]
        assert list(columns["ranks"]["of"]) == ["returns", "ranges"]
        assert "moves" not in columns
        assert "activity" in columns


def test_a_stored_null_keeps_its_feature_and_a_typed_one_removes_it(tmp_path):
    stored = train_quickly(tmp_path / "old", *LINEAR)
    config_path = stored.folder / "config.yaml"
    config = yaml.safe_load(config_path.read_text())
    config["features"]["columns"]["activity"] = None  # as earlier versions stored it
    config_path.write_text(yaml.safe_dump(config, sort_keys=False))
    Run(stored.folder).record_checksums("config.yaml", [config_path])
    retrain = f"retrain={stored.folder}"
    assert_same_forecasts(train_quickly(tmp_path / "a", retrain).forecasts, stored.forecasts)
    assert_same_forecasts(tc.predict(stored, "data.end=2024-12-20"), stored.forecasts)
    removed = train_quickly(tmp_path / "c", retrain, "features.columns.activity=null")
    assert "activity" not in list_inputs(removed.folder)
    with pytest.raises(tc.TickercastError, match="removes nothing"):
        train_quickly(tmp_path / "d", retrain, "features.columns.actvity=null")
