"""Touch a file whose mount may have stopped answering, and still be able to exit.

A thread that waits for NFS ends with its process. One whose request a FUSE daemon has taken cannot
be ended, and keeps the process alive. So a FUSE mount is first tried from a worker process, which
can be left behind.
"""

import contextlib
import os
import threading
from typing import Callable, Optional, TypeVar

from ..system import kernel
from ..system.heartbeat import Heartbeat
from ..system.mounts import leads_into_fuse
from . import start_workers
from .calls import call_with_deadline, results_of
from .interface import Job

T = TypeVar("T")
Beat = Callable[[], None]


def call_on_file(action: Callable[[Beat], T], path: str, timeout: Optional[float]) -> T:
    """Like ``call_with_deadline``. Once the caller has given up, the action's next beat ends it."""
    if timeout is not None and call_with_deadline(lambda _: leads_into_fuse(path), path, timeout):
        job = Job(_make_handler, lambda _: path, 1, timeout, stands_alone=True)
        with contextlib.closing(start_workers(job, 1, None)) as worker:
            next(results_of(worker, [path]))
    given_up = threading.Event()

    def watched(beat: Beat) -> T:
        def checked_beat() -> None:
            if given_up.is_set():
                raise InterruptedError
            beat()

        return action(checked_beat)

    return call_with_deadline(watched, path, timeout, given_up.set)


def _make_handler(heartbeat: Heartbeat) -> Callable[[str], bool]:
    def try_mount(path: str) -> bool:
        heartbeat.start(b"")
        with contextlib.suppress(OSError):  # the action will meet the error too, and report it
            path, real = kernel.path(path), kernel.path(os.path.realpath(path))
            os.statvfs(real if os.path.isdir(real) else os.path.dirname(real))  # never cached
            if os.path.isfile(path):
                os.close(os.open(path, os.O_RDONLY))
        return True

    return try_mount
