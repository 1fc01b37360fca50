"""A storage's connection to its container, made on first use in each process.

Each connection to a pool is a write to the pool's service, which thousands of workers would
overwhelm. So a process that has connected lends its handles to the children that it forks or
spawns. A child whose lender has gone connects by itself.
"""

from __future__ import generator_stop

import contextlib
import errno
import multiprocessing.context
import os
from typing import Any, Callable, Iterator, Mapping, Optional, Sequence, Tuple, Type

from ...errors import Message
from ...system.per_process import PerProcess
from . import library
from .address import Address
from .driver import Driver, Settings, SharedHandles, process_lock
from .finalizers import disconnect_dropped
from .libdfs import LibdfsDriver
from .pydaos import PydaosDriver

DRIVERS: Mapping[str, Type[Driver]] = {"libdfs": LibdfsDriver, "pydaos": PydaosDriver}

_INSTALL = "install the daos-client package, or add its folders to LD_LIBRARY_PATH and PYTHONPATH"
_LENDER_GONE = Message("the connection of the process that started this one has ended", "try again")


class Connection:
    def __init__(
        self,
        address: Address,
        drivers: Sequence[str],
        settings: Settings,
        shared: Optional[SharedHandles] = None,
    ) -> None:
        self.address = address
        self._drivers = drivers
        self._settings = settings
        self._shared = shared
        self._driver: PerProcess[Driver] = PerProcess()
        # A saved index must open on a machine without DAOS, so only connecting fails there.
        usable = (DRIVERS[name] for name in drivers if not DRIVERS[name].obstacle())
        self.driver_type = next(usable, None)
        library.protect_forks()

    def arguments(self) -> Tuple[Any, ...]:
        """Return what to pickle. Handles grant access, so they go only to a child being spawned."""
        is_for_child = multiprocessing.context.get_spawning_popen() is not None
        shared = [self._shared] if is_for_child else []
        return (self.address, self._drivers, self._settings, *shared)

    @property
    def driver(self) -> Driver:
        return self._driver.get(self._connect)

    def driver_if_connected(self) -> Optional[Driver]:
        return self._driver.peek()

    def _connect(self) -> Driver:
        if self.driver_type is None:
            obstacles = ", and ".join(str(DRIVERS[name].obstacle()) for name in self._drivers)
            raise OSError(errno.ENOSYS, Message(f"no DAOS client ({obstacles})", _INSTALL))
        with process_lock():
            disconnect_dropped()
            driver = self.driver_type(self.address, self._settings, self._borrowed())
        self._shared = driver.shared
        return driver

    @property
    def should_connect_for_children(self) -> bool:
        # pydaos would block with the GIL, and an old client that has connected cannot fork.
        return not self._shared and self.driver_type is LibdfsDriver and library.load().can_fork

    def connect(self) -> None:
        with self.naming(self.address.directory):
            self._driver.get(self._connect)

    def close(self) -> None:
        self._shared = None
        self._driver.drop()  # calls under way and open files keep it until they end
        disconnect_dropped()

    def _borrowed(self) -> Optional[SharedHandles]:
        shared = self._shared
        return shared if shared and shared.owner != os.getpid() else None

    def explainer(self) -> Callable[[bytes, OSError], OSError]:
        """Return what completes the errors of calls that begin now, given their paths."""
        borrowed = self._borrowed()

        def explain(path: bytes, error: OSError) -> OSError:
            if borrowed and error.errno == errno.EINVAL:  # what a handle that was closed gives
                if self._shared is borrowed:
                    self._shared = None
                    self._driver.drop()
                error = OSError(errno.ESTALE, _LENDER_GONE)
            error.filename = self.address.url(path)
            return error

        return explain

    @contextlib.contextmanager
    def naming(self, path: bytes) -> Iterator[None]:
        """Put the URL of a path within the container into any OSError."""
        explain = self.explainer()
        try:
            yield
        except OSError as error:
            raise explain(path, error) from error.__cause__
