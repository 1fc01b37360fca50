"""One attempt at one directory, or at a part of one.

Nothing that a scan finds is used until the scan has succeeded. So a directory that fails halfway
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

# A directory whose stats will take longer than this is shared out, in batches half as long.
# Shorter ones stay with the thread that opened them, as Lustre's statahead needs.
_STAT_SECONDS = 0.2
_TIMING_SECONDS = 0.01  # how long to stat before trusting the measured rate
_FIRST_BATCH = 16


def _of_kinds(entries: Entries, kinds: bytes, *wanted: int) -> Files:
    files, mask = (
        Files(entries.names, entries.sizes, entries.mtimes),
        kinds.translate(table_for(*wanted)),
    )
    if 1 not in mask:
        return Files(b"")
    return take_files(files, mask) if 0 in mask else files


class DirectoryScan:
    def __init__(self, lister: Lister, filters: Filters, request: ScanRequest, directory: bytes):
        self._lister = lister
        self._filters = filters
        self._request = request
        self._found: Dict[bytes, List[Files]] = {}
        self._to_stat = (UNKNOWN, LINK) if request.follow_symlinks else (UNKNOWN,)
        self.directory = directory
        self.subdirectories: List[bytes] = []
        self.linked_directories: List[bytes] = []
        self.parts: List[Any] = []
        self.errors: List[Tuple[bytes, OSError, bool]] = []  # path, error, is a dangling link
        self.hidden = 0
        self.left_out = FilteredCounts()
        self.last_attempt = False
        self.notes_links = False
        self.is_volatile = False  # holds a link or an error, which its stamp does not cover

    def scan(self, part: Any, already_read: Optional[Entries] = None) -> None:
        """Go through the directory, a part of it, or entries of it that have been read already."""
        if part is None:
            self._found[self.directory] = []
        if isinstance(part, StatBatch):
            self._stat(*part)
            return
        for item in (
            [already_read]
            if already_read
            else self._lister.scan(self.directory, part, self._request)
        ):
            self._request.heartbeat.beat()
            if isinstance(item, Part):
                self.parts.append(item.token)
            else:
                self._add(item)

    def stat_again(self, unchanged: Unchanged) -> None:
        """Stat the files again, and take everything else from the previous listing."""
        self._found[self.directory] = []
        self.subdirectories += unchanged.subdirectories
        self.hidden, self.left_out = unchanged.hidden, unchanged.left_out
        if unchanged.to_stat:
            self._stat(unchanged.to_stat, sized=True)

    def files(self) -> Iterator[Tuple[bytes, Files]]:
        """Yield each directory with its files sorted, in index order."""
        for directory in sorted(self._found, key=directory_key):
            pieces = self._found.pop(directory) or [Files(b"")]
            if len(pieces) > 1:
                names, *columns = zip(*pieces)
                whole = (b"".join(column) if all(column) else b"" for column in columns)
                pieces = [Files(b"".join(names), *whole)]
            yield directory, sort_files(pieces.pop())

    def _add(self, entries: Entries) -> None:
        if entries.directory != self.directory:
            verdict = self._filters.judge_directory(entries.directory)
            if verdict != DIRECTORY:
                kind = HIDDEN if verdict == HIDDEN else REJECTED
                self._count(entries, bytes([kind]) * len(entries.kinds))
                return
        kinds = self._filters.screen(entries)
        unsized = self._request.stat and not entries.sizes
        to_stat = (*self._to_stat, FILE) if unsized else self._to_stat
        self._keep(entries, kinds, files=not unsized)
        names = _of_kinds(entries, kinds, *to_stat).names
        if names:
            asked = Entries(
                entries.directory, bytes(names), kinds.translate(None, all_but(*to_stat))
            )
            self._stat(asked, sized=bool(entries.sizes))

    def _keep(self, entries: Entries, kinds: bytes, files: bool = True) -> None:
        found = self._found.setdefault(entries.directory, [])
        if files and FILE in kinds:
            found.append(_of_kinds(entries, kinds, FILE))
        for kind, paths in (
            (DIRECTORY, self.subdirectories),
            (LINKED_DIRECTORY, self.linked_directories),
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

    def _stat(self, entries: Entries, sized: bool) -> None:
        """Stat the entries in readdir order, in growing batches. Share out the rest if slow."""
        started, done, size = time.monotonic(), 0, _FIRST_BATCH
        offsets = memoryview(name_offsets(entries.names, _FIRST_BATCH, 0, 0)).cast("q")

        def batch(start: int, count: int) -> Entries:
            low, high = start // _FIRST_BATCH, (start + count) // _FIRST_BATCH
            names = entries.names[offsets[low] : offsets[high] if high < len(offsets) else None]
            return Entries(entries.directory, names, entries.kinds[start : start + count])

        while done < len(entries.kinds):
            self._stat_batch(batch(done, size), sized)
            done += size
            size, spent = 7 * done, time.monotonic() - started
            if spent > _TIMING_SECONDS and spent * (len(entries.kinds) / done - 1) > _STAT_SECONDS:
                batches = max(1, int(done / spent * _STAT_SECONDS / 2) // _FIRST_BATCH)
                size = batches * _FIRST_BATCH
                starts = range(done, len(entries.kinds), size)
                self.parts.extend(StatBatch(batch(start, size), sized) for start in starts)
                return

    def _stat_noting_links(self, asked: Entries) -> Tuple[Entries, Dict[int, OSError]]:
        request = self._request
        if self.notes_links and request.follow_symlinks and not self.is_volatile:
            if LINK not in asked.kinds:
                # Once followed, a link to a file looks like any file.
                answer = self._lister.stat_entries(asked, request._replace(follow_symlinks=False))
                if LINK not in answer[0].kinds:
                    return answer
            self.is_volatile = True
        return self._lister.stat_entries(asked, request)

    def _stat_batch(self, asked: Entries, sized: bool) -> None:
        entries, errors = self._stat_noting_links(asked)
        self.is_volatile |= bool(errors) or LINKED_DIRECTORY in entries.kinds
        if not (self._request.stat or sized):
            entries = entries._replace(sizes=b"", mtimes=b"")
        kinds = self._filters.screen(entries)
        names = unpack(entries.names) if errors else []
        for at, error in errors.items():
            if kinds[at] in (BROKEN_LINK, FAILED):
                if error.errno in TRANSIENT and not self.last_attempt:
                    raise error
                self.errors.append((entries.directory + names[at], error, kinds[at] == BROKEN_LINK))
        self._keep(entries, kinds)
