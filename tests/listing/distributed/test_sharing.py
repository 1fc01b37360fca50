"""Ranks list once between them, and all get what one process would."""

import collections
import contextlib
import datetime
import errno
import os
import time

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends.lister import Entries, Part
from parallel_fs_dataset.packed import pack
from tests.support.storages import MadeUpStorage
from tests.support.trees import Link
from tests.tools import ranks
from tests.tools.synthetic import Synthetic

from .orders import CLASSES, ScanLog, Watched, large_index, rank, resources, together

dist = pytest.importorskip("torch.distributed")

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


def in_pairs(roots):
    groups = [dist.new_group([0, 2]), dist.new_group([1, 3])]
    return together(roots[rank() % 2], distributed=groups[rank() % 2], concurrency=1)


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


def impatient_group():
    """The timeout also limits connecting, so on a busy machine that takes several attempts."""
    made = [False] * 2
    while not all(made):
        group = None
        with contextlib.suppress(RuntimeError):
            group = dist.new_group(timeout=datetime.timedelta(seconds=2))
        dist.all_gather_object(made, group is not None)
    return group


def between_collectives(storage):
    import torch

    impatient = impatient_group()
    number = torch.tensor([rank() + 1])
    # Rank 0 is in a collective of the job's while it lists, and the others join that afterwards.
    pending = dist.all_reduce(number, async_op=True) if rank() == 0 else None
    index = together(storage, distributed=impatient, concurrency=1)
    (pending or dist.all_reduce(number, async_op=True)).wait()
    others = torch.zeros_like(number)
    for each in (
        dist.isend(number, 1 - rank(), impatient),
        dist.irecv(others, 1 - rank(), impatient),
    ):
        each.wait(datetime.timedelta(seconds=100))
    return len(index), index.stats.seconds > 2, (number + others).item()


def test_listing_outlasts_the_groups_timeout_and_leaves_its_collectives_alone(tree):
    with ranks.forked(2) as job:
        answers = job.call(between_collectives, Watched(tree(CLASSES), seconds=0.11))

    assert answers == [(80, True, 6)] * 2


def with_a_useless_training_group(root):
    import torch

    with pytest.raises(RuntimeError):  # a timeout ends all of a gloo group's connections
        dist.irecv(torch.zeros(1), 1 - rank()).wait(datetime.timedelta(milliseconds=1))
    with pytest.raises(RuntimeError):
        dist.barrier()
    return together(root)


def test_training_group_need_not_be_able_to_carry_anything(tree):
    """As NCCL carries nothing from the CPU's memory."""
    root = tree(CLASSES)

    with ranks.forked(2) as job:
        assert job.call(with_a_useless_training_group, root) == [pfs.list_files(root)] * 2


def test_process_without_a_group_lists_alone(tree, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")

    assert together(tree(CLASSES)).relpaths() == CLASSES


def test_job_of_one_rank_lists_alone(tree):
    with ranks.forked(1) as job:
        (index,) = job.call(together, tree(CLASSES))

    assert index.relpaths() == CLASSES
