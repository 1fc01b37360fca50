"""Walk a whole tree on this machine."""

import contextlib
from typing import Callable, Iterator, Optional

from ..backends.base import Storage
from ..errors import explaining_limits
from ..index import IndexView
from ..index.build.block import Block
from ..index.build.reusing import blocks_of, split_hints_of
from ..index.build.spool import Spool
from ..index.build.writing import build_table
from ..index.table import Table
from ..system.per_process import PerProcess
from .messages import WHOLE_TREE
from .options import Options
from .progress import Progress
from .refresh import is_reusable
from .scheduler import Scheduler
from .totals import Totals
from .walker import WalkerConfig
from .worker_counts import walkers_and_threads


def with_any_cache(
    storage: Storage, options: Options, walk: Callable[[Optional[IndexView]], IndexView]
) -> IndexView:
    if not options.cache:
        return walk(None)
    from .cache import through_cache  # its imports would slow every other listing's start

    return through_cache(storage, options, walk)


def config_for(
    storage: Storage, options: Options, walkers: int, previous: Optional[Table]
) -> WalkerConfig:
    """``walkers`` counts those of all ranks: it decides into how many parts a scan is cut."""
    if options.selection.archives:
        from . import archives  # noqa: F401 - imported once here, and not in each forked walker
    # A directory's stamp does not show a change to an archive in it, so each is asked about.
    stamping = PerProcess[bool]() if options.cache and not options.selection.archives else None
    config = WalkerConfig(storage, options.selection, walkers, stamping=stamping)
    if previous is None:
        return config
    if previous.archive_count or is_reusable(previous, options.selection):
        return config._replace(previous=previous)
    return config._replace(split_hints=split_hints_of(previous))


@contextlib.contextmanager
def walk(
    storage: Storage,
    options: Options,
    receive: Callable[[Block], None],
    progress: Progress,
    previous: Optional[Table] = None,
) -> Iterator[Totals]:
    """Give each block to ``receive`` as it arrives, in no order, and keep none.

    The ``with`` block runs after the last block has arrived. The walkers exit meanwhile, which is
    slow for forks of a large process.
    """
    walkers, most_threads = walkers_and_threads(storage, options)
    config = config_for(storage, options, walkers, previous)
    totals = Totals()
    with Scheduler(config, options, walkers, most_threads) as scheduler:
        scheduler.add(WHOLE_TREE)
        while not scheduler.is_idle:
            report = scheduler.step()
            if report is not None:
                totals.add(report)
                for block in report.blocks:
                    receive(block)
            totals.directories_pending = scheduler.directories_pending
            progress.update(totals.stats)
        scheduler.dismiss()
        totals.give_warnings(storage)
        yield totals


def walk_into_index(
    storage: Storage, options: Options, progress: Progress, cached: Optional[IndexView]
) -> IndexView:
    previous = None if cached is None else cached.table
    spool = Spool()
    with contextlib.closing(spool), walk(storage, options, spool.add, progress, previous) as totals:
        return index_from(spool, totals, storage, options, cached)


def index_from(
    spool: Spool, totals: Totals, storage: Storage, options: Options, cached: Optional[IndexView]
) -> IndexView:
    blocks, left_out = spool.drain(), totals.left_out
    if cached is not None and not blocks:  # nothing has changed
        table, left_out = cached.table, cached.left_out
    else:
        if cached is not None:
            blocks += blocks_of(cached.table, totals.reused)
        with explaining_limits(storage.root):
            table = build_table(blocks, options.selection.stat, totals.spoiled)
    # A flat scan reads directories that no walker counts, so subtract those that were reused.
    count, reused = len(table.directories), totals.stats.directories - totals.stats.directories_read
    stats = totals.stats._replace(directories=count, directories_read=max(0, count - reused))
    return IndexView(storage, table, errors=totals.errors(), stats=stats, left_out=left_out)
