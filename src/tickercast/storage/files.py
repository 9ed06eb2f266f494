"""Atomic writes: a file is replaced completely or not at all."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a sibling path to write, and move it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON: NaN and infinities become null."""
    write_text(path, json.dumps(to_strict_json(content), indent=1) + "\n")


def to_strict_json(content: Any) -> Any:
    """`content` as `read_json` returns it after `write_json`."""
    return json.loads(json.dumps(content, default=_to_json_value), parse_constant=lambda _: None)


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _to_json_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
