"""Keep many of libdaos's asynchronous calls in flight, from one thread in each process.

An operation is a generator that is given a slot. It starts a call there and yields None, and is
resumed when the call has completed, with an OSError if that failed. It may also yield a number of
seconds to pause. DAOS cannot take a call back, so a cancelled operation keeps its slot until then.

Callers only wait for a batch. So a timeout or a KeyboardInterrupt never lands inside an operation.
"""

import atexit
import collections
import ctypes
import os
import threading
import time
from typing import Any, Callable, Deque, Dict, Generator, List, Optional, Sequence, Tuple, TypeVar

from ...system.per_process import PerProcess
from ..reader import STALLED, Progress, ReadsOnThreads, no_progress
from . import library
from .slot import Slot

T = TypeVar("T")
Steps = Generator[Optional[float], None, T]
Operation = Callable[[Slot, Any], Steps[Any]]
Explain = Callable[[Any, OSError], OSError]  # given the item that failed

IN_FLIGHT = 64  # DAOS holds back any requests beyond this many, unless D_QUOTA_RPCS is raised

_POLL_MICROSECONDS = 10_000  # the longest that a fork or a new batch waits for a poll
_PROGRESS_SECONDS = 0.05
_IDLE_SECONDS = 1.0


class Batch(ReadsOnThreads):
    """One operation for each item. Each outcome is what it returned or raised."""

    def __init__(
        self, operation: Operation, items: Sequence[Any], explain: Optional[Explain] = None
    ) -> None:
        super().__init__(len(items))
        self.operation, self.items = operation, items
        self.beats = 0
        self._explain = explain
        self._queue = _queues.get(_EventQueue)
        if items:
            self._queue.submit(self)

    def settle(self, at: int, outcome: Any) -> None:
        if self._explain and isinstance(outcome, OSError):
            outcome = self._explain(self.items[at], outcome)
        self.outcomes[at] = outcome
        self.count_finished(1)

    def progress(self) -> int:
        # While items wait for a slot, the progress of those ahead of them counts.
        return self.beats if self.begun == len(self.items) else self._queue.beats

    def give_up(self) -> List[Any]:
        outcomes = super().give_up()
        if not self.begun:  # Every slot is stuck, so asking again would only double the wait.
            outcomes[0] = STALLED
        return outcomes

    def results(self, progress: Progress = no_progress) -> List[Any]:
        """Wait for the outcomes, for as long as it takes."""
        try:
            seen = self.progress()
            while not self.wait(_PROGRESS_SECONDS):
                before, seen = seen, self.progress()
                if seen != before:
                    progress()
        except BaseException:
            self.cancel()
            raise
        progress()
        return self.finish()


def run(operation: Operation, item: Any, progress: Progress = no_progress) -> Any:
    """Return what one operation returns, or raise what it raises."""
    outcomes = Batch(operation, [item]).results(progress)
    if isinstance(outcomes[0], Exception):
        raise outcomes.pop()
    return outcomes[0]


def stop_idle_thread() -> None:
    queue = _queues.peek()
    if queue is not None:
        queue.wake()


_Running = Tuple[Slot, Steps[Any], Batch, int]  # with the item's place in its batch


class _EventQueue:
    def __init__(self) -> None:
        self.beats = 0
        self._changed = threading.Condition(threading.Lock())
        self._thread: Optional[threading.Thread] = None
        self._serving = threading.Lock()
        self._is_exiting = False
        self._batches: Deque[Batch] = collections.deque()
        self._calls: Any = None
        self._handle = ctypes.c_uint64()
        self._free: List[Slot] = []
        self._running: Dict[int, _Running] = {}  # by the address of the event
        self._paused: List[Tuple[float, int]] = []  # until when, and that address
        self._completed = (ctypes.c_size_t * IN_FLIGHT)()  # addresses
        # The interpreter's shutdown must not free the slots either.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        atexit.register(self._leave_library, os.getpid())

    def submit(self, batch: Batch) -> None:
        with self._changed:
            self._batches.append(batch)
            self._is_exiting = False
            self._changed.notify()
            if self._thread is not None and self._thread.is_alive():
                return
            try:
                self._thread = threading.Thread(target=self._serve, name="pfsd-daos", daemon=True)
                self._thread.start()
                return
            except RuntimeError:  # the limit on threads, or the interpreter is exiting
                self._thread = threading.current_thread()
        self._serve(idle_seconds=0)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def _leave_library(self, process: int) -> None:
        """The network libraries unload at exit, and would crash a thread that is polling."""
        thread = self._thread
        if thread is not None and process == os.getpid():
            self._is_exiting = True
            self.wake()
            thread.join(_IDLE_SECONDS)

    def _serve(self, idle_seconds: float = _IDLE_SECONDS) -> None:
        with self._serving:  # A KeyboardInterrupt in ``submit`` can leave two threads.
            self._serve_until_idle(idle_seconds)

    def _serve_until_idle(self, idle_seconds: float) -> None:
        while True:
            if self._is_exiting or not (self._batches or self._running):
                with self._changed:
                    if not (self._is_exiting or self._batches):
                        self._changed.wait(idle_seconds)
                    if self._is_exiting or not (self._batches or self._running):
                        self._thread = None
                        return
            self._begin_operations()
            if self._running:
                self._poll()

    def _begin_operations(self) -> None:
        batches = self._batches
        while batches and len(self._running) < IN_FLIGHT:
            batch = batches[0]
            at = batch.begun
            if batch.cancelled or at == len(batch.items):
                batches.popleft()
                continue
            batch.begun += 1
            batch.outcomes[at] = STALLED
            try:
                slot = self._free.pop() if self._free else self._new_slot()
            except OSError as error:
                batch.settle(at, error)
                continue
            address = ctypes.addressof(slot.event)
            self._running[address] = slot, batch.operation(slot, batch.items[at]), batch, at
            self._advance(address, 0)

    def _new_slot(self) -> Slot:
        if self._calls is None:
            calls = library.started()
            library.check_daos(calls.daos_eq_create(ctypes.byref(self._handle)))
            self._calls = calls
        return Slot(self._calls, self._handle.value)

    def _poll(self) -> None:
        completed = self._completed
        count = self._calls.daos_eq_poll(self._handle, 0, _POLL_MICROSECONDS, IN_FLIGHT, completed)
        if count < 0:  # The calls are still in flight, so only their callers' deadlines end them.
            time.sleep(_POLL_MICROSECONDS / 1e6)
        for address in completed[: max(0, count)]:
            self._advance(address, self._running[address][0].event.error)
        if self._paused:
            paused, self._paused, now = self._paused, [], time.monotonic()
            for until, address in paused:
                if until <= now:
                    self._advance(address, 0)
                else:
                    self._paused.append((until, address))

    def _advance(self, address: int, code: int) -> None:
        """Run an operation that has no call in flight up to its next call, or to its end."""
        slot, steps, batch, at = self._running[address]
        outcome = None
        if not code:
            batch.beats += 1
            self.beats += 1
        try:
            if not batch.cancelled:
                pause = steps.throw(library.error_of(code)) if code else next(steps)
                if pause:
                    self._paused.append((time.monotonic() + pause, address))
                return
            steps.close()
        except StopIteration as end:
            outcome = end.value
        except Exception as error:
            # Its traceback would keep the batch and the connection alive, in a cycle.
            outcome = error.with_traceback(None)
        del self._running[address]
        slot.buffer = None
        self._free.append(slot)
        batch.settle(at, outcome)


_queues: PerProcess[_EventQueue] = PerProcess()
