"""Write to a container, for ``pfsd generate``."""

import contextlib
from typing import Any, Mapping, Optional

from ...packed import encode_path
from ...system.user_warnings import warn
from ..base import Writer
from .address import parse_url
from .driver import Settings
from .libdfs import class_number
from .path_resolution import split
from .pydaos import PydaosDriver
from .storage import DaosStorage, drivers_for


def writer_for_url(
    url: str, storage_options: Mapping[str, Any], directory_class: Optional[str]
) -> Writer:
    drivers = drivers_for(storage_options)
    storage = DaosStorage(parse_url(url), drivers, Settings(writable=True))
    if directory_class is None or storage.driver_type is None:
        return _DaosWriter(storage, None)
    if storage.driver_type is PydaosDriver:
        raise ValueError("pydaos cannot set a directory's class; use the libdfs driver")
    if not class_number(directory_class.upper()):
        raise ValueError(f"DAOS has no object class {directory_class!r}; try S1, SX or RP_2GX")
    return _DaosWriter(storage, directory_class.upper())


class _DaosWriter(Writer):
    def __init__(self, storage: DaosStorage, directory_class: Optional[str]) -> None:
        self._storage = storage
        self._root = storage.address.directory
        self._class = directory_class

    def is_empty(self) -> bool:
        with self._storage.connection.naming(self._root):
            driver = self._storage.driver  # an unknown container is an error, not an empty place
            try:
                if driver.has_entries(self._root):
                    return False
            except FileNotFoundError:
                return True
        if self._class:
            warn(
                f"{self._storage.root} exists, so it keeps its own object class and only the"
                f" directories below it get {self._class}; give a new path to change that"
            )
        return True

    def make_directory(self, relative: str) -> None:
        path = self._root + (encode_path(relative) + b"/" if relative else b"")
        with self._storage.connection.naming(path):
            self._make(path)

    def _make(self, path: bytes) -> None:
        driver = self._storage.driver
        object_class = self._class if path.startswith(self._root) else None
        with contextlib.suppress(FileExistsError):
            try:
                if path:
                    driver.make_directory(path, object_class)
            except FileNotFoundError:
                self._make(split(path)[0])
                driver.make_directory(path, object_class)

    def write(self, relative: str, data: bytes) -> None:
        path = self._root + encode_path(relative)
        with self._storage.connection.naming(path):
            self._storage.driver.write(path, data)

    def close(self) -> None:
        self._storage.close()
