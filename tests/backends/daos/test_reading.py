import errno
import gc
import io
import multiprocessing
import sys

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from tests.support.daos import PYDAOS_READS, needs_stand_in
from tests.support.programs import run, script
from tests.support.storages import read_together
from tests.support.trees import Link

from .conftest import listed

NAMES = [f"{number:03d}" for number in range(200)]


@pytest.fixture(scope="module")
def many(daos):
    return daos.folder(NAMES)


def test_batch_of_any_size_is_read(many, reading_driver):
    storage = unwrap(listed(many, reading_driver)).storage
    paths = [name.encode() for name in NAMES]

    assert read_together(storage, paths) == paths
    assert read_together(storage, []) == []


@pytest.mark.parametrize("at", [0, 2])
def test_missing_file_of_a_batch_is_named(many, reading_driver, at):
    paths = [b"001", b"002", b"003"]
    paths[at] = b"missing"

    with pytest.raises(FileNotFoundError) as caught:
        read_together(unwrap(listed(many, reading_driver)).storage, paths)

    assert caught.value.filename == many.url("missing")


def test_file_that_changed_size_since_the_listing_is_read_whole(daos, reading_driver):
    folder = daos.folder({"emptied": b"12345", "grows": b"12345", "shrinks": b"12345"})
    index = listed(folder, reading_driver, stat=True)
    now = {"emptied": b"", "grows": b"123456789", "shrinks": b"12"}

    folder.add(now)

    assert [index.read(at) for at in range(3)] == list(now.values())
    assert list(index.read_many(range(3))) == list(now.values())


def test_file_over_the_read_ahead_limit_waits_for_its_turn(many):
    storage = unwrap(listed(many)).storage

    assert (storage.reader.read(b"007", limit=2), storage.reader.read(b"007", limit=3)) == (
        None,
        b"007",
    )


def test_libdfs_reads_from_a_directory_that_was_replaced(daos):
    folder = daos.folder({"a/b/1": b"old"})
    index = listed(folder)
    index.read(0)

    folder.remove("a")
    folder.add({"a/b/1": b"new"})

    assert index.read(0) == b"new"


def test_pydaos_says_what_it_cannot_read(daos):
    folder = daos.folder({"file": b"data", "link": Link("file")})
    index = listed(folder, {"driver": "pydaos"})

    with pytest.raises(OSError, match="is a link" if PYDAOS_READS else r"Python 3\.13") as caught:
        index.read(1)

    assert caught.value.filename == folder.url("link")
    assert "libdfs" in str(caught.value)


def test_open_file_outlives_close_and_reads_in_a_fork(daos, reading_driver):
    content = bytes(range(256)) * 5000  # more than one of DAOS's chunks
    index = listed(daos.folder({"large": content}), reading_driver)
    with index.open(0) as file:
        unwrap(index).storage.close()
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sys.exit(file.read() != content)
        )
        child.start()
        child.join()

        assert child.exitcode == 0
        assert (file.seek(1_048_570), file.read(20)) == (1_048_570, content[1_048_570:1_048_590])
        assert (file.seek(5, io.SEEK_END), file.read()) == (len(content) + 5, b"")
        with pytest.raises(OSError) as caught:
            file.seek(-1)
    assert caught.value.errno == errno.EINVAL


def test_child_still_reads_after_its_parent_has_disconnected(many, reading_driver):
    index = listed(many, reading_driver)
    ours, theirs = multiprocessing.Pipe()

    def serve():
        for _ in range(2):
            theirs.send(index.read(theirs.recv()))

    child = multiprocessing.get_context("fork").Process(target=serve)
    child.start()
    theirs.close()
    ours.send(1)
    assert ours.recv() == b"001"
    unwrap(index).storage.close()
    gc.collect()
    ours.send(2)

    assert ours.recv() == b"002"
    child.join()


@needs_stand_in
def test_every_handle_is_released(daos):
    folder = daos.folder({"a/b/1": b"", "a/link": Link("b/1")})
    gc.collect()
    index = pfs.FileIndex.from_paths(["a/b/1", "a/link"], folder.url())
    unwrap(index).storage.close()
    before = daos.handles.value

    index.read(0), index.read(1), len(listed(folder, stat=True))
    gc.collect()
    assert daos.handles.value > before
    unwrap(index).storage.close()

    assert daos.handles.value == before


FORKS = """
    import ctypes, multiprocessing, sys, threading
    import parallel_fs_dataset as pfs

    url, driver, who_starts = sys.argv[1:]
    if who_starts == "other code":
        assert ctypes.CDLL("libdfs.so").daos_init() == 0
    index = pfs.list_files(url, storage_options={"driver": driver}, walkers=2)
    expected = [name.encode() for name in index.relpaths()]

    def check(depth):
        thread = threading.Thread(target=index.read, args=(0,))  # not the thread that forked
        thread.start()
        thread.join()
        fork = multiprocessing.get_context("fork").Process
        children = [fork(target=check, args=(depth - 1,)) for _ in range(2 * bool(depth))]
        [child.start() for child in children]
        assert list(index.read_many(range(len(index)))) == expected
        [child.join() for child in children]
        assert not any(child.exitcode for child in children)

    check(2)
    assert pfs.list_files(url, storage_options={"driver": driver}, walkers=2) == index
    assert not {"torch", "numpy", "fsspec"} & set(sys.modules)
"""


@pytest.mark.parametrize("who_starts", ["we", "other code"])
def test_parent_children_and_grandchildren_read_at_once_without_torch(
    daos, many, reading_driver, who_starts, tmp_path
):
    command = [*script(tmp_path, FORKS), many.url(), reading_driver["driver"], who_starts]

    done = run(command, env=daos.env)

    assert done.returncode == 0, done.stderr.decode()
