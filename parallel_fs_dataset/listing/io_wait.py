"""Tell a thread that waits for storage from one that waits for a CPU.

More threads help only when they wait for storage. Otherwise they add work and memory.
"""

import resource
import time
from typing import Tuple

# Seconds on a CPU, seconds queueing for one, times blocked, and sectors read from a disk.
Usage = Tuple[float, float, int, int]

NOTHING, DISK, SERVER = range(3)

_SECTORS_A_READ = 8
_COLD_READS = 16  # in one task


def _seconds_queueing() -> float:
    try:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as file:
            return int(file.read(100).split()[1]) / 1e9
    except (OSError, IndexError, ValueError):  # then only the number of times blocked can tell
        return 0.0


def thread_usage() -> Usage:
    usage = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))
    cpu = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
    return cpu, _seconds_queueing(), usage.ru_nvcsw, usage.ru_inblock


def waited_for(elapsed: float, before: Usage) -> int:
    """Return what the thread has mostly waited for since ``before``: NOTHING, DISK or SERVER."""
    cpu, queueing, blocks, sectors = (now - then for now, then in zip(thread_usage(), before))
    blocked = elapsed - cpu - queueing
    if blocked > max(cpu, 0.001) and blocks >= (1 if blocked > 0.015 else 3):
        return DISK if sectors else SERVER
    # A cold SSD answers in about the time that the kernel then computes, so count its reads.
    return DISK if min(blocks, sectors / _SECTORS_A_READ) >= _COLD_READS else NOTHING
