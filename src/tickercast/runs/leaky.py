"""The output of `protocol=as_published`. It has no manifest and no model, so it is not a run."""

from collections.abc import Iterable
from pathlib import Path

from tickercast.errors import TickercastError
from tickercast.runs.outputs import (
    LEAKY_MARKER,
    OutputKind,
    check_output_directory,
    get_output_kind,
    is_recognised,
)
from tickercast.storage.files import write_json

LEAKY_WARNING = (
    "These results are leaky: protocol=as_published repeats the flaws of a study's own protocol. "
    "They show what that protocol scores, and say nothing about future prices."
)


def check_new_leaky_directory(directory: Path) -> None:
    """Raise TickercastError if writing leaky output into `directory` would replace anything."""
    if get_output_kind(directory) is OutputKind.LEAKY:
        raise TickercastError(
            f"{directory} already holds {OutputKind.LEAKY}, which is never overwritten. "
            "Choose another directory."
        )
    check_output_directory(directory, OutputKind.LEAKY)


def write_leaky_marker(directory: Path, overrides: Iterable[str]) -> None:
    check_new_leaky_directory(directory)  # another process may have written there since the start
    marker = {"leaky": True, "warning": LEAKY_WARNING, "overrides": list(overrides)}
    write_json(directory / LEAKY_MARKER, marker)


def find_leaky_directories(directory: Path, pattern: str = "**") -> list[Path]:
    """The directories of leaky output that match the glob `pattern` within `directory`."""
    markers = directory.glob(f"{pattern}/{LEAKY_MARKER}")
    return sorted(path.parent for path in markers if is_recognised(path))


def check_not_leaky(directory: Path) -> None:
    """Raise TickercastError if `directory`, or a directory in it, holds leaky output."""
    if leaky := find_leaky_directories(directory, ".") or find_leaky_directories(directory, "*"):
        raise TickercastError(
            f"{leaky[0]} is not a run: it comes from protocol=as_published, which is leaky. Such "
            "output cannot predict, be evaluated, resumed or trained from, or join a leaderboard, "
            "ablation or ensemble. Train the experiment without protocol=."
        )
