"""How many walkers and threads to use."""

from typing import Tuple

from ..backends.base import Storage
from ..system.cpus import usable_cpus
from ..system.launchers import neighbours
from .options import Options

_MOST_WALKERS = 16  # on a node: beyond this, starting them costs more than most listings
_MOST_THREADS = 128
_THREADS_A_WALKER = 64


def walkers_and_threads(storage: Storage, options: Options) -> Tuple[int, int]:
    """Return the number of processes, and the most threads that they may run between them."""
    walkers = options.walkers
    if walkers is None:
        fixed = storage.lister.default_walkers
        share = max(1, round((fixed or _MOST_WALKERS) / neighbours().ranks))
        walkers = share if fixed else min(usable_cpus(), share)
    at_first = max(1, walkers)
    each = storage.lister.default_threads or _THREADS_A_WALKER
    automatic = max(at_first, min(_MOST_THREADS, each * at_first))
    threads = options.concurrency or automatic
    if not storage.threads_help:
        threads = min(threads, at_first)
    return min(walkers, threads), threads
