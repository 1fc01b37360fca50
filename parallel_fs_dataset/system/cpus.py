"""How many CPUs this process may really use."""

import contextlib
import os
from typing import Iterator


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


def usable_cpus() -> int:
    """Return this rank's share of the CPUs that the process may use."""
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    share = min([allowed, *_cgroup_quotas()]) / max(1, int(ranks) if ranks.isdigit() else 1)
    return max(1, round(share))
