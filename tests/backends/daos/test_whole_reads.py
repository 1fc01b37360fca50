"""A read gives a file as it was at one moment, or raises."""

import errno
import itertools

import pytest

from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.backends.daos import operations
from parallel_fs_dataset.backends.daos.pydaos import PydaosDriver
from parallel_fs_dataset.backends.reader import Range
from parallel_fs_dataset.system.clock import now
from tests.support.clock import await_file_clock
from tests.support.daos import PYDAOS_READS, REAL, needs_stand_in

from .conftest import listed

pytestmark = pytest.mark.once

CHUNK = 1 << 20
REQUESTS = "daos_obj_fetch", "daos_array_stat", "daos_array_read"


def pattern(size, seed=1):
    """No byte is zero, so that padding shows."""
    return (bytes(range(seed, 252)) * (size // 100 + 1))[:size]


def test_files_around_each_boundary_come_whole(daos, any_layout):
    sizes = [0, 1, 19_000, 110_000, CHUNK - 1, CHUNK, CHUNK + 1, 9 * CHUNK + 5]
    files = {str(at): pattern(size) for at, size in enumerate(sizes)}
    index = listed(daos.folder(files), stat=True)

    assert index.sizes.tolist() == sizes
    assert list(index.read_many(range(len(files)))) == list(files.values())


@pytest.mark.parametrize("head", [b"", b"head"])
@pytest.mark.parametrize("offset", [9, 50_000, CHUNK - 4, CHUNK, 3 * CHUNK + 7])
def test_sparse_file_comes_whole_with_zeros(daos, any_layout, head, offset):
    folder = daos.folder({"sparse": head})
    index = listed(folder, stat=True)
    folder.write_at("sparse", offset, b"tail")
    expected = head.ljust(offset, b"\0") + b"tail"

    assert index.read(0) == expected
    assert unwrap(index).storage.reader.read(Range(b"sparse", 2, offset)) == expected[2:-2]
    with index.open(0) as file:
        assert file.read() == expected


def replace(folder, new):
    folder.add({"next": new})
    folder.move("next", "file")


CHANGES = {
    "replaced": replace,
    "rewritten": lambda folder, new: folder.add({"file": new}),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    "old_size, new_size", [(100, 150), (100, 60), (CHUNK + 9, CHUNK + 99), (CHUNK + 9, 60)]
)
def test_file_that_changes_before_any_request_is_the_old_one_or_the_new(
    daos, any_layout, before_call, change, old_size, new_size
):
    old, new = pattern(old_size), pattern(new_size, seed=2)
    folder = daos.folder({"file": old})
    index = listed(folder)
    for nth in itertools.count(1):
        changes = before_call(REQUESTS, nth, lambda: CHANGES[change](folder, new))

        assert index.read(0) in (old, new), nth

        if len(changes) < nth:
            break
        folder.add({"file": old})
    assert nth > 3


def test_file_replaced_between_the_pieces_of_one_read_is_not_padded(
    daos, any_layout, before_call, monkeypatch
):
    monkeypatch.setattr(operations, "_PIECE", CHUNK)
    folder, new = daos.folder({"file": pattern(3 * CHUNK)}), pattern(3 * CHUNK, seed=2)
    before_call(["daos_array_read"], 2, lambda: folder.add({"file": new}))

    assert listed(folder).read(0) == new


@pytest.mark.parametrize("size", [100, CHUNK + 9])
@pytest.mark.parametrize("nth", [1, 2, 3])
def test_file_that_is_unlinked_during_the_read_raises(daos, any_layout, before_call, size, nth):
    folder = daos.folder({"file": pattern(size)})
    index = listed(folder)
    before_call(REQUESTS, nth, lambda: folder.remove("file"))

    with pytest.raises(FileNotFoundError) as caught:
        index.read(0)

    assert caught.value.filename == folder.url("file")


@pytest.mark.parametrize("age", ["new", "old"])
def test_file_whose_unlink_is_half_done_is_not_taken_for_empty(daos, before_call, monkeypatch, age):
    folder = daos.folder({"file": b""})
    index = listed(folder)
    if age == "old":  # Then only its data in the past shows that it was not always empty.
        folder.write_at("file", 0, b"data")
        await_file_clock()
        moment = now()
        await_file_clock()
        folder.erase("file")
        monkeypatch.setattr(operations, "_recently", lambda: moment if REAL else now())
    before_call(["daos_obj_fetch"], 3, lambda: folder.remove("file"))

    with pytest.raises(FileNotFoundError):
        index.read(0)


@needs_stand_in
@pytest.mark.parametrize("content, requests", [(b"data", "lsd"), (b"", "lssl")])
def test_read_makes_no_request_that_it_need_not(daos, monkeypatch, content, requests):
    index = listed(daos.folder({"file": content}))
    monkeypatch.setattr(operations, "_recently", now)

    with daos.flag("requests") as log:
        assert (index.read(0), log.read_text()) == (content, requests)


def test_attempt_at_a_file_that_is_being_written_says_so(daos, monkeypatch):
    folder = daos.folder({"file": pattern(CHUNK + 1)})
    index, read_bytes = listed(folder), operations.read_bytes
    sizes = itertools.count(CHUNK + 1)

    def read_and_append(*arguments):
        folder.write_at("file", next(sizes), b"x")
        return read_bytes(*arguments)

    monkeypatch.setattr(operations, "read_bytes", read_and_append)

    with pytest.raises(OSError, match="changed, replaced or removed") as caught:
        unwrap(index).storage.reader.read(b"file")

    assert (caught.value.errno, caught.value.filename) == (errno.ESTALE, folder.url("file"))


def test_range_is_of_the_version_that_was_listed(daos, any_layout):
    folder = daos.folder({"file": b"0123456789"})
    folder.set_mtime("file", 1_000_000_000)
    index = listed(folder, stat=True)
    reader = unwrap(index).storage.reader
    version = reader.version(b"file")

    assert version[:2] == (10, 10**18) == (index.sizes[0], index.mtimes[0])
    assert reader.read(Range(b"file", 3, 4, version)) == b"3456"
    folder.add({"file": b"abcdefghij"})
    for wanted in Range(b"file", 3, 4, version), Range(b"file", 8, 3), Range(b"file", 0, 1 << 50):
        with pytest.raises(OSError, match="changed since it was indexed") as caught:
            reader.read(wanted)
        assert caught.value.filename == folder.url("file")


def test_open_file_reads_what_was_appended_and_raises_once_it_is_gone(daos, reading_driver):
    content = pattern(2 * CHUNK)
    folder = daos.folder({"grows": b"12", "unlinked": content})
    index = listed(folder, reading_driver)

    with index.open(0) as grows, index.open(1) as unlinked:
        assert unlinked.read(10) == content[:10]
        folder.write_at("grows", 2, b"34")
        folder.remove("unlinked")

        assert grows.read() == b"1234"
        with pytest.raises(OSError) as caught:
            unlinked.read()
    assert caught.value.filename == folder.url("unlinked")


if PYDAOS_READS:

    def test_pydaos_does_not_cut_a_file_that_grows_after_its_size_was_asked(daos, monkeypatch):
        folder, transfer = daos.folder({"1": b"old", "2": b"old"}), PydaosDriver._transfer
        index = listed(folder, {"driver": "pydaos"})

        def rewrite_first(*arguments):
            folder.add({"1": b"longer", "2": b"longer"})
            return transfer(*arguments)

        monkeypatch.setattr(PydaosDriver, "_transfer", rewrite_first)

        assert list(index.read_many([0, 1])) == [b"longer"] * 2
