"""``zip://FOLDER::ARCHIVE`` and ``tar://FOLDER::ARCHIVE``, where the archive is on any storage.

A listing hands the archive to a walker, as ``archives=True`` does, and its index then reads members
by their offsets. The reader here finds a member by its path. That serves an index made from paths
or saved by an earlier release, and it needs the table of contents, once in each process.
"""

from __future__ import generator_stop

import contextlib
import functools
import math
from typing import Any, BinaryIO, Iterator, Optional, Tuple

from fsspec.utils import infer_compression

from ...errors import explain
from ...packed import numbers_in
from ...system.heartbeat import Heartbeat
from ...system.per_process import PerProcess
from ..base import Storage
from ..lister import Part, ScanRequest
from ..reader import Progress, Range, Reader, Request, Version, file_changed, no_progress, path_of
from ..remote.address import Address
from ..remote.base import UrlStorage, to_bytes
from . import extract
from .formats import read_archive
from .limits import Limits
from .naming import ArchiveTask, Hints, checked_encoding
from .source import open_source, version_of
from .tree import Tree
from .unpacking import SequentialArchives

ZIP_DRIVER = "fsspec.implementations.zip.ZipFileSystem"
ARCHIVE_DRIVERS = (ZIP_DRIVER, "fsspec.implementations.tar.TarFileSystem")


class _Contents:
    """One process's table of contents."""

    def __init__(self, container: Storage, hints: Hints, progress: Progress) -> None:
        version = version_of(container.reader, b"")
        limits = Limits(version.size)
        with open_source(
            container.reader, Range(b"", 0, version.size, version), progress
        ) as source:
            archive, members = read_archive(source, hints, limits, Heartbeat())
        self.tree = Tree(archive, members, limits, no_progress)
        self._reader, self._path = container.reader, b""
        if archive.unpacked_size:
            self._reader, self._path = SequentialArchives(container, {0: archive}), b"0"
        # An archive in a deflated member asks for many ranges of it.
        self.last_inflated: Optional[Tuple[int, bytes]] = None

    def read(self, progress: Progress, offset: int, length: int) -> bytes:
        request = Range(self._path, offset, length, self.tree.archive.version)
        return self._reader.read(request, progress) or b""


class ArchiveStorage(UrlStorage, Reader):
    default_walkers = 1

    def __init__(self, address: Address, container: Storage) -> None:
        """``container`` has the archive itself for its root."""
        super().__init__(address)
        self.container: Storage = container
        self.start_method = container.start_method
        self.concurrency = container.reader.concurrency
        options = address.target.options
        self._folder = to_bytes(address.target.url.partition("://")[2])
        self._hints = Hints(
            address.target.driver_name == ZIP_DRIVER,
            encoding=checked_encoding(options.get("metadata_encoding")),
        )
        if not self._hints.is_zip:
            compression = options.get("compression") or infer_compression(container.root)
            self._hints = self._hints._replace(compression=compression or "")
        self._contents: PerProcess[_Contents] = PerProcess()

    @property
    def location(self) -> str:
        encoding = f" {self._hints.encoding}" if self._hints.encoding else ""
        return f"{self.prefix}::{self.container.location}{encoding}"

    @property
    def reader(self) -> Reader:
        return self

    def scan(self, directory: bytes, part: Any, request: ScanRequest) -> Iterator[Part]:
        yield Part(ArchiveTask(folder=self._folder, hints=self._hints))

    @contextlib.contextmanager
    def _found(self, path: bytes, progress: Progress) -> Iterator[Tuple[_Contents, int]]:
        """Yield the contents and a file's row in them, and name the file in any error."""
        try:
            with self._contents.lock:
                contents = self._contents.get(
                    lambda: _Contents(self.container, self._hints, progress)
                )
                row = contents.tree.find_file(self._folder + b"/" + path if path else self._folder)
            unreadable = contents.tree.members.unreadable.get(row)
            if unreadable is not None:
                raise OSError(*unreadable.args)
            yield contents, row
        except OSError as error:
            raise explain(error, self.path(path)) from None

    def version(self, path: bytes) -> Version:
        with self._found(path, no_progress) as (contents, row):
            return self._version(contents.tree, row)

    @staticmethod
    def _version(tree: Tree, row: int) -> Version:
        """A member's own mtime may be a constant, so the archive's version stands as its ETag."""
        mtime, etag = numbers_in(tree.members.mtimes)[row], "%d-%d-%s" % tree.archive.version
        return Version(tree.member(row).size, mtime, etag)

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        with self._found(path_of(request), progress) as (contents, row):
            archive, member = contents.tree.archive, contents.tree.member(row)
            read = functools.partial(contents.read, progress)
            if not isinstance(request, Range):
                if member.size > limit:
                    return None
                return extract.contents(archive, read(*extract.extent(member)), 0, member)
            end, version = request.offset + request.length, self._version(contents.tree, row)
            if end > member.size or request.version not in (None, version):
                raise file_changed(self.path(request.path))
            inflated = contents.last_inflated
            if inflated is None or inflated[0] != row:
                start = extract.start_if_stored(archive, member, read)
                if start is not None:
                    return read(start + request.offset, request.length)
                whole = extract.contents(archive, read(*extract.extent(member)), 0, member)
                inflated = contents.last_inflated = row, whole
            return inflated[1][request.offset : end]

    def open(self, path: bytes) -> BinaryIO:
        with self._found(path, no_progress) as (contents, row):
            tree, read = contents.tree, functools.partial(contents.read, no_progress)
            return extract.open_member(tree.archive, tree.member(row), read, self.path(path))

    def is_transient(self, error: Exception) -> bool:
        return self.container.reader.is_transient(error)

    def close(self) -> None:
        self._contents.drop()
        self.container.close()
