"""Ranks list once between them, and all get what one process would."""

import collections
import errno
import os
import time
import types

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends.lister import Entries, Part
from parallel_fs_dataset.listing.options import parse_options
from parallel_fs_dataset.listing.run import list_with
from parallel_fs_dataset.packed import pack
from tests.support.storages import MadeUpStorage
from tests.support.trees import Link
from tests.tools.synthetic import Synthetic

from .orders import CLASSES, ScanLog, Watched, is_mpi, large_index, rank, resources, together

LOPSIDED = ["a/1", "b/1"] + [f"z/deep/er/{number}/1" for number in range(60)]


@pytest.mark.parametrize("walkers", [0, 2])
def test_every_rank_gets_what_one_process_lists(job, tree, walkers):
    root = tree([*CLASSES, "top.jpg", ".hidden", "empty/", os.fsdecode(b"odd\xff/\n.jpg")])
    alone = pfs.list_files(root, extensions="jpg", stat=True)

    indexes = job.call(together, root, extensions="jpg", stat=True, walkers=walkers)

    assert indexes == [alone] * 4
    for index in indexes:
        assert index.sizes.tolist() == alone.sizes.tolist()
        assert index.stats == alone.stats._replace(seconds=indexes[0].stats.seconds)


def test_empty_folder_gives_every_rank_an_empty_index(job, tree):
    assert [len(index) for index in job.call(together, tree([]))] == [0] * 4


@pytest.mark.parametrize("entries", [CLASSES, LOPSIDED], ids=["balanced", "lopsided"])
def test_all_ranks_work_and_no_directory_is_read_twice(job, tree, entries):
    storage = Watched(tree(entries), awaited=range(4))

    indexes = job.call(together, storage, concurrency=1)

    readers, directories = zip(*storage.log.reads())
    assert indexes == [pfs.list_files(storage.root)] * 4
    assert set(readers) == {0, 1, 2, 3}
    assert len(directories) == len(set(directories)) == indexes[0].stats.directories


def test_slow_mount_sees_the_requests_of_one_listing(job, tree, slow_mount):
    mount = slow_mount(tree(CLASSES), latency_ms=2)

    indexes = job.call(together, mount.path, concurrency=2)

    assert mount.requests()["opendir"] == 41
    assert [index.relpaths() for index in indexes] == [CLASSES] * 4


class OnePrefix(MadeUpStorage):
    """One directory that comes in 40 parts. A file is named for its part and for who read that."""

    root = "/prefix"

    def __init__(self, log):
        self.log = log

    def scan(self, directory, part, request):
        if part is None:
            yield from map(Part, range(40))
        else:
            self.log.add(b"%d" % part)
            time.sleep(0.02)  # long enough for a part that may not travel to be asked for
            yield Entries(directory, pack([b"%02d-%d" % (part, rank())]), b"f")


class OneLocalFolder(OnePrefix):
    parts_travel = False


@pytest.mark.parametrize(
    "kind, awaited, readers", [(OnePrefix, range(4), 4), (OneLocalFolder, (), 1)]
)
def test_parts_of_one_directory_spread_where_they_mean_the_same(
    job, tmp_path, kind, awaited, readers
):
    index, *_ = job.call(together, kind(ScanLog(tmp_path / "log", awaited)), concurrency=1)

    parts, who = zip(*(name.split("-") for name in index.relpaths()))
    assert list(map(int, parts)) == list(range(40))
    assert len(set(who)) == readers


def train_then_val(train, val):
    time.sleep(0.05 * rank())
    return [together(root, walkers=0) for root in (train, val, train, train, val)]


def test_listings_in_a_row_do_not_mix(job, tree):
    train, val = pfs.list_files(tree(CLASSES)), pfs.list_files(tree(["cat/1.jpg"]))

    assert job.call(train_then_val, train.root, val.root) == [[train, val, train, train, val]] * 4


