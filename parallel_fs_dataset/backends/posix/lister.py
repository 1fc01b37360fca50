"""List a local or mounted file system, through the scanner."""

from __future__ import generator_stop

import contextlib
import os
import re
from typing import Any, Dict, Hashable, Iterator, NamedTuple, Optional, Set, Tuple, Union

from ... import scanner
from ...errors import system_error
from ...packed import BROKEN_LINK, FAILED, FILE, UNKNOWN, numbers_in, unpack
from ...scanner.forms import Status
from ...system import kernel
from ...system.clock import now
from ...system.mounts import O_PATH
from ...system.shared_memory import Bytes
from ..lister import DirectoryStatus, Entries, Lister, Part, ScanRequest
from . import ext4_split
from .open_directory import OpenDirectory, Page, wants_readdirplus
from .stamps import status_of
from .volumes import HASHED_COOKIES, Volume, volume_of

_PATH_MAX = 4096
_NAME_MAX = 255
_FOR_READING = os.O_RDONLY | os.O_DIRECTORY
_FOR_LOOKUPS = O_PATH | os.O_DIRECTORY


class PreviousSections(NamedTuple):
    """Sections of the previous listing's table, for a fast walk to refresh. May be empty."""

    directories: Bytes = b""
    directory_marks: Bytes = b""
    starts: Bytes = b""
    stamps: Bytes = b""


class FastWalkResult(NamedTuple):
    """What ``PosixLister.fast_walk`` got through: whole directories, filtered, in index order."""

    directories: bytes
    counts: bytes  # files in each directory
    lengths: bytes  # bytes of names in each directory
    names: bytes
    hidden: int
    rejected: int
    pruned: int
    example_rejected: bytes
    pending: bytes  # directories not reached
    needs_python: bool  # the first pending directory cannot be done in C
    descriptor: int  # that directory, still open, or -1. ``PosixLister.resume`` closes it
    page: Page  # its entries so far
    records: bytes  # if stamps were taken: one for each directory, and one for the open one
    reused: bytes  # pairs of numbers: spans of the previous directories that were not read
    files_reused: int
    links: int  # left out of those
    started: int  # by ``clock.now``


class PosixLister(Lister):
    parts_travel = False  # each node may have its own copy, on a disk with its own cookies

    def __init__(self, prefix: str) -> None:
        self._base = os.fsencode(prefix)
        self._volumes: Dict[int, Volume] = {}  # by device

    def _volume(self, descriptor: int, device: int) -> Volume:
        if device not in self._volumes:
            self._volumes[device] = volume_of(descriptor, device)
        return self._volumes[device]

    def _adopt(self, descriptor: int, opened: int, request: ScanRequest) -> OpenDirectory:
        try:
            request.heartbeat.beat()
            status = Status(*scanner.status(descriptor, False))
            volume = self._volume(descriptor, status.device)
            handle = OpenDirectory(descriptor, volume, opened)
            if request.stamping:
                handle.identity = status_of(descriptor, status, volume).lasting_identity or 0
            return handle
        except BaseException:
            os.close(descriptor)
            raise

    def _open(self, directory: bytes, flags: int, request: ScanRequest) -> OpenDirectory:
        opened = now()
        return self._adopt(kernel.opener(self._base + directory, flags), opened, request)

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        with contextlib.closing(self._open(directory, _FOR_READING, request)) as handle:
            if part is None:
                yield from self._read(directory, handle, None, request)
            else:
                names, kinds = ext4_split.read_range(handle.descriptor, part, request.heartbeat)
                yield self._entries(directory, names, kinds, handle)

    def resume(
        self, walked: FastWalkResult, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        """Scan the open directory at which a fast walk stopped, without reading anything twice."""
        directory = walked.pending.partition(b"\0")[0]
        first = walked.page if walked.page[1] else None
        with contextlib.closing(self._adopt(walked.descriptor, walked.started, request)) as handle:
            yield from self._read(directory, handle, first, request)

    def _read(
        self, directory: bytes, handle: OpenDirectory, first: Optional[Page], request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        pages = handle.pages(request, first)
        names, kinds, cookie = next(pages, (b"", b"", 0))
        if handle.traits & HASHED_COOKIES:
            ranges = ext4_split.ranges(handle.descriptor, len(kinds), cookie, request)
            if ranges:
                yield Entries(directory, b"", b"", handle=handle)
                yield from map(Part, ranges)
                return
        yield self._entries(directory, names, kinds, handle)
        for names, kinds, _ in pages:
            yield self._entries(directory, names, kinds, handle)

    def _entries(
        self, directory: bytes, names: bytes, kinds: bytes, handle: OpenDirectory
    ) -> Entries:
        room = _PATH_MAX - len(self._base) - len(directory)
        if room <= _NAME_MAX:
            # Such a file could be listed and never opened. Its stat reports that.
            kinds = bytes(
                UNKNOWN if kind == FILE and len(name) >= room else kind
                for name, kind in zip(unpack(names), kinds)
            )
        return Entries(directory, names, kinds, handle=handle)

    def stat_entries(
        self, entries: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        directory, names, handle = entries.directory, entries.names, entries.handle
        room = _PATH_MAX - len(self._base) - len(directory)
        with contextlib.ExitStack() as cleanup:
            if not isinstance(handle, OpenDirectory) or handle.descriptor < 0:
                handle = self._open(directory, _FOR_LOOKUPS, request)
                cleanup.callback(handle.close)
            kinds, sizes, mtimes, codes = handle.stat(names, entries.kinds, room, request)
        failures = (
            found.start() for found in re.finditer(b"[%c%c]" % (BROKEN_LINK, FAILED), kinds)
        )
        errors = {at: system_error(numbers_in(codes)[at]) for at in failures}
        return Entries(directory, names, kinds, sizes, mtimes, handle), errors

    def fast_walk(
        self,
        pending: bytes,
        seconds: float,
        request: ScanRequest,
        previous: Optional[PreviousSections],
    ) -> Optional[FastWalkResult]:
        """Walk packed directories depth first in C. With ``previous``, take stamps as well."""
        if scanner.fast_walk is None:
            return None
        if not self._volumes:  # learn the root's, so that the root need not be handed over
            request.heartbeat.start(b"")
            with contextlib.suppress(OSError):
                self._open(b"", _FOR_LOOKUPS, request).close()
        started = now()
        found = scanner.fast_walk(
            kernel.path(self._base),
            pending,
            request.rules,
            request.glob_program,
            b"".join(map(Volume.packed, list(self._volumes.values()))),
            seconds,
            ext4_split.SPLIT_FROM if request.walkers > 1 else 0,
            started,
            wants_readdirplus(request),
            request.heartbeat.memory,
            previous,
        )
        return FastWalkResult._make((*found, started))

    def probe(self, directory: bytes) -> DirectoryStatus:
        # NFS may answer a stat from its cache; opening first makes it ask the server.
        return self._status(self._base + directory, _FOR_READING)

    def _status(self, path: bytes, flags: int) -> DirectoryStatus:
        descriptor = kernel.opener(path, flags)
        try:
            status = Status(*scanner.status(descriptor, True))
            return status_of(descriptor, status, self._volume(descriptor, status.device))
        finally:
            os.close(descriptor)

    def identities_above_root(self) -> Set[Hashable]:
        identities: Set[Hashable] = set()
        root = self._base[:-1] or b"/"
        for path in {root, os.path.realpath(root)}:
            while path != b"/" and b".." not in path.split(b"/"):
                path = os.path.dirname(path)
                identities.add(self._status(path, _FOR_LOOKUPS).identity)
        return identities
