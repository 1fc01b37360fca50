"""What the tests have ranks do, and the back ends that they do it on."""

import multiprocessing
import os
import threading
import time

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends.posix.storage import PosixStorage
from tests.tools.synthetic import Synthetic

CLASSES = [f"class{number:02d}/{name}" for number in range(40) for name in ("a.jpg", "b.txt")]


def rank():
    return int(os.environ["RANK"])


def together(root, by_rank=None, **options):
    """List, with other options on some ranks."""
    options = {"root": root, "walkers": 1, **options, **(by_rank or {}).get(rank(), {})}
    return pfs.list_files(**{"distributed": True, **options})


def the_one(errors):
    """Return the error that all ranks raised."""
    assert len({(type(error), str(error)) for error in errors}) == 1, errors
    return errors[0]


def resources():
    """Count what a listing must not leave behind."""
    time.sleep(0.3)  # before Python 3.8, a Pool's threads outlive it by a moment
    threads = len(os.listdir("/proc/self/task")), threading.active_count()
    return len(os.listdir("/proc/self/fd")), threads, multiprocessing.active_children()


def memory_of(index):
    """Identify the memory that holds an index."""
    return os.fstat(index._table.buffer.descriptor).st_ino


def large_index(**options):
    """List more than fits a few frames. Return what shows that it is whole, and where it is."""
    index = together(Synthetic(400, 1000), **options)
    return index.fingerprint, memory_of(index)


class Watched(PosixStorage):
    """Slow, and notes which rank reads each directory. ``faults`` has a function for some ranks."""

    def __init__(self, root, log=os.devnull, seconds=0.02, faults=None):
        super().__init__(root)
        self.log, self.seconds, self.faults = str(log), seconds, faults or {}

    def fast_walk(self, pending, seconds, request):
        return None

    def scan(self, directory, part, request):
        with open(self.log, "ab") as log:
            log.write(b"%d %s\n" % (rank(), directory))
        time.sleep(self.seconds)
        if directory and rank() in self.faults:
            self.faults[rank()]()
        return super().scan(directory, part, request)

    def reads(self):
        """Return (rank, directory) for each scan so far."""
        with open(self.log) as log:
            return [(int(line.partition(" ")[0]), line[:-1].partition(" ")[2]) for line in log]
