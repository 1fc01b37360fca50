"""A DAOS container for tests: the stand-in's, or the real one that PFSD_TEST_DAOS names.

One process can load only one libdfs, so a run uses one or the other throughout. On a real server
the tests write below one new directory and in new containers of the same pool, and remove those.
"""

import contextlib
import ctypes
import functools
import glob
import itertools
import os
import stat
import subprocess
import sys
import uuid

import pytest

from parallel_fs_dataset.backends import writer_for
from parallel_fs_dataset.backends.daos.address import parse_url
from parallel_fs_dataset.backends.daos.driver import Settings
from parallel_fs_dataset.backends.daos.path_resolution import Tree, split
from parallel_fs_dataset.backends.daos.structures import ObjectId, Status, Vector, Vectors

from .places import Place
from .programs import PROJECT, environment
from .trees import Link

REAL = os.environ.get("PFSD_TEST_DAOS")
PYDAOS_READS = sys.version_info < (3, 13)
_STAND_INS = os.path.join(PROJECT, "tests", "tools", "fake_daos")
_numbers = itertools.count()

needs_stand_in = pytest.mark.skipif(bool(REAL), reason="cannot be staged on real DAOS")


def build_libdfs(folder, *flags):
    library, sources = str(folder / "libdfs.so"), glob.glob(os.path.join(_STAND_INS, "*.c"))
    flags += ("-shared", "-fPIC", "-pthread", "-Wl,-soname,libdfs.so")
    subprocess.run(["cc", *flags, "-o", library, *sources], check=True)
    return library


class Folder:
    """A directory in a container."""

    def __init__(self, server, container, path):
        self._server = server
        self.pool, self.container, self.path = server.pool, container, path

    def url(self, below=""):
        return f"daos://{self.pool}/{self.container}{self.path}/{below}".rstrip("/")

    def below(self, relative):
        return Folder(self._server, self.container, f"{self.path}/{relative}")

    def add(self, entries, directory_class=None):
        """Take what ``write_tree`` takes."""
        if not isinstance(entries, dict):
            entries = {path: os.fsencode(path) for path in entries}
        with contextlib.closing(writer_for(self.url(), None, directory_class)) as writer:
            for directory in sorted({"", *map(os.path.dirname, entries)}):
                writer.make_directory(directory)
            for relative, content in entries.items():
                if isinstance(content, Link):
                    self._server.symlink(self.url(relative), content)
                elif not relative.endswith("/"):
                    writer.write(relative, content)
        return self

    def remove(self, relative):
        self._server.remove(self.url(relative))

    def move(self, relative, to):
        self._server.move(self.url(relative), self.url(to))

    def write_at(self, relative, offset, data):
        self._server.write_at(self.url(relative), offset, data)

    def set_mtime(self, relative, seconds):
        self._server.set_mtime(self.url(relative), seconds)

    def erase(self, relative):
        """Do the first half of an unlink: the data goes, and the name stays."""
        self._server.erase(self.url(relative))

    def link_to_container(self, relative, other, layout="POSIX"):
        """``other`` is a Folder in that container, or None for a container that has gone."""
        pool, container = self._server.uuids(other.container if other else self.container)
        value = f"DAOS.{layout}://{pool}/{container if other else uuid.uuid4()}\0"
        self.add([relative + "/"])
        self._server.set_link(self.url(relative), value.encode())


class _Server:
    def folder(self, entries=(), directory_class=None):
        path = f"{self.base}/tree{next(_numbers)}"
        return Folder(self, self.container, path).add(entries, directory_class)

    def new_container(self, entries):
        label = f"pfsd-test-{uuid.uuid4().hex[:8]}"
        self.create(label)
        return Folder(self, label, "").add(entries)


class StandIn(_Server):
    pool, container, base = "tank", "data:set.1", ""

    def __init__(self, home):
        self.home = home
        (home / self.pool / self.container).mkdir(parents=True)
        (home / "daos_agent.sock").touch()
        library = ctypes.CDLL(build_libdfs(home))
        self.handles = ctypes.c_int.in_dll(library, "fake_handles")
        self.most_in_flight = ctypes.c_int.in_dll(library, "fake_most_in_flight")
        path = os.pathsep.join([_STAND_INS, environment()["PYTHONPATH"]])
        self.env = {"LD_LIBRARY_PATH": str(home), "PYTHONPATH": path}
        os.environ["DAOS_AGENT_DRPC_DIR"] = str(home)
        sys.path.insert(0, _STAND_INS)

    def _path(self, url):
        return os.path.join(self.home, url[len("daos://") :])

    def symlink(self, url, target):
        os.symlink(target, self._path(url))

    def remove(self, url):
        subprocess.run(["rm", "-r", self._path(url)], check=True)

    def move(self, url, to):
        os.rename(self._path(url), self._path(to))

    def write_at(self, url, offset, data):
        with open(self._path(url), "r+b") as file:
            file.seek(offset)
            file.write(data)

    def set_mtime(self, url, seconds):
        os.utime(self._path(url), (seconds, seconds))

    def erase(self, url):
        os.truncate(self._path(url), 0)
        (self.home / f"erased.{os.stat(self._path(url)).st_ino}").touch()

    def set_link(self, url, value):
        (self.home / f"link.{os.stat(self._path(url)).st_ino}").write_bytes(value)

    def create(self, label):
        (self.home / self.pool / label).mkdir()

    def uuids(self, container):
        names = uuid.uuid4(), uuid.uuid4()
        os.symlink(self.pool, self.home / str(names[0]))
        os.symlink(container, self.home / self.pool / str(names[1]))
        return names

    @contextlib.contextmanager
    def flag(self, name, content=""):
        """Set one of the files that fake.h describes."""
        (self.home / name).write_text(content)
        try:
            yield self.home / name
        finally:
            (self.home / name).unlink()

    def stopped(self):
        return self.flag("stopped")

    def close(self):
        sys.path.remove(_STAND_INS)


