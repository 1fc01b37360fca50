"""An archive's members as folders, as unpacking would leave them.

Of two members with one path the last counts. Paths lose ``.``, ``..`` and a leading slash.
Links are followed inside the archive alone. For speed, loops go over folders and links, not files.
A folder's path ends in a slash, and the top folder's is empty.
"""

import errno
import functools
import os
import re
from array import array
from typing import Dict, List, NamedTuple, Optional, Tuple, Union

from ... import scanner
from ...errors import system_error
from ...packed import (
    BROKEN_LINK,
    DIRECTORY,
    FILE,
    HARD_LINK,
    LINK,
    LINKED_DIRECTORY,
    Files,
    numbers_in,
    pack,
    pack_numbers,
    unpack,
)
from ..reader import Progress
from .limits import Limits
from .members import ZIP, Archive, Member, Members

_MOST_LINKS = 40  # in one path, as on Linux
# Neighbouring paths in one folder. The count is bounded because a match keeps state for each.
_RUN = re.compile(rb"((?:[^\0]*/)?)[^\0/]*\0(?:\1[^\0/]*\0){0,4095}")
_UNTIDY = re.compile(rb"(?:^|/)\.{0,2}/").search
_NO_NAMES = frozenset([b"", b".", b".."])
_IS_DIRECTORY = bytes(kind == DIRECTORY for kind in range(256))
_IS_NO_DIRECTORY = bytes(kind != DIRECTORY for kind in range(256))
_LINKS = re.compile(b"[%c%c]" % (LINK, HARD_LINK))

Place = Union[bytes, int]  # a folder's path, or a member's row


class FolderEntries(NamedTuple):
    """A folder's files, sorted, and then its folders."""

    names: bytes
    kinds: bytes
    rows: bytes  # of the member that has each file's contents
    linked: Dict[int, bytes]  # by position: the folder that a LINKED_DIRECTORY is
    errors: Dict[int, OSError]  # by position: why a BROKEN_LINK leads nowhere


class _Folder:
    __slots__ = ("by_name", "folders", "is_settled", "names", "rows")

    def __init__(self) -> None:
        self.names: Union[bytes, bytearray] = bytearray()
        self.rows: Union[bytes, bytearray] = bytearray()
        self.folders: List[bytes] = []
        self.is_settled = False
        self.by_name: Optional[Dict[bytes, int]] = None  # made only to look a path up


@functools.lru_cache(maxsize=1)  # the shards of a set mostly have the same number of members
def _counting(count: int) -> bytes:
    return array("q", range(count)).tobytes()


def _components(path: bytes) -> List[bytes]:
    return [name for name in path.split(b"/") if name not in _NO_NAMES]


def parent_of(folder: bytes) -> bytes:
    return folder[: folder.rfind(b"/", 0, -1) + 1]


