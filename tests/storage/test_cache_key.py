from pathlib import Path

import pytest

from tickercast.storage import cache


@pytest.mark.parametrize(
    "source", ["readers/prices.py", "readers/synonyms.toml", "market/panel.py", "features/basic.py"]
)
def test_editing_the_code_that_fills_the_cache_changes_its_key(source, monkeypatch):
    compute_digest, read_bytes = cache._compute_source_digest.__wrapped__, Path.read_bytes
    before = compute_digest()
    monkeypatch.setattr(
        Path, "read_bytes", lambda path: read_bytes(path) + b"#" * path.match(source)
    )
    assert compute_digest() != before
