import pytest


@pytest.fixture
def impatient(monkeypatch):
    """Storage options with which a request is tried once."""
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    return {"config_kwargs": {"retries": {"max_attempts": 0}}}
