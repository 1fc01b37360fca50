"""Real ranks and spawned workers: they shard, and they share one copy of the index.

A spawned worker spends seconds importing torch, so each launch checks several things.
"""

import datetime
import gc
import itertools
import multiprocessing

import pytest

torch = pytest.importorskip("torch")

import parallel_fs_dataset as pfs  # noqa: E402

from .ranks import on_ranks  # noqa: E402
from .streams import PERSISTENT_WORKERS, flat, loader_of, order_of, stream  # noqa: E402


def test_dataset_built_before_the_process_group_is_sharded_under_any_start_method(tmp_path):
    dataset, whole = stream(13, shuffle=True, batch_size=2), stream(13, world_size=1)
    assert len(dataset) == 13

    def train(rank):
        wait = datetime.timedelta(seconds=90)
        torch.distributed.init_process_group(
            "gloo", f"file://{tmp_path}/store", wait, rank=rank, world_size=2
        )
        multiprocessing.set_forkserver_preload(["torch"])
        method = ["spawn", "forkserver"][rank]
        kept = loader_of(dataset, PERSISTENT_WORKERS, 2, method, persistent_workers=True)
        passes = []
        for epoch, loader in enumerate([kept, kept, loader_of(dataset, 2, 2)]):
            dataset.set_epoch(epoch, start=4)
            for batch in loader:
                torch.distributed.barrier()  # hangs unless the ranks have equally many batches
                passes += batch
        dataset.set_epoch(1)
        return passes + flat(kept), len(dataset), list(whole)

    results = on_ranks(2, train)

    padded = [order_of(13, epoch) + order_of(13, epoch)[:1] for epoch in range(3)]
    expected = flat(order[4:] for order in padded) + padded[1]
    assert results == [(expected[rank::2], 7, list(range(13))) for rank in (0, 1)]


def shared_files():
    """The nameless files that this process has mapped. /dev/shm holds none of them."""
    with open("/proc/self/maps") as maps:
        return {line.split()[4] for line in maps if "/memfd:pfsd" in line}


def with_shared_files(path):
    return path, shared_files()


def many_names(count):
    return [f"class-{number // 1000:04d}/image-{number:014d}.jpg" for number in range(count)]


def test_spawned_worker_gives_each_file_once_and_maps_the_parents_index(tree):
    names, before = many_names(140_000), shared_files()
    shuffled = pfs.FileIndex.from_paths(names, "/big")[list(range(139_999, -1, -1))]
    big = pfs.Dataset(shuffled, with_shared_files, target=names[::-1], read="path")
    small = pfs.Dataset(tree(["a/1", "a/2", "b/3"]), target="folder")
    ours = shared_files() - before

    def load(_):
        return flat(loader_of(small + big, 1, 1, "spawn", sampler=range(5)))

    (samples,) = on_ranks(1, load)

    assert samples[:3] == [(b"a/1", 0), (b"a/2", 0), (b"b/3", 1)]
    assert len(ours) == 4  # the names, the selection, and the targets with their offsets
    assert samples[3:] == [((f"/big/{name}", ours), name) for name in (names[-1], names[-2])]


def private_bytes():
    with open("/proc/self/smaps") as smaps:
        return 1024 * sum(
            int(line.split()[1]) for line in smaps if line.startswith("Private_Dirty")
        )


@pytest.mark.once
def test_epoch_in_a_forked_process_copies_nothing_for_each_file(kind):
    names = many_names(100_000)
    dataset = kind(pfs.FileIndex.from_paths(names, "/big"), target=names, read="path")

    def growth(_):
        gc.disable()  # one full collection would copy every page that pytest has objects in
        samples = iter(dataset)
        stages = [itertools.islice(samples, 10_000), samples]
        return [(sum(1 for _ in stage), private_bytes()) for stage in stages]

    (((first, before), (rest, after)),) = on_ranks(1, growth)

    assert first + rest == 100_000
    assert (after - before) / rest < 30  # a list of these names would take about 100 bytes each
