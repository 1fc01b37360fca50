"""One attempt at one directory, or at a part of one.

A visit keeps what it finds to itself until it has ended well. So a directory that fails halfway
contributes nothing, and one that is tried again gives no duplicates.
"""

import time
from typing import Any, Dict, Iterator, List, Optional, Tuple

from ..backends.lister import Entries, Lister, Part, ScanRequest
from ..index.stats import FilteredCounts
from ..packed import (
    BROKEN_LINK,
    DIRECTORY,
    FAILED,
    FILE,
    HIDDEN,
    LINK,
    LINKED_DIRECTORY,
    PRUNED,
    REJECTED,
    UNKNOWN,
    Files,
    directory_key,
    name_offsets,
    sort_files,
    take_files,
    unpack,
)
from .errors import TRANSIENT
from .filters import Filters, all_but, table_for
from .messages import StatBatch
from .refresh import Unchanged

# A directory whose inspection will take longer than this is shared out, in pieces of half of it.
# Shorter ones stay with the thread that opened them, as Lustre's statahead needs.
_INSPECT_SECONDS = 0.2
_TIMING_SECONDS = 0.01  # how long to inspect before believing the rate
_FIRST_BATCH = 16


def _taken(run: Entries, kinds: bytes, *wanted: int) -> Files:
    files, mask = Files(run.names, run.sizes, run.mtimes), kinds.translate(table_for(*wanted))
    if 1 not in mask:
        return Files(b"")
    return take_files(files, mask) if 0 in mask else files


