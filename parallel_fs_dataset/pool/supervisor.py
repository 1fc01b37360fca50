"""One thread that creates the Pool, passes its results on, watches its workers and ends them.

The caller's thread only posts tasks and waits on a mailbox. So a KeyboardInterrupt, which lands
in the caller's thread at any instruction, never leaves a Pool half built or half torn down, and a
slow caller never delays the check for a death.
"""

import contextlib
import errno
import multiprocessing
import os
import sys
import threading
import time
from typing import Any, Iterator, List, Optional

from ..errors import ListingStalledError, Message, WorkerDiedError
from ..system.launchers import children_outside_mpi
from ..system.memory import private_bytes
from . import cpython, worker_main
from .diagnosis import diagnose
from .interface import TICK, Job, Workers
from .mailbox import Mailbox
from .process import GUARD_HINT, WorkerProcess
from .results import unpack_result
from .watchdog import START_UP_SECONDS, Watchdog

_KILL_SECONDS = 2  # after which a killed worker is abandoned
_CLOSE_SECONDS = _KILL_SECONDS + 3
_SLOW_TO_FORK = 3 << 29  # bytes
_STARTED = object()


class _Widen:
    def __init__(self, threads: int) -> None:
        self.threads = threads


def _context_for(job: Job, start_method: Optional[str]) -> Any:
    if start_method or sys.platform != "linux":
        return multiprocessing.get_context(start_method or "spawn")
    # Only from 3.10 does Python start a program without a fork. A host such as uWSGI is no Python.
    can_exec = sys.version_info >= (3, 10) and os.path.basename(sys.executable).startswith("python")
    if job.stands_alone and can_exec and private_bytes() >= _SLOW_TO_FORK:
        from .fresh_python import FreshPythonContext

        return FreshPythonContext()
    return multiprocessing.get_context("fork")


class Supervisor(Workers):
    def __init__(self, job: Job, processes: int, start_method: Optional[str]) -> None:
        self._context = _context_for(job, start_method)
        self._job = job
        self._processes = self.threads = processes
        self._workers: List[WorkerProcess] = []
        self._tasks = Mailbox()
        self._results = Mailbox()
        self._submitted = self._received = 0
        self._closing = False
        self._failure: Optional[BaseException] = None
        self._thread = threading.Thread(target=self._run, name="pfsd-supervisor", daemon=True)

    # The caller's thread.

    def start(self) -> "Supervisor":
        try:
            self._thread.start()
            timeout = self._job.stall_timeout
            limit = float("inf") if timeout is None else max(timeout, START_UP_SECONDS)
            waited = 0.0
            while self._next(TICK) is not _STARTED:
                waited += TICK
                if waited > limit:
                    cause = Message(f"the walkers did not start in {limit:g} s", GUARD_HINT)
                    raise ListingStalledError(errno.ETIMEDOUT, cause, self._job.describe(b""))
        except BaseException:
            self.close()
            raise
        return self

    def submit(self, task: Any) -> None:
        self._submitted += 1
        self._tasks.put(task)

    def next_result(self, timeout: float) -> Any:
        packed = self._next(timeout)
        return None if packed is None else unpack_result(packed)

    def _next(self, timeout: float) -> Any:
        packed = None if self._failure else self._results.get(timeout)
        if self._failure:
            raise self._failure
        return packed

    def widen(self, each: Optional[int] = None) -> None:
        each = each or self._job.most_threads
        self.threads = min(self._job.most_threads, each * self._processes)
        self._tasks.put(_Widen(each))

    def dismiss(self) -> None:
        self._closing = True
        self._tasks.put(None)

    def close(self) -> None:
        self.dismiss()
        if self._thread.ident is not None:
            self._thread.join(_CLOSE_SECONDS)

    # The supervising thread.

    def _run(self) -> None:
        with contextlib.ExitStack() as teardown:
            try:
                self._supervise(teardown)
            except BaseException as error:
                self._failure = error
                self._results.put(None)

    def _supervise(self, teardown: contextlib.ExitStack) -> None:
        teardown.callback(cpython.before_children_are_joined(self.close))
        payload = worker_main.JobPayload(self._job.make_handler)
        teardown.callback(payload.close)
        pool_context = cpython.PoolContext(self._context, self._launch)
        teardown.callback(pool_context.close)
        teardown.callback(self._reap_workers)
        with children_outside_mpi():
            cpython.start_helper_processes(self._context.get_start_method())
            pool = cpython.Pool(self._processes, worker_main.initialize, (payload,), pool_context)
        teardown.callback(pool.dismantle, 1)
        teardown.callback(self._tasks.put, None)
        teardown.callback(self._kill_workers)
        results = pool.imap_unordered(worker_main.do_task, self._feed())
        self._results.put(_STARTED)
        watchdog = Watchdog(self._job, forked=self._context.get_start_method() == "fork")
        while not self._closing:
            with contextlib.suppress(multiprocessing.TimeoutError, StopIteration):
                self._results.put(results.next(TICK))
                self._received += 1
            if watchdog.is_due() and not self._closing:
                self._check(pool, watchdog)
        raise RuntimeError("the listing was ended, because the program is exiting")

    def _feed(self) -> Iterator[Any]:
        """Runs in Pool's task thread, which has ended before the channels to the workers close."""
        for task in iter(self._tasks.get, None):
            if isinstance(task, _Widen):
                for worker in self._workers:
                    worker.widen(task.threads)
            else:
                yield task

    def _launch(self, loop: cpython.Loop) -> None:
        if self._closing:
            raise InterruptedError
        most_threads = len(range(len(self._workers), self._job.most_threads, self._processes))
        try:
            self._workers.append(WorkerProcess(self._context, loop, most_threads))
        except (ConnectionError, EOFError) as error:
            cause = Message("a walker ended before it had started", GUARD_HINT)
            raise WorkerDiedError(errno.ECHILD, cause, self._job.describe(b"")) from error

    def _check(self, pool: cpython.Pool, watchdog: Watchdog) -> None:
        self._check_for_deaths()
        if not pool.is_intact():
            cause = Message("the pipe from the walkers broke", "list again")
            raise BrokenPipeError(errno.EPIPE, cause, self._job.describe(b""))
        samples = [worker.samples() for worker in self._workers]
        stall = watchdog.check(samples, self._submitted > self._received)
        if stall:
            raise watchdog.error(stall, diagnose(stall, self._workers))

    def _check_for_deaths(self) -> None:
        for worker in self._workers:
            if worker.has_ended():
                raise worker.death(self._job.describe)

    def _kill_workers(self) -> None:
        for worker in self._workers:
            worker.kill()

    def _reap_workers(self) -> None:
        self._kill_workers()
        deadline = time.monotonic() + _KILL_SECONDS
        while self._workers:
            self._workers.pop().reap(deadline)
