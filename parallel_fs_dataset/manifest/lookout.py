"""Ask the storage whether a path is there, to choose between two readings of a manifest.

Nothing else in this package touches the dataset. A question never raises: storage that cannot
answer is taken to hold nothing, and is not asked again.
"""

import errno
import os
import posixpath
from typing import Any, Dict, List, Mapping, Optional, Set, Tuple

from ..backends import Root, storage_for
from ..backends.base import Storage
from ..index.from_paths import common_root, inside, is_full
from ..packed import DIRECTORY, FILE, encode_path

_ABOUT_ONE_PATH = {errno.ENOENT, errno.ENAMETOOLONG, errno.EACCES, errno.EINVAL, errno.ELOOP}


class Lookout:
    def __init__(
        self, root: Optional[Root], folders: List[str], options: Optional[Mapping[str, Any]]
    ) -> None:
        self._options = options
        self._folders = folders
        self._storages: Dict[str, Storage] = {}
        self._kinds: Dict[Tuple[Storage, bytes], Optional[int]] = {}
        self._silent: Set[Storage] = set()
        self.given = None if root is None else storage_for(root, options)

    def storage(self, root: str) -> Storage:
        if root not in self._storages:
            self._storages[root] = storage_for(root, self._options)
        return self._storages[root]

    def bases(self) -> List[Storage]:
        """Where relative paths may start, likeliest first."""
        return [self.given] if self.given else list(map(self.storage, self._folders))

    def has(self, path: bytes) -> bool:
        """Say whether a path, as a manifest would write it, is a file or a directory."""
        if self.given is None and is_full(path):
            return self._has_full(path)
        return any(self.has_under(base, path) for base in self.bases())

    def has_under(self, base: Storage, path: bytes) -> bool:
        if self.given is None and path.startswith(b"../"):
            return self._has_full(from_base(base, path))
        relative = inside(path, encode_path(base.prefix), encode_path(base.suffix))
        return relative is not None and self.kind(base, relative) is not None

    def _has_full(self, path: bytes) -> bool:
        try:
            return self.has_under(self.storage(os.fsdecode(common_root([path]))), path)
        except ValueError:  # what a wrong reading makes of a line may be no URL at all
            return False

    def kind(self, storage: Storage, relative: bytes) -> Optional[int]:
        """Return FILE, DIRECTORY, or None if the path is not known to be there."""
        key = (storage, relative.rstrip(b"/"))
        if key not in self._kinds and storage not in self._silent:
            self._kinds[key] = self._ask(*key)
        return self._kinds.get(key)

    def _ask(self, storage: Storage, path: bytes) -> Optional[int]:
        try:
            # Where the storage can probe, nothing is opened: opening a FIFO would block.
            if not path or storage.lister.probe(path + b"/") is not None:
                return DIRECTORY
            storage.reader.open(path).close()
        except NotADirectoryError:
            pass
        except IsADirectoryError:
            return DIRECTORY
        except ValueError:  # a name that this storage cannot spell
            return None
        except OSError as error:
            if error.errno not in _ABOUT_ONE_PATH:
                self._silent.add(storage)
            return None
        return FILE

    def close(self) -> None:
        for storage in {storage for storage, _ in self._kinds}:
            storage.close()


def from_base(base: Storage, relative: bytes) -> bytes:
    """Return the full form of a relative path that may climb out of its base."""
    scheme, mark, folder = encode_path(base.prefix).rpartition(b"://")
    return scheme + mark + posixpath.normpath(folder + relative) + encode_path(base.suffix)