def own_pair():
    if is_mpi():
        from mpi4py import MPI

        return MPI.COMM_WORLD.Split(rank() % 2)
    import torch.distributed as dist

    return [dist.new_group([0, 2]), dist.new_group([1, 3])][rank() % 2]


def in_pairs(roots):
    return together(roots[rank() % 2], distributed=own_pair(), concurrency=1)


def test_subgroups_list_different_trees_at_once(job, tree):
    even, odd = pfs.list_files(tree(CLASSES)), pfs.list_files(tree(LOPSIDED))

    assert job.call(in_pairs, [even.root, odd.root]) == [even, odd, even, odd]


def test_error_in_a_subgroup_names_the_rank_in_the_whole_job(job, tree):
    root = tree(CLASSES)
    broken = Watched(root, faults={3: os.abort})

    answers = job.call(in_pairs, [root, broken])

    assert answers[0::2] == [pfs.list_files(root)] * 2
    assert [error.strerror.partition(":")[0] for error in answers[1::2]] == ["rank 3"] * 2


def test_skipped_errors_reach_every_rank(job, tree):
    root = tree({**dict.fromkeys(CLASSES, b""), "class31/gone": Link("nowhere")})

    indexes = job.call(together, root, on_list_error="skip")

    skipped = [[(error.errno, error.filename) for error in index.errors] for index in indexes]
    assert skipped == [[(errno.ENOENT, root + "/class31/gone")]] * 4


def files_shown(root):
    shown = []
    together(root, progress=shown.append)
    return [(stats.files, stats.directories_pending) for stats in shown[-1:]]


def test_progress_shows_on_rank_0_and_counts_for_all(job, tree):
    assert job.call(files_shown, Watched(tree(CLASSES), 0.02)) == [[(80, 0)], [], [], []]


def test_ranks_on_one_node_hold_one_copy(job):
    fingerprints, memories = zip(*job.call(large_index))

    assert set(fingerprints) == {pfs.list_files(Synthetic(400, 1000)).fingerprint}
    assert len(set(memories)) == 1


def large_index_unable_to_borrow(unable):
    from unittest import mock

    from parallel_fs_dataset.listing.distributed import table_broadcast

    opener = (lambda _: None) if rank() in unable else table_broadcast._Handle.open
    with mock.patch.object(table_broadcast._Handle, "open", opener):
        return large_index()


def test_rank_that_cannot_open_its_neighbours_memory_gets_its_own_copy(job):
    fingerprints, memories = zip(*job.call(large_index_unable_to_borrow, {1, 3}))

    assert set(fingerprints) == {pfs.list_files(Synthetic(400, 1000)).fingerprint}
    assert collections.Counter(memories).most_common(2) == [(memories[0], 2), (memories[1], 1)]


def test_listings_leave_no_socket_thread_or_process(job, tree):
    root = tree(CLASSES)
    job.call(together, root)
    before = job.call(resources)

    job.call(together, root)
    job.call(together, root + "/missing")
    job.call(large_index_unable_to_borrow, {1})

    assert job.call(resources) == before


def test_process_without_a_group_lists_alone(tree, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")

    assert together(tree(CLASSES)).relpaths() == CLASSES


@pytest.mark.parametrize("value", ["MPI", "gloo", 1, types.SimpleNamespace(rank=0, size=2)])
def test_what_names_no_ranks_is_refused(tree, value):
    with pytest.raises(TypeError, match='distributed must be True, False, "mpi", or a'):
        pfs.list_files(tree(CLASSES), distributed=value)


def with_own_count(storage):
    counts = []
    options = parse_options({"distributed": "mpi" if is_mpi() else True, "concurrency": 1})
    list_with(storage, options._replace(count_own_files=counts.append))
    return counts


def test_each_rank_counts_the_files_that_it_found_for_the_benchmark(job, tree):
    storage = Watched(tree(CLASSES), awaited=range(4))

    counts = job.call(with_own_count, storage)

    folders = collections.Counter(reader for reader, path in storage.log.reads() if path)
    assert counts == [[2 * folders[reader]] for reader in range(4)]
