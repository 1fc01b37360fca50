"""What the tests have ranks do, and the back ends that they do it on."""

import functools
import multiprocessing
import os
import threading
import time
import types
from unittest import mock

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.listing.distributed import run, stopwatch
from tests.support.clock import IdleClock, watchdog_clock
from tests.support.leaks import read_or_empty, wait_until
from tests.support.overlap import hold
from tests.support.storages import LocalStorage
from tests.tools.synthetic import Synthetic

from .fair_clock import FairClock

OVER_MPI = [pytest.mark.once, pytest.mark.needs("mpi4py")]
CLASSES = [f"class{number:02d}/{name}" for number in range(40) for name in ("a.jpg", "b.txt")]


def rank():
    return int(os.environ.get("PMI_RANK") or os.environ["RANK"])


def is_mpi():
    return "PMI_RANK" in os.environ


def together(root, by_rank=None, **options):
    """List, with other options on some ranks."""
    options = {"root": root, "walkers": 1, **options, **(by_rank or {}).get(rank(), {})}
    return pfs.list_files(**{"distributed": "mpi" if is_mpi() else True, **options})


def on_a_fair_clock(test_process, *arguments, **options):
    """List, and time each wait for another rank on a clock that load cannot run out."""
    fair = mock.patch.object(stopwatch, "time", FairClock(test_process))
    with fair, watchdog_clock(types.SimpleNamespace(monotonic=float)):  # no walker is timed
        return together(*arguments, **options)


def with_short_silences(test_process, storage):
    """Give up on a rank after 5 s of silence. Connecting has a real timeout, which stays long."""
    connect = run.connect
    with mock.patch.object(run, "connect", lambda choice, _, root: connect(choice, 100, root)):
        return on_a_fair_clock(test_process, storage, concurrency=1, stall_timeout=5)


def signal_rank(job, rank, number):
    return functools.partial(os.kill, job.pids[rank], number)


def the_one(errors):
    """Return the error that all ranks raised."""
    assert len({(type(error), str(error)) for error in errors}) == 1, errors
    return errors[0]


def resources():
    """Count what a listing must not leave behind."""
    IdleClock().sleep(0.15)  # before Python 3.8, a Pool's threads outlive it by a moment
    threads = len(os.listdir("/proc/self/task")), threading.active_count()
    return len(os.listdir("/proc/self/fd")), threads, multiprocessing.active_children()


def memory_of(index):
    """Identify the memory that holds an index."""
    return os.fstat(unwrap(index).table.buffer.descriptor).st_ino


def large_index(**options):
    """List more than fits a few frames. Return what shows that it is whole, and where it is."""
    index = together(Synthetic(400, 1000), **options)
    return index.fingerprint, memory_of(index)


def once_all_news_is_in(fault):
    """Delay a fault until its rank has told rank 0 which directory it is in."""
    return functools.partial(_after_a_while, os.getpid(), fault)


def _after_a_while(test_process, fault):
    clock = FairClock(test_process)
    wait_until(lambda: clock.monotonic() >= 1.5)  # a rank sends its news within 0.1 s
    fault()


class ScanLog:
    """A file of which rank scans what. It holds each scan until the ``awaited`` ranks have one."""

    def __init__(self, path, awaited=()):
        self.path, self.awaited = str(path), set(awaited)

    def add(self, directory):
        with open(self.path, "ab") as log:
            log.write(b"%d %s\n" % (rank(), directory))
        hold(len(self.reads()), lambda: self.awaited <= {who for who, at in self.reads() if at})

    def reads(self):
        """Return (rank, directory) for each scan so far."""
        lines = read_or_empty(self.path).split("\n")[:-1]
        return [(int(line.partition(" ")[0]), line.partition(" ")[2]) for line in lines]


class Watched(LocalStorage):
    """Logs its scans. ``faults`` has a function for some ranks, which are sure to get work."""

    def __init__(self, root, seconds=0, faults=None, awaited=()):
        super().__init__(root)
        self.seconds, self.faults = seconds, faults or {}
        self.log = ScanLog(root + ".log", awaited or self.faults)

    def fast_walk(self, pending, seconds, request, previous):
        return None

    def scan(self, directory, part, request):
        self.log.add(directory)
        time.sleep(self.seconds)
        if self.faults and not directory:
            # The root uses up its task's time slice, so a fault is in a task that rank 0 hears of.
            time.sleep(0.03)
        if directory and rank() in self.faults:
            self.faults[rank()]()
        return super().scan(directory, part, request)
