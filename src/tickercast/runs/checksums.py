"""Checksums of a run's files. They detect corruption; they do not authenticate the author."""

import hashlib
from pathlib import Path

from xxhash import xxh3_64


def compute_file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_64).hexdigest()


def list_fold_files(fold_directory: Path) -> list[Path]:
    """The files of a fitted fold, without checkpoints and logs, which no forecast depends on."""
    return [
        path
        for path in sorted(fold_directory.rglob("[!.]*"))
        if path.is_file()
        and {"checkpoints", "logs"}.isdisjoint(path.relative_to(fold_directory).parts)
    ]
