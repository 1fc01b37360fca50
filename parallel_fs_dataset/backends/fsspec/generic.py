"""Any fsspec file system, one ``ls`` a directory.

``walk`` and ``find`` drop errors, and ``cat`` and ``fsspec.open`` expand globs, so none is used.
The listings cache is off: it would keep an object for each file, and answer from the past.
"""

from __future__ import generator_stop

import asyncio
import contextlib
import errno
import io
import math
import os
import posixpath
from typing import Any, BinaryIO, ContextManager, Dict, Iterable, Iterator, Optional, Tuple, Union

from fsspec import AbstractFileSystem
from fsspec.callbacks import Callback

from ...errors import Message, system_error
from ...packed import DIRECTORY
from ...system.per_process import PerProcess
from ..base import Writer
from ..lister import Entries, Part, ScanRequest
from ..reader import (
    AsyncReader,
    Progress,
    Range,
    Reader,
    Request,
    Version,
    file_changed,
    no_progress,
    path_of,
    read_in_pieces,
)
from ..remote.address import Address
from ..remote.base import UrlStorage, to_bytes, to_text
from ..remote.connection import close_file_system, detach_from_parent
from ..remote.entries import Entry, described, entry_from_info, pack_entries
from ..remote.errors import Diagnosis, Guard, diagnose
from ..remote.files import guarded_file

# These serve one call at a time, so each walker makes a connection. OpenSSH starts to drop
# connections when ten are signing in at once.
_ONE_CONNECTION = {"sftp", "ssh", "ftp", "smb", "git", "libarchive"}
_CONNECTIONS = 8
# These run a JVM or native threads, which a fork leaves behind.
_CANNOT_FORK = {"hdfs", "arrow_hdfs"}
_ARROW = "fsspec.implementations.arrow"


