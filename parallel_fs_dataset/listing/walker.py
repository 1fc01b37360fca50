"""Walk for a slice of time, and hand back what was not reached.

Tiny directories so share one round trip, and a deep branch does not pin one walker. The walk is
depth first and sorted, so a task's directories are one stretch of the index, and the parent has
only to order the stretches.
"""

import logging
import time
from typing import Any, Iterable, NamedTuple, Optional, Tuple

from ..backends.base import Backend, Request, Run
from ..index.build.block import Block, BlockMaker
from ..index.build.reusing import Span
from ..index.directory_stamps import NO_STAMP, READ_AGAIN, RECORD, Record, Stamp, record_at
from ..index.stats import LeftOut
from ..index.table import Table
from ..packed import Files, directory_key, numbers_in, pack
from ..pool import Failure
from ..system.heartbeat import Heartbeat
from .directory_scan import Visit
from .errors import TRANSIENT, explain
from .filters import Filters
from .io_wait import mostly_waited, thread_usage
from .messages import Report, Skip, Task, Work
from .options import Selection
from .refresh import Refresher, Unchanged
from .symlink_loops import Loops

logger = logging.getLogger("parallel_fs_dataset")

_RETRY_PAUSES = (0.01, 0.02, 0.04, 0.08, 0.16)
_MOST_BYTES_CARRIED = 1 << 16  # of pending directories; more go back to be shared out


class Plan(NamedTuple):
    """All that a walker is told when it starts."""

    backend: Backend
    selection: Selection
    walkers: int
    previous: Optional[Table] = None  # an earlier listing to refresh
    stamping: bool = False  # record what a later refresh needs
    landmarks: Tuple[bytes, ...] = ()  # from an earlier listing that cannot be refreshed


