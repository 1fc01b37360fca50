"""Walk for a slice of time, and hand back what was not reached.

This way many tiny directories share one message to the parent, and a deep branch does not stay
with one walker. The walk is depth first and sorted, so a task's directories are contiguous in the
index, and the parent only has to put the tasks' results in order.
"""

import errno
import logging
import os
import time
from typing import Any, NamedTuple, Optional, Tuple

from ..backends.archives.naming import ArchiveTask, has_archive_name
from ..backends.base import Storage
from ..backends.lister import ScanRequest
from ..backends.posix.lister import PosixLister
from ..index.build.block import Block, BlockMaker
from ..index.directory_stamps import NO_STAMP, READ_AGAIN, RECORD, Stamp, record_at
from ..index.stats import FilteredCounts
from ..index.table import Table
from ..packed import Files, directory_key, numbers_in, pack
from ..pool import Failure
from ..system.heartbeat import Heartbeat
from ..system.per_process import PerProcess
from ..system.retry import Retries
from .directory_scan import DirectoryScan, Scanned
from .errors import TRANSIENT, explain_failure
from .filters import Filters
from .io_wait import thread_usage, waited_for
from .messages import Report, Skip, Task, Work
from .options import Selection
from .refresh import Refresher, Unchanged, checked
from .symlink_loops import SymlinkLoops

logger = logging.getLogger("parallel_fs_dataset")

_RETRY_PAUSES = (0.01, 0.02, 0.04, 0.08, 0.16)
_MOST_BYTES_CARRIED = 1 << 16  # of pending directories; more go back to be shared out


class WalkerConfig(NamedTuple):
    """All that a walker is told when it starts."""

    storage: Storage
    selection: Selection
    walkers: int
    previous: Optional[Table] = None  # the previous listing to refresh
    stamping: Optional[PerProcess[bool]] = None  # with a cache: whether the root has a stamp
    split_hints: Tuple[bytes, ...] = ()  # from the previous listing if it has no stamps


