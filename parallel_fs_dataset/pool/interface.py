"""The job that workers are given, and the interface that their caller uses."""

from typing import Any, Callable, NamedTuple, Optional

from ..system.heartbeat import Heartbeat

TICK = 0.05  # seconds between checks for a death or a stall


class Job(NamedTuple):
    # Called once in each working thread; returns the function that does one task.
    make_handler: Callable[[Heartbeat], Callable[[Any], Any]]
    # Called in the parent; turns a heartbeat's label into a path for messages.
    describe: Callable[[bytes], str]
    most_threads: int  # over all workers
    stall_timeout: Optional[float]
    # It pickles, and relies on nothing that the program has imported, registered or patched.
    stands_alone: bool = False


class Workers:
    """Threads, in processes or not, that do tasks in any order. For one calling thread."""

    threads: int  # how many tasks can run at once

    def submit(self, task: Any) -> None:
        raise NotImplementedError

    def next_result(self, timeout: float) -> Any:
        """Return a result, or None if none came in time. Raise whatever has gone wrong."""
        raise NotImplementedError

    def widen(self, each: Optional[int] = None) -> None:
        """Run this many threads in each process, or all that the job allows."""
        raise NotImplementedError

    def dismiss(self) -> None:
        """Begin what ``close`` does, without waiting."""
        raise NotImplementedError

    def close(self) -> None:
        """End the workers, whatever state they are in, in bounded time."""
        raise NotImplementedError
