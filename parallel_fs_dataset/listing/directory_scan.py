"""One attempt at one directory, or at a part of one.

Nothing that a scan finds is used until the scan has succeeded. So a directory that fails halfway
contributes nothing, and one that is tried again gives no duplicates.
"""

import errno
import time
from typing import Any, Dict, Iterable, Iterator, List, Optional, Set, Tuple, Union

from ..backends.lister import Entries, Lister, Part, ScanRequest
from ..index.stats import FilteredCounts
from ..packed import (
    ARCHIVE,
    BROKEN_LINK,
    DIRECTORY,
    FAILED,
    FILE,
    GONE,
    HIDDEN,
    LINK,
    LINKED_DIRECTORY,
    PRUNED,
    REJECTED,
    UNKNOWN,
    Files,
    directory_key,
    name_offsets,
    pack,
    sort_files,
    take_files,
    unpack,
)
from .errors import LOST, TRANSIENT
from .filters import Filters, all_but, table_for
from .messages import StatBatch
from .refresh import Unchanged

# Stats that will take longer than this are shared out, in batches half as long. Others stay with
# the thread that opened the directory, and so do all that the client answers from its cache.
_STAT_SECONDS = 0.2
_TIMING_SECONDS = 0.01  # how long to stat before trusting the measured rate
_ROUND_TRIP_SECONDS = 50e-6  # the least that one takes
_FIRST_BATCH = 20  # more than 16 lookups make an NFS client fetch the rest with READDIRPLUS
_GONE_CHECKS = 8  # one is not enough: a name can be removed and made again, over and over

Scanned = Iterable[Union[Entries, Part]]


def _of_kinds(entries: Entries, kinds: bytes, *wanted: int) -> Files:
    files, mask = (
        Files(entries.names, entries.sizes, entries.mtimes),
        kinds.translate(table_for(*wanted)),
    )
    if 1 not in mask:
        return Files(b"")
    return take_files(files, mask) if 0 in mask else files


