import pytest


@pytest.fixture
def archive(tmp_path):
    """Write bytes to a file, and return its path."""

    def write(content, name="archive"):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return write
