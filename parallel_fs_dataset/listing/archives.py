"""List one archive as a folder, in a walker.

An archive is listed whole or not at all, into one block that says where each member is. Archives
in it go back to the scheduler as work of their own. A refresh asks for an archive's version alone,
and takes one that is unchanged from the previous listing.
"""

import os
import re
from typing import FrozenSet, List, Optional, Tuple

from ..backends.archives.extract import start_if_stored
from ..backends.archives.formats import read_archive
from ..backends.archives.limits import Limits
from ..backends.archives.members import Archive, root_check
from ..backends.archives.naming import ArchiveTask, Hints, archives_among, has_archive_name
from ..backends.archives.source import Source, open_source, version_of
from ..backends.archives.tree import FolderEntries, Tree
from ..backends.base import Storage
from ..backends.lister import Entries
from ..backends.reader import Range
from ..index.build.block import Block, BlockMaker
from ..index.build.reusing import Span, number_of
from ..index.stats import FilteredCounts
from ..index.table import MemberColumns, Table
from ..packed import (
    ARCHIVE,
    BROKEN_LINK,
    DIRECTORY,
    FILE,
    HIDDEN,
    LINK,
    LINKED_DIRECTORY,
    PRUNED,
    REJECTED,
    Files,
    gather,
    numbers_in,
    pack,
    pack_numbers,
    take_files,
    unpack,
)
from ..system.heartbeat import Heartbeat
from .filters import Filters, table_for
from .messages import Report, Work
from .options import Selection

_NOT_A_FILE = re.compile(b"[^%c%c%c]" % (FILE, HIDDEN, REJECTED))


class ListedArchive:
    """What one archive adds to a report."""

    def __init__(self) -> None:
        self.block: Optional[Block] = None
        self.reused: Optional[Span] = None  # in place of a block: its previous directories
        self.files_reused = 0
        self.inner_archives: List[Work] = []
        self.errors: List[Tuple[bytes, OSError, bool]] = []  # path, error, is a dangling link
        self.loops: List[bytes] = []
        self.warnings: List[str] = []
        self.hidden = 0
        self.left_out = FilteredCounts()

    def add_to(self, report: Report, blocks: BlockMaker, directory: bytes) -> None:
        if self.reused is not None:
            report.add_reused([self.reused], self.files_reused)
        if self.block is not None:
            blocks.add_block(self.block)
            report.directories += len(self.block.counts) // 8
            report.directories_read += len(self.block.counts) // 8
        report.unfinished += self.inner_archives[::-1]  # the scheduler takes the last first
        report.loops += self.loops
        report.warnings += [(directory, warning) for warning in self.warnings]
        report.hidden += self.hidden
        report.left_out = report.left_out.plus(self.left_out)


class ArchiveLister:
    def __init__(
        self,
        storage: Storage,
        selection: Selection,
        previous: Optional[Table],
        heartbeat: Heartbeat,
    ) -> None:
        self._storage = storage
        self._reader = (storage.container or storage).reader
        self._selection = selection
        self._previous = previous
        self._heartbeat = heartbeat
        # A FIFO or a dangling link in an archive has no contents that could be read.
        self._filters = Filters(selection._replace(all_but_directories=False))

    def list(self, directory: bytes, task: ArchiveTask) -> ListedArchive:
        self._heartbeat.start(directory)
        place = task.inside
        if place is None:
            version = version_of(self._reader, directory[:-1])
            place = Range(directory[:-1], 0, version.size, version)
        unchanged = None if self._previous is None else _recall(self._previous, directory, place)
        if unchanged is not None:
            return unchanged
        name = directory[:-1] or os.fsencode(self._storage.root)
        hints = task.hints or Hints(
            is_zip=name.lower().endswith(b".zip"),
            encoding=self._selection.zip_encoding,
            is_archive=has_archive_name(name),
        )
        limits = Limits(place.length, task.share)
        with open_source(self._reader, place, self._heartbeat.beat) as source:
            archive, members = read_archive(source, hints, limits, self._heartbeat)
            archive = archive._replace(root_check=root_check(self._storage.root))
            tree = Tree(archive, members, limits, self._heartbeat.beat)
            walk = _Walk(tree, source, limits, self._filters, self._selection)
            walk.walk(directory, tree.find_folder(task.folder))
        # As for any URL, an index of zip:// or tar:// has the mtimes, since they cost no request.
        return walk.finish(task, self._selection.stat or bool(self._storage.container))


def _recall(table: Table, directory: bytes, place: Range) -> Optional[ListedArchive]:
    """Take an archive, and those in it, from the previous table if none has changed."""
    first = number_of(table, directory, 0) if table.archive_count else None
    if first is None:
        return None
    stop = table.subtree_end(directory, first)
    numbers = set(table.directory_archives[first:stop])
    if 0 in numbers:
        return None
    archives = [Archive.unpacked(table.archive(number)) for number in numbers]
    own = Archive.unpacked(table.archive(table.directory_archives[first]))
    if (
        Range(own.path, own.start, own.size, own.version) != place
        or any(archive.had_problems for archive in archives)
        or len(archives) != 1 + sum(archive.inner_archives for archive in archives)
    ):
        return None
    listed = ListedArchive()
    listed.reused, listed.files_reused = (first, stop), table.starts[stop] - table.starts[first]
    listed.hidden, files, folders, links = map(sum, zip(*(each.left_out for each in archives)))
    listed.left_out = FilteredCounts(files, folders, links)
    return listed