def _whole_batches(count: float) -> int:
    return max(1, int(count) // _FIRST_BATCH) * _FIRST_BATCH


class DirectoryScan:
    def __init__(self, lister: Lister, filters: Filters, request: ScanRequest, directory: bytes):
        self._lister = lister
        self._filters = filters
        self._request = request
        self._found: Dict[bytes, List[Files]] = {}
        self._to_stat = (UNKNOWN, LINK) if request.follow_symlinks else (UNKNOWN,)
        self._stats_done, self._stat_seconds, self._stats_are_prefetched = 0, 0.0, False
        self._gone: Set[bytes] = set()  # names that were read, and that a stat did not find
        self._sized = request.stat  # the files have sizes, asked for or given with the names
        self.directory = directory
        self.identities: Set[int] = set()  # of the directories that its path led to
        self.subdirectories: List[bytes] = []
        self.linked_directories: List[bytes] = []
        self.archives: List[bytes] = []
        self.parts: List[Any] = []
        self.errors: List[Tuple[bytes, OSError, bool]] = []  # path, error, is a dangling link
        self.hidden = 0
        self.left_out = FilteredCounts()
        self.last_attempt = False
        self.is_volatile = False  # holds a link or an error, which its stamp does not cover

    def scan(self, part: Any, resumed: Optional[Scanned] = None) -> None:
        """Go through the directory, a part of it, or a scan of it that the fast walk began."""
        if part is None:
            self._found[self.directory] = []
        if isinstance(part, StatBatch):
            self._sized = part.sized
            self._stat(part.entries)
        else:
            for item in resumed or self._lister.scan(self.directory, part, self._request):
                self._request.heartbeat.beat()
                if isinstance(item, Part):
                    self.parts.append(item.token)
                else:
                    self._add(item)
        self._check_gone()

    def stat_again(self, unchanged: Unchanged) -> None:
        """Stat the files again, and take everything else from the previous listing."""
        self._found[self.directory] = []
        self.subdirectories += unchanged.subdirectories
        self.hidden, self.left_out = unchanged.hidden, unchanged.left_out
        if unchanged.to_stat:
            self._stat(unchanged.to_stat)
        self._check_gone()

    def files(self) -> Iterator[Tuple[bytes, Files]]:
        """Yield each directory with its files sorted, in index order."""
        for directory in sorted(self._found, key=directory_key):
            pieces = self._found.pop(directory) or [Files(b"")]
            if len(pieces) > 1:
                names, *columns = zip(*pieces)
                whole = (b"".join(column) if all(column) else b"" for column in columns)
                pieces = [Files(b"".join(names), *whole)]
            yield directory, sort_files(pieces.pop(), unique=True)

    def _add(self, entries: Entries) -> None:
        if entries.directory != self.directory:
            judged = self._filters.judge_directory(entries.directory)
            if judged != DIRECTORY:
                kind = HIDDEN if judged == HIDDEN else REJECTED
                self._count(entries, bytes([kind]) * len(entries.kinds))
                return
        self._note_handle(entries)
        self._sized |= bool(entries.sizes)
        kinds = self._filters.screen(entries)
        unsized = self._request.stat and not entries.sizes
        to_stat = (*self._to_stat, FILE) if unsized else self._to_stat
        self._keep(entries, kinds, files=not unsized)
        names = _of_kinds(entries, kinds, *to_stat).names
        if names:
            kinds = kinds.translate(None, all_but(*to_stat))
            self._stat(Entries(entries.directory, bytes(names), kinds, handle=entries.handle))

    def _note_handle(self, entries: Entries) -> None:
        if entries.handle and entries.handle.identity:
            self.identities.add(entries.handle.identity)

    def _keep(self, entries: Entries, kinds: bytes, files: bool = True) -> None:
        found = self._found.setdefault(entries.directory, [])
        if files and FILE in kinds:
            found.append(_of_kinds(entries, kinds, FILE))
        for kind, paths in (
            (DIRECTORY, self.subdirectories),
            (LINKED_DIRECTORY, self.linked_directories),
            (ARCHIVE, self.archives),
        ):
            if kind in kinds:
                names = unpack(_of_kinds(entries, kinds, kind).names)
                paths.extend(entries.directory + name + b"/" for name in names)
        self._count(entries, kinds)

    def _count(self, entries: Entries, kinds: bytes) -> None:
        self.hidden += kinds.count(HIDDEN)
        links = 0 if self._request.follow_symlinks else kinds.count(LINK)
        if links or REJECTED in kinds or PRUNED in kinds:
            at = kinds.find(REJECTED)
            example = entries.names.split(b"\0", at + 1)[at] if at >= 0 else b""
            more = FilteredCounts(kinds.count(REJECTED), kinds.count(PRUNED), links, example)
            self.left_out = self.left_out.plus(more)

    def _stat(self, entries: Entries) -> None:
        """Stat the entries in readdir order, in growing batches. Share out the rest if slow."""
        offsets = memoryview(name_offsets(entries.names, _FIRST_BATCH, 0, 0)).cast("q")
        done, count = 0, len(entries.kinds)

        def batch(start: int, size: int) -> Entries:
            low, high = start // _FIRST_BATCH, (start + size) // _FIRST_BATCH
            names = entries.names[offsets[low] : offsets[high] if high < len(offsets) else None]
            return Entries(entries.directory, names, entries.kinds[start : start + size])

        while done < count and not self._should_share(count - done):
            size = _whole_batches(7 * self._stats_done)
            started, asked = time.monotonic(), batch(done, size)
            self._stat_batch(asked._replace(handle=entries.handle))
            self._stat_seconds += time.monotonic() - started
            self._stats_done += len(asked.kinds)
            done += size
        if done < count:
            size = _whole_batches(self._stats_done / self._stat_seconds * _STAT_SECONDS / 2)
            starts = range(done, count, size)
            self.parts.extend(StatBatch(batch(start, size), self._sized) for start in starts)

    def _should_share(self, left: int) -> bool:
        if self._stats_are_prefetched or self._stat_seconds < _TIMING_SECONDS:
            return False
        each = self._stat_seconds / self._stats_done
        # A server's directory comes a page at a time, so there the pages before count too.
        spent = self._stat_seconds if each > _ROUND_TRIP_SECONDS else 0
        return left > _FIRST_BATCH and spent + each * left > _STAT_SECONDS

    def _stat_noting_links(self, asked: Entries) -> Tuple[Entries, Dict[int, OSError]]:
        request = self._request
        if request.stamping and request.follow_symlinks and not self.is_volatile:
            if LINK not in asked.kinds:
                # Once followed, a link to a file looks like any file.
                answer = self._lister.stat_entries(asked, request._replace(follow_symlinks=False))
                if LINK not in answer[0].kinds:
                    return answer
            self.is_volatile = True
        return self._lister.stat_entries(asked, request)

    def _stat_batch(self, asked: Entries) -> None:
        entries, errors = self._stat_noting_links(asked)
        self._note_handle(entries)
        self._stats_are_prefetched = bool(entries.handle and entries.handle.prefetches_stats)
        self._add_statted(entries, errors)

    def _add_statted(self, entries: Entries, errors: Dict[int, OSError]) -> None:
        self.is_volatile |= bool(errors) or LINKED_DIRECTORY in entries.kinds
        if not self._sized:
            entries = entries._replace(sizes=b"", mtimes=b"")
        kinds = self._filters.screen(entries)
        names = unpack(entries.names) if errors else []
        for at, error in errors.items():
            if kinds[at] in (BROKEN_LINK, FAILED):
                if error.errno in TRANSIENT and not self.last_attempt:
                    raise error
                self.errors.append((entries.directory + names[at], error, kinds[at] == BROKEN_LINK))
        if GONE in kinds and entries.directory == self.directory:
            self.is_volatile = True
            self._gone.update(unpack(_of_kinds(entries, kinds, GONE).names))
        self._keep(entries, kinds)

    def _check_gone(self) -> None:
        """Report each name that a stat cannot find and that the directory goes on listing."""
        for _ in range(_GONE_CHECKS):
            listed = sorted(self._still_listed(self._gone)) if self._gone else []
            self._gone = set()
            if not listed:
                return
            self._stat_batch(Entries(self.directory, pack(listed), bytes([UNKNOWN]) * len(listed)))
        lost = Entries(self.directory, pack(sorted(self._gone)), bytes([FAILED]) * len(self._gone))
        self._add_statted(lost, {at: OSError(errno.ENOENT, LOST) for at in range(len(lost.kinds))})

    def _still_listed(self, names: Set[bytes]) -> Iterator[bytes]:
        parts, request = [None], self._request._replace(walkers=1)
        while parts:
            for item in self._lister.scan(self.directory, parts.pop(), request):
                request.heartbeat.beat()
                if isinstance(item, Part):
                    parts.append(item.token)
                elif item.directory == self.directory:
                    yield from names.intersection(unpack(item.names))
