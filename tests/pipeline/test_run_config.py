import re
from pathlib import Path

import hydra
import pytest
from support import compose_settings

from tickercast.cli.help import format_help
from tickercast.config.composing import compose_config
from tickercast.config.keys import COMMAND_KEYS, LAUNCH_KEYS
from tickercast.config.settings import omit_keys
from tickercast.folds.run_config import RunConfig

CONF = Path(__file__).parents[2] / "conf"


def test_the_typed_config_loses_no_key():
    settings = compose_settings("experiment=best_bands", "optimizer=sgd", "logger=wandb")
    assert RunConfig.from_dict(settings).to_dict() == omit_keys(settings, *LAUNCH_KEYS)


@pytest.mark.parametrize("command", COMMAND_KEYS)
def test_a_command_accepts_exactly_the_keys_of_its_yaml(command):
    overrides = ["run=a"] if "run" in COMMAND_KEYS[command] else []
    assert set(compose_config(command, overrides).settings) == set(COMMAND_KEYS[command]) - {
        "protocol",
        "search",
    }


def test_the_callers_hydra_still_composes(tmp_path):
    (tmp_path / "own.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert compose_settings()["model"]["name"] == "gru"
        assert hydra.compose("own").answer == 42


def test_the_configs_avoid_what_hydra_1_4_refuses():
    slash_in_choice, mode = r"- [\w /@.]+: \S*/", r" mode:"
    assert "- experiment: none" in (CONF / "train.yaml").read_text()  # it is interpolated
    for path in CONF.rglob("*.yaml"):
        text = re.sub("#.*", "", path.read_text())
        assert not re.search(f"{slash_in_choice}|{mode}", text), path


def test_help_lists_the_training_groups():
    text = format_help("train")
    for choice in ("adam, adamw, sgd", "one_cycle", "lr_monitor", "tensorboard", "init_from="):
        assert choice in text
    assert "_cnnpred" not in text
