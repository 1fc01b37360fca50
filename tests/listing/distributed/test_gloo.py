"""What is particular to ranks that meet through torch's store and talk over gloo."""

import contextlib
import datetime
import os
import signal
import time
from unittest import mock

import pytest

import parallel_fs_dataset as pfs
from tests.tools import ranks

from .orders import CLASSES, Watched, large_index, rank, signal_rank, the_one, together

dist = pytest.importorskip("torch.distributed")


def on_interfaces(names, root):
    with mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME=names[rank()]):
        return together(root, stall_timeout=None)


def test_rank_without_the_named_interface_is_named_at_once(gloo_job, tree):
    error = the_one(gloo_job.call(on_interfaces, ["lo", "lo", "absent0", "lo"], tree(CLASSES)))

    assert type(error) is ConnectionError
    assert error.strerror.startswith(
        "rank 2: gloo cannot start (Unable to find address for: absent0)"
    )


def vanish_while_waiting(root):
    from parallel_fs_dataset.listing.distributed.transports import rendezvous

    with mock.patch.object(rendezvous, "time", mock.Mock(**{"sleep.side_effect": EOFError})):
        together(root)


def together_after(pauses, root):
    time.sleep(pauses.get(rank(), 0))
    return together(root, stall_timeout=60)


@pytest.mark.parametrize("pauses", [{2: 0.2}, {0: 0.2}, {1: 0.2, 3: 0.2}], ids=str)
def test_what_ranks_left_in_the_store_before_a_restart_does_no_harm(gloo_job, tree, pauses):
    root = tree(CLASSES)
    for each in (0, 1, 3):
        assert type(*gloo_job.call(vanish_while_waiting, root, ranks=[each])) is EOFError

    assert gloo_job.call(together_after, pauses, root) == [pfs.list_files(root)] * 4


def test_death_of_rank_0_and_its_store_is_named_by_the_others(tree):
    with ranks.forked(3) as job:
        storage = Watched(tree(CLASSES), faults={0: signal_rank(job, 0, signal.SIGKILL)})

        _, *errors = job.call(together, storage, concurrency=1, stall_timeout=None)
        later = job.call(together, storage.root, ranks=[1, 2])

    assert type(the_one(errors)) is type(the_one(later)) is pfs.WorkerDiedError
    assert errors[0].strerror.startswith("rank 0: died")
    assert "store" in later[0].strerror


def die_while_copying(dying):
    from parallel_fs_dataset.listing.distributed import table_broadcast

    table_broadcast._Handle.open = lambda _: None
    if rank() == dying:
        table_broadcast.write_at = lambda *_: os._exit(1)
    return large_index(stall_timeout=None)


def test_rank_that_dies_while_the_index_is_copied_is_named_by_the_others():
    with ranks.forked(4) as job:
        answers = job.call(die_while_copying, 2)

    assert answers.pop(2) == ranks.DIED
    assert the_one(answers).strerror.startswith("rank 2: died")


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


def test_job_of_one_rank_lists_alone(tree):
    with ranks.forked(1) as job:
        (index,) = job.call(together, tree(CLASSES))

    assert index.relpaths() == CLASSES