class _Walk:
    """Goes through a tree depth first, which is the index's order, and filters it."""

    def __init__(
        self, tree: Tree, source: Source, limits: Limits, filters: Filters, selection: Selection
    ) -> None:
        self._tree = tree
        self._source = source
        self._limits = limits
        self._filters = filters
        self._selection = selection
        self._listed = ListedArchive()
        self._directories: List[bytes] = []
        self._names: List[bytes] = []
        self._rows: List[bytes] = []
        self._inner: List[Tuple[bytes, Range]] = []
        self._not_opened: List[bytes] = []

    def walk(self, directory: bytes, folder: bytes) -> None:
        """``directory`` is a path in the index, and ``folder`` the same place in the archive."""
        tree, follow = self._tree, self._selection.follow_symlinks
        budget = self._limits.listing_budget(len(tree.members.kinds), len(tree.members.paths))
        # With each go the folders whose links led to it. A link to one, or above one, is a loop.
        pending: List[Tuple[bytes, bytes, FrozenSet[bytes]]] = [(directory, folder, frozenset())]
        while pending:
            directory, folder, came_from = pending.pop()
            tree.progress()
            entries = tree.entries(folder, follow)
            budget.add_folder(len(directory) + len(entries.names), len(entries.kinds))
            kinds = self._screen(directory, entries)
            self._keep_files(directory, entries, kinds)
            if not _NOT_A_FILE.search(kinds):
                continue
            names, below = unpack(entries.names), []
            for other in _NOT_A_FILE.finditer(kinds):
                at = other.start()
                path = directory + names[at]
                if kinds[at] == DIRECTORY:
                    below.append((names[at], folder + names[at] + b"/", came_from))
                elif kinds[at] == BROKEN_LINK:
                    self._listed.errors.append((path, entries.errors[at], True))
                elif kinds[at] == LINKED_DIRECTORY:
                    target, through = entries.linked[at], came_from | {folder}
                    if any(each.startswith(target) for each in through):
                        self._listed.loops.append(path + b"/")
                    else:
                        below.append((names[at], target, through))
            # A link and a folder can have one name. The folder comes last, and is the one kept.
            places = {name: place for name, *place in below}
            for name in sorted(places, reverse=True):
                pending.append((directory + name + b"/", *places[name]))  # type: ignore

    def _screen(self, directory: bytes, entries: FolderEntries) -> bytes:
        """Filter a folder's entries, and note the archives among them."""
        named = Entries(directory, entries.names, entries.kinds)
        archives = archives_among(entries.names, entries.kinds) if self._selection.archives else []
        kinds = self._filters.screen_with_archives(named, archives)
        if ARCHIVE not in kinds:
            return kinds
        tree, names, opened = self._tree, unpack(entries.names), []
        for at in archives:
            if kinds[at] == ARCHIVE:
                row, start = numbers_in(entries.rows)[at], None
                member = tree.member(row)
                if not tree.archive.compression and row not in tree.members.unreadable:
                    start = start_if_stored(tree.archive, member, self._source.read)
                if start is None:
                    self._not_opened.append(directory + names[at])
                    continue
                place = Range(tree.archive.path, start, member.size, tree.archive.version)
                self._inner.append((directory + names[at] + b"/", place))
            opened.append(at)
        return self._filters.screen_with_archives(named, opened)

    def _keep_files(self, directory: bytes, entries: FolderEntries, kinds: bytes) -> None:
        listed, unreadable = self._listed, self._tree.members.unreadable
        files = Files(entries.names, entries.rows)
        if kinds.count(FILE) != len(kinds):
            files = take_files(files, kinds.translate(table_for(FILE)))
            at = kinds.find(REJECTED)
            example = entries.names.split(b"\0", at + 1)[at] if at >= 0 else b""
            more = FilteredCounts(
                kinds.count(REJECTED), kinds.count(PRUNED), kinds.count(LINK), example
            )
            listed.left_out = listed.left_out.plus(more)
            listed.hidden += kinds.count(HIDDEN)
        if unreadable and not self._selection.folders_as_files:
            rows = numbers_in(files.sizes)
            for name, row in zip(unpack(files.names), rows):
                if row in unreadable:
                    listed.errors.append((directory + name, OSError(*unreadable[row].args), False))
            files = take_files(files, bytes(row not in unreadable for row in rows))
        self._directories.append(directory)
        self._names.append(bytes(files.names))
        self._rows.append(bytes(files.sizes))

    def finish(self, task: ArchiveTask, with_mtimes: bool) -> ListedArchive:
        listed, members = self._listed, self._tree.members
        if self._inner:
            depth, share = task.depth + 1, task.share / len(self._inner)
            self._limits.check_inner_archives(sum(place.length for _, place in self._inner), depth)
            for path, place in self._inner:
                listed.inner_archives.append(Work(path + b"\0", ArchiveTask(place, depth, share)))
        listed.warnings = self._tree.warnings
        if self._not_opened:
            listed.warnings.append(
                f"{len(self._not_opened):,} archive(s) in it are stored compressed and are taken"
                f" for files, first {os.fsdecode(self._not_opened[0])!r}; unpack it to list them"
            )
        archive = self._tree.archive._replace(
            left_out=(listed.hidden, *listed.left_out[:3]),
            inner_archives=len(self._inner),
            had_problems=bool(listed.warnings or listed.errors or listed.loops),
        )
        rows = b"".join(self._rows)
        mtimes = gather(members.mtimes, 8, rows) if with_mtimes else b""
        lengths = gather(members.lengths, 8, rows) if members.lengths else b""
        listed.block = Block(
            pack(self._directories),
            pack_numbers(len(each) // 8 for each in self._rows),
            pack_numbers(map(len, self._names)),
            Files(b"".join(self._names), gather(members.sizes, 8, rows), mtimes),
            archive=archive.packed(),
            members=MemberColumns(
                gather(members.offsets, 8, rows), lengths, gather(members.checks, 4, rows)
            ),
        )
        return listed
