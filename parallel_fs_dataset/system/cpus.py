"""How many CPUs this process may really use."""

import contextlib
import os
from typing import Iterator

from .launchers import neighbours


def _read(path: str) -> str:
    with open(path) as file:
        return file.read()


def _cgroup_quotas() -> Iterator[float]:
    """Yield the CPU quota of this process's cgroup and of each above it, in versions 1 and 2."""
    with contextlib.suppress(OSError, ValueError):
        for line in _read("/proc/self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            components = [controllers, *filter(None, path.split("/"))]
            for depth in range(1, len(components) + 1):
                folder = os.path.join("/sys/fs/cgroup", *components[:depth])
                with contextlib.suppress(OSError, ValueError):  # "max" is no number
                    text = " ".join(_read(os.path.join(folder, name)) for name in files)
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield quota / period


def _allowed(process: int) -> int:
    with contextlib.suppress(AttributeError, OSError):  # only Linux says
        return len(os.sched_getaffinity(process))
    return os.cpu_count() or 1


def usable_cpus() -> int:
    """Return this rank's share of the CPUs that its job may use on this node."""
    ranks, launcher = neighbours()
    own = _allowed(0)
    # A launcher may have bound each rank to its share already, which must not be divided again.
    together = own if ranks == 1 else max(own, _allowed(launcher))
    return max(1, min(own, round(min([together, *_cgroup_quotas()]) / ranks)))
