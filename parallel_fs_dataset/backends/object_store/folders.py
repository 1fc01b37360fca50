"""Turn the keys that a page has in one range into runs, as a walk would have found them.

A folder is implied by the keys below it, which may lie in many ranges. It belongs to the one range
that holds its own path, so each is reported once, wherever the cuts fall.
"""

from __future__ import generator_stop

import bisect
import itertools
from typing import Callable, Dict, Iterator, List, Optional

from ...packed import DIRECTORY, FILE, pack
from ..lister import Entries
from .s3_pages import Page


def folder_of(path: bytes) -> bytes:
    return path[: path.rfind(b"/") + 1]


class Folders:
    """Which folders below a directory the filters rule out. Paths are relative to it."""

    def __init__(self, directory: bytes, walks: Callable[[bytes], bool]) -> None:
        self.directory = directory
        self._walks = walks
        self.met: Dict[bytes, Optional[bytes]] = {b"": None}

    def pruned_at(self, folder: bytes) -> Optional[bytes]:
        """Return the highest folder on the way to this one that is not walked, if there is one."""
        new = []
        while folder not in self.met:
            new.append(folder)
            folder = folder_of(folder[:-1])
        pruned = self.met[folder]
        for folder in reversed(new):
            if pruned is None and not self._walks(self.directory + folder):
                pruned = folder
            self.met[folder] = pruned
        return pruned


def _as_entries(directory: bytes, folders: List[bytes]) -> Entries:
    return Entries(
        directory, pack(name[:-1] for name in folders), bytes([DIRECTORY]) * len(folders)
    )


def entries_of(
    page: Page, after: Optional[bytes], end: Optional[bytes], folders: Folders
) -> Iterator[Entries]:
    """Yield what lies in ``(after, end]``. The page need be sorted only if either is given."""

    def is_ours(path: bytes) -> bool:
        return (after is None or after < path) and (end is None or path <= end)

    directory, keys = folders.directory, page.keys
    start = 0 if after is None else bisect.bisect_right(keys, after)
    stop = len(keys) if end is None else bisect.bisect_right(keys, end)
    with_files = {b""}
    for folder, group in itertools.groupby(keys[start:stop], folder_of):
        names = [key[len(folder) :] for key in group]
        rows = slice(8 * start, 8 * (start + len(names)))
        start += len(names)
        if folders.pruned_at(folder) is None:
            with_files.add(folder)
            sizes, mtimes = page.sizes[rows], page.mtimes[rows]
            if b"" in names:  # the folder's marker
                at = names.index(b"")
                del names[at]
                sizes, mtimes = (row[: 8 * at] + row[8 * at + 8 :] for row in (sizes, mtimes))
            yield Entries(
                directory + folder, pack(names), bytes([FILE]) * len(names), sizes, mtimes
            )
    if stop < len(keys):  # a cut may have fallen between a folder's path and its first key
        folders.pruned_at(folder_of(keys[stop]))
    for folder, pruned in list(folders.met.items()):
        if pruned is None and folder not in with_files and is_ours(folder):
            yield Entries(directory + folder, b"", b"")
        elif pruned == folder and is_ours(folder):  # for the walker to count
            parent = folder_of(folder[:-1])
            yield _as_entries(directory + parent, [folder[len(parent) :]])
    yield _as_entries(directory, list(filter(is_ours, page.folders)))
