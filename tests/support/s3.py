"""S3 on loopback. Mark a test ``needs("s3fs")``, and always pass the bucket's ``options``.

def test_real(s3_bucket):                # MinIO if it is on PATH, or else moto
    bucket = s3_bucket(["cat/1.jpg"])    # or a dict of key to contents
    pfs.list_files(bucket.url, storage_options=bucket.options)
    bucket.put(["cat/2.jpg"]), bucket.delete("cat/1.jpg")

def test_faults(slow_s3):                # tests/tools/slow_s3.py: cheap, and it counts
    bucket = slow_s3(["cat/1.jpg"], page_size=10, latency_ms=5)
    assert bucket.requests() == {}       # {"list": n, "object": n} since the last call
"""

import contextlib
import functools
import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest

from .leaks import wait_until
from .programs import PROJECT
from .servers import announced, fetch, free_port, running

KEY, SECRET = "dummy-key", "dummy-secret"
_numbers = itertools.count()


def options_for(endpoint):
    """Storage options, in the form that every version of s3fs takes. They are plain JSON."""
    client = {"endpoint_url": endpoint, "region_name": "us-east-1"}
    return {"key": KEY, "secret": SECRET, "client_kwargs": client}


class RealBucket:
    def __init__(self, client):
        self._client = client
        self.name = f"bucket-{next(_numbers)}"
        self.url = f"s3://{self.name}"
        self.endpoint = client.meta.endpoint_url
        self.options = options_for(self.endpoint)
        client.create_bucket(Bucket=self.name)

    def put(self, entries, encoding=None):
        """A listed key holds itself, unless it is a folder marker."""
        if not isinstance(entries, dict):
            entries = {key: b"" if key.endswith("/") else key.encode() for key in entries}
        encoded = {"ContentEncoding": encoding} if encoding else {}
        for key, content in entries.items():
            self._client.put_object(Bucket=self.name, Key=key, Body=content, **encoded)
        return self

    def delete(self, key):
        self._client.delete_object(Bucket=self.name, Key=key)


class SlowBucket:
    url = "s3://bucket"

    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.options = options_for(endpoint)

    def serve(self, keys, **settings):
        """Replace the keys and the settings: see ``Bucket`` in slow_s3.py."""
        setup = json.dumps({"keys": list(keys), **settings}).encode()
        fetch(self.endpoint + "/_setup", setup).close()
        return self

    def requests(self):
        with fetch(self.endpoint + "/_stats") as reply:
            return json.load(reply)


@contextlib.contextmanager
def slow_server():
    tool = os.path.join(PROJECT, "tests", "tools", "slow_s3.py")
    with announced([sys.executable, tool, os.devnull]) as endpoint:
        yield SlowBucket(endpoint)


def has_real_server():
    """scripts/test asks this too, and installs moto if there is none."""
    moto = ["moto", "flask", "flask_cors"]
    return bool(shutil.which("minio")) or all(map(importlib.util.find_spec, moto))


def _real_server(folder, port):
    """Return the command, its environment, and a path that answers once it is ready."""
    if not has_real_server():
        pytest.skip("needs an S3 server: minio on PATH, or moto with flask and flask-cors")
    if shutil.which("minio"):
        settings = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
        return command, settings, "/minio/health/cluster"
    return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], {}, "/"


@pytest.fixture(scope="session")
def botocore_session():
    """The module. Its sessions share one loader, or each client would spend 0.3 s reading JSON."""
    session = pytest.importorskip("botocore.session")
    session.create_loader = functools.lru_cache(maxsize=None)(session.create_loader)
    return session


@pytest.fixture(scope="session")
def s3_client(botocore_session, tmp_path_factory):
    from botocore import handlers

    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    endpoint, log = f"http://127.0.0.1:{port}", folder / "log"
    command, settings, health = _real_server(folder, port)

    def is_ready():
        assert server.poll() is None, log.read_text()
        with contextlib.suppress(OSError), fetch(endpoint + health, timeout=5):
            return True

    with log.open("wb") as output:
        started = running(command, settings, stdout=output, stderr=subprocess.STDOUT)
        with started as server:
            wait_until(is_ready, seconds=90)
            session = botocore_session.get_session()
            # With an empty body, old botocore's "Expect: 100-continue" stalls MinIO for 30 s.
            session.unregister("before-call.s3", handlers.add_expect_header)
            yield session.create_client(
                "s3",
                aws_access_key_id=KEY,
                aws_secret_access_key=SECRET,
                **options_for(endpoint)["client_kwargs"],
            )


@pytest.fixture
def s3_bucket(s3_client):
    """Make a new bucket with these entries, on a real server."""
    return lambda entries=(): RealBucket(s3_client).put(entries)


@pytest.fixture(scope="session")
def slow_s3(botocore_session):
    """Serve these keys, in place of the last ones."""
    with slow_server() as bucket:
        yield bucket.serve
