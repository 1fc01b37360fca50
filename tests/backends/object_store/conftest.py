import socket

import pytest

from tests.support.clouds import connection_string


@pytest.fixture
def impatient(monkeypatch):
    """Storage options with which a request is tried once."""
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    return {"config_kwargs": {"retries": {"max_attempts": 0}}}


@pytest.fixture
def few_retries(impatient, monkeypatch):
    monkeypatch.setattr("parallel_fs_dataset.backends.object_store.connection.PAUSES", (0, 0))


@pytest.fixture(autouse=True)
def default_endpoints_are_on_loopback(monkeypatch):
    """A request that has lost its options is refused here, and reaches no cloud."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = "http://127.0.0.1:%d" % deaf.getsockname()[1]
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint)
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection_string(endpoint))
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        yield


@pytest.fixture
def proxy(monkeypatch):
    """Send a bucket's requests through a gateway, in the way that its driver takes a proxy."""

    def use(bucket, gateway):
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", gateway.endpoint)
        if bucket.url.startswith("gs"):
            bucket.options["session_kwargs"] = {"trust_env": True}

    return use
