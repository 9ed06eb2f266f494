"""A sweep's stored data: one snapshot for each distinct `data` section."""

import hashlib
import json
from pathlib import Path

from filelock import FileLock

from tickercast.config.keys import MODEL_INPUT_KEYS
from tickercast.config.settings import Settings, omit_keys
from tickercast.errors import TickercastError, find_resource_error, format_exception_line
from tickercast.folds.dataset import load_data
from tickercast.market.panel import Panel
from tickercast.market.storage import read_panel, write_panel
from tickercast.runs.load_errors import is_parse_error
from tickercast.runs.run_directory import Run


def create_snapshot(sweep_directory: Path, data: Settings) -> Path:
    """Read the source of `data` and store it, unless the sweep has stored it already."""
    path = _get_snapshot_path(sweep_directory, data)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write_panel(load_data(data), path)
    return path


def load_snapshot(sweep_directory: Path, data: Settings) -> tuple[Panel, Path]:
    path = create_snapshot(sweep_directory, data)
    try:
        return read_panel(path), path
    except Exception as error:
        if find_resource_error(error) or not is_parse_error(error):
            raise
        raise TickercastError(
            f"The sweep's data in {path} is damaged ({format_exception_line(error)}). "
            "Restore it from a copy, or start the sweep again."
        ) from error


def adopt_snapshot(sweep_directory: Path, data: Settings, trial: Run) -> bool:
    """Restore a missing snapshot from the data that `trial` stored. Return whether it exists."""
    path = _get_snapshot_path(sweep_directory, data)
    if not path.exists() and "data" in trial.manifest:
        panel = trial.panel()
        try:
            path.hardlink_to(trial.folder / "panel.parquet")
        except OSError:
            write_panel(panel, path)
    return path.exists()


def _get_snapshot_path(sweep_directory: Path, data: Settings) -> Path:
    text = json.dumps(omit_keys(data, *MODEL_INPUT_KEYS), sort_keys=True)
    return sweep_directory / f".data-{hashlib.sha256(text.encode()).hexdigest()[:16]}.parquet"
