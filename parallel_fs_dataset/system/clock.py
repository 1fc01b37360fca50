"""The clock that the kernel stamps files from."""

import sys
import time

SECOND = 1_000_000_000
_FILE_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME  # CLOCK_REALTIME_COARSE


def now() -> int:
    """Read the clock that files are stamped from. On a busy host it can lag far behind."""
    return int(time.clock_gettime(_FILE_CLOCK) * SECOND)
