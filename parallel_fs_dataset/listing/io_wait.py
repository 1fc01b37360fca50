"""Tell a thread that waits for storage from one that waits for a CPU.

More threads help only when they wait for storage. Otherwise they add work and memory.
"""

import resource
import time
from typing import Tuple

Usage = Tuple[float, float, int]  # seconds on a CPU, seconds queueing for one, times blocked


def _seconds_queueing() -> float:
    try:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as file:
            return int(file.read(100).split()[1]) / 1e9
    except (OSError, IndexError, ValueError):  # then only the number of times blocked can tell
        return 0.0


def thread_usage() -> Usage:
    usage = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))
    return time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID), _seconds_queueing(), usage.ru_nvcsw


def mostly_waited(elapsed: float, before: Usage) -> bool:
    cpu, queueing, blocks = (now - then for now, then in zip(thread_usage(), before))
    blocked = elapsed - cpu - queueing
    return blocked > max(cpu, 0.001) and blocks >= (1 if blocked > 0.015 else 3)
