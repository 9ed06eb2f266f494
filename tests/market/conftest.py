import pytest


@pytest.fixture
def write(tmp_path):
    """Save text or bytes under a name, and give the path."""

    def write_file(content, name="abc.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write_file