class Tree:
    def __init__(self, archive: Archive, members: Members, limits: Limits, progress: Progress):
        self.archive = archive
        self.members = members
        self.progress = progress
        self._budget = limits.listing_budget(len(members.kinds), len(members.paths))
        self._folders = {b"": _Folder()}
        self._resolved: Dict[Tuple[bytes, int], Union[Place, OSError]] = {}
        self._oddities: Dict[str, bytes] = {}  # what to warn of, with the first path of each
        self._sort_into_folders()
        self._hard_links = self._find_hard_links() if HARD_LINK in members.kinds else {}

    @property
    def warnings(self) -> List[str]:
        """Those of the folders that have been looked at."""
        return self.members.warnings + [
            f"{oddity}, first {os.fsdecode(path)!r}" for oddity, path in self._oddities.items()
        ]

    def member(self, row: int) -> Member:
        members = self.members
        length = numbers_in(members.lengths)[row] if members.lengths else 0
        check = memoryview(members.checks).cast("I")[row]
        return Member(
            numbers_in(members.offsets)[row], length, numbers_in(members.sizes)[row], check
        )

    def _sort_into_folders(self) -> None:
        paths, kinds = self.members.paths, self.members.kinds
        rows = _counting(len(kinds))
        if DIRECTORY in kinds:
            for path in unpack(scanner.take(Files(paths), kinds.translate(_IS_DIRECTORY))[0]):
                self._folder_for(path.rstrip(b"/") + b"/")
            paths, rows, _ = scanner.take(Files(paths, rows), kinds.translate(_IS_NO_DIRECTORY))
        if b"/" not in paths:
            self._folders[b""].names, self._folders[b""].rows = paths, rows
            return
        done = 0
        for run in _RUN.finditer(paths):
            names, stored = run.group(0, 1)
            folder = self._folders.get(stored) or self._folder_for(stored)
            size = 8 * names.count(0)
            folder.names += names[len(stored) :].replace(b"\0" + stored, b"\0")
            folder.rows += rows[done : done + size]
            done += size

    def _folder_for(self, stored: bytes) -> _Folder:
        """Return the folder with this path as stored, making it and its parents if need be."""
        path = stored
        if _UNTIDY(stored):
            path = b"".join(name + b"/" for name in _components(stored))
            if self.archive.format != ZIP and b"/../" in b"/" + stored:  # tar itself refuses these
                self._oddities.setdefault("paths with .. in them are listed without it", stored)
        missing, above = [], path
        while above not in self._folders:
            self._budget.add_folder(len(above))
            missing.append(above)
            above = parent_of(above)
        for below in reversed(missing):
            self._folders[above].folders.append(below[len(above) : -1])
            self._folders[below], above = _Folder(), below
        self.progress()
        return self._folders[path]

    def _find_hard_links(self) -> Dict[int, int]:
        """A hard link is the member that had its target's path when the link was stored."""
        latest: Dict[bytes, int] = {}
        links: Dict[int, int] = {}
        for row, (path, kind) in enumerate(zip(unpack(self.members.paths), self.members.kinds)):
            same = row
            if kind == HARD_LINK:
                target = b"/".join(_components(self.members.target(row)))
                same = links[row] = latest.get(target, row)
            if kind != DIRECTORY:
                latest[b"/".join(_components(path))] = same
        return links

    def _settled(self, path: bytes) -> _Folder:
        """Return a folder with its files sorted, and each name in it once."""
        folder = self._folders[path]
        if folder.is_settled:
            return folder
        names, rows, _ = scanner.sort(Files(folder.names, folder.rows))
        distinct = set(names.split(b"\0")[:-1])
        if 8 * len(distinct) != len(rows) or not _NO_NAMES.isdisjoint(distinct):
            names, rows = self._without_repeats(path, names, rows)
        for name in sorted(distinct.intersection(folder.folders)) if folder.folders else ():
            self._oddities.setdefault("a path is both a file and a folder", path + name)
        if self._hard_links:
            rows = pack_numbers(self._hard_links.get(row, row) for row in numbers_in(rows))
        folder.names, folder.rows, folder.is_settled = names, rows, True
        return folder

    def _without_repeats(self, path: bytes, names: bytes, rows: bytes) -> Tuple[bytes, bytes]:
        last: Dict[bytes, int] = {}
        for name, row in zip(unpack(names), numbers_in(rows)):
            if name in _NO_NAMES:
                self._oddities.setdefault("files without a name are left out", path + name)
                continue
            # Appending is how a tar is updated. A zip has no such excuse.
            if name in last and self.archive.format == ZIP:
                self._oddities.setdefault("of members with one path the last counts", path + name)
            last[name] = max(row, last.get(name, row))
        return pack(last), pack_numbers(last.values())

    def entries(self, path: bytes, follow_symlinks: bool) -> FolderEntries:
        folder = self._settled(path)
        names, rows = bytes(folder.names), bytes(folder.rows)
        kinds = scanner.gather(self.members.kinds, 1, rows)
        entries = FolderEntries(names, kinds, rows, {}, {})
        if LINK in kinds or HARD_LINK in kinds:
            entries = self._with_links_followed(path, entries, follow_symlinks)
        if not folder.folders:
            return entries
        count = len(folder.folders)
        return entries._replace(
            names=names + pack(folder.folders),
            kinds=entries.kinds + bytes([DIRECTORY]) * count,
            rows=entries.rows + bytes(8 * count),
        )

    def _with_links_followed(
        self, path: bytes, entries: FolderEntries, follow_symlinks: bool
    ) -> FolderEntries:
        kinds, rows = bytearray(entries.kinds), array("q", entries.rows)
        for link in _LINKS.finditer(entries.kinds):
            at = link.start()
            if kinds[at] == LINK and not follow_symlinks:
                continue
            try:
                place = self._follow(path, rows[at], 1)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise
                kinds[at], entries.errors[at] = BROKEN_LINK, system_error(error.errno)
                continue
            if isinstance(place, bytes):
                kinds[at], entries.linked[at] = LINKED_DIRECTORY, place
            else:
                kinds[at], rows[at] = self.members.kinds[place], place
        return entries._replace(kinds=bytes(kinds), rows=rows.tobytes())

    def _follow(self, folder: bytes, row: int, depth: int) -> Place:
        """Each link is followed once and remembered, so chains of links cost no more than links."""
        kind = self.members.kinds[row]
        if kind == HARD_LINK:  # its target was not in the archive
            raise system_error(errno.ENOENT)
        if kind != LINK:
            return row
        if (folder, row) not in self._resolved:
            self.progress()
            self._resolved[folder, row] = system_error(errno.ELOOP)  # if it is met on its own way
            target = self.members.target(row)
            try:
                if depth > _MOST_LINKS or target[:1] in (b"", b"/"):
                    raise system_error(errno.ELOOP if depth > _MOST_LINKS else errno.ENOENT)
                self._resolved[folder, row] = self._walk(folder, target, depth)
            except OSError as error:
                self._resolved[folder, row] = error.with_traceback(None)
        place = self._resolved[folder, row]
        if isinstance(place, OSError):
            raise place.with_traceback(None)
        return place

    def _walk(self, place: Place, path: bytes, depth: int) -> Place:
        *on_the_way, last = path.split(b"/")
        for name in on_the_way:
            place = self._step(place, name, depth, wants_folder=True)
        return self._step(place, last, depth, wants_folder=False)

    def _step(self, place: Place, name: bytes, depth: int, wants_folder: bool) -> Place:
        if not isinstance(place, bytes):
            raise system_error(errno.ENOTDIR)
        if name in (b"", b"."):
            return place
        if name == b".." and place:
            return parent_of(place)
        folder, below = self._settled(place), place + name + b"/"
        if folder.by_name is None:
            folder.by_name = dict(zip(unpack(folder.names), numbers_in(folder.rows)))
        if below in self._folders and (wants_folder or name not in folder.by_name):
            return below
        if name not in folder.by_name:
            raise system_error(errno.ENOENT)
        return self._follow(place, folder.by_name[name], depth + 1)

    def find_folder(self, path: bytes) -> bytes:
        """Return a folder's true path, following links."""
        place = self._walk(b"", path + b"/", 0)
        assert isinstance(place, bytes)
        return place

    def find_file(self, path: bytes) -> int:
        """Return the row that has a file's contents, following links."""
        place = self._walk(b"", path, 0)
        if isinstance(place, bytes):
            raise system_error(errno.EISDIR)
        if self.members.kinds[place] != FILE:
            raise system_error(errno.EINVAL)
        return place
