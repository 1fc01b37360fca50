"""Local storages that watch or spoil their reads, which the engine's Python threads then make."""

import asyncio
import collections
import math
import os
import threading
import time

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap, wrap
from parallel_fs_dataset.backends.reader import AsyncReader, Reader, no_progress
from parallel_fs_dataset.system.per_process import PerProcess
from tests.support.leaks import children, is_running, read_or_empty
from tests.support.overlap import Overlap
from tests.support.storages import LocalStorage

NAMES = [f"{number:03d}" for number in range(100)]
CONTENTS = [name.encode() for name in NAMES]


class Watched(LocalStorage):
    """Notes what is read and how much at once. ``faults`` has an iterator of actions for a path.

    Each attempt takes the next action: an errno to fail with, or an event to wait for.
    """

    def __init__(self, root, latency=0, at_once=1):
        super().__init__(root)
        self.latency, self.faults = latency, {}
        self.overlap, self.sizes, self.batches = Overlap(at_once), [], []
        self.attempts = collections.Counter()

    def start(self, requests, limit):
        return None

    def read_batch(self, requests, progress, limit=math.inf):
        self.batches.append(len(requests))
        return Reader.read_batch(self, requests, progress, limit)

    def next_fault(self, path):
        self.attempts[path] += 1
        action = next(self.faults.get(path, iter(())), None)
        if isinstance(action, int):
            raise OSError(action, os.strerror(action), self.path(path))
        return action

    def read(self, request, progress=no_progress, limit=math.inf):
        event = self.next_fault(request)
        if event is not None:
            event.wait()
        with self.overlap.call():
            time.sleep(self.latency)
        contents = LocalStorage(self.root).read(request, progress, limit)
        self.sizes += [] if contents is None else [len(contents)]
        return contents


class Batching(Watched):
    batch_size = 16


class Asynchronous(Watched, AsyncReader):
    _loop = PerProcess()

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.waiting = 0

    def event_loop(self):
        return self._loop.get(_running_loop)

    async def fetch(self, request, progress, limit):
        event = self.next_fault(request)
        self.waiting += 1
        try:
            while event is not None and not event.is_set():
                await asyncio.sleep(0.2)
        finally:
            self.waiting -= 1
        return LocalStorage(self.root).read(request, progress, limit)


def _running_loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def watched(root, latency=0.002, at_once=1, kind=Watched, **options):
    index = pfs.list_files(root, walkers=0, **options)
    storage = kind(root, latency, at_once)
    return wrap(unwrap(index).replace(storage=storage)), storage


def reading_threads():
    """The ids of this process's reading threads, those of C included."""
    names = {thread.ident for thread in threading.enumerate() if thread.name == "pfsd-read"}
    for task in os.listdir("/proc/self/task"):
        if read_or_empty(f"/proc/self/task/{task}/comm") == "pfsd-read\n":
            names.add(task)
    return names


def helpers():
    names = {pid: read_or_empty(f"/proc/{pid}/comm") for pid in children(os.getpid())}
    return [pid for pid, name in names.items() if name == "pfsd-read\n" and is_running(pid)]


def outcomes_of(results):
    """Drain an iterator that goes on after an error, and put each error in its place."""
    outcomes = []
    while True:
        try:
            outcomes.append(next(results))
        except StopIteration:
            return outcomes
        except OSError as error:
            outcomes.append(error)
