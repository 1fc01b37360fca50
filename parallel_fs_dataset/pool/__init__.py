"""A ``multiprocessing.Pool`` that cannot hang. It knows tasks and results, not files.

A plain Pool re-raises a task's exception, and waits for ever after nearly anything else: a worker
that is killed, stuck, stopped, or deaf to SIGTERM. Here each of those ends the call with a cause.
"""

import weakref
from typing import Optional

from ..errors import Message, option, text
from ..system.user_warnings import warn
from .cpython import NoSemaphoresError
from .interface import Job, Workers
from .results import Failure
from .supervisor import Supervisor
from .threads import Threads

__all__ = ["Failure", "Job", "Workers", "start_workers"]


def start_workers(
    job: Job, processes: int, start_method: Optional[str], owner: object = None
) -> Workers:
    """Return running workers, which the caller must close. With no processes they are threads.

    Ctrl-C can land just before the caller holds them, or just before it closes them. So processes
    also end when ``owner`` is collected.
    """
    if processes:
        try:
            supervisor = Supervisor(job, processes, start_method)
            if owner is not None:
                weakref.finalize(owner, supervisor.dismiss).atexit = False
            return supervisor.start()
        except NoSemaphoresError as error:
            warn(
                Message(
                    f"cannot use semaphores ({error}), so listing on threads: a crash or a dead"
                    " mount can take this process with it",
                    text("make /dev/shm writable, or pass {}", option("walkers", 0)),
                ),
                RuntimeWarning,
            )
    return Threads(job)
