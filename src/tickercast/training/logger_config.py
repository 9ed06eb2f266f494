"""The config's `logger` section, into which every chosen logger's YAML is merged.

W&B's keys are at its top level. Each other logger is a subsection, or a top-level `_target_`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from pydantic import PositiveFloat

from tickercast.config.settings import Settings, build_from_settings, omit_keys
from tickercast.errors import TickercastError
from tickercast.modules.instantiation import has_target


@dataclass(frozen=True)
class LoggerOptions:
    """The keys of conf/logger/wandb.yaml."""

    name: Literal["csv", "wandb"] = "csv"
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    offline: bool = False
    log_model: bool = False
    timeout: PositiveFloat = 30.0
    overrides: tuple[str, ...] = ()  # that name and tag the run; by default, those typed


def parse_logger_section(section: Settings) -> tuple[LoggerOptions, dict[str, Any]]:
    """The options of the W&B tracker, and the sections of Lightning's loggers by config key."""
    loggers = {
        key: value
        for key, value in section.items()
        if has_target(value) or (key == "tensorboard" and isinstance(value, Mapping | None))
    }
    top_level = omit_keys(section, *loggers)
    loggers = {f"logger.{key}": value for key, value in loggers.items() if value is not None}
    uses_wandb = section.get("name") == "wandb"
    if has_target(section):
        tracker_keys = [field.name for field in fields(LoggerOptions)] if uses_wandb else ["name"]
        loggers["logger"] = omit_keys(top_level, *tracker_keys)
        top_level = omit_keys(top_level, *loggers["logger"])
    options = build_from_settings(LoggerOptions, "logger", top_level)
    # A resumed run always has `offline`, and keeps its stored W&B keys under another logger.
    if not uses_wandb and "offline" not in top_level and (unused := omit_keys(top_level, "name")):
        raise TickercastError(f"logger.{min(unused)} is used only by logger=wandb.")
    return options, loggers
