"""The datasets read slow storage concurrently, and ahead where the order is known."""

import copy
import io
import itertools
import os
import pickle
import random

import pytest

pytest.importorskip("torch")

import parallel_fs_dataset as pfs
from parallel_fs_dataset.reading import engine
from tests.reading.storages import CONTENTS, NAMES, reading_threads, watched
from tests.support.leaks import wait_until

from .streams import flat, loader_of, stream


def drain(dataset):
    """As one batch. A DataLoader of torch 1 would not call ``__getitems__``."""
    by_position = isinstance(dataset, pfs.Dataset)
    return dataset.__getitems__(range(len(dataset))) if by_position else list(dataset)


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


def test_storage_that_threads_cannot_help_gets_none(kind, tree):
    index, storage = watched(tree(NAMES[:20]))
    storage.concurrency = 1

    assert drain(kind(index)) == CONTENTS[:20]
    assert storage.overlap.most == 1


@pytest.mark.parametrize("stat", [False, True])
@pytest.mark.parametrize("small", [0, 10], ids=["even", "small ones first"])
def test_read_ahead_is_capped_in_bytes(tree, monkeypatch, small, stat):
    monkeypatch.setattr(engine, "BYTES_AHEAD", 8000)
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
    monkeypatch.setattr(engine, "BYTES_AHEAD", 2)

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


@pytest.mark.parametrize("batch_size", [1, 64])
def test_failure_in_read_ahead_costs_no_other_file(kind, tree, batch_size):
    root = tree(NAMES[:20])
    index, storage = watched(root)
    storage.batch_size = batch_size
    os.remove(root + "/012")

    with kind(index, on_sample_error="replace") as dataset, pytest.warns(UserWarning, match="/012"):
        assert drain(dataset) == [*CONTENTS[:12], b"013", *CONTENTS[13:20]]


def test_storage_that_batch_size_is_given_batches(kind, tree):
    index, storage = watched(tree(NAMES), latency=0, stat=True)
    storage.batch_size = 64

    assert drain(kind(index)) == CONTENTS
    assert storage.batches == [64, 36]


def test_workers_forked_after_threads_started_read_a_real_slow_mount(kind, tree, slow_mount):
    with kind(slow_mount(tree(NAMES), latency_ms=1).path) as dataset:
        assert drain(dataset) == CONTENTS

        assert sorted(flat(loader_of(dataset, 2, batch_size=25, timeout=60))) == CONTENTS


@pytest.mark.parametrize(
    "batches",
    [
        [[at] for at in range(100)],
        [list(range(at, at + 5)) for at in range(0, 100, 10)],
        [list(range(at, min(at + 12, 100), 2)) for at in range(1, 100, 12)],
        [[at] for at in range(99, -1, -1)],
    ],
    ids=["one by one", "one of two workers", "one of two ranks", "backwards"],
)
def test_dataset_that_is_read_in_order_reads_ahead_and_nothing_else(tree, batches):
    index, storage = watched(tree(NAMES), latency=0)
    dataset = pfs.Dataset(index)
    read = dataset.__getitems__ if len(batches[0]) > 1 else lambda keys: [dataset[keys[0]]]

    samples = flat(map(read, batches[:5]))
    wait_until(lambda: len(storage.sizes) > len(samples))
    samples += flat(map(read, batches[5:]))

    assert samples == [CONTENTS[at] for at in flat(batches)]
    assert sorted(storage.attempts.elements()) == sorted(samples)


