"""What is particular to ranks that talk over MPI. The shared tests run on it too."""

import functools
import os
import signal
import sys
import time

import pytest

import parallel_fs_dataset as pfs
from tests.support.leaks import is_running, wait_until
from tests.support.programs import run, script
from tests.tools import ranks

from .orders import (
    CLASSES,
    OVER_MPI,
    Watched,
    on_a_fair_clock,
    rank,
    signal_rank,
    the_one,
    together,
)

pytestmark = OVER_MPI

_new = []  # in each rank: communicators that have had no listing


def mpi():
    from mpi4py import MPI

    return MPI


def without_torch(root):
    return together(root, distributed=mpi().COMM_WORLD), "torch" in sys.modules


def test_communicator_shares_a_listing_without_torch(mpi_job, tree):
    storage = Watched(tree(CLASSES), awaited=range(4))

    answers = mpi_job.call(without_torch, storage)

    assert answers == [(pfs.list_files(storage.root), False)] * 4
    assert len(storage.log.reads()) == 41


def beside_the_programs_messages(root):
    own = mpi().COMM_WORLD.Dup()
    after, before = (rank() + 1) % 4, (rank() - 1) % 4
    wildcard = own.irecv()
    first = together(root, distributed=own)
    own.send("late", after, tag=1)
    received = [wildcard.wait()]
    own.barrier()
    unread = [own.isend(tag, after, tag=tag) for tag in (0, 1, 32719)]
    second = together(root, distributed=own)
    received += [own.recv(source=before) for _ in unread]
    mpi().Request.waitall(unread)
    own.barrier()
    leftover = own.iprobe()
    own.Free()
    return len(first), len(second), received, leftover


def test_listing_leaves_the_programs_messages_alone(mpi_job, tree):
    answers = mpi_job.call(beside_the_programs_messages, tree(CLASSES))

    assert answers == [(80, 80, ["late", 0, 1, 32719], False)] * 4


def make_communicator():
    _new.append(mpi().COMM_WORLD.Dup())


def on_the_new_communicator(test_process, root, **options):
    return on_a_fair_clock(test_process, root, distributed=_new[-1], **options)


@pytest.mark.parametrize("absent, patient", [(2, 0), (0, None)])
def test_rank_that_misses_the_first_listing_is_named_and_joins_the_next(
    mpi_job, tree, absent, patient
):
    root, present = tree(CLASSES), sorted({0, 1, 2, 3} - {absent})
    list_it = functools.partial(mpi_job.call, on_the_new_communicator, os.getpid(), root)
    mpi_job.call(make_communicator)

    errors = list_it(stall_timeout=5, by_rank={patient: {"stall_timeout": 99}}, ranks=present)

    assert type(the_one(errors)) is pfs.ListingStalledError
    assert errors[0].strerror.startswith(f"rank {absent} did not join the listing in ")
    assert list_it() == [pfs.list_files(root)] * 4


def with_odd_communicators(root):
    with pytest.raises(TypeError, match="that this rank is in"):
        together(root, distributed=mpi().COMM_NULL)
    with pytest.raises(TypeError, match="intracommunicator"):
        together(root, distributed=mpi().COMM_WORLD.group)
    return together(root, distributed=mpi().COMM_SELF)


def test_communicator_of_one_lists_alone_and_a_null_one_is_refused(mpi_job, tree):
    root = tree(CLASSES)

    assert mpi_job.call(with_odd_communicators, root, ranks=[1]) == [pfs.list_files(root)]


def test_walkers_stay_out_of_mpi_however_they_start(tree, tmp_path):
    """A spawned walker imports this script again, and with it a module that calls MPI_Init."""
    source = """
        import os, sys
        import mpi4py
        mpi4py.rc.thread_level = "serialized"
        from mpi4py import MPI
        import parallel_fs_dataset as pfs

        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                index = pfs.list_files(sys.argv[1], distributed="mpi", start_method=method)
                assert MPI.COMM_WORLD.allreduce(len(index)) == 160
            assert "MPI4PY_RC_INITIALIZE" not in os.environ
        else:
            assert not MPI.Is_initialized()
    """

    done = run(ranks.mpiexec(2, *script(tmp_path, source), tree(CLASSES)), ranks.LOOPBACK)

    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    "variables, said",
    [
        ({"MPI4PY_RC_THREAD_LEVEL": "funneled"}, b"RuntimeError: MPI was started for the main"),
        ({"MPI4PY_RC_INITIALIZE": "false"}, b"RuntimeError: MPI is not running"),
        ({"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2"}, b"rank 1 of 2, but MPI sees no other"),
    ],
)
def test_mpi_that_cannot_serve_says_why(tree, variables, said):
    source = "import sys, parallel_fs_dataset as p; p.list_files(sys.argv[1], distributed='mpi')"

    done = run([sys.executable, "-c", source, tree(CLASSES)], {**ranks.LOOPBACK, **variables})

    assert said in done.stderr


def leave_pid_and_wait(folder, then):
    open(os.path.join(folder, str(os.getpid())), "w").close()
    then()
    time.sleep(600)


def test_killed_rank_ends_the_job_and_its_walkers(tree):
    folder = tree([])
    with ranks.under_mpiexec(2) as job:
        kill = functools.partial(leave_pid_and_wait, folder, signal_rank(job, 1, signal.SIGKILL))

        answers = job.call(together, Watched(tree(CLASSES), faults={1: kill}), concurrency=1)

    assert answers == [ranks.DIED] * 2
    (walker,) = map(int, os.listdir(folder))
    wait_until(lambda: not is_running(walker))
