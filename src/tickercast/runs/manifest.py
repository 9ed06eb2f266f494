"""The format version and the integrity of a run's manifest."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xxhash import xxh3_64

from tickercast.errors import TickercastError
from tickercast.runs.load_errors import make_damage_error
from tickercast.runs.outputs import MANIFEST
from tickercast.storage.files import to_strict_json

FORMAT_VERSION = 2  # format 1 has no checksums
MANIFEST_CHECKSUM_KEY = "manifest_checksum"


def compute_manifest_checksum(manifest: Mapping[str, Any]) -> str:
    """The checksum of all other entries, independent of the formatting of the file."""
    entries = {key: value for key, value in manifest.items() if key != MANIFEST_CHECKSUM_KEY}
    return xxh3_64(json.dumps(to_strict_json(entries), sort_keys=True).encode()).hexdigest()


def check_manifest(run_directory: Path, manifest: Any) -> None:
    """Raise TickercastError if `manifest` is damaged or of a newer format."""
    match manifest:
        case {"format_version": int(format_version)} if format_version > FORMAT_VERSION:
            raise TickercastError(
                f"{run_directory} was written by a newer Tickercast. Upgrade to open it."
            )
        case {"format_version": 1, "status": str()} if "checksums" not in manifest:
            pass
        case {"format_version": int(), "status": str(status), "checksums": dict()}:
            expected = manifest.get(MANIFEST_CHECKSUM_KEY)
            # Only a finished run's entries determine forecasts.
            if status == "finished" and expected != compute_manifest_checksum(manifest):
                raise make_damage_error(run_directory, f"{MANIFEST} does not match its checksum")
        case _:
            raise make_damage_error(run_directory, f"{MANIFEST} lacks required entries")
