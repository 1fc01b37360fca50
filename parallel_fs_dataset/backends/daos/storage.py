"""The DAOS back end, and its lister."""

from __future__ import generator_stop

import os
from typing import (
    Any,
    Callable,
    Dict,
    Hashable,
    Iterator,
    Mapping,
    Optional,
    Sequence,
    Set,
    Tuple,
    Union,
)

from ..base import Storage
from ..lister import DirectoryStatus, Entries, Lister, Part, ScanRequest
from ..reader import Reader
from . import arrays, library
from .address import Address, parse_url
from .connection import DRIVERS, Connection
from .driver import Driver, Settings, SharedHandles
from .libdfs import LibdfsDriver
from .pydaos import PydaosDriver
from .reader import LibdfsReader, PydaosReader

_TUNING = ("CRT_CREDIT_EP_CTX", "D_INTERFACE", "D_POLL_TIMEOUT", "D_PROGRESS_BUSY", "D_QUOTA_RPCS")


def storage_for_url(url: str, storage_options: Mapping[str, Any]) -> "DaosStorage":
    return DaosStorage(parse_url(url), drivers_for(storage_options), Settings())


def drivers_for(storage_options: Mapping[str, Any]) -> Sequence[str]:
    """Return the names of the drivers to try, in order."""
    for name in storage_options:
        if name != "driver":
            raise ValueError(f"{name!r} is not a storage option for DAOS; its one is 'driver'")
    driver = storage_options.get("driver")
    if driver not in (None, *DRIVERS):
        raise ValueError("the DAOS driver must be 'libdfs' or 'pydaos'")
    return [driver] if driver else list(DRIVERS)


class DaosStorage(Storage):
    def __init__(
        self,
        address: Address,
        drivers: Sequence[str],
        settings: Settings,
        shared: Optional[SharedHandles] = None,
    ) -> None:
        self.address = address
        self.root = address.url(address.directory)
        self.connection = Connection(address, drivers, settings, shared)
        self.driver_type = self.connection.driver_type
        self.threads_help = self.driver_type is not PydaosDriver
        self._reader = (LibdfsReader if self.threads_help else PydaosReader)(self.connection)

    def __reduce__(self) -> Tuple[Any, ...]:
        return DaosStorage, self.connection.arguments()

    @property
    def driver(self) -> Driver:
        return self.connection.driver

    def connector_for_children(self) -> Optional[Callable[[], None]]:
        return self.connection.connect if self.connection.should_connect_for_children else None

    def client(self) -> Mapping[str, Any]:
        driver = self.connection.driver_if_connected()
        layout = driver.tree.container.layout if isinstance(driver, LibdfsDriver) else None
        return {
            "api_version": None if LibdfsDriver.obstacle() else library.load().api_version(),
            "layout_version": layout,
            "entry_fetches": None if layout is None else layout in arrays.CHECKED_LAYOUTS,
            "environment": {name: os.environ[name] for name in _TUNING if name in os.environ},
        }

    def close(self) -> None:
        self.connection.close()

    @property
    def lister(self) -> Lister:
        return DaosLister(self.connection)

    @property
    def reader(self) -> Reader:
        return self._reader

    def path(self, relative: bytes) -> str:
        if relative.startswith(b"/"):
            return self.address.url(self.address.resolve(relative))
        return super().path(relative)


class DaosLister(Lister):
    default_threads = 1  # it keeps many requests in flight

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._root = connection.address.directory

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        path = self._root + directory
        with self._connection.naming(path):
            driver = self._connection.driver
            request.heartbeat.beat()
            for item in driver.scan(path, part, request):
                yield item._replace(directory=directory) if isinstance(item, Entries) else item

    def stat_entries(
        self, run: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        path = self._root + run.directory
        with self._connection.naming(path):
            driver = self._connection.driver
            found, errors = driver.stat_entries(run._replace(directory=path), request)
        return found._replace(directory=run.directory), errors

    def probe(self, directory: bytes) -> Optional[DirectoryStatus]:
        path = self._root + directory
        with self._connection.naming(path):
            return self._connection.driver.probe(path)

    def identities_above_root(self) -> Set[Hashable]:
        return set(self._connection.driver.identities_above(self._root))
