"""Local and mounted file systems."""

import errno
import os
from typing import TYPE_CHECKING, Optional

from ...errors import Message
from ...packed import encode_path
from ..base import Storage, Writer
from .lister import PosixLister

if TYPE_CHECKING:
    from .reader import PosixReader


def absolute(path: str) -> str:
    """Like ``os.path.abspath``, but keep a ``..`` that may follow a link, which changes it."""
    path = os.path.expanduser(path)
    components = [component for component in path.split("/") if component not in ("", ".")]
    try:
        start = "/" if path.startswith("/") else os.getcwd()
    except FileNotFoundError:
        cause = Message(
            "the current folder has been removed", "change to another, or give an absolute path"
        )
        raise FileNotFoundError(errno.ENOENT, cause, path) from None
    while components[:1] == [".."]:
        start, components = os.path.dirname(start), components[1:]
    return os.path.join(start, *components)


class PosixStorage(Storage):
    def __init__(self, root: str) -> None:
        self.root = os.fsdecode(encode_path(absolute(root)))
        self._lister = PosixLister(self.prefix)
        self._reader: Optional[PosixReader] = None

    @property
    def lister(self) -> PosixLister:
        return self._lister

    @property
    def reader(self) -> "PosixReader":
        if self._reader is None:
            from .reader import PosixReader  # a listing starts sooner without it

            self._reader = PosixReader(self.prefix)
        return self._reader

    def writer(self) -> Writer:
        from .writer import PosixWriter

        return PosixWriter(self.root)
