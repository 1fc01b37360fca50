"""The steps of a listing that ranks share. Each rank takes them all, in this order."""

import contextlib
import time
from typing import Any, Dict, List, Optional

from ...backends.base import Storage
from ...index import IndexView
from ...index.build.spool import Spool
from ...index.table import Table
from ...pool import Failure
from ...version import __version__
from ..options import Options
from ..progress import Progress
from ..walk import config_for, index_from, with_any_cache
from ..walker import WalkerConfig
from ..worker_counts import walkers_and_threads
from .copies import find_copies, list_each_copy
from .rank_group import RankGroup
from .rank_walk import Coordinator, RankWalk
from .table_broadcast import copy_table
from .transports import connect

_LEAST_TIMEOUT = 5.0  # seconds: a rank may take longer to answer than one storage call


def list_with_ranks(storage: Storage, options: Options, progress: Progress) -> Optional[IndexView]:
    """Return the index that all ranks get, or None if there is no other rank."""
    timeout = max(options.stall_timeout or float("inf"), _LEAST_TIMEOUT)
    communicator = connect(options.distributed, timeout, storage.root)
    if communicator is None:
        return None
    started = time.monotonic()
    with RankGroup(communicator, storage, timeout) as ranks:
        if not ranks.is_coordinator:
            progress.silence()
        ranks.all_reduce(_settings(storage, options), lambda values: _check_alike(ranks, values))
        held: List[Optional[Table]] = []  # stays empty if the cache alone answers

        def walk(previous: Optional[IndexView]) -> Any:
            copies = find_copies(ranks, storage, options)
            if len(copies) > 1:
                held.append(None)
                return list_each_copy(ranks, copies, storage, options, progress, previous)
            config = _config(ranks, storage, options, previous)
            held.append(config.previous)
            return _walk(ranks, config, options, progress, previous)

        def call_all_to_walk(previous: Optional[IndexView]) -> Any:
            ranks.broadcast(True)
            return walk(previous)

        index = None
        if ranks.is_coordinator:
            index = with_any_cache(storage, options, call_all_to_walk)
        if not held and ranks.broadcast(False):
            walk(None)
        return _copy_index(ranks, storage, index, held[0] if held else None, started)


def _settings(storage: Storage, options: Options) -> Dict[str, Any]:
    """What ranks must agree on. The rest, such as ``walkers``, may differ between ranks."""
    return {
        "the version of parallel_fs_dataset": __version__,
        "root": storage.location,
        **options.selection._asdict(),
        "cache": bool(options.cache),
        "refresh": options.refresh,
    }


def _check_alike(ranks: RankGroup, settings: List[Dict[str, Any]]) -> None:
    for name, first in settings[0].items():
        odd = [rank for rank, each in enumerate(settings) if each.get(name) != first]
        if odd:
            raise ValueError(
                f"the ranks' options differ: {name} is {first!r} on {ranks.name(0)} and"
                f" {settings[odd[0]].get(name)!r} on {ranks.name(odd[0])};"
                " every rank must make the same calls, in the same order"
            )


def _config(
    ranks: RankGroup, storage: Storage, options: Options, previous: Optional[IndexView]
) -> WalkerConfig:
    """Give every rank the parts of rank 0's previous listing that its walkers need."""
    walkers = max(1, walkers_and_threads(storage, options)[0]) * ranks.size
    config = config_for(storage, options, walkers, None if previous is None else previous.table)
    if not options.cache:
        return config
    table = copy_table(ranks, config.previous)
    return config._replace(previous=table, split_hints=ranks.broadcast(config.split_hints))


def _walk(
    ranks: RankGroup,
    config: WalkerConfig,
    options: Options,
    progress: Progress,
    previous: Optional[IndexView],
) -> Optional[IndexView]:
    """Return the index on rank 0, and None elsewhere."""
    with contextlib.closing(Spool()) as spool:
        coordinator = Coordinator(ranks, spool.add, progress) if ranks.is_coordinator else None
        options.count_own_files(RankWalk(ranks, config, options, coordinator).walk())
        if coordinator is None:
            return None
        coordinator.totals.directories_pending = 0
        coordinator.totals.give_warnings(config.storage)
        return index_from(spool, coordinator.totals, config.storage, options, previous)


def _copy_index(
    ranks: RankGroup,
    storage: Storage,
    index: Optional[IndexView],
    held: Optional[Table],
    started: float,
) -> IndexView:
    """Return rank 0's index, with this rank's own back end: secrets are never sent.

    ``held`` is a table that all ranks have already.
    """
    table = None if index is None else index.table
    table = held if ranks.broadcast(table is held) else copy_table(ranks, table)
    assert table is not None
    if index is not None:
        index = index.replace(stats=index.stats._replace(seconds=time.monotonic() - started))
        errors = [Failure(error) for error in index.errors]
        ranks.broadcast((errors, index.stats, index.left_out, index.known_fingerprint))
        return index
    errors, stats, left_out, fingerprint = ranks.broadcast(None)
    return IndexView(
        storage,
        table,
        errors=[error for error in map(Failure.exception, errors) if isinstance(error, OSError)],
        stats=stats,
        left_out=left_out,
        fingerprint=fingerprint,
    )
