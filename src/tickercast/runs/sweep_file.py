"""A sweep's `sweep.json`, and the arms that its trials form."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tickercast.config.settings import omit_keys
from tickercast.errors import TickercastError
from tickercast.runs.outputs import SWEEP_FILE
from tickercast.runs.run_directory import Run
from tickercast.storage.files import read_json, write_json

SEED_KEY = "seed"
UNSWEPT_ARM, FULL_ARM = "all seeds", "all features"


@dataclass(frozen=True)
class Arm:
    """The trials of a grid that differ only in their seed."""

    name: str  # its swept overrides, as typed
    runs: list[Run]  # finished, one for each seed
    unfinished: list[Run]


def write_sweep_file(
    sweep_directory: Path, arguments: list[str], choices: list[dict[str, Any]], is_search: bool
) -> None:
    content = {"arguments": arguments, "choices": choices, "is_search": is_search}
    write_json(sweep_directory / SWEEP_FILE, content)


def read_arms(sweep_directory: Path, runs: list[Run]) -> list[Arm]:
    """Group `runs` into arms, in the order of the grid. Empty unless the directory holds a grid."""
    path = sweep_directory / SWEEP_FILE
    if not path.is_file():
        return []
    try:
        stored = read_json(path)
        arguments, choices = stored["arguments"], stored["choices"]
        # Earlier versions did not store `is_search`.
        if stored.get("is_search", any(text.startswith("search=") for text in arguments)):
            return []
        names = [_format_arm_name(choice, arguments) for choice in choices]
    except ValueError, KeyError, TypeError, AttributeError:
        raise TickercastError(f"{path} is damaged, so its trials cannot be named.") from None
    by_index = {_get_trial_index(run, sweep_directory): run for run in runs}
    trials: dict[str, list[Run]] = {}
    for index, name in enumerate(names):
        if index in by_index:
            trials.setdefault(name, []).append(by_index[index])
    return [_build_arm(name, arm_runs) for name, arm_runs in trials.items()]


def _get_trial_index(run: Run, sweep_directory: Path) -> int | None:
    """None for a run that is not a trial of this sweep, such as one of a sweep within it."""
    relative = run.folder.relative_to(sweep_directory)
    if any((sweep_directory / parent / SWEEP_FILE).exists() for parent in relative.parents[:-1]):
        return None
    # Earlier versions did not store `trial`.
    return run.manifest.get("trial", int(str(relative)) if str(relative).isdecimal() else None)


def format_trial_name(choice: dict[str, Any], arguments: list[str]) -> str:
    """The overrides in `choice`, spelled as in the sweep's `arguments`."""
    typed_values = dict(text.partition("=")[::2] for text in arguments)
    return " ".join(
        f"{key}={_restore_value(str(value), typed_values.get(key, ''))}"
        for key, value in choice.items()
    )


def _format_arm_name(choice: dict[str, Any], arguments: list[str]) -> str:
    name = format_trial_name(omit_keys(choice, SEED_KEY, f"++{SEED_KEY}"), arguments)
    has_removals = any(text.startswith("ablate=") for text in arguments)
    return name or (FULL_ARM if has_removals else UNSWEPT_ARM)


def _restore_value(value: str, typed_values: str) -> str:
    """Hydra's parser turns 1e-3 into 0.001, and paths were quoted for it."""
    for token in re.split(r"[,()\s]+", typed_values):
        with suppress(ValueError):
            if not token.isdigit() and str(float(token)) == value:
                return token
    return re.sub(r"^'([\w./-]+)'$", r"\1", value)


def _build_arm(name: str, runs: list[Run]) -> Arm:
    finished = {run.config.get(SEED_KEY): run for run in runs if run.status == "finished"}
    return Arm(name, list(finished.values()), [run for run in runs if run.status != "finished"])
