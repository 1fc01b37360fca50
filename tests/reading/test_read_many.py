"""``read_many``, and what is read ahead for it."""

import errno
import glob
import itertools
import threading
import tracemalloc

import numpy as np
import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.backends.reader import Range
from parallel_fs_dataset.reading import FileReader, ReadOptions, sources
from parallel_fs_dataset.reading.members import Fetch
from tests.support.leaks import wait_until

from .storages import CONTENTS, NAMES, Asynchronous, helpers, reading_threads, watched


@pytest.fixture
def index(tree):
    return pfs.list_files(tree(NAMES), walkers=0)


def test_positions_may_be_any_iterable_repeat_and_count_from_the_end(index):
    assert list(index.read_many([2, 2, -1])) == [b"002", b"002", b"099"]
    assert list(index[::-1].read_many(np.arange(100))) == CONTENTS[::-1]
    assert list(itertools.islice(index.read_many(itertools.cycle([7])), 500)) == [b"007"] * 500
    assert list(index.read_many([])) == []


@pytest.mark.parametrize(
    "positions, error, words",
    [
        ([100], IndexError, "outside 100 files"),
        ([-101], IndexError, "outside 100 files"),
        ([True], TypeError, "bool"),
        ([1.5], TypeError, "float"),
        (3, TypeError, "for one, use read"),
        ("001", TypeError, "takes positions"),
    ],
)
def test_what_is_no_position_is_refused(index, positions, error, words):
    with pytest.raises(error, match=words):
        list(index.read_many(positions))


def test_read_ahead_is_dropped_when_the_consumer_stops(tree, never):
    index, storage = watched(tree(NAMES), kind=Asynchronous, stat=True)
    storage.faults = {name: itertools.repeat(never) for name in CONTENTS[32:]}
    contents = index.read_many(range(100))
    assert next(contents) == b"000"
    wait_until(lambda: storage.waiting == 68)

    del contents

    wait_until(lambda: storage.waiting == 0)


def test_reads_that_have_not_begun_are_not_made_once_the_consumer_stops(tree):
    index, storage = watched(tree(NAMES), latency=0, stat=True)
    storage.concurrency, release = 1, threading.Event()
    storage.faults = {b"032": iter([release])}
    contents = index.read_many(range(100))
    next(contents)
    wait_until(lambda: storage.attempts[b"032"])

    del contents
    release.set()

    assert index.read(99) == b"099"
    assert list(storage.attempts) == [*CONTENTS[:33], b"099"]


def test_memory_does_not_grow_with_the_epoch(index):
    def peak(count):
        tracemalloc.start()
        try:
            assert sum(map(len, index.read_many(at % 100 for at in range(count)))) == 3 * count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(11_000) - peak(1_000) < 4 * 10_000  # a kept pointer would take 8 bytes a file


def test_sixty_indexes_share_one_set_of_threads(each_twin, tree, slow_mount):
    root = slow_mount(tree(NAMES[:16]), latency_ms=2).path
    streams, most = [], 0

    for _ in range(60):
        streams.append(pfs.FileIndex.from_paths(NAMES[:16], root).read_many(range(16)))
        assert list(itertools.islice(streams[-1], 2)) == CONTENTS[:2]
        in_helpers = sum(len(glob.glob(f"/proc/{pid}/task/*")) for pid in helpers())
        most = max(most, len(reading_threads()) + in_helpers)

    assert [list(stream) for stream in streams] == [CONTENTS[2:16]] * 60
    assert 1 < most < 150


class Pairs:
    """Each two files are the two halves of one, named after the first."""

    def __init__(self, storage):
        self.storage, self.planned = storage, []

    def plan(self, rows):
        self.planned.append(list(rows))
        fetches = []
        for first, group in itertools.groupby(rows, lambda row: row - row % 2):
            halves = [row % 2 for row in group]
            request = Range(b"%03d" % first, halves[0], len(halves))
            split = lambda data: [bytes([byte]) for byte in data]  # noqa: E731
            fetches.append(Fetch(self.storage.reader, request, len(halves), split))
        return fetches


def test_member_reader_gets_whole_groups_and_each_file_its_own_error(tree, monkeypatch):
    root = tree({"000": b"ab", "001": b"", "002": b"c", "003": b"", "004": b"ef", "005": b""})
    view = unwrap(pfs.list_files(root, walkers=0, stat=True))
    members = Pairs(view.storage)
    monkeypatch.setattr(sources, "member_reader", lambda view: members)

    groups = list(FileReader([view], ReadOptions()).read_groups([[0, 1], [], [2, 3], [4, 5]]))

    assert groups[:2] + groups[3:] == [[b"a", b"b"], [], [b"e", b"f"]]
    assert (groups[2][0], groups[2][1].errno) == (b"c", errno.EIO)
    assert members.planned[0] == list(range(6))


def test_files_of_several_storages_keep_their_order(tree):
    local = unwrap(pfs.list_files(tree(["a", "b"]), walkers=0))
    remote = unwrap(watched(tree(NAMES), kind=Asynchronous)[0])
    numbers = [101, 0, 2, 1, 50] * 20

    contents = FileReader([local, remote], ReadOptions()).read(numbers)

    assert contents == [b"099", b"a", b"000", b"b", b"048"] * 20
