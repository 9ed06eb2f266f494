"""Import the user's own Python files, which register networks, features, targets and models."""

import hashlib
import importlib
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tickercast.errors import TickercastError

type Files = str | Path | Sequence[str | Path] | None

loaded: dict[str, str] = {}  # file name -> digest of the code that this process runs


def resolve_paths(files: Files) -> list[Path]:
    """The value of `plugins=` as existing files."""
    names = [files] if isinstance(files, str | Path) else files or []
    resolved_paths = [Path(str(name)).expanduser().resolve() for name in names]
    for path in resolved_paths:
        if path.suffix != ".py" or not path.is_file():
            raise TickercastError(f"plugins= takes Python files, and {path} is not one.")
    return resolved_paths


def compute_digests(files: Files) -> dict[str, str]:
    return {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        for path in resolve_paths(files)
    }


def load(files: Files) -> None:
    """Import each file, again if it was edited. `files` must come from the user, never a run."""
    for path in resolve_paths(files):
        # As an ordinary module on sys.path, so that spawned processes can unpickle its classes.
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        importlib.invalidate_caches()
        spec = None if "." in path.stem else find_spec(path.stem)
        if spec is None or spec.origin is None or Path(spec.origin).resolve() != path:
            raise TickercastError(
                f"Python cannot import {path} as {path.stem!r}: the name has a dot, or another "
                "module has it. Rename the file."
            )
        digest = compute_digests(path)
        module = importlib.import_module(path.stem)
        if loaded.get(path.name, digest[path.name]) != digest[path.name]:
            importlib.reload(module)
        loaded.update(digest)
