"""Find the processes, threads, descriptors and temporary files that a round has left."""

import contextlib
import ctypes
import gc
import os
import time
from typing import Dict, List, Set

from tests.support.leaks import children, is_running, read_or_empty

Holdings = Dict[str, Set[str]]

# The read engine's threads and its helper process end after a second without work. This leaves room
# for a busy machine, and is less than the 12 s after which any idle connection is closed.
GRACE_SECONDS = 10
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Make a process that outlives its parent a child of this one, where it will be seen."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _named(pid: object) -> str:
    name = read_or_empty(f"/proc/{pid}/comm").strip()
    return f"{pid} {name}" if is_running(pid) else f"{pid} {name}, ended and not reaped"


def _descriptors() -> Set[str]:
    found = set()
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            found.add(f"{number} {os.readlink(f'/proc/self/fd/{number}')}")
    return found


def holdings(temporary: str) -> Holdings:
    """Ask the kernel, so that threads of C and children that were never reaped count too."""
    return {
        "processes": set(map(_named, children(os.getpid()))),
        "threads": set(map(_named, os.listdir("/proc/self/task"))),
        "descriptors": _descriptors(),
        "temporary files": set(os.listdir(temporary)),
    }


def since(before: Holdings, temporary: str) -> Dict[str, List[str]]:
    """Return what is new, and has not gone in GRACE_SECONDS."""
    deadline, pause = time.monotonic() + GRACE_SECONDS, 0.0
    while True:
        gc.collect()
        now = holdings(temporary)
        left = {kind: sorted(now[kind] - before[kind]) for kind in now if now[kind] - before[kind]}
        if not left or time.monotonic() > deadline:
            return left
        time.sleep(pause)
        pause = 0.35
