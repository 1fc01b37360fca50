"""How much memory this process holds."""

import contextlib
import mmap


def private_bytes() -> int:
    """Return the resident memory whose page tables a fork would copy, or 0 if it is unknown."""
    with contextlib.suppress(OSError, ValueError), open("/proc/self/statm", "rb") as file:
        _, resident, shared = map(int, file.read().split()[:3])
        return (resident - shared) * mmap.PAGESIZE
    return 0
