"""Walk a whole tree on this machine."""

import contextlib
from typing import Callable, Iterator, Optional

from ..backends.base import Backend
from ..errors import explaining_limits
from ..index import FileIndex
from ..index.build.block import Block
from ..index.build.reusing import blocks_of, landmarks_of
from ..index.build.spool import Spool
from ..index.build.writing import build_table
from ..index.table import Table
from .messages import WHOLE_TREE
from .options import Options
from .progress import Progress
from .refresh import is_reusable
from .scheduler import Scheduler
from .totals import Tally
from .walker import Plan
from .worker_counts import walkers_and_threads


def plan_for(backend: Backend, options: Options, walkers: int, previous: Optional[Table]) -> Plan:
    """``walkers`` counts those of all ranks: it decides into how many parts a scan is cut."""
    plan = Plan(backend, options.selection, walkers, stamping=bool(options.cache))
    if previous is None:
        return plan
    if is_reusable(previous, options.selection):
        return plan._replace(previous=previous)
    return plan._replace(landmarks=landmarks_of(previous))


@contextlib.contextmanager
def walk(
    backend: Backend,
    options: Options,
    receive: Callable[[Block], None],
    progress: Progress,
    previous: Optional[Table] = None,
) -> Iterator[Tally]:
    """Give each block to ``receive`` as it arrives, in no order, and keep none.

    The ``with`` block runs after the last, while the walkers end: that takes a while for forks of
    a large process.
    """
    walkers, most_threads = walkers_and_threads(backend, options)
    plan = plan_for(backend, options, walkers, previous)
    tally = Tally()
    with Scheduler(plan, options, walkers, most_threads) as scheduler:
        scheduler.add(WHOLE_TREE)
        while not scheduler.is_idle:
            report = scheduler.step()
            if report is not None:
                tally.add(report)
                for block in report.blocks:
                    receive(block)
            tally.directories_pending = scheduler.directories_pending
            progress.update(tally.stats)
        scheduler.dismiss()
        tally.warn_of_loops(backend)
        yield tally


def walk_into_index(
    backend: Backend, options: Options, progress: Progress, earlier: Optional[FileIndex] = None
) -> FileIndex:
    previous = None if earlier is None else earlier._table
    spool = Spool()
    with contextlib.closing(spool), walk(backend, options, spool.add, progress, previous) as tally:
        return index_from(spool, tally, backend, options, earlier)


def index_from(
    spool: Spool, tally: Tally, backend: Backend, options: Options, earlier: Optional[FileIndex]
) -> FileIndex:
    blocks, left_out = spool.drain(), tally.left_out
    if earlier is not None and not blocks:  # nothing has changed
        table, left_out = earlier._table, earlier._left_out
    else:
        if earlier is not None:
            blocks += blocks_of(earlier._table, tally.reused)
        with explaining_limits(backend.root):
            table = build_table(blocks, options.selection.stat, tally.spoiled)
    # A flat scan reads directories that no walker counts, so go by those that were spared.
    count, spared = len(table.directories), tally.stats.directories - tally.stats.directories_read
    stats = tally.stats._replace(directories=count, directories_read=max(0, count - spared))
    return FileIndex(backend, table, errors=tally.errors(), stats=stats, left_out=left_out)