class DirectoryScan:
    def __init__(self, lister: Lister, filters: Filters, request: ScanRequest, directory: bytes):
        self._lister = lister
        self._filters = filters
        self._request = request
        self._found: Dict[bytes, List[Files]] = {}
        self._to_inspect = (UNKNOWN, LINK) if request.follow_symlinks else (UNKNOWN,)
        self.directory = directory
        self.subdirectories: List[bytes] = []
        self.linked_directories: List[bytes] = []
        self.parts: List[Any] = []
        self.errors: List[Tuple[bytes, OSError, bool]] = []  # path, error, is a dangling link
        self.hidden = 0
        self.left_out = FilteredCounts()
        self.last_attempt = False
        self.notes_links = False
        self.is_volatile = False  # met a link, if it notes them, or an error: no stamp shows those

    def scan(self, part: Any, entries: Optional[Entries] = None) -> None:
        """Go through the directory, a part of it, or entries of it that have been read already."""
        if part is None:
            self._found[self.directory] = []
        if isinstance(part, StatBatch):
            self._inspect(*part)
            return
        for item in (
            [entries] if entries else self._lister.scan(self.directory, part, self._request)
        ):
            self._request.heartbeat.beat()
            if isinstance(item, Part):
                self.parts.append(item.token)
            else:
                self._take_in(item)

    def stat_again(self, unchanged: Unchanged) -> None:
        """Take all but the files' sizes from an earlier listing."""
        self._found[self.directory] = []
        self.subdirectories += unchanged.subdirectories
        self.hidden, self.left_out = unchanged.hidden, unchanged.left_out
        if unchanged.to_stat:
            self._inspect(unchanged.to_stat, sized=True)

    def files(self) -> Iterator[Tuple[bytes, Files]]:
        """Yield each directory with its files sorted, in index order."""
        for directory in sorted(self._found, key=directory_key):
            pieces = self._found.pop(directory) or [Files(b"")]
            if len(pieces) > 1:
                names, *columns = zip(*pieces)
                whole = (b"".join(column) if all(column) else b"" for column in columns)
                pieces = [Files(b"".join(names), *whole)]
            yield directory, sort_files(pieces.pop())

    def _take_in(self, run: Entries) -> None:
        if run.directory != self.directory:
            verdict = self._filters.judge_directory(run.directory)
            if verdict != DIRECTORY:
                self._count(
                    run, bytes([HIDDEN if verdict == HIDDEN else REJECTED]) * len(run.kinds)
                )
                return
        kinds = self._filters.screen(run)
        unsized = self._request.stat and not run.sizes
        doubtful = (*self._to_inspect, FILE) if unsized else self._to_inspect
        self._keep(run, kinds, files=not unsized)
        names = _taken(run, kinds, *doubtful).names
        if names:
            asked = Entries(run.directory, bytes(names), kinds.translate(None, all_but(*doubtful)))
            self._inspect(asked, sized=bool(run.sizes))

    def _keep(self, run: Entries, kinds: bytes, files: bool = True) -> None:
        found = self._found.setdefault(run.directory, [])
        if files and FILE in kinds:
            found.append(_taken(run, kinds, FILE))
        for kind, paths in (
            (DIRECTORY, self.subdirectories),
            (LINKED_DIRECTORY, self.linked_directories),
        ):
            if kind in kinds:
                names = unpack(_taken(run, kinds, kind).names)
                paths.extend(run.directory + name + b"/" for name in names)
        self._count(run, kinds)

    def _count(self, run: Entries, kinds: bytes) -> None:
        self.hidden += kinds.count(HIDDEN)
        links = 0 if self._request.follow_symlinks else kinds.count(LINK)
        if links or REJECTED in kinds or PRUNED in kinds:
            at = kinds.find(REJECTED)
            example = run.names.split(b"\0", at + 1)[at] if at >= 0 else b""
            more = FilteredCounts(kinds.count(REJECTED), kinds.count(PRUNED), links, example)
            self.left_out = self.left_out.plus(more)

    def _inspect(self, run: Entries, sized: bool) -> None:
        """Ask about each entry in the order read, in growing batches, timing the answers."""
        started, done, size = time.monotonic(), 0, _FIRST_BATCH
        marks = memoryview(name_offsets(run.names, _FIRST_BATCH, 0, 0)).cast("q")

        def batch(start: int, count: int) -> Entries:
            low, high = start // _FIRST_BATCH, (start + count) // _FIRST_BATCH
            names = run.names[marks[low] : marks[high] if high < len(marks) else None]
            return Entries(run.directory, names, run.kinds[start : start + count])

        while done < len(run.kinds):
            self._inspect_batch(batch(done, size), sized)
            done += size
            size, spent = 7 * done, time.monotonic() - started
            if spent > _TIMING_SECONDS and spent * (len(run.kinds) / done - 1) > _INSPECT_SECONDS:
                batches = max(1, int(done / spent * _INSPECT_SECONDS / 2) // _FIRST_BATCH)
                size = batches * _FIRST_BATCH
                starts = range(done, len(run.kinds), size)
                self.parts.extend(StatBatch(batch(start, size), sized) for start in starts)
                return

    def _ask(self, asked: Entries) -> Tuple[Entries, Dict[int, OSError]]:
        request = self._request
        if self.notes_links and request.follow_symlinks and not self.is_volatile:
            if LINK not in asked.kinds:
                # Once followed, a link to a file looks like any file.
                answer = self._lister.stat_entries(asked, request._replace(follow_symlinks=False))
                if LINK not in answer[0].kinds:
                    return answer
            self.is_volatile = True
        return self._lister.stat_entries(asked, request)

    def _inspect_batch(self, asked: Entries, sized: bool) -> None:
        run, errors = self._ask(asked)
        self.is_volatile |= bool(errors) or LINKED_DIRECTORY in run.kinds
        if not (self._request.stat or sized):
            run = run._replace(sizes=b"", mtimes=b"")
        kinds = self._filters.screen(run)
        names = unpack(run.names) if errors else []
        for at, error in errors.items():
            if kinds[at] in (BROKEN_LINK, FAILED):
                if error.errno in TRANSIENT and not self.last_attempt:
                    raise error
                self.errors.append((run.directory + names[at], error, kinds[at] == BROKEN_LINK))
        self._keep(run, kinds)
