"""The steps of a listing that ranks share. Each rank takes them all, in this order."""

import contextlib
import time
from typing import Any, Dict, List, Optional

from ... import __version__
from ...backends.base import Backend
from ...index import FileIndex
from ...index.build.spool import Spool
from ...index.table import Table
from ...pool import Failure
from ..options import Options
from ..progress import Progress
from ..walk import index_from, plan_for
from ..walker import Plan
from ..worker_counts import walkers_and_threads
from .rank_group import Team
from .rank_walk import Hub, Share
from .table_broadcast import copy_table
from .transports.gloo import connect

_LEAST_PATIENCE = 5.0  # seconds: a short limit for storage calls must not hurry whole ranks


def list_together(backend: Backend, options: Options, progress: Progress) -> Optional[FileIndex]:
    """Return the index that all ranks get, or None if there is no other rank."""
    patience = max(options.stall_timeout or float("inf"), _LEAST_PATIENCE)
    communicator = connect(options.distributed, patience, backend.root)
    if communicator is None:
        return None
    started = time.monotonic()
    with Team(communicator, backend, patience) as team:
        if not team.is_hub:
            progress.silence()
        team.agree(_settings(backend, options), lambda votes: _check_alike(team, votes))
        cache = earlier = None
        if options.cache and team.is_hub:
            from ..cache import Cache

            cache = Cache(backend, options)
            earlier = cache.load()
        if options.refresh == "never" and team.from_hub(earlier is not None):
            return _copy_index(team, backend, earlier, None, started)
        plan = _plan(team, backend, options, earlier)
        listed = _walk(team, plan, options, progress, earlier)
        if cache and listed is not None:
            cache.store(listed)  # first, as it may compute the fingerprint, which is then sent
        return _copy_index(team, backend, listed, plan.previous, started)


def _settings(backend: Backend, options: Options) -> Dict[str, Any]:
    """What ranks must agree on. The rest, such as ``walkers``, is each rank's own affair."""
    return {
        "the version of parallel_fs_dataset": __version__,
        "root": backend.location,
        **options.selection._asdict(),
        "cache": bool(options.cache),
        "refresh": options.refresh,
    }


def _check_alike(team: Team, settings: List[Dict[str, Any]]) -> None:
    for name, first in settings[0].items():
        odd = [rank for rank, each in enumerate(settings) if each.get(name) != first]
        if odd:
            raise ValueError(
                f"the ranks' options differ: {name} is {first!r} on {team.name(0)} and"
                f" {settings[odd[0]].get(name)!r} on {team.name(odd[0])};"
                " every rank must make the same calls, in the same order"
            )


def _plan(team: Team, backend: Backend, options: Options, earlier: Optional[FileIndex]) -> Plan:
    """Give every rank as much of the hub's earlier listing as its walkers have a use for."""
    walkers = max(1, walkers_and_threads(backend, options)[0]) * team.size
    plan = plan_for(backend, options, walkers, None if earlier is None else earlier._table)
    if not options.cache:
        return plan
    previous = copy_table(team, plan.previous)
    return plan._replace(previous=previous, landmarks=team.from_hub(plan.landmarks))


def _walk(
    team: Team, plan: Plan, options: Options, progress: Progress, earlier: Optional[FileIndex]
) -> Optional[FileIndex]:
    """Return the index on the hub, and None elsewhere."""
    with contextlib.closing(Spool()) as spool:
        hub = Hub(team, spool.add, progress) if team.is_hub else None
        Share(team, plan, options, hub).walk()
        if hub is None:
            return None
        hub.tally.directories_pending = 0
        hub.tally.warn_of_loops(plan.backend)
        return index_from(spool, hub.tally, plan.backend, options, earlier)


def _copy_index(
    team: Team, backend: Backend, index: Optional[FileIndex], held: Optional[Table], started: float
) -> FileIndex:
    """Return the hub's index, with this rank's own back end: secrets never travel.

    ``held`` is a table that all ranks have already.
    """
    table = None if index is None else index._table
    table = held if team.from_hub(table is held) else copy_table(team, table)
    assert table is not None
    if index is not None:
        index._stats = index._stats._replace(seconds=time.monotonic() - started)
        errors = [Failure(error) for error in index.errors]
        team.from_hub((errors, index.stats, index._left_out, index._fingerprint))
        return index
    errors, stats, left_out, fingerprint = team.from_hub(None)
    return FileIndex(
        backend,
        table,
        errors=[error for error in map(Failure.exception, errors) if isinstance(error, OSError)],
        stats=stats,
        left_out=left_out,
        fingerprint=fingerprint,
    )
