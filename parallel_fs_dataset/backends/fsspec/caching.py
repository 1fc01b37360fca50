"""``simplecache::`` and its kin: read through the cache, and list what lies under it."""

import contextlib
import functools
import hashlib
import os
import shutil
from typing import Any, BinaryIO, Callable

import fsspec

from ..archives.storage import ArchiveStorage
from ..base import Storage
from ..lister import Lister
from ..reader import Progress, Reader, no_progress, read_in_pieces
from ..remote.accounts import AZURE
from ..remote.address import Address, ChainSegment
from ..remote.base import to_bytes
from ..remote.files import guarded_file
from .generic import FsspecStorage


def _fetch_whole(fetch: Callable[[str, str], None], name: str, copy: str, **_: Any) -> None:
    """Download atomically, since fsspec's cache would serve a partial copy."""
    partial = f"{copy}.{os.urandom(8).hex()}"
    try:
        fetch(name, partial)
        os.replace(partial, copy)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)


def _use_own_folder(cache: ChainSegment, archive: str) -> None:
    """Give the archive its own folder: a copy is known by its path, which archives may share."""
    options = {**fsspec.config.conf.get(cache.protocol, {}), **cache.options}
    given = options.get("cache_storage", "TMP")
    if given != "TMP":  # fsspec's word for a new temporary folder
        own = hashlib.sha256(to_bytes(archive)).hexdigest()[:16]
        folders = [given] if isinstance(given, (str, os.PathLike)) else given
        cache.options["cache_storage"] = [os.path.join(folder, own) for folder in folders]


class CachingStorage(FsspecStorage):
    def __init__(self, address: Address, source: Storage) -> None:
        super().__init__(address)
        self._source, self.container = source, source.container
        self._is_async = False
        self.threads_help = source.threads_help
        self.concurrency = Reader.concurrency if source.threads_help else 1
        self._is_serial = not source.threads_help
        if isinstance(source, ArchiveStorage):
            _use_own_folder(address.segments[0], source.suffix)

    @property
    def location(self) -> str:
        return f"{self._address.segments[0].protocol}::{self._source.location}"

    @property
    def lister(self) -> Lister:
        return self._source.lister

    def _connect(self) -> Any:
        cache = super()._connect()
        fetch = self._unpack if isinstance(self._source, ArchiveStorage) else cache.fs.get_file
        # Old versions fill the cache by ``get``, which globs.
        cache.fs.get = cache.fs.get_file = functools.partial(_fetch_whole, fetch)
        return cache

    def _unpack(self, name: str, copy: str) -> None:
        """Fill the cache with what was listed: fsspec's readers may give other bytes, or none."""
        path = to_bytes(name.strip("/")[len(self._base.strip("/")) :].lstrip("/"))
        with self._source.reader.open(path) as member, open(copy, "wb") as file:
            shutil.copyfileobj(member, file)

    def _open(self, path: bytes) -> Any:
        name = self._name(path)
        if self._address.target.protocol in AZURE and self._fs.fs._strip_protocol(name) != name:
            return self._source.reader.open(path)  # adlfs cuts names at "#", to another blob
        try:
            return self._fs.open(name, "rb")
        except (FileNotFoundError, KeyError, UnicodeEncodeError):
            # filecache asks about a member by its raw name, and no cache takes one not in UTF-8.
            return self._source.reader.open(path)

    def _read_one(self, path: bytes, progress: Progress = no_progress) -> bytes:
        # In old versions ``cat_file`` goes past the cache.
        with self._open(path) as file:
            return read_in_pieces(file.read, progress)

    def open(self, path: bytes) -> BinaryIO:
        with self._call(path):
            return guarded_file(self._open(path), self.path(path), lambda: self._call(path))

    def close(self) -> None:
        super().close()
        self._source.close()