class Walker:
    """Does the tasks of one thread."""

    def __init__(self, config: WalkerConfig, heartbeat: Heartbeat) -> None:
        selection = config.selection
        self._config = config
        self._storage, self._lister = config.storage, config.storage.lister
        self._skips_errors = selection.on_list_error == "skip"
        self._filters = Filters(selection)
        self._loops = SymlinkLoops(self._lister, heartbeat)
        glob_program = self._filters.glob_program()
        self._request = ScanRequest(
            heartbeat,
            self._filters.rules,
            selection.stat or selection.archives,  # a table with members has every file's size
            selection.follow_symlinks,
            self._filters.prunes,
            config.walkers,
            config.split_hints,
            walks=self._filters.walks,
            glob_program=glob_program or b"",
        )
        self._may_fast_walk = not self._request.stat and glob_program is not None
        self._refresher = Refresher(
            self._lister, selection, config.previous, heartbeat, config.stamping
        )
        self._report = Report()
        self._blocks = BlockMaker()

    def __call__(self, task: Task) -> Report:
        started, usage = time.monotonic(), thread_usage()
        deadline = started + task.seconds
        pending, part = task.work
        self._request = self._request._replace(
            others_idle=task.others_idle, stamping=self._refresher.is_active
        )
        while pending:
            resumed, stamp = None, NO_STAMP
            if self._may_fast_walk and part is None:
                pending, needs_python, resumed, stamp = self._fast_walk(pending, deadline)
                if not needs_python:
                    break
            directory, _, pending = pending.partition(b"\0")
            pending = self._walk(directory, part, resumed, stamp) + pending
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
        report.waited_for = waited_for(report.seconds, usage)
        return report

    def _fast_walk(
        self, pending: bytes, deadline: float
    ) -> Tuple[bytes, bool, Optional[Scanned], Stamp]:
        """Run the C fast path. Return the directories left, whether the first needs the Python
        path, and the scan and stamp of that one if C has opened it.
        """
        lister, walked = self._lister, None
        if isinstance(lister, PosixLister):
            seconds, previous = deadline - time.monotonic(), self._refresher.sections()
            walked = lister.fast_walk(pending, seconds, self._request, previous)
        if walked is None or not isinstance(lister, PosixLister):
            self._may_fast_walk = False
            return pending, True, None, NO_STAMP
        report, read = self._report, len(walked.counts) // 8
        if read:
            files, records = Files(walked.names), walked.records[: read * RECORD.size]
            self._blocks.add_block(
                Block(walked.directories, walked.counts, walked.lengths, files, records)
            )
        report.directories += read
        report.directories_read += read
        ends = numbers_in(walked.reused)
        report.add_reused(zip(ends[::2], ends[1::2]), walked.files_reused)
        report.hidden += walked.hidden
        left_out = FilteredCounts(
            walked.rejected, walked.pruned, walked.links, walked.example_rejected
        )
        report.left_out = report.left_out.plus(left_out)
        if walked.descriptor < 0:
            return walked.pending, walked.needs_python, None, NO_STAMP
        stamp = record_at(walked.records, read).stamp if walked.records else NO_STAMP
        return walked.pending, True, lister.resume(walked, self._request), stamp

    def _walk(self, directory: bytes, part: Any, resumed: Optional[Scanned], stamp: Stamp) -> bytes:
        """Add one directory, or a part of it, to the report. Return its subdirectories, packed."""
        report, unchanged = self._report, None
        if isinstance(part, ArchiveTask):
            self._list_archive(directory, part)
            return b""
        if part is None and resumed is None:
            stamp, unchanged = self._refresher.check(directory)
        if unchanged and unchanged.to_stat is None:
            report.add_reused([(unchanged.number, unchanged.number + 1)], unchanged.file_count)
            report.hidden += unchanged.hidden
            report.left_out = report.left_out.plus(unchanged.left_out)
            return pack(unchanged.subdirectories)
        try:
            scan = self._scan(directory, part, resumed, unchanged)
            followed = self._loops.without_loops(scan.linked_directories)
        except OSError as error:
            if not directory and self._root_may_be_an_archive(error):
                report.unfinished.append(Work(b"\0", ArchiveTask()))
            else:
                self._fail(directory, error, drops_directory=part is not None)
            return b""
        for path, problem, dangling in scan.errors:
            self._fail(path, problem, dangling=dangling)
        stamp = READ_AGAIN if scan.is_volatile else checked(stamp, scan.identities)
        record = self._refresher.record(stamp, scan.hidden, scan.left_out)
        for found, files in scan.files():
            self._blocks.add(found, files, record if found == directory else b"")
        report.unfinished += [Work(directory + b"\0", token) for token in scan.parts]
        report.unfinished += [Work(path + b"\0", ArchiveTask()) for path in scan.archives[::-1]]
        report.loops += set(scan.linked_directories).difference(followed)
        report.followed_links += followed.items()
        report.directories += part is None
        report.directories_read += part is None and not unchanged
        report.hidden += scan.hidden
        report.left_out = report.left_out.plus(scan.left_out)
        return pack(sorted({*scan.subdirectories, *followed}, key=directory_key))

    def _root_may_be_an_archive(self, error: OSError) -> bool:
        """The Hub says of a file that is asked for as a folder that it is missing."""
        is_named = has_archive_name(os.fsencode(self._storage.root))
        is_file = error.errno == errno.ENOTDIR or (error.errno == errno.ENOENT and is_named)
        return is_file and self._config.selection.archives

    def _list_archive(self, directory: bytes, task: ArchiveTask) -> None:
        from .archives import ArchiveLister

        storage, selection, _, previous = self._config[:4]
        lister = ArchiveLister(storage, selection, previous, self._request.heartbeat)
        try:
            listed = lister.list(directory, task)
        except OSError as error:
            self._fail(directory, error)
            return
        for path, problem, dangling in listed.errors:
            self._fail(path, problem, dangling=dangling)
        listed.add_to(self._report, self._blocks, directory)

    def _scan(
        self,
        directory: bytes,
        part: Any,
        resumed: Optional[Scanned],
        unchanged: Optional[Unchanged],
    ) -> DirectoryScan:
        retries = Retries(_RETRY_PAUSES, lambda error: getattr(error, "errno", 0) in TRANSIENT)
        while True:
            self._request.heartbeat.start(directory)
            scan = DirectoryScan(self._lister, self._filters, self._request, directory)
            scan.last_attempt = not retries.pauses_left
            with retries:
                if unchanged:
                    scan.stat_again(unchanged)
                else:
                    scan.scan(part, resumed)
                return scan
            logger.info("%r: a transient error; trying again", self._storage.path(directory))
            self._request.heartbeat.beat()
            time.sleep(retries.pause)
            resumed = None

    def _fail(
        self, path: bytes, error: OSError, drops_directory: bool = False, dangling: bool = False
    ) -> None:
        explain_failure(error, self._storage.path(path), at_root=not path, dangling=dangling)
        if not (self._skips_errors and path):
            raise error
        self._report.skips.append(Skip(path, Failure(error), drops_directory))
        self._refresher.note_failure(path, self._blocks)
