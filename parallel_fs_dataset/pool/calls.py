"""Make calls in workers that are watched, so that none can hold the caller past its timeout."""

import contextlib
from typing import Any, Callable, Iterable, Iterator, Optional, TypeVar

from ..system.heartbeat import Heartbeat
from .interface import TICK, Job, Workers
from .threads import Threads

T = TypeVar("T")


def call_with_deadline(
    action: Callable[[Callable[[], None]], T],
    path: str,
    timeout: Optional[float],
    cancel: Callable[[], None] = lambda: None,
) -> T:
    """Call the action in a thread, and raise ListingStalledError for the path if it stalls.

    The action is given a function to call after each step, which restarts the timeout. ``cancel``
    is called however the wait ends, to wake an action that can be woken.
    """

    def handler(heartbeat: Heartbeat) -> Callable[[object], object]:
        heartbeat.start(b"")
        return lambda _: [action(heartbeat.beat)]

    with contextlib.closing(Threads(Job(handler, lambda _: path, 1, timeout))) as thread:
        try:
            result: T = next(results_of(thread, [True]))[0]
            return result
        finally:
            cancel()


def results_of(workers: Workers, tasks: Iterable[Any]) -> Iterator[Any]:
    """Yield each task's result, in any order. Tasks are taken only as threads are ready for them.

    Neither a task nor a result may be None.
    """
    pending, in_flight = iter(tasks), 0
    while True:
        while in_flight < 2 * workers.threads:
            task = next(pending, None)
            if task is None:
                break
            workers.submit(task)
            in_flight += 1
        if not in_flight:
            return
        result = workers.next_result(TICK)
        if result is not None:
            in_flight -= 1
            yield result
