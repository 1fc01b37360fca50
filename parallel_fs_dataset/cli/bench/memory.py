"""The peak memory of this process and all below it, with each shared page counted once.

The kernel keeps no such peak, so it is sampled from /proc, using about a twentieth of one CPU. A
spike between two samples is missed.
"""

import contextlib
import os
import threading
import time
from typing import Any, Dict, List, Optional

_REST_FOR_EACH_SECOND_SAMPLING = 20
_READ_HELPER = b"Name:\tpfsd-read\n"  # it shows all of its parent's memory as its own


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def _process_tree() -> List[int]:
    children: Dict[int, List[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        status = _read(f"/proc/{name}/status")
        parent = status.partition(b"\nPPid:")[2].split(None, 1)
        if parent and not status.startswith(_READ_HELPER):
            children.setdefault(int(parent[0]), []).append(int(name))
    tree = [os.getpid()]
    for pid in tree:
        tree += children.pop(pid, [])
    return tree


def _proportional_bytes(pid: int) -> int:
    maps = _read(f"/proc/{pid}/smaps_rollup") or _read(f"/proc/{pid}/smaps")
    return sum(1024 * int(rest.split(None, 1)[0]) for rest in maps.split(b"\nPss:")[1:])


class PeakMemory:
    """Samples for the length of a ``with`` block."""

    def __init__(self) -> None:
        self._peak = 0
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._sample_until_ended, daemon=True)

    @property
    def megabytes(self) -> Optional[float]:
        """None where the system does not say."""
        return round(self._peak / 1e6, 1) or None

    def __enter__(self) -> "PeakMemory":
        self._thread.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._ended.set()
        self._thread.join(1)  # a process that is stuck in the kernel can hold it up for ever

    def _sample_until_ended(self) -> None:
        with contextlib.suppress(OSError):  # no /proc
            pause = 0.01
            while True:
                has_ended = self._ended.wait(pause)
                before = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
                self._peak = max(self._peak, sum(map(_proportional_bytes, _process_tree())))
                if has_ended:
                    return
                used = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID) - before
                pause = max(0.01, used * _REST_FOR_EACH_SECOND_SAMPLING)
