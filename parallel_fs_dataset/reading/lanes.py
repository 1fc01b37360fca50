"""Run requests for a reader that blocks, takes batches or is asynchronous.

A reader has one lane in each process. The lane begins requests in order, and keeps no more of
them in flight than the reader allows, however many datasets use it.
"""

import collections
import contextlib
import threading
import weakref
from time import perf_counter
from typing import Any, Deque, List, MutableMapping, Optional, Sequence

from ..backends.reader import STALLED, AsyncReader, Outcome, Reader, Reads, ReadsOnThreads, Request
from ..system.per_process import PerProcess
from .threads import shared_threads

# A read is slow if it takes longer than a hand-over to a thread plus a copy from memory.
_SLOW_SECONDS = 250e-6
_SECONDS_A_BYTE = 1e-9
# With many threads a read's time includes waiting for the GIL, so now and then one reads alone.
_READS_BETWEEN_PROBES = 2048


class _Beats:
    """Counts a job's progress, and does not refer to the job.

    A reader may keep its last ``Progress`` in an idle connection or an open stream. Through the
    job, that would keep the dataset alive with all its descriptors.
    """

    def __init__(self, lane: "_Lane") -> None:
        self.count = 0
        self._lane = lane
        self._threads = shared_threads()

    def beat(self) -> None:
        self.count += 1
        self._lane.beats += 1
        self._threads.beats += 1


class _Job(ReadsOnThreads):
    def __init__(
        self, lane: "_Lane", reader: Reader, requests: Sequence[Request], limit: float
    ) -> None:
        super().__init__(len(requests))
        self.reader, self.requests, self.limit = reader, requests, limit
        self.tasks: List[Any] = []  # of an asynchronous reader
        self._lane = lane
        self._threads = shared_threads()
        self._beats = _Beats(lane)
        self.beat = self._beats.beat

    def count_finished(self, count: int) -> None:
        self.beat()
        super().count_finished(count)

    def wait(self, seconds: float) -> bool:
        if super().wait(seconds):
            return True
        self._lane.hurry(self.reader)
        return False

    def progress(self) -> int:
        # While requests wait for their turn, the progress of those ahead of them counts.
        if self.begun == len(self.requests):
            return self._beats.count
        return self._threads.beats if self._lane.starting else self._lane.beats

    def give_up(self) -> List[Outcome]:
        outcomes = super().give_up()
        self._lane.forget_stuck(self.reader)
        return outcomes

    def cancel(self) -> None:
        super().cancel()
        if self.unfinished and not self.was_forked:
            self._lane.cancel(self)


