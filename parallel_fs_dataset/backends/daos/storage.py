"""The DAOS back end. It pickles as settings, so no handle ever crosses a process."""

from __future__ import generator_stop

import contextlib
import errno
import functools
import io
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
from ...system.per_process import PerProcess
from ..base import Storage
from ..lister import DirectoryStatus, Entries, Lister, Part, ScanRequest
from ..reader import Reader
from . import library
from .address import Address, parse_url
from .driver import Driver, Settings, process_lock
from .files import RawFile
from .finalizers import disconnect_dropped
from .libdfs import LibdfsDriver
from .pydaos import PydaosDriver

DRIVERS: Mapping[str, Type[Driver]] = {"libdfs": LibdfsDriver, "pydaos": PydaosDriver}
_INSTALL = "install the daos-client package, or add its folders to LD_LIBRARY_PATH and PYTHONPATH"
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
        return DaosReader(self)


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


class DaosReader(Reader):
    def __init__(self, storage: DaosStorage) -> None:
        self._storage = storage
        self.batches_reads = not storage.threads_help

    def read(self, paths: Sequence[bytes]) -> List[bytes]:
        return self.read_in_container([self._storage.address.directory + path for path in paths])

    def read_in_container(self, paths: Sequence[bytes]) -> List[bytes]:
        """Like ``read``, with paths from the container's top."""
        if len(paths) > 1:
            with self._storage.naming(paths[0]):
                together = self._storage.driver.read_together(paths)
            if together is not None:
                return together
        contents = []
        for path in paths:
            with self._storage.naming(path):
                contents.append(self._storage.driver.read(path))
        return contents

    def read_within(self, path: bytes, limit: float) -> Optional[bytes]:
        inner = self._storage.address.directory + path
        with self._storage.naming(inner):
            file = self._storage.driver.open(inner)
            return file.read_from(0) if file.size <= limit else None

    def open(self, path: bytes) -> BinaryIO:
        inner = self._storage.address.directory + path
        naming = functools.partial(self._storage.naming, inner)
        raw = RawFile(self._storage.path(path), lambda: self._storage.driver.open(inner), naming)
        return io.BufferedReader(raw, _FILE_BUFFER)