class Walker:
    """Does the tasks of one thread."""

    def __init__(self, plan: Plan, heartbeat: Heartbeat) -> None:
        selection = plan.selection
        self._backend = plan.backend
        self._skips_errors = selection.on_list_error == "skip"
        self._filters = Filters(selection)
        self._loops = Loops(plan.backend, heartbeat)
        self._request = Request(
            heartbeat,
            self._filters.rules,
            selection.stat,
            selection.follow_symlinks,
            self._filters.prunes,
            plan.walkers,
            plan.landmarks,
            walks=self._filters.walks,
        )
        self._may_sweep = not (selection.stat or self._filters.has_globs)
        self._refresher: Optional[Refresher] = None
        if plan.stamping:
            self._refresher = Refresher(plan.backend, selection, plan.previous, heartbeat)
        self._report = Report()
        self._blocks = BlockMaker()

    def __call__(self, task: Task) -> Report:
        started, usage = time.monotonic(), thread_usage()
        deadline = started + task.seconds
        pending, part = task.work
        if self._refresher and not self._refresher.finds_stamps():
            self._refresher = None
        earlier = self._refresher.earlier if self._refresher else None
        self._request = self._request._replace(others_idle=task.others_idle, earlier=earlier)
        while pending:
            entries, stamp = None, NO_STAMP
            if self._may_sweep and part is None:
                pending, stuck, entries, stamp = self._sweep(pending, deadline - time.monotonic())
                if not stuck:
                    break
            directory, _, pending = pending.partition(b"\0")
            pending = self._walk(directory, part, entries, stamp) + pending
            part = None
            others_could_help = self._report.unfinished or len(pending) > _MOST_BYTES_CARRIED
            if others_could_help or time.monotonic() >= deadline:
                break
        report, self._report = self._report, Report()
        report.blocks, self._blocks = self._blocks.finish(), BlockMaker()
        if pending:
            report.unfinished.append(Work(pending))
        report.directories_given = task.work.directory_count
        report.seconds = time.monotonic() - started
        report.waited = mostly_waited(report.seconds, usage)
        return report

    def _sweep(self, pending: bytes, seconds: float) -> Tuple[bytes, bool, Optional[Run], Stamp]:
        """Return what is pending, whether its first is for ``_walk``, and what is known of it."""
        swept = self._backend.sweep(pending, seconds, self._request)
        if swept is None:
            self._may_sweep = False
            return pending, True, None, NO_STAMP
        report, read = self._report, len(swept.counts) // 8
        if read:
            files, records = Files(swept.names), swept.records[: read * RECORD.size]
            self._blocks.add_block(
                Block(swept.directories, swept.counts, swept.lengths, files, records)
            )
        report.directories += read
        report.directories_read += read
        ends = numbers_in(swept.reused)
        self._reuse(zip(ends[::2], ends[1::2]), swept.files_reused)
        report.hidden += swept.hidden
        left_out = LeftOut(swept.rejected, swept.pruned, swept.links, swept.example_rejected)
        report.left_out = report.left_out.plus(left_out)
        if swept.entries is None:
            return swept.pending, swept.stuck, None, NO_STAMP
        stamp = record_at(swept.records, read).stamp if swept.records else NO_STAMP
        return swept.pending, True, Run(swept.pending.partition(b"\0")[0], *swept.entries), stamp

    def _walk(self, directory: bytes, part: Any, entries: Optional[Run], stamp: Stamp) -> bytes:
        """Add one directory, or a part of it, to the report. Return its subdirectories, packed."""
        report, unchanged = self._report, None
        if self._refresher and part is None and entries is None:
            stamp, unchanged = self._refresher.check(directory)
        if unchanged and unchanged.to_stat is None:
            self._reuse([(unchanged.number, unchanged.number + 1)], unchanged.file_count)
            report.hidden += unchanged.hidden
            report.left_out = report.left_out.plus(unchanged.left_out)
            return pack(unchanged.subdirectories)
        try:
            visit = self._visit(directory, part, entries, unchanged)
            loops = set(filter(self._loops.is_loop, visit.linked_directories))
        except OSError as error:
            self._fail(directory, error, spoils_directory=part is not None)
            return b""
        for path, problem, dangling in visit.errors:
            self._fail(path, problem, dangling=dangling)
        record = self._record(visit, stamp)
        for found, files in visit.files():
            self._blocks.add(found, files, record if found == directory else b"")
        report.unfinished += [Work(directory + b"\0", token) for token in visit.parts]
        report.loops += loops
        report.directories += part is None
        report.directories_read += part is None and not unchanged
        report.hidden += visit.hidden
        report.left_out = report.left_out.plus(visit.left_out)
        below = visit.subdirectories + [
            link for link in visit.linked_directories if link not in loops
        ]
        return pack(sorted(below, key=directory_key))

    def _reuse(self, spans: Iterable[Span], file_count: int) -> None:
        report = self._report
        report.files_reused += file_count
        for first, stop in spans:
            report.directories += stop - first
            if report.reused and report.reused[-1][1] == first:
                first = report.reused.pop()[0]
            report.reused.append((first, stop))

    def _record(self, visit: Visit, stamp: Stamp) -> bytes:
        if not self._refresher:
            return b""
        counts = (
            visit.hidden,
            visit.left_out.files,
            visit.left_out.directories,
            visit.left_out.links,
        )
        return Record(READ_AGAIN if visit.is_volatile else stamp, counts).packed()

    def _visit(
        self, directory: bytes, part: Any, entries: Optional[Run], unchanged: Optional[Unchanged]
    ) -> Visit:
        pauses = list(_RETRY_PAUSES)
        while True:
            self._request.heartbeat.start(directory)
            visit = Visit(self._backend, self._filters, self._request, directory)
            visit.last_attempt = not pauses
            visit.notes_links = bool(self._refresher)
            try:
                if unchanged:
                    visit.stat_again(unchanged)
                else:
                    visit.scan(part, entries)
                return visit
            except OSError as error:
                if error.errno not in TRANSIENT or not pauses:
                    raise
                logger.info("%r: %s; trying again", self._backend.path(directory), error.strerror)
            self._request.heartbeat.beat()
            time.sleep(pauses.pop(0))
            entries = None

    def _fail(
        self, path: bytes, error: OSError, spoils_directory: bool = False, dangling: bool = False
    ) -> None:
        explain(error, self._backend.path(path), at_root=not path, dangling=dangling)
        if not (self._skips_errors and path):
            raise error
        self._report.skips.append(Skip(path, Failure(error), spoils_directory))
        if self._refresher and path.endswith(b"/"):
            # The index will lack this directory, so only reading its parent can find it again.
            parent = path[: path.rfind(b"/", 0, -1) + 1]
            self._blocks.add(parent, Files(b""), Record(READ_AGAIN).packed())
