"""Folders inside a zip or a tar, which may lie on any storage.

fsspec's ``ls`` goes through every member for each folder. Here each process opens the archive
itself and sorts its members into folders once, so a listing takes time linear in their number.
"""

from __future__ import generator_stop

import contextlib
import errno
import math
import tarfile
import zipfile
import zlib
from typing import (
    Any,
    BinaryIO,
    Callable,
    Dict,
    Hashable,
    Iterable,
    Iterator,
    Optional,
    Set,
    Tuple,
)

from ...errors import Message, system_error
from ...packed import DIRECTORY, FILE, LINK
from ...system.per_process import PerProcess
from ..base import Storage
from ..fsspec.generic import FsspecStorage
from ..lister import DirectoryStatus, ScanRequest
from ..reader import Progress, Request, no_progress
from ..remote.address import Address
from ..remote.base import UrlStorage, to_bytes
from ..remote.entries import Entry
from ..remote.errors import Verdict, diagnose, one_line
from ..remote.files import guarded_file
from .formats import Member, TarReader, ZipReader

ARCHIVE_READERS: Dict[str, Any] = {
    "fsspec.implementations.zip.ZipFileSystem": ZipReader,
    "fsspec.implementations.tar.TarFileSystem": TarReader,
}

_MOST_LINKS = 40  # in one path, as on Linux
_FOLDER = Member(DIRECTORY, 0, 0, None)

Path = Tuple[bytes, ...]


def _components(path: bytes) -> Path:
    return tuple(name for name in path.split(b"/") if name not in (b"", b"."))


class _Folder:
    def __init__(self) -> None:
        self.folders: Set[bytes] = set()
        self.members: Dict[bytes, Member] = {}


class _Contents:
    """An open archive as a tree. Of members with one name the last counts, as in unpacking."""

    def __init__(self, file: BinaryIO, reader: Any, beat: Callable[[], None]) -> None:
        self.file = file
        self.reader = reader
        self.folders: Dict[Path, _Folder] = {(): _Folder()}
        for name, member in reader.members():
            beat()
            path = _components(name)
            if member.same_as is not None:
                member = self._member(_components(member.same_as)) or member
            if member.kind == DIRECTORY:
                self._add_folder(path)
            elif path:
                self._add_folder(path[:-1]).members[path[-1]] = member

    def _add_folder(self, path: Path) -> _Folder:
        if path not in self.folders:
            for depth, name in enumerate(path):
                self.folders[path[:depth]].folders.add(name)
                self.folders.setdefault(path[: depth + 1], _Folder())
        return self.folders[path]

    def _member(self, path: Path) -> Optional[Member]:
        folder = self.folders.get(path[:-1])
        return folder.members.get(path[-1]) if folder and path else None

    def resolve(self, path: Path, as_folder: bool = False) -> Tuple[Path, Member]:
        """Follow links, inside the archive alone. Return the true path, and what is there."""
        reached: Path = ()
        found, ahead, links = _FOLDER, list(reversed(path)), 0
        while ahead:
            if found is not _FOLDER:
                raise system_error(errno.ENOTDIR)
            step = (*reached, ahead.pop())
            member = self._member(step)
            if step in self.folders and (ahead or as_folder or member is None):
                reached = step
            elif member is None:
                if step[-1] != b".." or not reached:
                    raise system_error(errno.ENOENT)
                reached = reached[:-1]
            elif member.kind == LINK:
                target, links = self.reader.link_target(member), links + 1
                if target.startswith(b"/") or links > _MOST_LINKS:
                    raise system_error(errno.ELOOP if links > _MOST_LINKS else errno.ENOENT)
                ahead += reversed(_components(target))
            else:
                reached, found = step, member
        if as_folder and found is not _FOLDER:
            raise system_error(errno.ENOTDIR)
        return reached, found

    def close(self) -> None:
        self.file.close()


class ArchiveStorage(UrlStorage):
    default_walkers = 1  # each walker would read the whole table of contents
    threads_help = False
    concurrency = 1

    def __init__(self, address: Address, container: Storage) -> None:
        """``container`` has the archive itself for its root."""
        super().__init__(address)
        self._container = container
        self._format = ARCHIVE_READERS[address.holder.driver_name]
        self._base = _components(to_bytes(address.holder.url.partition("://")[2]))
        self._contents: PerProcess[_Contents] = PerProcess(_Contents.close)
        self.start_method = container.start_method
        if isinstance(container, FsspecStorage):
            container.block_size = self._format.block_size

    @property
    def location(self) -> str:
        return f"{self.prefix}::{self._container.location}"

    def _diagnose(self, error: BaseException) -> Optional[Verdict]:
        said = one_line(error)
        if isinstance(error, (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError)):
            protocol = self._address.holder.protocol
            return (
                errno.EIO,
                Message(f"not a whole {protocol} archive ({said})", "check it, or fetch it again"),
            )
        if isinstance(error, RuntimeError):  # zipfile, on a password or an unknown compression
            return errno.ENOTSUP, Message(said, "unpack the archive, and list the folder")
        return diagnose(error)

    def _load(self, beat: Callable[[], None]) -> _Contents:
        compression = self._address.holder.options.get("compression")
        with contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(self._container.reader.open(b""))
            contents = _Contents(file, self._format(file, self._container.root, compression), beat)
            on_failure.pop_all()
        return contents

    @contextlib.contextmanager
    def _opened(self, beat: Callable[[], None] = lambda: None) -> Iterator[_Contents]:
        with self._contents.lock:  # members share one file position
            yield self._contents.get(lambda: self._load(beat))

    @contextlib.contextmanager
    def _call(self, path: bytes) -> Iterator[_Contents]:
        with self._guard(path), self._opened() as contents:
            yield contents

    def _full(self, path: bytes) -> Path:
        return self._base + _components(path)

    def _entries(self, directory: bytes, request: ScanRequest) -> Iterable[Entry]:
        with self._opened(request.heartbeat.beat) as contents:
            folder = contents.folders[contents.resolve(self._full(directory), as_folder=True)[0]]
        yield from (Entry(name, DIRECTORY) for name in folder.folders)
        yield from (Entry(name, *member[:3]) for name, member in folder.members.items())

    def _describe(self, path: bytes) -> Entry:
        with self._opened() as contents:
            return Entry(b"", *contents.resolve(self._full(path))[1][:3])

    def probe(self, directory: bytes) -> DirectoryStatus:
        with self._call(directory) as contents:
            return DirectoryStatus(contents.resolve(self._full(directory), as_folder=True)[0], None)

    def identities_above_root(self) -> Set[Hashable]:
        return {self._base[:depth] for depth in range(len(self._base))}

    def _file(self, contents: _Contents, path: bytes) -> Member:
        member = contents.resolve(self._full(path))[1]
        if member.kind != FILE:
            raise system_error(errno.EISDIR if member is _FOLDER else errno.EINVAL)
        return member

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        if not isinstance(request, bytes):
            return super().read(request, progress, limit)
        with self._guard(request), self._opened(progress) as contents:
            return bytes(contents.reader.read(self._file(contents, request)))

    def open(self, path: bytes) -> BinaryIO:
        with self._call(path) as contents:
            file = contents.reader.open(self._file(contents, path))
        return guarded_file(file, self.path(path), lambda: self._call(path))

    def close(self) -> None:
        self._contents.drop()
        self._container.close()
