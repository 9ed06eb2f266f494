"""Sections that name a class by `_target_`. Only the user's own config may supply them."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tickercast.config.settings import Settings, apply_overrides, flatten_settings, is_under
from tickercast.errors import TickercastError

TARGET_KEY = "_target_"


def split_custom_classes(settings: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    """`settings` without any value that holds a `_target_`, and those values by dotted key."""
    remaining: dict[str, Any] = {}
    custom_classes: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and TARGET_KEY not in value:
            remaining[key], nested = split_custom_classes(value)
            custom_classes |= {f"{key}.{name}": section for name, section in nested.items()}
        elif _contains_target({key: value}):
            custom_classes[key] = value
        else:
            remaining[key] = value
    return remaining, custom_classes


def add_custom_classes(changes: Settings, user_settings: Settings) -> dict[str, Any]:
    """A copy of `changes` with the custom classes in `user_settings`."""
    return apply_overrides(changes, split_custom_classes(user_settings)[1])


def check_retyped(
    run_directory: Path, stored: Settings, supplied: Settings, overridden_keys: Iterable[str]
) -> None:
    """Raise TickercastError unless each custom class of a run is `supplied` again, or replaced.

    `stored` and `supplied` are by dotted key. Nothing under `overridden_keys` is required.
    """
    supplied_values, overridden_keys = flatten_settings(supplied), list(overridden_keys)
    missing = []
    for key, section in stored.items():
        stored_values, class_key = flatten_settings({key: section}), f"{key}.{TARGET_KEY}"
        if supplied_values.get(class_key) not in (None, stored_values.get(class_key)):
            continue  # replaced by another class
        missing += [
            f"++{name}={_format_value(value)}"
            for name, value in stored_values.items()
            if supplied_values.get(name) != value and not is_under(name, overridden_keys)
        ]
    if missing:
        raise TickercastError(
            f"The run {run_directory} names a class by _target_, and a run never imports code by "
            f"itself. If you trust it, type this again: {shlex.join(missing)}"
        )


def _contains_target(value: Any) -> bool:
    if isinstance(value, Mapping):
        return TARGET_KEY in value or _contains_target(list(value.values()))
    return isinstance(value, list | tuple) and any(map(_contains_target, value))


def _format_value(value: Any) -> str:
    """`value` in Hydra's override grammar."""
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{key}:{_format_value(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_format_value, value))}]"
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z_/][\w./-]*", value):
        return value
    return json.dumps(value, default=str, ensure_ascii=False)
