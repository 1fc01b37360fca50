"""Google Cloud Storage, Azure and the Hub on loopback, and one fixture for all three clouds.

def test_any(cloud):                      # MinIO, the GCS mock and Azurite in turn
    bucket = cloud({"cat/1.jpg": b"one"})
    pfs.list_files(bucket.url, storage_options=bucket.options)

def test_paging(gcs_mock, azure_mock):    # tests/tools/cloud_mocks.py: cheap, and they count
    bucket = gcs_mock(["cat/1.jpg"], page_size=10)

def test_faults(cloud, gateway):          # tests/tools/gateway.py, in front of any bucket
    bucket = gateway(cloud(["cat/1.jpg"]), faults={"2": "cut"})
"""

import base64
import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest

from . import s3
from .servers import announced, fetch, free_port, running

ACCOUNTS = ["account", "other"]
AZURE_KEY = base64.b64encode(b"dummy-key").decode()
_numbers = itertools.count()

# huggingface_hub reads this once, on import. A call that has lost its endpoint is refused here.
os.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"


def connection_string(endpoint, account="account"):
    return f"AccountName={account};AccountKey={AZURE_KEY};BlobEndpoint={endpoint}/{account};"


def options_for(protocol, endpoint):
    return {
        "s3": s3.options_for(endpoint),
        "gs": {"token": "anon", "endpoint_url": endpoint},
        "az": {"connection_string": connection_string(endpoint)},
        "hf": {"token": False, "endpoint": endpoint},
    }[protocol]


def with_contents(entries):
    """A listed key holds itself, unless it is a folder marker."""
    if isinstance(entries, dict):
        return entries
    return {key: b"" if key.endswith("/") else key.encode() for key in entries}


class Bucket:
    def __init__(self, url, endpoint):
        self.url, self.endpoint = url, endpoint
        self.protocol, _, self.name = url.partition("://")
        self.options = options_for(self.protocol, endpoint)

    def _set_up(self, **settings):
        fetch(self.endpoint + "/_setup", json.dumps(settings).encode()).close()
        return self

    def requests(self):
        """A mock's counts, or a gateway's log, since the last call."""
        with fetch(self.endpoint + "/_stats") as reply:
            return json.load(reply)


class MockBucket(Bucket):
    def serve(self, keys=(), folders=(), **settings):
        """See ``Bucket`` in cloud_mocks.py. ``folders`` are blobs whose metadata marks a folder."""
        self._objects = {key: ["", None, True] for key in folders}
        self._settings = {"keys": keys, **settings}
        if isinstance(keys, dict):
            self._settings["keys"] = []
        return self.put(keys if isinstance(keys, dict) else {})

    def put(self, entries, encoding=None):
        for key, content in with_contents(entries).items():
            self._objects[key] = [content.hex(), encoding, False]
        name = self.name[len("datasets/") :] if self.protocol == "hf" else self.name
        return self._set_up(name=name, objects=self._objects, **self._settings)


class AzuriteBucket(Bucket):
    def __init__(self, endpoint, name=None, account="account"):
        from azure.storage.blob import ContainerClient

        super().__init__(f"az://{name or f'bucket-{next(_numbers)}'}", endpoint)
        self.options = {"connection_string": connection_string(endpoint, account)}
        self.container = ContainerClient.from_connection_string(*self.options.values(), self.name)
        self.container.create_container()

    def put(self, entries, encoding=None):
        from azure.storage.blob import ContentSettings

        for key, content in with_contents(entries).items():
            settings = ContentSettings(content_encoding=encoding)
            self.container.upload_blob(key, content, overwrite=True, content_settings=settings)
        return self


@contextlib.contextmanager
def mock_server(protocol):
    """Give a function that makes a new bucket on the mock."""
    service = {"gs": "gcs", "az": "azure", "hf": "hub"}[protocol]
    with announced([sys.executable, "-m", "tests.tools.cloud_mocks", service]) as endpoint:

        def make(keys=(), name=None, **settings):
            name = "datasets/owner/" * (protocol == "hf") + (name or f"bucket-{next(_numbers)}")
            return MockBucket(f"{protocol}://{name}", endpoint).serve(keys, **settings)

        yield make


@contextlib.contextmanager
def gateway_server(*certificate):
    """Give a function that returns a bucket as it is seen through the gateway."""
    with announced([sys.executable, "-m", "tests.tools.gateway", *certificate]) as endpoints:
        control, *secure = endpoints.split()

        def through(bucket, **plan):
            seen = Bucket(bucket.url, control)._set_up(upstream=bucket.endpoint, **plan)
            seen.options = options_for(seen.protocol, secure[0] if secure else control)
            return seen

        yield through


@pytest.fixture(scope="session")
def gcs_mock():
    with mock_server("gs") as make:
        yield make


@pytest.fixture(scope="session")
def azure_mock():
    with mock_server("az") as make:
        yield make


@pytest.fixture(scope="session")
def hub_mock():
    from huggingface_hub import constants

    assert constants.HUGGINGFACE_CO_URL_TEMPLATE.startswith("http://127.0.0.1:")
    with mock_server("hf") as make:
        yield make


@pytest.fixture(scope="session")
def gateway():
    with gateway_server() as through:
        yield through


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    """Make a new container with these entries, on Microsoft's emulator."""
    if not shutil.which("azurite-blob"):
        pytest.skip("needs azurite-blob on PATH: npm install --global azurite")
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", "0", "--silent"]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    accounts = {"AZURITE_ACCOUNTS": ";".join(f"{name}:{AZURE_KEY}" for name in ACCOUNTS)}
    folder = tmp_path_factory.mktemp("azurite")
    with running(command, accounts, stdout=subprocess.PIPE, cwd=folder) as server:
        endpoint = (
            next(line for line in server.stdout if b"listens on" in line).split()[-1].decode()
        )
        yield lambda entries=(), **naming: AzuriteBucket(endpoint, **naming).put(entries)


S3 = pytest.param("s3_bucket", marks=[pytest.mark.needs("s3fs"), pytest.mark.once], id="s3")
GCS = pytest.param("gcs_mock", marks=[pytest.mark.needs("gcsfs"), pytest.mark.once], id="gcs")
_AZURE_MARKS = [pytest.mark.needs("adlfs"), pytest.mark.once]
AZURE = pytest.param("azurite", marks=_AZURE_MARKS, id="azurite")
AZURE_MOCK = pytest.param("azure_mock", marks=_AZURE_MARKS, id="azure")


@pytest.fixture(params=[S3, GCS, AZURE])
def cloud(request):
    """Make a new bucket with these entries. ``on(...)`` chooses other servers for a test."""
    return request.getfixturevalue(request.param)


def on(*servers):
    return pytest.mark.parametrize("cloud", servers, indirect=True)


def certificate_in(folder):
    """Write a self-signed certificate for 127.0.0.1, with its key, and return the file's path."""
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "-"]
    path = folder / "certificate.pem"
    path.write_bytes(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return str(path)
