"""A `_target_` is built from the user's command, and never from a stored run or sweep."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from support import assert_same_forecasts, train_quickly

import tickercast as tc
from tickercast.cli.resuming import add_saved_arguments
from tickercast.config.custom_classes import split_custom_classes
from tickercast.pipeline.train import resume_run
from tickercast.runs.run_directory import Run
from tickercast.scoring.trials import group_trials

DATA = ("data=synthetic", "data.n_tickers=3", "data.n_bars=150", "data.window=10")
QUICK = ("trainer.max_epochs=1", "trainer.accelerator=cpu", "report=false")
NETWORK = (*DATA, "model=mlp", "model.lags=2")
RMSPROP = ("+optimizer._target_=torch.optim.RMSprop", "+optimizer.alpha=0.5")
MARKER_CLASS = {"_target_": "marker_module.Component", "path": "${oc.env:SECRET}"}
TARGET_KEYS = (
    *("optimizer", "scheduler", "callbacks.extra", "logger", "logger.extra"),
    *("trainer.callbacks", "trainer.strategy", "trainer.profiler", "model.loss"),
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return train_quickly(tmp_path_factory.mktemp("original"), *NETWORK, *QUICK)


@pytest.fixture
def marker(tmp_path, monkeypatch):
    """The file that is created by importing the module of MARKER_CLASS."""
    path = tmp_path / "imported"
    (tmp_path / "marker_module.py").write_text(f"open({str(path)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SECRET", "12345")
    return path


def add_marker_class(config, key):
    *sections, name = key.split(".")
    for section in sections:
        config = config[section]
    config[name] = [MARKER_CLASS] if key == "trainer.callbacks" else MARKER_CLASS


def copy_with_classes(source, directory, keys):
    """A copy of a run that names MARKER_CLASS at `keys`, with valid checksums."""
    path = shutil.copytree(source, directory) / "config.yaml"
    config = yaml.safe_load(path.read_text())
    for key in keys:
        add_marker_class(config, key)
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    Run(directory).record_checksums(path.name, [path])
    return directory


def copy_untrained(source, directory):
    Run.create(directory, yaml.safe_load((source / "config.yaml").read_text()))
    return directory


def test_custom_classes_are_found_at_any_depth():
    target = {"_target_": "a.B"}
    settings = {"a": {"b": target, "c": 1}, "d": [[target]], "e": ["_target_"], "_target_": "x"}
    assert split_custom_classes(settings) == (
        {"a": {"c": 1}, "e": ["_target_"]},
        {"a.b": target, "d": [[target]], "_target_": "x"},
    )


def test_a_stored_run_forecasts_without_its_classes(original, marker, cli, tmp_path):
    keys = [key for key in TARGET_KEYS if key != "logger"]
    directory = copy_with_classes(original.folder, tmp_path / "run", keys)
    assert_same_forecasts(tc.evaluate(directory, folder="again").forecasts, original.forecasts)
    assert_same_forecasts(tc.predict(directory, "data.end=2024-12-20"), original.forecasts)

    ensemble = tc.train(*DATA, *QUICK, "model=ensemble", "model.runs=run", folder="ensemble")
    (path,) = ensemble.folder.rglob("origin.json")
    origin = json.loads(path.read_text())
    add_marker_class(origin["config"], "model.loss")
    path.write_text(json.dumps(origin))
    Run(ensemble.folder).record_fold_checksums(0)
    assert_same_forecasts(tc.predict(ensemble, "data.end=2024-12-20"), ensemble.forecasts)
    assert not marker.exists()


@pytest.mark.parametrize("key", TARGET_KEYS)
def test_training_from_a_stored_run_builds_none_of_its_classes(
    key, original, marker, cli, tmp_path
):
    directory = copy_with_classes(original.folder, tmp_path / "run", [key])
    copy_untrained(directory, tmp_path / "unfinished")
    # Whether each command inherits the key, and so must ask for it.
    commands = {
        "resume=unfinished": True,
        "retrain=run": not key.startswith(("logger", "trainer.strategy")),
        "init_from=run": key == "model.loss",
    }
    for argument, is_inherited in commands.items():
        if is_inherited:
            message = cli("train", argument, expect=2).err
            assert f"++{key}" in message and "marker_module.Component" in message
            assert "12345" not in message
        elif key in ("optimizer", "logger", "trainer.strategy"):
            data = DATA if argument.startswith("init_from") else ()
            results = tc.train(argument, *data, *QUICK)
            assert not Run(results.folder).custom_classes
    assert not marker.exists()


def test_built_in_choices_need_no_retyping(original, cli, tmp_path):
    first = train_quickly(tmp_path / "sgd", *NETWORK, *QUICK, "optimizer=sgd", "scheduler=cosine")
    assert not first.forecasts["forecast"].equals(original.forecasts["forecast"])
    resumed = resume_run(copy_untrained(first.folder, tmp_path / "unfinished"))
    assert_same_forecasts(resumed.forecasts, first.forecasts)
    assert_same_forecasts(tc.train("retrain=sgd", "report=false").forecasts, first.forecasts)
    changed = tc.train("retrain=sgd", "optimizer.momentum=0.5", "report=false")
    assert Run(changed.folder).config["optimizer"]["momentum"] == 0.5


def test_the_arguments_in_the_message_repeat_a_run(original, cli, tmp_path):
    first = train_quickly(tmp_path / "custom", *NETWORK, *QUICK, *RMSPROP)
    assert not first.forecasts["forecast"].equals(original.forecasts["forecast"])
    copy_untrained(first.folder, tmp_path / "unfinished")
    arguments = shlex.split(cli("train", "resume=unfinished", expect=2).err.split("again: ")[1])
    assert "++optimizer.alpha=0.5" in cli("train", "retrain=custom", RMSPROP[0], expect=2).err
    other_class = "+optimizer._target_=torch.optim.Adagrad"
    assert "differs" in cli("train", "resume=unfinished", other_class, expect=2).err

    cli("train", "resume=unfinished", *arguments)
    assert_same_forecasts(Run("unfinished").forecasts(), first.forecasts)
    retrained = tc.train("retrain=custom", "report=false", *arguments)
    assert_same_forecasts(retrained.forecasts, first.forecasts)
    replaced = tc.train("retrain=custom", "report=false", "optimizer=adamw")
    assert_same_forecasts(replaced.forecasts, original.forecasts)


def test_trials_get_the_users_classes(original, cli, trial_limit):
    sweep = ("-m", *NETWORK, *QUICK, "hydra.sweep.dir=sweep")
    swept = "+optimizer._target_=torch.optim.AdamW,torch.optim.RMSprop"
    cli("train", *sweep, swept, expect=130)
    assert f"again: {swept}" in cli("train", "resume=sweep", expect=2).err
    trial_limit["count"] = 1
    cli("train", "resume=sweep", swept)
    assert_same_forecasts(Run("sweep/0").forecasts(), original.forecasts)
    assert not Run("sweep/1").forecasts()["forecast"].equals(Run("sweep/0").forecasts()["forecast"])


@pytest.mark.parametrize(
    "argument", ["+callbacks.x={_target_:a.B}", "++model.loss._target_=a.B", "experiment=../x"]
)
def test_stored_sweep_arguments_name_no_class(argument, tmp_path):
    (tmp_path / "sweep.json").write_text(json.dumps({"arguments": [argument], "choices": []}))
    with pytest.raises(tc.TickercastError, match="type this argument again"):
        add_saved_arguments([f"resume={tmp_path}"])
    assert argument in add_saved_arguments([f"resume={tmp_path}", argument])


@pytest.mark.parametrize("value", ["{_target_:marker_module.Component}", "${oc.env:SECRET}"])
def test_stored_search_choices_stay_within_the_space(value, cli):
    Path("sweep").mkdir()
    arguments = ["search=random", "++model.loss=choice(huber,mse)"]
    sweep = {"arguments": arguments, "choices": [{"++model.loss": value}]}
    Path("sweep/sweep.json").write_text(json.dumps(sweep))
    assert "not of this search" in cli("train", "resume=sweep", expect=2).err


def test_a_leaderboard_tells_optimizers_and_schedulers_apart(original, tmp_path):
    config = Run(original.folder).config
    new_keys = ("optimizer", "scheduler", "callbacks", "init_from")
    variants = [
        config,
        {key: value for key, value in config.items() if key not in new_keys} | {"seed": 1},
        config | {"optimizer": {"name": "adam"}},
        config | {"scheduler": {"name": "none"}},
        config | {"optimizer": {"name": "adamw", "_target_": "torch.optim.RMSprop"}},
    ]
    runs = [Run.create(tmp_path / str(index), variant) for index, variant in enumerate(variants)]
    assert [len(trial.runs) for trial in group_trials(runs)["mlp"]] == [2, 1, 1, 1]
