"""Find the root of a manifest's paths, make them relative to it, and leave out directories.

``find`` lists directories among the files, unmarked. One that holds a listed path gives itself
away. An empty one looks like a file, so once a list is known to hold directories, the names most
like a directory's are checked on the storage.
"""

import os
import re
from collections import Counter
from typing import List, Set, Tuple

from ..backends.base import Storage
from ..index.from_paths import common_root, is_directory, is_full, relative_to, shown
from ..packed import DIRECTORY, FILE, pack
from .lookout import from_base
from .sheet import Manifest, Sheet

MOST_CHECKED = 10000
_LOOKS = 4


def place(manifest: Manifest, sheet: Sheet) -> Tuple[Storage, Sheet]:
    _refuse_drives(manifest, sheet)
    storage, paths = manifest.lookout.given, sheet.paths
    if storage is None:
        storage, paths = _implied_root(manifest, paths)
    relative = relative_to(storage, paths, lambda at: manifest.place(sheet.lines[at]))
    directories = _directories(manifest, storage, relative)
    sheet = sheet._replace(paths=relative)
    if directories:
        sheet = sheet.without([path in directories for path in relative])
    return storage, sheet


def _refuse_drives(manifest: Manifest, sheet: Sheet) -> None:
    packed = b"\0" + pack(sheet.paths)
    drive = re.search(rb"\0[A-Za-z]:[/\\]", packed)
    if drive:
        at = packed.count(0, 0, drive.start())
        if not manifest.lookout.has(sheet.paths[at]):
            raise manifest.error(
                f"{shown(sheet.paths[at])} is on a Windows drive, outside the root;"
                " cut the paths down to their part below it",
                sheet.lines[at],
            )


def _implied_root(manifest: Manifest, paths: List[bytes]) -> Tuple[Storage, List[bytes]]:
    lookout = manifest.lookout
    relative = [path for path in paths if not is_full(path)]
    if relative or not paths:
        bases = lookout.bases()
        # The last are files even in the output of find, whose "." is found in any folder.
        few = relative[:_LOOKS] + relative[-_LOOKS:]
        base = max(bases, key=lambda one: sum(lookout.has_under(one, path) for path in few))
        if not any(path.startswith(b"../") for path in relative):
            return base, paths
        paths = [path if is_full(path) else from_base(base, path) for path in paths]
    return lookout.storage(os.fsdecode(common_root(paths))), paths


def _directories(manifest: Manifest, storage: Storage, paths: List[bytes]) -> Set[bytes]:
    kind = manifest.lookout.kind
    parents = {path[: max(path.rfind(b"/"), 0)] for path in paths}
    unmarked = parents.intersection(paths)
    # In a bucket, "a" can be a file although "a/b" is one too.
    if any(kind(storage, path) == FILE for path in sorted(unmarked)[:_LOOKS]):
        unmarked = {path for path in unmarked if kind(storage, path) != FILE}
    marked = set(filter(is_directory, paths))
    if not unmarked:
        return marked
    leaves = [path for path in paths if path not in unmarked and path not in marked]
    empty = {path for path in _suspects(manifest, leaves) if kind(storage, path) == DIRECTORY}
    return marked | unmarked | empty


def _suspects(manifest: Manifest, paths: List[bytes]) -> List[bytes]:
    """Return the paths without an extension, then those with a rare one."""
    if len(paths) <= MOST_CHECKED:
        return paths
    endings = [path[path.rfind(b".") :] if b"." in path else b"/" for path in paths]
    counts = Counter(endings)
    bare = [path for path, ending in zip(paths, endings) if b"/" in ending]
    if len(bare) > MOST_CHECKED:
        manifest.warn(
            "it lists directories too, and has too many names without an extension to check them"
            " all, so an empty directory may pass for a file; list with 'find -type f'"
        )
    rare = [
        path
        for path, ending in zip(paths, endings)
        if counts[ending] <= MOST_CHECKED and b"/" not in ending
    ]
    return (bare + rare)[:MOST_CHECKED]