class FsspecStorage(UrlStorage, AsyncReader, Writer):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._connection: PerProcess[Any] = PerProcess(self._disconnect)
        self._base = address.target.path
        protocols = {segment.protocol for segment in address.segments}
        drivers = [segment.driver for segment in address.segments]
        modules = {base.__module__ for driver in drivers for base in driver.__mro__}
        self._in_memory = "fsspec.implementations.memory" in modules
        self._is_serial = bool(protocols & _ONE_CONNECTION)
        self._is_async = all(driver.async_impl for driver in drivers)
        self.concurrency = 1 if self._is_serial else 64 if self._is_async else Reader.concurrency
        if self._is_serial:
            self.threads_help, self.default_walkers = False, _CONNECTIONS
        if protocols & _CANNOT_FORK or _ARROW in modules:
            self.start_method = "spawn"
        elif self._in_memory:
            self.start_method = "fork"

    @property
    def reader(self) -> Reader:
        """Listing and reading share one connection, so one object does both."""
        return self

    def _connect(self) -> Any:
        detach_from_parent()
        file_system = self._address.connect()
        with contextlib.suppress(AttributeError):
            file_system.dircache.use_listings_cache = False
        return file_system

    @staticmethod
    def _disconnect(file_system: Any) -> None:
        close_file_system(file_system)

    @property
    def _fs(self) -> Any:
        return self._connection.get(self._connect)

    def _name(self, path: bytes) -> str:
        """Return the driver's name for a path."""
        relative = to_text(path).rstrip("/")
        if not (relative and self._base):
            return relative or self._base
        return f"{self._base.rstrip('/')}/{relative}"

    def _locked(self) -> ContextManager[Any]:
        return self._connection.lock if self._is_serial else contextlib.ExitStack()

    def _guard(self, path: bytes) -> Guard:
        return Guard(self.path(path), self._address.secrets, self._diagnose)

    @contextlib.contextmanager
    def _call(self, path: bytes) -> Iterator[None]:
        with self._guard(path), self._locked():
            yield

    def _diagnose(self, error: BaseException) -> Optional[Diagnosis]:
        if self._in_memory and isinstance(error, FileNotFoundError) and not self._fs.store:
            advice = "write to it first, and start processes by fork"
            return errno.ENOENT, Message("memory:// is empty in this process", advice)
        return diagnose(error)

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        with self._guard(directory):
            yield pack_entries(directory, self._entries(directory, request))

    def stat_entries(
        self, run: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        return described(run, self._stat, request.heartbeat)

    def version(self, path: bytes) -> Optional[Version]:
        entry = self._stat(path)
        return None if entry.size is None else entry.version

    def _stat(self, path: bytes) -> Entry:
        with self._guard(path):
            return self._describe(path)

    def _entries(self, directory: bytes, request: ScanRequest) -> Iterable[Entry]:
        here = self._name(directory)
        with self._locked():
            infos = self._fs.ls(here, detail=True)
            # Some drivers take any prefix for an empty folder.
            if not infos and not directory and here.strip("/"):
                self._fs.info(here)
            elif not infos and not directory and self._in_memory:
                raise system_error(errno.ENOENT)  # as it is in every spawned walker
        entries, is_file = {}, False
        for info in infos:
            name = info["name"].strip("/")
            entry = entry_from_info(to_bytes(name.rpartition("/")[2]), info)
            if name != here.strip("/"):
                entries[entry.name, entry.kind] = entry
            elif entry.kind != DIRECTORY:
                is_file = True
        if is_file and not entries:
            raise system_error(errno.ENOTDIR)
        return entries.values()

    def _describe(self, path: bytes) -> Entry:
        """Ask about one path, following links."""
        with self._locked():
            return entry_from_info(b"", self._fs.info(self._name(path)))

    def event_loop(self) -> Optional[asyncio.AbstractEventLoop]:
        if not self._is_async:
            return None
        with self._guard(b""):
            file_system = self._fs
        # A wrapper, such as dir://, calls itself async whatever it wraps.
        wraps_async = getattr(getattr(file_system, "fs", None), "async_impl", True)
        return file_system.loop if wraps_async else None

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        if self.event_loop() is not None:
            return super().read(request, progress, limit)
        with self._call(path_of(request)):
            if isinstance(request, Range):
                return self._read_range(request, progress)
            return self._read_one(request, progress)

    def _read_range(self, wanted: Range, progress: Progress) -> Optional[bytes]:
        return Reader.read(self, wanted, progress)

    def _read_one(self, path: bytes, progress: Progress = no_progress) -> bytes:
        if type(self._fs).cat_file is not AbstractFileSystem.cat_file:
            return bytes(self._fs.cat_file(self._name(path)))
        with self._fs.open(self._name(path), "rb") as file:  # what ``cat_file`` would do
            return read_in_pieces(file.read, progress)

    async def fetch(self, request: Request, progress: Progress, limit: float) -> Optional[bytes]:
        with self._guard(path_of(request)):
            contents = await self._fetch(self._fs, request, progress)
        if isinstance(request, Range) and len(contents) != request.length:
            raise file_changed(self.path(request.path))
        return contents

    async def _fetch(self, file_system: Any, request: Request, progress: Progress) -> bytes:
        name = self._name(path_of(request))
        if isinstance(request, bytes):
            return bytes(await file_system._cat_file(name))
        if request.version and (await file_system._info(name))["size"] != request.version.size:
            raise file_changed(self.path(request.path))
        end = request.offset + request.length
        return bytes(await file_system._cat_file(name, start=request.offset, end=end))

    def open(self, path: bytes) -> BinaryIO:
        with self._call(path):
            if self._in_memory:  # fsspec would give every caller one object, with one position
                return io.BytesIO(self._read_one(path))
            file = self._fs.open(self._name(path), "rb")
            if not getattr(file, "seekable", lambda: False)():
                with contextlib.closing(file):
                    return io.BytesIO(file.read())
        return guarded_file(file, self.path(path), lambda: self._call(path))

    def writer(self) -> Writer:
        return self

    def is_empty(self) -> bool:
        try:
            with self._call(b""):
                infos = self._fs.ls(self._name(b""), detail=True)
        except FileNotFoundError:
            return True
        here = self._name(b"").strip("/")
        return all(
            info["type"] == "directory" and info["name"].strip("/") == here for info in infos
        )

    def make_directory(self, relative: str) -> None:
        path = to_bytes(relative)
        with self._call(path):
            self._fs.makedirs(self._name(path), exist_ok=True)

    def write(self, relative: str, data: bytes) -> None:
        path = to_bytes(relative)
        with self._call(path):
            self._fs.pipe_file(self._name(path), data)

    def replace_root(self, local_path: str, progress: Progress) -> None:
        name, callback = self._name(b""), Callback()
        # Old versions of fsspec pass on what ``write`` returned, which for paramiko is None.
        callback.relative_update = callback.absolute_update = lambda *_: progress()
        with self._call(b""):
            if type(self._fs).mv is AbstractFileSystem.mv:  # a store of objects has no renaming
                self._fs.put_file(local_path, name, callback=callback)
                return
            folder = posixpath.dirname(name)
            partial = posixpath.join(folder, f".pfsd-{os.urandom(8).hex()}.tmp")
            self._fs.makedirs(folder, exist_ok=True)
            try:
                self._fs.put_file(local_path, partial, callback=callback)
                self._rename(partial, name)
            except BaseException:
                with contextlib.suppress(Exception):
                    self._fs.rm_file(partial)
                raise

    def _rename(self, old: str, new: str) -> None:
        self._fs.mv(old, new)

    def close(self) -> None:
        self._connection.drop()
