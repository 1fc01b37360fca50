"""Put a tree on each kind of storage. Each fixture gives a function from entries to a Place."""

import io
import itertools
import sys
import tarfile
import zipfile

import pytest

from .s3 import RealBucket
from .samba import PASSWORD, samba
from .servers import announced
from .trees import write_tree

_numbers = itertools.count()


class Place:
    def __init__(self, root, options=None, suffix=""):
        self._root, self._suffix = root, suffix
        self.options = options

    def url(self, below=""):
        separator = "/" if below and not self._root.endswith("/") else ""
        return self._root + separator + below + self._suffix


def zipped(entries):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.fixture(scope="session")
def served_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="session")
def on_posix(tmp_path_factory):
    return lambda entries: Place(write_tree(tmp_path_factory.mktemp("tree"), entries))


@pytest.fixture(scope="session")
def on_memory():
    import fsspec

    def store(entries):
        memory, root = fsspec.filesystem("memory"), f"memory://tree{next(_numbers)}"
        for name, content in entries.items():
            if name.endswith("/"):
                memory.mkdir(f"{root}/{name}")
            else:
                memory.pipe_file(f"{root}/{name}", content)
        return Place(root)

    return store


@pytest.fixture(scope="session")
def on_zip(tmp_path_factory):
    def store(entries):
        path = tmp_path_factory.mktemp("zip") / "tree.zip"
        path.write_bytes(zipped(entries))
        return Place("zip://", suffix=f"::file://{path}")

    return store


@pytest.fixture(scope="session")
def on_tar(on_posix):
    def store(entries):
        folder = on_posix(entries).url()
        with tarfile.open(folder + ".tar.gz", "w:gz") as archive:
            archive.add(folder, "./data")
        return Place("tar://data", suffix=f"::file://{folder}.tar.gz")

    return store


def _store_at(address, folder, options):
    def store(entries):
        name = f"tree{next(_numbers)}"
        write_tree(folder / name, entries)
        return Place(f"{address}/{name}", options)

    return store


def _served(protocol, folder, options=None):
    command = [sys.executable, "-m", "tests.tools.file_servers", protocol, folder]
    with announced(command) as address:
        yield _store_at(address, folder, options)


@pytest.fixture(scope="session")
def on_http(served_folder):
    yield from _served("http", served_folder)


@pytest.fixture(scope="session")
def on_sftp(served_folder):
    options = {"password": "dummy-password", "allow_agent": False, "look_for_keys": False}
    yield from _served("sftp", served_folder, options)


@pytest.fixture(scope="session")
def on_ftp(served_folder):
    yield from _served("ftp", served_folder, {"password": "dummy-password"})


@pytest.fixture(scope="session")
def on_old_ftp(served_folder):
    """A server with LIST and no MLSD."""
    yield from _served("old-ftp", served_folder, {"password": "dummy-password"})


@pytest.fixture(scope="session")
def on_smb(served_folder, tmp_path_factory):
    with samba(served_folder, tmp_path_factory.mktemp("smb")) as address:
        yield _store_at(address, served_folder, {"password": PASSWORD})


def _in_bucket(make_bucket):
    def store(entries):
        bucket = make_bucket({f"data/{key}": entries[key] for key in entries})
        return Place(f"{bucket.url}/data", bucket.options)

    return store


@pytest.fixture(scope="session")
def on_gcs(gcs_mock):
    return _in_bucket(gcs_mock)


@pytest.fixture(scope="session")
def on_azure(azurite):
    return _in_bucket(azurite)


@pytest.fixture(scope="session")
def on_hub(hub_mock):
    return _in_bucket(hub_mock)


@pytest.fixture(scope="session")
def on_s3(s3_client):
    return _in_bucket(lambda entries: RealBucket(s3_client).put(entries))


@pytest.fixture(scope="session")
def on_cached_s3(on_s3, tmp_path_factory):
    def store(entries):
        place, cache = on_s3(entries), {"cache_storage": str(tmp_path_factory.mktemp("cache"))}
        return Place(f"simplecache::{place.url()}", {"s3": place.options, "simplecache": cache})

    return store


@pytest.fixture(scope="session")
def on_zip_in_s3(on_s3):
    def store(entries):
        place = on_s3({"tree.zip": zipped(entries)})
        return Place("zip://", {"s3": place.options}, "::" + place.url("tree.zip"))

    return store
