"""All diagnostics of the data, as one list."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from tickercast.datamodules.examples import find_forecastable_rows
from tickercast.folds.dataset import ForecastDataset
from tickercast.market.audit import SURVIVORS
from tickercast.market.panel import Note, Panel
from tickercast.storage.files import write_json

NOTES_FILE = "data_notes.json"


def write_data_notes(
    dataset: ForecastDataset,
    audit_notes: list[Note],
    output_directory: Path,
    is_run_data: bool = True,
) -> tuple[Note, ...]:
    """What reading skipped or repaired, what the audit suspects, and what cannot be used.

    `audit_notes` are from `audit_panel`. `is_run_data` says that the panel is the one that the
    config describes.
    """
    panel, data = dataset.panel, dataset.config.data.source
    is_synthetic = is_run_data and data["name"] == "synthetic" and not data.get("path")
    # Synthetic tickers are never delisted, so they have no survivorship bias.
    audit_notes = [note for note in audit_notes if not (is_synthetic and note.kind == SURVIVORS)]
    notes = (*panel.notes, *audit_notes, *_find_short_tickers(panel, dataset.window))
    write_json(output_directory / NOTES_FILE, [asdict(note) for note in notes])
    return notes


def _find_short_tickers(panel: Panel, window: int) -> list[Note]:
    usable_counts = np.bincount(panel.ticker_ids, find_forecastable_rows(panel, window))
    detail = f"never in the universe with over {window} bars in a row"
    return [
        Note("tickers too short to use", panel.tickers[i], "", detail)
        for i in np.flatnonzero(usable_counts == 0)
    ]
