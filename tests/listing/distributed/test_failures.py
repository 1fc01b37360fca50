"""Whatever goes wrong on one rank is raised on all, promptly, with the rank and the path."""

import errno
import functools
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.listing.distributed import run
from tests.support.clock import idle_clock
from tests.tools import ranks

from .orders import (
    CLASSES,
    OVER_MPI,
    Watched,
    on_a_fair_clock,
    once_all_news_is_in,
    rank,
    signal_rank,
    the_one,
    together,
    with_short_silences,
)


def throw(error):
    raise error


@pytest.mark.parametrize("failing", [0, 2])
def test_storage_error_is_raised_on_all_and_the_next_listing_works(job, tree, failing):
    refuse = functools.partial(throw, PermissionError(errno.EACCES, "Permission denied"))
    storage = Watched(tree(CLASSES), faults={failing: refuse})

    error = the_one(job.call(together, storage, concurrency=1))

    assert (type(error), error.errno) == (PermissionError, errno.EACCES)
    assert error.strerror.startswith(f"rank {failing}: Permission denied")
    assert error.filename.startswith(storage.root + "/class")
    assert job.call(together, storage.root) == [pfs.list_files(storage.root)] * 4


def test_ranks_that_fail_at_once_raise_the_same_error(job, tree):
    faults = {each: functools.partial(throw, OSError(errno.EIO, "broken")) for each in range(4)}

    error = the_one(job.call(together, Watched(tree(CLASSES), faults=faults), concurrency=1))

    assert error.errno == errno.EIO


def test_missing_root_is_raised_on_all(job, tmp_path):
    error = the_one(job.call(together, tmp_path / "missing", on_list_error="skip"))

    assert (type(error), error.filename) == (FileNotFoundError, str(tmp_path / "missing"))


def test_error_that_has_no_path_is_given_the_root(job, tree):
    storage = Watched(tree(CLASSES), faults={1: functools.partial(throw, KeyError("lost"))})

    error = the_one(job.call(together, storage, concurrency=1))

    assert type(error) is KeyError
    assert f"rank 1, listing {storage.root!r}" in error.args[0]


def test_walker_that_dies_is_raised_on_all(job, tree):
    storage = Watched(tree(CLASSES), faults={3: functools.partial(os._exit, 7)})

    error = the_one(job.call(together, storage, concurrency=1))

    assert type(error) is pfs.WorkerDiedError
    assert error.strerror.startswith("rank 3: ")
    assert error.filename.startswith(storage.root + "/class")


def with_a_short_timeout_on_rank_1(storage):
    with idle_clock():
        return together(storage, concurrency=1, by_rank={1: {"stall_timeout": 0.5}})


def test_walker_that_stalls_is_raised_on_all(job, tree):
    storage = Watched(tree(CLASSES), faults={1: functools.partial(time.sleep, 600)})

    error = the_one(job.call(with_a_short_timeout_on_rank_1, storage))

    assert type(error) is pfs.ListingStalledError
    assert error.strerror.startswith("rank 1: ")
    assert error.filename.startswith(storage.root + "/class")
    assert "in scan" in error.diagnosis


@pytest.mark.parametrize(
    "option, value",
    [("extensions", "png"), ("root", "/elsewhere"), ("stat", True), ("cache", "unused.pfsd")],
)
def test_ranks_whose_options_differ_are_told_which(job, tree, option, value):
    error = the_one(job.call(together, tree(CLASSES), by_rank={2: {option: value}}))

    assert type(error) is ValueError
    assert f"options differ: {option} is " in str(error)
    assert " on rank 2; " in str(error)


def test_ranks_may_differ_in_how_hard_they_work(job, tree):
    root = tree(CLASSES)
    own = {0: {"walkers": 0}, 1: {"concurrency": 3}, 2: {"stall_timeout": None}}

    assert job.call(together, root, by_rank=own) == [pfs.list_files(root)] * 4


def test_rank_that_never_calls_is_named_and_is_in_step_for_the_next_listing(job, tree):
    root = tree(CLASSES)
    job.call(together, root)  # so that no rank is late for importing something

    error = the_one(job.call(on_a_fair_clock, os.getpid(), root, stall_timeout=1, ranks=[0, 1, 3]))

    assert (type(error), error.filename) == (pfs.ListingStalledError, root)
    assert error.strerror.startswith("rank 2 did not join the listing in 5 s")
    assert job.call(together, root) == [pfs.list_files(root)] * 4


def in_two_threads(root):
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(functools.partial(together, walkers=0), [root, root]))


def test_listings_in_two_threads_do_not_mix(job, tree):
    root = tree(CLASSES)

    assert job.call(in_two_threads, root) == [[pfs.list_files(root)] * 2] * 4


@pytest.mark.parametrize("interrupted", [0, 2])
def test_ctrl_c_on_one_rank_ends_the_others(job, tree, interrupted):
    interrupt = functools.partial(interrupt_and_wait, job.pids[interrupted])
    storage = Watched(tree(CLASSES), faults={interrupted: interrupt})

    answers = job.call(on_a_fair_clock, os.getpid(), storage, concurrency=1)

    assert type(answers.pop(interrupted)) is KeyboardInterrupt
    assert the_one(answers).strerror.startswith(f"rank {interrupted}: interrupted")


def interrupt_and_wait(pid):
    os.kill(pid, signal.SIGINT)
    time.sleep(600)


def interrupted_after_a_header(interrupted, test_process, root):
    connect = run.connect

    def connect_and_spy(*arguments):
        communicator = connect(*arguments)
        start_sending = communicator.start_sending

        def start_and_interrupt(peer, channel, frame):
            wait = start_sending(peer, channel, frame)
            if rank() == interrupted and any(frame):  # a ping is all zeros
                communicator.start_sending = start_sending
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return wait

        communicator.start_sending = start_and_interrupt
        return communicator

    with mock.patch.object(run, "connect", connect_and_spy):
        return on_a_fair_clock(test_process, root)


@pytest.mark.parametrize("interrupted", [0, 2])
def test_ctrl_c_between_the_frames_of_a_message_ends_the_others(job, tree, interrupted):
    answers = job.call(interrupted_after_a_header, interrupted, os.getpid(), tree(CLASSES))

    assert type(answers.pop(interrupted)) is KeyboardInterrupt
    assert the_one(answers).strerror.startswith(f"rank {interrupted}: interrupted")


@pytest.mark.parametrize(
    "launch",
    [
        pytest.param(ranks.forked, marks=pytest.mark.needs("torch")),
        pytest.param(ranks.under_mpiexec, marks=OVER_MPI),
    ],
)
def test_frozen_rank_is_named_by_the_others(tree, launch):
    with launch(3) as job:
        freeze = once_all_news_is_in(signal_rank(job, 1, signal.SIGSTOP))
        storage = Watched(tree(CLASSES), faults={1: freeze})
        job.order(with_short_silences, os.getpid(), storage)

        error = the_one(job.answers([0, 2]))
        signal_rank(job, 1, signal.SIGKILL)()

    assert type(error) is pfs.ListingStalledError
    assert error.strerror.startswith("rank 1: no sign of life for 5 s")
    assert error.filename.startswith(storage.root + "/class")
