"""Group the keys of a page by folder, as a directory walk would have found them.

A folder is implied by the keys below it, which may lie in many ranges. It belongs to the one range
that holds its own path, so each is reported once, wherever the splits fall.
"""

from __future__ import generator_stop

import bisect
import itertools
from typing import Callable, Dict, Iterator, List, Optional

from ...packed import DIRECTORY, FILE, numbers_in, pack, pack_numbers
from ..lister import Entries
from .pages import Page


def folder_of(path: bytes) -> bytes:
    return path[: path.rfind(b"/") + 1]


class Folders:
    """Which folders below a directory the filters rule out. Paths are relative to it."""

    def __init__(self, directory: bytes, walks: Callable[[bytes], bool]) -> None:
        self.directory = directory
        self._walks = walks
        self.seen: Dict[bytes, Optional[bytes]] = {b"": None}

    def walks(self, folder: bytes) -> bool:
        return self._walks(self.directory + folder)

    def pruned_at(self, folder: bytes) -> Optional[bytes]:
        """Return the topmost pruned folder among this one and its ancestors, if there is one."""
        new = []
        while folder not in self.seen:
            new.append(folder)
            folder = folder_of(folder[:-1])
        pruned = self.seen[folder]
        for folder in reversed(new):
            if pruned is None and not self.walks(folder):
                pruned = folder
            self.seen[folder] = pruned
        return pruned


def _as_entries(directory: bytes, folders: List[bytes]) -> Entries:
    names = pack(name[:-1] for name in folders)
    return Entries(directory, names, bytes([DIRECTORY]) * len(folders))


def entries_of(
    page: Page, after: Optional[bytes], end: Optional[bytes], folders: Folders
) -> Iterator[Entries]:
    """Yield what lies in ``(after, end]``. The page need be sorted only if either is given."""

    def in_range(path: bytes) -> bool:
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
            columns = [page.sizes[rows], page.mtimes[rows]]
            if page.markers or b"" in names:  # the key of the folder itself is a marker too
                kept = [name != b"" and folder + name not in page.markers for name in names]
                names = list(itertools.compress(names, kept))
                columns = [pack_numbers(itertools.compress(numbers_in(c), kept)) for c in columns]
            kinds, (sizes, mtimes) = bytes([FILE]) * len(names), columns
            yield Entries(directory + folder, pack(names), kinds, sizes, mtimes)
    prefixes = set(page.folders)
    for key, folder in page.markers.items():
        # Folders that are pruned, or that a delimiter gives, are left to their own keys.
        is_walked = folders.pruned_at(folder_of(key)) is None and folders.walks(folder)
        if in_range(key) and folder not in with_files and is_walked and folder not in prefixes:
            with_files.add(folder)
            yield Entries(directory + folder, b"", b"")
    if stop < len(keys):  # a split may have fallen between a folder's path and its first key
        folders.pruned_at(folder_of(keys[stop]))
    for folder, pruned in list(folders.seen.items()):
        if pruned is None and folder not in with_files and in_range(folder):
            yield Entries(directory + folder, b"", b"")
        elif pruned == folder and in_range(folder):  # the walker counts pruned folders
            parent = folder_of(folder[:-1])
            yield _as_entries(directory + parent, [folder[len(parent) :]])
    yield _as_entries(directory, list(filter(in_range, page.folders)))