class Real(_Server):
    def __init__(self, url):
        self.pool, self.container, directory = parse_url(url)
        self.base = f"/{os.fsdecode(directory)}pfsd-test-{uuid.uuid4().hex[:8]}"
        self.env = {}
        self._calls, self._created = ctypes.CDLL("libdfs.so"), []
        self._pool, details = ctypes.c_uint64(), ctypes.create_string_buffer(4096)
        self._url = Folder(self, self.container, self.base).add([]).url()
        self._call(
            "daos_pool_connect2",
            self.pool.encode(),
            None,
            2,
            ctypes.byref(self._pool),
            details,
            None,
        )
        self._pool_uuid = uuid.UUID(bytes=details.raw[:16])

    def _call(self, name, *arguments):
        assert getattr(self._calls, name)(*arguments) == 0, name

    @functools.lru_cache(maxsize=None)  # noqa: B019 - it lasts the session
    def _tree(self, container):
        return Tree(parse_url(f"daos://{self.pool}/{container}"), Settings(writable=True))

    def _parent_and_name(self, url):
        address = parse_url(url)
        directory, name = split(address.directory)
        node = self._tree(address.container).fresh_directory(directory)
        return node.container.pointer, node.pointer, name

    def symlink(self, url, target):
        link, how = ctypes.c_void_p(), (stat.S_IFLNK | 0o777, os.O_RDWR | os.O_CREAT, 0, None)
        self._call(
            "dfs_open", *self._parent_and_name(url), *how, target.encode(), ctypes.byref(link)
        )
        self._call("dfs_release", link)

    def remove(self, url):
        self._call("dfs_remove", *self._parent_and_name(url), True, None)

    def _node(self, url):
        address = parse_url(url)
        return self._tree(address.container).entry(address.directory)

    def move(self, url, to):
        """Both are in one directory."""
        dfs, parent, name = self._parent_and_name(url)
        self._call("dfs_move", dfs, parent, name, parent, split(parse_url(to).directory)[1], None)

    def write_at(self, url, offset, data):
        node, buffer = self._node(url), ctypes.create_string_buffer(data)
        vector = Vector(ctypes.addressof(buffer), len(data), len(data))
        what = ctypes.byref(Vectors(1, 0, ctypes.pointer(vector))), ctypes.c_uint64(offset)
        self._call("dfs_write", node.container.pointer, node.pointer, *what, None)

    def set_mtime(self, url, seconds):
        node, status, mtime_flag = self._node(url), Status(mtime=(seconds, 0)), 1 << 2
        file = node.container.pointer, node.pointer
        self._call("dfs_osetattr", *file, ctypes.byref(status), mtime_flag)

    def erase(self, url):
        node, object_id, handle = self._node(url), ObjectId(), ctypes.c_uint64()
        self._call("dfs_obj2id", node.pointer, ctypes.byref(object_id))
        read_write, none = 1 << 2, ctypes.c_uint64()
        where = node.container.handle, object_id
        self._call("daos_obj_open", *where, read_write, ctypes.byref(handle), None)
        self._call("daos_obj_punch", handle, none, none, None)
        self._call("daos_obj_close", handle, None)

    def set_link(self, url, value):
        node = self._node(url)
        attribute = b"user.daos", value, ctypes.c_uint64(len(value))
        self._call("dfs_setxattr", node.container.pointer, node.pointer, *attribute, 0)

    def create(self, label):
        self._call("dfs_cont_create_with_label", self._pool, label.encode(), None, None, None, None)
        self._created.append(label)

    def uuids(self, container):
        return self._pool_uuid, uuid.UUID(bytes=self._tree(container).directory(b"").container.uuid)

    @contextlib.contextmanager
    def stopped(self):
        pause, resume = (os.environ.get(f"PFSD_TEST_DAOS_{name}") for name in ("PAUSE", "RESUME"))
        if not (pause and resume):
            pytest.skip("stopping real DAOS takes PFSD_TEST_DAOS_PAUSE and PFSD_TEST_DAOS_RESUME")
        subprocess.run(pause, shell=True, check=True)
        try:
            yield
        finally:
            subprocess.run(resume, shell=True, check=True)

    def close(self):
        self.remove(self._url)
        for label in self._created:
            self._call("daos_cont_destroy2", self._pool, label.encode(), 1, None)


@pytest.fixture(scope="session")
def daos(tmp_path_factory):
    with contextlib.closing(Real(REAL) if REAL else StandIn(tmp_path_factory.mktemp("daos"))) as it:
        yield it


def _storing(server, driver):
    return lambda entries: Place(server.folder(entries).url(), {"driver": driver})


@pytest.fixture(scope="session")
def on_libdfs(daos):
    return _storing(daos, "libdfs")


@pytest.fixture(scope="session")
def on_pydaos(daos):
    return _storing(daos, "pydaos")
