"""The DAOS back end. It pickles as settings, so no handle ever crosses a process."""

from __future__ import generator_stop

import contextlib
import errno
import functools
import io
import math
from typing import (
    Any,
    BinaryIO,
    Dict,
    Hashable,
    Iterator,
    List,
    Mapping,
    Optional,
    Sequence,
    Set,
    Tuple,
    Type,
    Union,
)

from ...errors import Message
from ...packed import UNKNOWN, NameRules, numbers_in
from ...system.heartbeat import Heartbeat
from ...system.per_process import PerProcess
from ..base import Storage
from ..lister import DirectoryStatus, Entries, Lister, Part, ScanRequest
from ..reader import Progress, Reader, Request, Version, file_changed, no_progress, path_of
from . import library
from .address import Address, parse_url
from .driver import Driver, OpenFile, Settings, process_lock
from .files import RawFile
from .finalizers import disconnect_dropped
from .libdfs import LibdfsDriver
from .pydaos import PydaosDriver

DRIVERS: Mapping[str, Type[Driver]] = {"libdfs": LibdfsDriver, "pydaos": PydaosDriver}
_INSTALL = "install the daos-client package, or add its folders to LD_LIBRARY_PATH and PYTHONPATH"
_READ_TOGETHER = 64
_PIECE = 8 << 20
_FILE_BUFFER = 1 << 18


def storage_for_url(url: str, storage_options: Mapping[str, Any]) -> "DaosStorage":
    return DaosStorage(parse_url(url), drivers_for(storage_options, list(DRIVERS)), Settings())


def drivers_for(storage_options: Mapping[str, Any], usual: Sequence[str]) -> Sequence[str]:
    """Return the names of the drivers to try, in order."""
    for name in storage_options:
        if name != "driver":
            raise ValueError(f"{name!r} is not a storage option for DAOS; its one is 'driver'")
    driver = storage_options.get("driver")
    if driver not in (None, *DRIVERS):
        raise ValueError("the DAOS driver must be 'libdfs' or 'pydaos'")
    return [driver] if driver else usual


class DaosStorage(Storage):
    def __init__(self, address: Address, drivers: Sequence[str], settings: Settings) -> None:
        self.address = address
        self.drivers = drivers
        self.root = address.url(address.directory)
        self._settings = settings
        self._connection: PerProcess[Driver] = PerProcess()
        # A saved index must open on a machine without DAOS, so only connecting fails there.
        usable = (DRIVERS[name] for name in drivers if not DRIVERS[name].obstacle())
        self.driver_type = next(usable, None)
        self.threads_help = not (self.driver_type and self.driver_type.holds_gil)
        self._reader = DaosReader(self)
        library.protect_forks()

    def __reduce__(self) -> Tuple[Any, ...]:
        return DaosStorage, (self.address, self.drivers, self._settings)

    @property
    def driver(self) -> Driver:
        """This process's connection."""
        return self._connection.get(self._connect)

    def _connect(self) -> Driver:
        if self.driver_type is None:
            obstacles = ", and ".join(str(DRIVERS[name].obstacle()) for name in self.drivers)
            raise OSError(errno.ENOSYS, Message(f"no DAOS client ({obstacles})", _INSTALL))
        with process_lock():
            disconnect_dropped()
            return self.driver_type(self.address, self._settings)

    def close(self) -> None:
        self._connection.drop()  # calls under way and open files keep it until they end
        disconnect_dropped()

    @contextlib.contextmanager
    def naming(self, path: bytes) -> Iterator[None]:
        """Put the URL of a path within the container into any OSError."""
        try:
            yield
        except OSError as error:
            error.filename = self.address.url(path)
            raise

    @property
    def lister(self) -> Lister:
        return DaosLister(self)

    @property
    def reader(self) -> "DaosReader":
        return self._reader

    def in_container(self, path: bytes) -> bytes:
        """A path that starts with a slash is taken from the container's top, and not the root."""
        return path.lstrip(b"/") if path.startswith(b"/") else self.address.directory + path

    def path(self, relative: bytes) -> str:
        if relative.startswith(b"/"):
            return self.address.url(self.in_container(relative))
        return super().path(relative)


