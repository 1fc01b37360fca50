"""Each driver's reader."""

from __future__ import generator_stop

import functools
import io
import math
import struct
from typing import Any, BinaryIO, List, Optional, Sequence

from ..reader import Progress, Reader, Reads, Request, Version, file_changed, no_progress, path_of
from .connection import Connection
from .event_queue import Batch, Operation, Steps, run, stop_idle_thread
from .files import RawFile
from .libdfs import LibdfsDriver
from .operations import read_range, read_whole, version_of
from .path_resolution import Tree
from .pydaos import LARGEST_BATCH, PydaosDriver
from .slot import Slot

_FILE_BUFFER = 1 << 18
_PACKED_VERSION = struct.Struct("2q")


class _DaosReader(Reader):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _inner(self, request: Request) -> bytes:
        """The empty path is the root itself, which may be a file."""
        return self._connection.address.resolve(path_of(request)).rstrip(b"/")

    def open(self, path: bytes) -> BinaryIO:
        connection, inner = self._connection, self._inner(path)
        naming = functools.partial(connection.naming, inner)
        raw = RawFile(connection.address.url(inner), lambda: connection.driver.open(inner), naming)
        return io.BufferedReader(raw, _FILE_BUFFER)


class LibdfsReader(_DaosReader):
    """Reads on the event queue. The engine's own threads serve only until it has connected."""

    concurrency = 4

    def start(self, requests: Sequence[Request], limit: float) -> Optional[Reads]:
        return self._start(functools.partial(self._read, limit), requests)

    def start_versions(self, paths: Sequence[bytes]) -> Optional[Reads]:
        return self._start(self._packed_version, paths)

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        with self._connection.naming(self._inner(request)):
            operation = functools.partial(self._read, limit, self._tree())
            contents: Optional[bytes] = run(operation, request, progress)
        return contents

    def version(self, path: bytes) -> Version:
        inner = self._inner(path)
        with self._connection.naming(inner):
            tree = self._tree()
            return Version(*run(lambda slot, path: version_of(slot, tree, path), inner))

    def stop_threads(self) -> None:
        stop_idle_thread()

    def _tree(self) -> Tree:
        driver = self._connection.driver
        assert isinstance(driver, LibdfsDriver)
        return driver.tree

    def _start(self, method: Any, requests: Sequence[Request]) -> Optional[Reads]:
        explain, driver = self._connection.explainer(), self._connection.driver_if_connected()
        if not isinstance(driver, LibdfsDriver):
            return None
        operation: Operation = functools.partial(method, driver.tree)
        return Batch(operation, requests, lambda one, error: explain(self._inner(one), error))

    def _read(
        self, limit: float, tree: Tree, slot: Slot, request: Request
    ) -> Steps[Optional[bytes]]:
        if isinstance(request, bytes):
            return read_whole(slot, tree, self._inner(request), limit)
        return read_range(slot, tree, request._replace(path=self._inner(request)))

    def _packed_version(self, tree: Tree, slot: Slot, path: bytes) -> Steps[bytes]:
        version = yield from version_of(slot, tree, self._inner(path))
        return _PACKED_VERSION.pack(version.size, version.mtime)


class PydaosReader(_DaosReader):
    concurrency = 1  # it holds the GIL
    batch_size = LARGEST_BATCH

    def _driver(self) -> PydaosDriver:
        driver = self._connection.driver
        assert isinstance(driver, PydaosDriver)
        return driver

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        inner = self._inner(request)
        with self._connection.naming(inner):
            if isinstance(request, bytes):
                return self._driver().read(inner)
            file = self._driver().open(inner)
            contents = file.read(request.offset, request.length)
            if len(contents) != request.length or (request.version or [file.size])[0] != file.size:
                raise file_changed("")
        return contents

    def read_batch(
        self, requests: Sequence[Request], progress: Progress, limit: float = math.inf
    ) -> List[Optional[bytes]]:
        paths = [self._inner(one) for one in requests if isinstance(one, bytes)]
        together = len(paths) == len(requests) and self._driver().read_together(paths)
        return list(together or super().read_batch(requests, progress, limit))

    def version(self, path: bytes) -> Version:
        inner = self._inner(path)
        with self._connection.naming(inner):
            return Version(self._driver().open(inner).size, 0)  # it gives no times
