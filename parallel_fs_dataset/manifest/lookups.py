"""Ask the storage whether paths are there. Nothing else in this package touches the dataset.

A lookup never raises and never hangs. Storage that has failed or stalled is not asked again.
"""

import errno
import functools
import os
import posixpath
from typing import Any, Callable, Dict, Iterable, List, Mapping, Optional, Sequence, Tuple

from ..backends import Root, storage_for
from ..backends.base import Storage
from ..errors import message_of
from ..index.from_paths import URL, common_root, inside, is_full
from ..packed import DIRECTORY, FILE, encode_path
from ..pool.calls import call_with_deadline

TIMEOUT = 30.0

_ABOUT_ONE_PATH = {errno.ENOENT, errno.ENAMETOOLONG, errno.EACCES, errno.EINVAL, errno.ELOOP}


class Lookups:
    def __init__(
        self, root: Optional[Root], folders: List[str], options: Optional[Mapping[str, Any]]
    ) -> None:
        self.storage = functools.lru_cache(None)(lambda root: storage_for(root, options))
        self.root = None if root is None else storage_for(root, options)
        self.bases = [self.root] if self.root else list(map(self.storage, folders))
        self.failure = ""
        self._kinds: Dict[Tuple[Storage, bytes], Optional[int]] = {}

    def kinds(self, paths: Iterable[bytes], bases: Sequence[Storage] = ()) -> List[Optional[int]]:
        """Return FILE, DIRECTORY or None for each path, as a manifest would write it."""
        places = [[self._place(base, path) for base in bases or self.bases] for path in paths]

        def ask(beat: Callable[[], None]) -> None:
            for place in new:
                self._kinds[place] = _ask(*place)
                beat()

        new = {place for each in places for place in each if place and place not in self._kinds}
        try:
            if new and not self.failure:
                call_with_deadline(ask, self.bases[0].root, TIMEOUT)
        except OSError as error:
            self.failure = message_of(error).cause
        found = ([self._kinds.get(place) for place in each if place] for each in places)
        return [next(filter(None, kinds), None) for kinds in found]

    def is_file(self, text: str) -> bool:
        return self.kinds([text.encode("utf-8", "surrogateescape")]) == [FILE]

    def _place(self, base: Storage, path: bytes) -> Optional[Tuple[Storage, bytes]]:
        try:
            path = absolute(base, path) if self.root is None and path[:3] == b"../" else path
            if self.root is None and is_full(path):
                base = self.storage(os.fsdecode(common_root([path])) if URL.match(path) else "/")
        except (ValueError, ImportError):  # A wrong reading can give a URL that no storage takes.
            return None
        relative = inside(path, encode_path(base.prefix), encode_path(base.suffix))
        return None if relative is None else (base, relative.rstrip(b"/"))

    def close(self) -> None:
        # A stalled lookup may still hold its connection's lock.
        for storage in () if self.failure else {storage for storage, _ in self._kinds}:
            storage.close()


def _ask(storage: Storage, path: bytes) -> Optional[int]:
    try:
        # Where the storage can probe, nothing is opened, since opening a FIFO would block.
        if not path or storage.lister.probe(path + b"/") is not None:
            return DIRECTORY
        storage.reader.open(path).close()
    except (NotADirectoryError, IsADirectoryError) as error:
        return DIRECTORY if isinstance(error, IsADirectoryError) else FILE
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno not in _ABOUT_ONE_PATH:
            raise
        return None
    return FILE


def absolute(base: Storage, path: bytes) -> bytes:
    """Return the full form of a path, which may climb out of its base."""
    scheme, mark, folder = encode_path(base.prefix).rpartition(b"://")
    full = scheme + mark + posixpath.normpath(folder + path) + encode_path(base.suffix)
    return path if is_full(path) else full
