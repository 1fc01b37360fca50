"""Write new files to any storage, for ``pfsd generate``. Nothing else in the package writes there.

A writer is picklable settings, as a back end is, and connects once in each process.
"""

import os
from typing import TYPE_CHECKING, Any, Mapping, Optional

from ..packed import encode_path
from . import Root, storage_for
from .base import Writer
from .posix.storage import PosixStorage

if TYPE_CHECKING:
    from .fsspec.generic import FsspecStorage


class _PosixWriter(Writer):
    def __init__(self, storage: PosixStorage) -> None:
        self._storage = storage

    def is_empty(self) -> bool:
        try:
            with os.scandir(self._storage.root) as entries:
                return next(entries, None) is None
        except FileNotFoundError:
            return True

    def make_directory(self, relative: str) -> None:
        os.makedirs(self._storage.path(encode_path(relative)), exist_ok=True)

    def write(self, relative: str, data: bytes) -> None:
        path = self._storage.path(encode_path(relative))
        try:
            with open(path, "wb") as file:
                file.write(data)
        except OSError as error:  # a full disk names no file
            raise OSError(error.errno, error.strerror, path) from None


class _UrlWriter(Writer):
    def __init__(self, storage: "FsspecStorage") -> None:
        self._storage = storage

    def is_empty(self) -> bool:
        return self._storage.is_empty()

    def make_directory(self, relative: str) -> None:
        self._storage.make_directory(encode_path(relative))

    def write(self, relative: str, data: bytes) -> None:
        self._storage.write(encode_path(relative), data)

    def close(self) -> None:
        self._storage.close()


def writer_for(
    root: Root,
    storage_options: Optional[Mapping[str, Any]] = None,
    directory_class: Optional[str] = None,
) -> Writer:
    """Choose the writer for a root. ``directory_class`` is DAOS's object class for directories."""
    url = os.fsdecode(root)
    if url.lower().startswith("daos:/"):
        from .daos.writing import writer_for_url

        writer: Writer = writer_for_url(url, storage_options or {}, directory_class)
        return writer
    storage = storage_for(root, storage_options)
    if directory_class is not None:
        raise ValueError(f"{storage.root}: only DAOS has directory classes; leave the option out")
    if isinstance(storage, PosixStorage):
        return _PosixWriter(storage)
    from .fsspec.generic import FsspecStorage
    from .fsspec.http import HttpStorage

    if isinstance(storage, HttpStorage) or not isinstance(storage, FsspecStorage):
        raise ValueError(f"{storage.root}: cannot write there; give a folder or a bucket")
    return _UrlWriter(storage)
