"""What `resume=DIR` takes from the directory, which is untrusted, and what from the user."""

from typing import Any

from omegaconf import DictConfig, OmegaConf

from tickercast.cli.launch import MULTIRUN_FLAGS, get_path_argument, is_sweep
from tickercast.config.composing import (
    OUTPUT_DIRECTORY_KEYS,
    PATH_KEYS,
    get_override_key,
    quote_override,
    resolve_config,
)
from tickercast.config.custom_classes import TARGET_KEY
from tickercast.config.settings import DEVICE_KEYS, Settings, flatten_settings, is_under
from tickercast.errors import TickercastError
from tickercast.runs.outputs import SWEEP_FILE
from tickercast.storage.files import read_json

STAY_OFFLINE = "++logger.offline=true"
EXPERIMENT_SECTIONS = ("features", "model", "split", "target")
# These do not change what a run learns, so resuming may change them.
RUNTIME_KEYS = (
    *("hydra", "logger", "parallel", "plugins", "resume", "search.trials"),
    *(f"trainer.{key}" for key in DEVICE_KEYS),
)


def can_import_code(argument: str) -> bool:
    """True for flags, plugins, Hydra's keys, a `_target_`, and a config file named by its path."""
    key, value = get_override_key(argument), argument.partition("=")[2]
    may_be_group = "." not in key.partition("@")[0] and key not in PATH_KEYS
    return (
        argument.startswith("-")
        or TARGET_KEY in argument
        or any(name in key for name in ("hydra", "plugins"))
        or (may_be_group and any(separator in value for separator in "/\\"))
    )


def add_saved_arguments(arguments: list[str]) -> list[str]:
    """The arguments, completed from the sweep that `resume=` names, if it names one."""
    overrides = {get_override_key(text): text for text in arguments if "=" in text}
    directory = get_path_argument(arguments, "resume")
    if directory is None:
        return arguments
    for key in OUTPUT_DIRECTORY_KEYS:
        if get_path_argument(arguments, key) not in (None, directory):
            raise TickercastError(f"resume= continues in {directory}. Omit {overrides[key]}.")
    sweep_file = directory / SWEEP_FILE
    if not sweep_file.exists():
        if not is_sweep(arguments):
            return arguments
        if not directory.is_dir():
            raise TickercastError(f"resume={directory} is not the directory of a sweep.")
        return [*arguments, f"hydra.sweep.dir={directory}"]  # it was killed before its first trial
    try:
        saved = {
            get_override_key(text): text
            for text in read_json(sweep_file)["arguments"]
            if get_override_key(text) != "resume" and text != STAY_OFFLINE
        }
    except ValueError, KeyError, TypeError, AttributeError:
        raise TickercastError(f"{sweep_file} is damaged. Start the sweep again.") from None
    for key, text in overrides.items():
        if not key.startswith(RUNTIME_KEYS) and saved.get(key) != quote_override(
            text, is_sweep=True
        ):
            raise TickercastError(
                f"{text} is not among the arguments of the sweep in {directory}: "
                f"{' '.join(saved.values())}. Give resume= alone, or start a new sweep."
            )
    for key, text in saved.items():
        # Hydra would read the environment for ${...}.
        if key not in overrides and (can_import_code(text) or "$" in text):
            raise TickercastError(f"To resume this sweep, type this argument again: {text}")
    flags = [text for text in arguments if "=" not in text and text not in MULTIRUN_FLAGS]
    if "logger" not in overrides and any("wandb" in saved[k] for k in saved if "logger" in k):
        print("W&B stays offline in a resumed sweep unless logger=wandb is typed again.")
        saved[get_override_key(STAY_OFFLINE)] = STAY_OFFLINE
    merged = saved | overrides | {"hydra.sweep.dir": f"hydra.sweep.dir={directory}"}
    return ["-m", *flags, *merged.values()]


def check_same_settings(stored_values: Settings, settings: Settings, arguments: list[str]) -> None:
    """Refuse an argument that resuming would ignore. `stored_values` are by dotted key."""
    values = flatten_settings(settings)
    differing = [
        key for key in {*stored_values, *values} if stored_values.get(key) != values.get(key)
    ]
    for text in arguments:
        key = get_override_key(text).rpartition("@")[2]
        compared_keys = EXPERIMENT_SECTIONS if key == "experiment" else [key]
        if not key.startswith(RUNTIME_KEYS) and any(is_under(k, compared_keys) for k in differing):
            raise TickercastError(
                f"{text} differs from the run's own settings. Give resume= alone, or train again."
            )


def get_runtime_overrides(config: DictConfig, arguments: list[str]) -> dict[str, Any]:
    """The devices and logger that `arguments` give to a resumed run."""
    changes = OmegaConf.create({"trainer": {}, "logger": {}})
    for text in arguments if config.resume else []:
        key = get_override_key(text)
        if key.startswith(("trainer.", "logger")) and key.startswith(RUNTIME_KEYS):
            OmegaConf.update(changes, key, OmegaConf.select(config, key))
    sections = resolve_config(changes)
    sections["logger"] = {
        key: value for key, value in sections["logger"].items() if value is not None
    }
    if config.resume:  # a stored config alone must not cause an upload
        sections["logger"].setdefault("offline", True)
    return sections
