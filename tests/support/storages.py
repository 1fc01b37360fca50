"""Bases for storages that a test makes up, or whose calls it watches or spoils."""

import errno

from parallel_fs_dataset.backends.base import Storage
from parallel_fs_dataset.backends.lister import Lister
from parallel_fs_dataset.backends.posix.lister import PosixLister
from parallel_fs_dataset.backends.posix.reader import PosixReader
from parallel_fs_dataset.backends.posix.storage import PosixStorage
from parallel_fs_dataset.backends.reader import Reader
from parallel_fs_dataset.reading import PathReader, ReadOptions


class LocalStorage(PosixStorage, PosixLister, PosixReader):
    """A folder that is its own lister and reader, so that one subclass can override any call."""

    lister = reader = property(lambda self: self)

    def __init__(self, root):
        PosixStorage.__init__(self, root)
        PosixLister.__init__(self, self.prefix)
        PosixReader.__init__(self, self.prefix)


class MadeUpStorage(Storage, Lister, Reader):
    """A subclass gives ``root`` and ``scan``. Its files cannot be read unless it says how."""

    lister = reader = property(lambda self: self)

    def open(self, path):
        raise FileNotFoundError(errno.ENOENT, "a made-up file", self.path(path))


def read_together(storage, paths):
    """Read these files through the engine, and raise the first error."""
    outcomes = PathReader(storage, ReadOptions()).read(paths)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return outcomes
