"""Slow storage is read concurrently, within a cap in bytes. Fast storage pays nothing."""

import itertools
import os
import threading
import time

import pytest

from parallel_fs_dataset.api import unwrap, wrap
from tests.support.storages import LocalStorage

pytest.importorskip("torch")

import parallel_fs_dataset as pfs
from parallel_fs_dataset.datasets import reading, samples
from tests.support.leaks import wait_until
from tests.support.overlap import Overlap

from .streams import flat, loader_of

NAMES = [f"{number:03d}" for number in range(100)]
CONTENTS = [name.encode() for name in NAMES]


class Watched(LocalStorage):
    """Local storage with a latency, which notes what is read and how much at once."""

    def __init__(self, root, latency, at_once):
        super().__init__(root)
        self.latency = latency
        self.overlap, self.sizes, self.batches = Overlap(at_once), [], []

    def read(self, paths):
        self.batches.append(len(paths))
        return super().read(paths)

    def read_within(self, path, limit):
        with self.overlap.call():
            time.sleep(self.latency)
        contents = super().read_within(path, limit)
        self.sizes += [] if contents is None else [len(contents)]
        return contents


def watched(root, latency=0.002, at_once=1, **options):
    index = pfs.list_files(root, walkers=0, **options)
    storage = Watched(root, latency, at_once)
    return wrap(unwrap(index).replace(storage=storage)), storage


def drain(dataset):
    """As one batch. A DataLoader of torch 1 would not call ``__getitems__``."""
    by_position = isinstance(dataset, pfs.Dataset)
    return dataset.__getitems__(range(len(dataset))) if by_position else list(dataset)


def reading_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("pfsd-read")}


def test_slow_storage_is_read_concurrently_in_order_and_once(kind, tree):
    index, storage = watched(tree(NAMES), at_once=4)
    before = reading_threads()

    with kind(index) as dataset:
        assert drain(dataset) == CONTENTS

    assert storage.overlap.most >= 4
    assert len(storage.sizes) == 100
    wait_until(lambda: reading_threads() <= before)


def test_subclass_with_its_own_getitem_is_read_concurrently_too(tree):
    class Numbers(pfs.Dataset):
        def __getitem__(self, key):
            return int(super().__getitem__(key))

    index, storage = watched(tree(NAMES), at_once=4)

    with Numbers(index) as dataset:
        assert drain(dataset) == list(range(100))

    assert (storage.overlap.most >= 4, len(storage.sizes)) == (True, 100)


def test_fast_storage_gets_no_thread_and_no_read_ahead(tree, monkeypatch):
    monkeypatch.setattr(reading, "perf_counter", itertools.count(0, 20e-6).__next__)
    index, storage = watched(tree(NAMES), latency=0)

    counts = [len(storage.sizes) for _ in pfs.IterableDataset(index)]

    assert counts == list(range(1, 101))


def test_storage_that_turns_fast_is_soon_read_directly_again(tree, monkeypatch):
    ticks = itertools.chain([0, 1] * 3, itertools.repeat(0))  # three reads of a second
    monkeypatch.setattr(reading, "perf_counter", ticks.__next__)
    index, storage = watched(tree(["1"]), latency=0)

    counts = [len(storage.sizes) for _ in pfs.IterableDataset(index[[0] * 400])]

    assert counts[300:] == list(range(301, 401))


def test_storage_that_threads_cannot_help_gets_none(kind, tree):
    index, storage = watched(tree(NAMES[:20]))
    storage.threads_help = False

    assert drain(kind(index)) == CONTENTS[:20]
    assert storage.overlap.most == 1


@pytest.mark.parametrize("stat", [False, True])
@pytest.mark.parametrize("small", [0, 10], ids=["even", "small ones first"])
def test_read_ahead_is_capped_in_bytes(tree, monkeypatch, small, stat):
    monkeypatch.setattr(samples, "BYTES_AHEAD", 8000)
    files = {name: b"x" * (10 if at < small else 1000) for at, name in enumerate(NAMES[:60])}
    index, storage = watched(tree(files), stat=stat)
    given, ahead = 0, []

    for position, contents in enumerate(pfs.IterableDataset(index)):
        given += len(contents)
        if position == 5:  # the threads have started, and the small files are not all given
            wait_until(lambda given=given: sum(storage.sizes) > given)
        wait_until(lambda: not storage.overlap.under_way)  # as far ahead as they may get
        ahead.append(sum(storage.sizes) - given)

    assert given == sum(map(len, files.values()))
    assert 0 < max(ahead) <= 8000


def test_file_larger_than_the_cap_is_still_read(kind, tree, monkeypatch):
    monkeypatch.setattr(samples, "BYTES_AHEAD", 2)

    with kind(watched(tree(NAMES[:10]))[0]) as dataset:
        assert drain(dataset) == CONTENTS[:10]


def test_file_that_has_grown_since_the_listing_is_read_whole(kind, tree):
    root = tree(NAMES[:10])
    index, _ = watched(root, stat=True)
    with open(root + "/008", "ab") as file:
        file.write(b" and more")

    with kind(index) as dataset:
        assert drain(dataset)[8] == b"008 and more"


def test_file_whose_size_is_untrue_is_read_whole(kind):
    with open("/proc/version", "rb") as file:
        assert list(kind(pfs.FileIndex.from_paths(["version"], "/proc"))) == [file.read()]


def test_state_counts_what_was_yielded_and_not_what_was_read_ahead(tree):
    index, storage = watched(tree(NAMES))
    first, second = pfs.IterableDataset(index), pfs.IterableDataset(index)
    stream = iter(first)
    list(itertools.islice(stream, 10))
    wait_until(lambda: len(storage.sizes) > 10)

    second.load_state_dict(first.state_dict())

    assert list(second) == list(stream) == CONTENTS[10:]


@pytest.mark.parametrize("batches_reads", [False, True])
def test_failure_in_read_ahead_costs_no_other_file(kind, tree, batches_reads):
    root = tree(NAMES[:20])
    index, storage = watched(root)
    storage.batches_reads = batches_reads
    os.remove(root + "/012")

    with kind(index, on_sample_error="replace") as dataset, pytest.warns(UserWarning, match="/012"):
        assert drain(dataset) == [*CONTENTS[:12], b"013", *CONTENTS[13:20]]


def test_storage_that_batches_reads_is_given_batches(kind, tree):
    index, storage = watched(tree(NAMES), latency=0, stat=True)
    storage.batches_reads = True

    assert drain(kind(index)) == CONTENTS
    assert storage.batches == [64, 36]


def test_workers_forked_after_threads_started_read_a_real_slow_mount(kind, tree, slow_mount):
    with kind(slow_mount(tree(NAMES), latency_ms=1).path) as dataset:
        assert drain(dataset) == CONTENTS

        assert sorted(flat(loader_of(dataset, 2, batch_size=25, timeout=60))) == CONTENTS
