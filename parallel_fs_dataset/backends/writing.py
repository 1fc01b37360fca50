"""Write new files to any storage, for ``pfsd generate``. Nothing else in the package writes there.

A writer is picklable settings, as a back end is, and connects once in each process.
"""

import os
from typing import TYPE_CHECKING, Any, Mapping, Optional

from ..packed import encode_path
from . import Root, backend_for
from .posix.storage import PosixBackend

if TYPE_CHECKING:
    from .fsspec.generic import FsspecBackend


class Writer:
    """Paths are relative to the root, which is ``""``."""

    def is_empty(self) -> bool:
        """Tell whether the root is missing, or holds nothing."""
        raise NotImplementedError

    def make_directory(self, relative: str) -> None:
        """Make a directory and those above it. It may be there already."""
        raise NotImplementedError

    def write(self, relative: str, data: bytes) -> None:
        """Write a whole file into a directory that has been made."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of this process's connection."""


class _PosixWriter(Writer):
    def __init__(self, backend: PosixBackend) -> None:
        self._backend = backend

    def is_empty(self) -> bool:
        try:
            with os.scandir(self._backend.root) as entries:
                return next(entries, None) is None
        except FileNotFoundError:
            return True

    def make_directory(self, relative: str) -> None:
        os.makedirs(self._backend.path(encode_path(relative)), exist_ok=True)

    def write(self, relative: str, data: bytes) -> None:
        path = self._backend.path(encode_path(relative))
        try:
            with open(path, "wb") as file:
                file.write(data)
        except OSError as error:  # a full disk names no file
            raise OSError(error.errno, error.strerror, path) from None


class _UrlWriter(Writer):
    def __init__(self, backend: "FsspecBackend") -> None:
        self._backend = backend

    def is_empty(self) -> bool:
        return self._backend.is_empty()

    def make_directory(self, relative: str) -> None:
        self._backend.make_directory(encode_path(relative))

    def write(self, relative: str, data: bytes) -> None:
        self._backend.write(encode_path(relative), data)

    def close(self) -> None:
        self._backend.close()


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
    backend = backend_for(root, storage_options)
    if directory_class is not None:
        raise ValueError(f"{backend.root}: only DAOS has directory classes; leave the option out")
    if isinstance(backend, PosixBackend):
        return _PosixWriter(backend)
    from .fsspec.generic import FsspecBackend
    from .fsspec.http import HttpBackend

    if isinstance(backend, HttpBackend) or not isinstance(backend, FsspecBackend):
        raise ValueError(f"{backend.root}: cannot write there; give a folder or a bucket")
    return _UrlWriter(backend)
