"""Lightning's callbacks, loggers and profiler, from the config sections that choose them."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from lightning import Callback
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint, RichModelSummary
from lightning.pytorch.loggers import Logger, TensorBoardLogger
from lightning.pytorch.profilers import Profiler

from tickercast.config.settings import Settings, build_from_settings, check_setting, omit_keys
from tickercast.errors import TickercastError, make_missing_extra_error, make_unknown_error
from tickercast.modules.instantiation import (
    bind_defaults,
    call_factory,
    has_target,
    resolve_target,
)
from tickercast.training.logger_config import parse_logger_section

LOG_DIRECTORY = "logs"


# Stored runs name the built-in components, so these take no path from the config.
def _build_lr_monitor(
    directory: Path, logging_interval: Literal["epoch", "step"] = "epoch"
) -> Callback:
    return LearningRateMonitor(logging_interval)


def _build_model_summary(directory: Path, max_depth: int = 3) -> Callback:
    return RichModelSummary(max_depth)


def _build_best_checkpoint(directory: Path) -> Callback:
    return ModelCheckpoint(
        directory / "checkpoints", "best", monitor="val_loss", enable_version_counter=False
    )


def _build_tensorboard(directory: Path) -> Logger:
    if find_spec("tensorboard") is None:
        raise make_missing_extra_error("logger=tensorboard", "tensorboard")
    return TensorBoardLogger(
        directory / LOG_DIRECTORY, "tensorboard", version="", default_hp_metric=False
    )


CALLBACKS: dict[str, Callable[..., Any]] = {
    "lr_monitor": _build_lr_monitor,
    "model_summary": _build_model_summary,
    "best_checkpoint": _build_best_checkpoint,
}
LOGGERS: dict[str, Callable[..., Any]] = {"tensorboard": _build_tensorboard}


def build_callbacks(section: Settings, trainer: Settings, directory: Path) -> list[Callback]:
    """Those of the `callbacks` section and of `trainer.callbacks`, writing below `directory`."""
    entries = _list_entries("callbacks", section)
    entries |= _list_entries("trainer.callbacks", trainer.get("callbacks"))
    return [_build_entry(*entry, Callback, CALLBACKS, directory) for entry in entries.items()]


def build_loggers(section: Settings, trainer: Settings, directory: Path) -> list[Logger]:
    """Those of the `logger` section and of `trainer.logger`, writing below `directory`."""
    _, entries = parse_logger_section(section)
    if trainer.get("logger") is False and entries:
        raise TickercastError(f"trainer.logger=false disables {min(entries)}. Omit one of them.")
    if not isinstance(trainer.get("logger"), bool):
        entries |= _list_entries("trainer.logger", trainer.get("logger"))
    return [_build_entry(*entry, Logger, LOGGERS, directory) for entry in entries.items()]


def build_profiler(trainer: Settings) -> Profiler | str | None:
    key, value = "trainer.profiler", trainer.get("profiler")
    if isinstance(value, Mapping) and has_target(value):
        return call_factory(key, resolve_target(key, value), Profiler)
    return check_setting(Literal["simple", "advanced", "pytorch"] | None, key, value)


def _list_entries(key: str, value: Any) -> dict[str, Any]:
    """By config key: `value` if it is one component, else the non-null items of it."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    if has_target(value) or not isinstance(value, Mapping | None):
        return {key: value}
    return {f"{key}.{name}": item for name, item in (value or {}).items() if item is not None}


def _build_entry(
    key: str, entry: Any, expected_type: type, builders: Settings, directory: Path
) -> Any:
    if has_target(entry):
        # A resumed run has logger.offline whatever its logger, so that nothing is uploaded.
        defaults = {"offline": entry["offline"]} if key == "logger" and "offline" in entry else {}
        factory: partial[Any] = resolve_target(key, omit_keys(entry, *defaults))
        factory = bind_defaults(factory, save_dir=str(directory / LOG_DIRECTORY), **defaults)
        return call_factory(key, factory, expected_type)
    if not isinstance(entry, Mapping) or "name" not in entry:
        raise TickercastError(
            f"{key} names no {expected_type.__name__}. Add +{key}._target_=CLASS."
        )
    name = check_setting(str, f"{key}.name", entry["name"])
    if name not in builders:
        raise make_unknown_error(f"{key}.name", name, builders)
    return build_from_settings(builders[name], key, omit_keys(entry, "name"), directory)
