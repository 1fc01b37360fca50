"""Find out whether a cache file is, or would become, one of the files that it lists."""

import contextlib
import os
from typing import Any, Collection, Iterator, Optional

from ..backends.base import Storage
from ..backends.lister import Entries
from ..backends.posix.storage import PosixStorage
from ..index import IndexView
from ..packed import FILE, encode_path, unpack
from ..pool.file_calls import Beat, call_on_file
from ..system import kernel
from .filters import Filters
from .options import Options


def would_list(storage: Storage, options: Options, paths: Collection[str]) -> bool:
    """Tell whether the filters let through a file at any of these absolute paths."""
    filters = Filters(options.selection)
    below_root = [path[len(storage.prefix) :] for path in paths if path.startswith(storage.prefix)]
    if isinstance(storage, PosixStorage):
        below_root += call_on_file(
            lambda _: [found for path in paths for found in _below(storage.root, path)],
            storage.root,
            options.stall_timeout,
        )
    for relative in below_root:
        folder, slash, name = encode_path(relative).rpartition(b"/")
        entry = Entries(folder + slash, name + b"\0", bytes([FILE]))
        if (not folder or filters.walks(entry.directory)) and FILE in filters.screen(entry):
            return True
    return False


def _below(root: str, path: str) -> Iterator[str]:
    """Yield the path relative to the root, which a link or a bind mount may give another name."""
    folder = path
    while folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
        if _is_same(folder, root):
            yield path[len(folder) :].lstrip("/")


def _is_same(one: str, other: str) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samefile(kernel.path(one), kernel.path(other))
    return False


def is_listed(index: IndexView, path: str, timeout: Optional[float]) -> bool:
    """Tell whether the listing reached the file after all, through a link to one of its folders."""
    name = encode_path(os.path.basename(path))
    whole_table: Any = index.table.sections["names"].obj  # a memoryview has no ``find``
    if not isinstance(index.storage, PosixStorage) or whole_table.find(name + b"\0") < 0:
        return False
    namesakes = [
        index.storage.path(listed)
        for chunk in index.packed_paths()
        for listed in unpack(chunk)
        if listed.rpartition(b"/")[2] == name
    ]

    def is_among_namesakes(beat: Beat) -> bool:
        for other in namesakes:
            if _is_same(path, other):
                return True
            beat()
        return False

    return call_on_file(is_among_namesakes, path, timeout)