class DaosLister(Lister):
    # A process's threads contend for one network context, so more threads are slower.
    default_threads = 1

    def __init__(self, storage: DaosStorage) -> None:
        self._storage = storage

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        path = self._storage.address.directory + directory
        with self._storage.naming(path):
            driver = self._storage.driver
            request.heartbeat.beat()
            for item in driver.scan(path, part, request):
                yield item._replace(directory=directory) if isinstance(item, Entries) else item

    def stat_entries(
        self, run: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        path = self._storage.address.directory + run.directory
        with self._storage.naming(path):
            found, errors = self._storage.driver.stat_entries(run._replace(directory=path), request)
        return found._replace(directory=run.directory), errors

    def probe(self, directory: bytes) -> Optional[DirectoryStatus]:
        path = self._storage.address.directory + directory
        with self._storage.naming(path):
            return self._storage.driver.probe(path)

    def identities_above_root(self) -> Set[Hashable]:
        return set(self._storage.driver.identities_above(self._storage.address.directory))


def _read_range(file: OpenFile, offset: int, length: int, progress: Progress) -> bytes:
    buffer, filled = memoryview(bytearray(length)), 0
    while filled < length:
        count = file.read_into(buffer[filled : filled + _PIECE], offset + filled)
        if not count:
            break
        filled += count
        progress()
    return bytes(buffer[:filled])


class DaosReader(Reader):
    def __init__(self, storage: DaosStorage) -> None:
        self._storage = storage
        if not storage.threads_help:
            self.concurrency, self.batch_size = 1, _READ_TOGETHER

    def _inner(self, path: bytes) -> bytes:
        """The empty path is the root itself, which may be a file."""
        return self._storage.in_container(path).rstrip(b"/")

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        storage, inner = self._storage, self._inner(path_of(request))
        with storage.naming(inner):
            if isinstance(request, bytes) and not storage.threads_help:
                return storage.driver.read(inner)
            file = storage.driver.open(inner)
            if isinstance(request, bytes):
                return None if file.size > limit else _read_range(file, 0, file.size, progress)
            contents = _read_range(file, request.offset, request.length, progress)
        if len(contents) != request.length or (request.version or [file.size])[0] != file.size:
            raise file_changed(storage.path(request.path))
        return contents

    def read_batch(
        self, requests: Sequence[Request], progress: Progress, limit: float = math.inf
    ) -> List[Optional[bytes]]:
        paths = [self._storage.in_container(one) for one in requests if isinstance(one, bytes)]
        together = len(paths) == len(requests) and self._storage.driver.read_together(paths)
        return list(together or super().read_batch(requests, progress, limit))

    def version(self, path: bytes) -> Optional[Version]:
        inner = self._inner(path)
        if self._storage.driver_type is PydaosDriver:  # it gives no times
            with self._storage.naming(inner):
                return Version(self._storage.driver.open(inner).size, 0)
        cut = inner.rfind(b"/") + 1
        entry = Entries(inner[:cut], inner[cut:] + b"\0", bytes([UNKNOWN]))
        request = ScanRequest(Heartbeat(), NameRules(True, b"", False, 0), True, True, False, 1)
        with self._storage.naming(inner):
            found, errors = self._storage.driver.stat_entries(entry, request)
            if errors:
                raise errors[0]
        if not found.sizes:
            return None
        return Version(numbers_in(found.sizes)[0], numbers_in(found.mtimes or bytes(8))[0])

    def open(self, path: bytes) -> BinaryIO:
        inner = self._inner(path)
        naming = functools.partial(self._storage.naming, inner)
        raw = RawFile(self._storage.path(path), lambda: self._storage.driver.open(inner), naming)
        return io.BufferedReader(raw, _FILE_BUFFER)