class _Lane:
    """Reads in one thread while reads are quick, and in many once they wait.

    It keeps no reference to its reader, whose life it shares.
    """

    def __init__(self) -> None:
        self.beats = 0
        self.starting = 0  # tasks that wait for a shared thread
        self._lock = threading.Lock()
        self._jobs: Deque[_Job] = collections.deque()
        self._running = self._generation = 0
        self._slow_reads_left = _READS_BETWEEN_PROBES

    def submit(self, job: _Job) -> None:
        with self._lock:
            self._jobs.append(job)
        self._add_threads(job.reader)

    def cancel(self, job: _Job) -> None:
        """Stop what can be stopped. This takes no lock, as the garbage collector may call it."""

    def hurry(self, reader: Reader) -> None:
        """Note that the consumer has been kept waiting."""
        self._slow_reads_left = _READS_BETWEEN_PROBES
        self._add_threads(reader)

    def forget_stuck(self, reader: Reader) -> None:
        """Let new requests take the place of those in flight."""
        with self._lock:
            stuck, self._running = self._running - self.starting, self.starting
            self._generation += 1
        shared_threads().replace_stuck(stuck or 1)  # one may be stuck in connecting
        self._add_threads(reader)

    def _width(self, reader: Reader) -> int:
        return reader.concurrency if self._slow_reads_left > 0 else 1

    def _add_threads(self, reader: Reader) -> None:
        with self._lock:
            queued = sum(len(job.requests) - job.begun for job in self._jobs)
            calls = -(-queued // reader.batch_size) - self.starting
            count = max(0, min(calls, self._width(reader) - self._running))
            self._running += count
            self.starting += count
        for _ in range(count):
            shared_threads().submit(self._work)

    def _work(self) -> None:
        with self._lock:
            self.starting -= 1
            generation = self._generation
        while self._read_next(generation):
            pass

    def _read_next(self, generation: int) -> bool:
        with self._lock:
            if generation != self._generation:
                return False
            while self._jobs and self._jobs[0].cancelled:
                self._jobs.popleft()
            if not self._jobs or self._running > self._width(self._jobs[0].reader):
                self._running -= 1
                return False
            job = self._jobs[0]
            slots = range(job.begun, min(job.begun + job.reader.batch_size, len(job.requests)))
            job.begun = slots.stop
            if job.begun == len(job.requests):
                self._jobs.popleft()
            alone = self._running == 1
        started = perf_counter()
        size = _read(job, slots)
        slow = perf_counter() - started > len(slots) * _SLOW_SECONDS + size * _SECONDS_A_BYTE
        with self._lock:
            job.count_finished(len(slots))
            if alone:
                self._slow_reads_left = _READS_BETWEEN_PROBES if slow else 0
            else:
                self._slow_reads_left -= 1
        if alone and slow:
            self._add_threads(job.reader)
        return True


def _read(job: _Job, slots: range) -> int:
    """Fill in these outcomes, and return their size."""
    if len(slots) > 1:
        # One bad file fails the whole batch. Reading them singly finds it, and saves the others.
        with contextlib.suppress(Exception):
            requests = job.requests[slots.start : slots.stop]
            batch = job.reader.read_batch(requests, job.beat, job.limit)
            job.outcomes[slots.start : slots.stop] = batch
            return sum(map(len, filter(None, batch)))
    size = 0
    for at in slots:
        if job.cancelled:
            break
        job.outcomes[at] = STALLED
        try:
            contents = job.outcomes[at] = job.reader.read(job.requests[at], job.beat, job.limit)
            size += len(contents or b"")
        except Exception as error:
            job.outcomes[at] = error
        except BaseException as error:  # it would end the thread, and the read would hang
            job.outcomes[at] = RuntimeError(f"the storage's driver raised {error!r}")
    return size


class _AsyncLane(_Lane):
    """Runs a task for each request on the reader's event loop."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks = False  # the reader has no loop after all
        self._loop: Any = None
        self._turns: Any = None  # a semaphore of that loop

    def submit(self, job: _Job) -> None:
        if self._blocks:
            super().submit(job)
            return
        job.outcomes[0] = STALLED  # a stall in connecting is the first file's
        shared_threads().submit(lambda: self._connect(job))

    def cancel(self, job: _Job) -> None:
        if self._loop is not None:
            with contextlib.suppress(RuntimeError):  # the loop is closed
                self._loop.call_soon_threadsafe(lambda: [task.cancel() for task in job.tasks])

    def _connect(self, job: _Job) -> None:
        assert isinstance(job.reader, AsyncReader)
        try:
            loop = job.reader.event_loop()
            if loop is None:
                self._blocks = True
                self.submit(job)
            else:
                loop.call_soon_threadsafe(self._start_tasks, loop, job)
        except Exception as error:
            job.outcomes[0] = error
            job.count_finished(len(job.requests))

    def _start_tasks(self, loop: Any, job: _Job) -> None:
        import asyncio

        if loop is not self._loop:
            self._loop, self._turns = loop, asyncio.Semaphore(job.reader.concurrency)
        if not job.cancelled:
            job.tasks = [loop.create_task(self._fetch(job, at)) for at in range(len(job.requests))]

    async def _fetch(self, job: _Job, at: int) -> None:
        assert isinstance(job.reader, AsyncReader)
        async with self._turns:
            job.begun += 1
            job.outcomes[at] = STALLED
            try:
                job.outcomes[at] = await job.reader.fetch(job.requests[at], job.beat, job.limit)
            except Exception as error:
                job.outcomes[at] = error
            job.count_finished(1)


_lanes: "PerProcess[MutableMapping[Reader, _Lane]]" = PerProcess()


def start_in_lane(reader: Reader, requests: Sequence[Request], limit: float) -> Reads:
    lanes = _lanes.get(weakref.WeakKeyDictionary)
    lane: Optional[_Lane] = lanes.get(reader)
    if lane is None:
        kind = _AsyncLane if isinstance(reader, AsyncReader) else _Lane
        lane = lanes.setdefault(reader, kind())
    job = _Job(lane, reader, requests, limit)
    lane.submit(job)
    return job