def test_wrong_guess_costs_a_few_reads_and_never_a_wrong_sample(tree):
    index, storage = watched(tree(NAMES), latency=0)
    dataset = pfs.Dataset(index)
    # As a worker of torch 1.10 asks, and then a seek, a repeat and a step back.
    keys = [at for at in range(100) if at // 10 % 2 == 0] + [50, 51, 52, 53, 54, 54, 53, 0]

    assert [dataset[key] for key in keys] == [CONTENTS[key] for key in keys]
    assert sum(storage.attempts.values()) <= len(keys) + 12


@pytest.mark.once
def test_overlapping_batches_that_run_off_the_end_are_whole(tree):
    dataset = pfs.Dataset(watched(tree(NAMES[:14]), latency=0)[0])
    windows = [range(14)[at : at + 4] for at in range(14)]

    assert list(map(dataset.__getitems__, windows)) == [
        [CONTENTS[at] for at in window] for window in windows
    ]


@pytest.mark.once
def test_key_asked_for_in_the_middle_of_a_batch_gives_no_later_batch_wrong_samples(tree):
    def mix_up(contents):
        return contents + dataset[keys.pop()] if contents == b"008" and keys else contents

    keys = [12]
    dataset = pfs.Dataset(watched(tree(NAMES), latency=0)[0], mix_up)
    batches = [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9], [12, 13]]

    assert list(map(dataset.__getitems__, batches))[4:] == [[b"008012", b"009"], [b"012", b"013"]]


def test_error_in_what_was_read_ahead_waits_for_its_sample(tree):
    root = tree(NAMES[:20])
    dataset = pfs.Dataset(watched(root, latency=0)[0])
    os.remove(root + "/012")

    assert [dataset[key] for key in range(12)] == CONTENTS[:12]
    with pytest.raises(FileNotFoundError, match="/012"):
        dataset[12]
    assert [dataset[key] for key in range(13, 20)] == CONTENTS[13:20]


def test_dataset_that_is_reading_ahead_can_be_pickled_and_copied(tree, slow_mount):
    dataset = pfs.Dataset(slow_mount(tree(NAMES[:20])).path, walkers=0)
    assert [dataset[key] for key in range(6)] == CONTENTS[:6]

    for twin in (pickle.loads(pickle.dumps(dataset)), copy.copy(dataset), dataset):
        assert [twin[key] for key in range(6, 20)] == CONTENTS[6:20]


@pytest.mark.parametrize("read", ["bytes", "file"])
def test_local_cache_is_filled_by_workers_and_then_spares_the_mount(
    kind, tree, slow_mount, tmp_path, read
):
    mount = slow_mount(tree(NAMES))
    options = {"read": read, "local_cache": tmp_path / "cache", "walkers": 0}
    dataset = kind(mount.path, bytes if read == "bytes" else io.BytesIO.read, **options)
    order = {"sampler": random.Random(0).sample(range(100), 100)} if kind is pfs.Dataset else {}
    assert sorted(flat(loader_of(dataset, 2, batch_size=25, **order))) == CONTENTS
    assert mount.requests()["open"] == 100

    assert drain(pickle.loads(pickle.dumps(dataset))) == CONTENTS
    assert not any(mount.requests().values())


def test_cache_that_could_never_be_used_is_refused(kind, tree, tmp_path):
    with pytest.raises(ValueError, match="read='path' reads no file"):
        kind(tree(["a/1.txt"]), read="path", local_cache=tmp_path)
    with pytest.raises(ValueError, match="needs the default loader"):
        pfs.DatasetFolder(tree(["a/1.txt"]), open, ".txt", local_cache=tmp_path)
    with pytest.raises(TypeError, match="did you mean 'read_timeout'"):
        kind(tree(["a/1.txt"]), read_timout=5)


@pytest.mark.parametrize("copy_first", [True, False])
def test_copy_of_a_stream_has_its_own_position(copy_first):
    original = stream(10)
    original.set_epoch(0, start=4)
    twin = copy.copy(original)

    first, second = (twin, original) if copy_first else (original, twin)
    samples = iter(first)
    assert next(samples) == 4
    assert (first.state_dict()["yielded"], second.state_dict()["yielded"]) == (1, 0)
    assert flat(loader_of(second, 2)) == list(range(4, 10))
    first.set_epoch(1, start=8)
    assert (list(second), list(first)) == (list(range(10)), [8, 9])
