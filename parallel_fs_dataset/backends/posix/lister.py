"""List a local or mounted file system, through the scanner."""

from __future__ import generator_stop

import os
import re
from typing import Any, Dict, Hashable, Iterator, NamedTuple, Optional, Set, Tuple, Union

from ... import scanner
from ...packed import BROKEN_LINK, FAILED, FILE, UNKNOWN, numbers_in, unpack
from ...system.clock import now
from ...system.shared_memory import Bytes
from ..lister import DirectoryStatus, Entries, Lister, Part, ScanRequest
from . import ext4_split
from .stamps import Volume, status_of, volume_of

_PATH_MAX = 4096
_NAME_MAX = 255
_BATCH_ENTRIES = 1 << 16
_FOR_READING = os.O_RDONLY | os.O_DIRECTORY
# O_PATH asks the server nothing.
_FOR_LOOKUPS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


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
    entries: Optional[Tuple[bytes, bytes]]  # its names and kinds, if they have been read
    records: bytes = b""  # if stamps were taken: one for each directory, and one for ``entries``
    reused: bytes = b""  # pairs of numbers: spans of the previous directories that were not read
    files_reused: int = 0
    links: int = 0  # left out of those


class PosixLister(Lister):
    parts_travel = False  # each node may have its own copy, on a disk with its own cookies

    def __init__(self, prefix: str) -> None:
        self._base = os.fsencode(prefix)
        self._volumes: Dict[int, Optional[Volume]] = {}  # by device
        self._latest_volume: Optional[Volume] = None  # a fast walk stops where it leaves this one

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        heartbeat = request.heartbeat
        descriptor = os.open(self._base + directory, _FOR_READING)
        try:
            heartbeat.beat()
            if part is not None:
                yield self._entries(directory, *ext4_split.read_range(descriptor, part, heartbeat))
                return
            for page, (names, kinds, cookie) in enumerate(
                scanner.pages(descriptor, heartbeat, _BATCH_ENTRIES)
            ):
                ranges = page == 0 and ext4_split.ranges(descriptor, len(kinds), cookie, request)
                if ranges:
                    yield from map(Part, ranges)
                    return
                yield self._entries(directory, names, kinds)
        finally:
            os.close(descriptor)

    def _entries(self, directory: bytes, names: bytes, kinds: bytes) -> Entries:
        room = _PATH_MAX - len(self._base) - len(directory)
        if room <= _NAME_MAX:
            # Such a file could be listed and never opened. Its stat reports that.
            kinds = bytes(
                UNKNOWN if kind == FILE and len(name) >= room else kind
                for name, kind in zip(unpack(names), kinds)
            )
        return Entries(directory, names, kinds)

    def stat_entries(
        self, entries: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        path = self._base + entries.directory
        descriptor = os.open(path, _FOR_LOOKUPS)
        try:
            kinds, sizes, mtimes, codes = scanner.stat_entries(
                descriptor,
                entries.names,
                entries.kinds,
                request.follow_symlinks,
                _PATH_MAX - len(path),
                request.heartbeat.memory,
            )
        finally:
            os.close(descriptor)
        errors = {}
        for failure in re.finditer(b"[%c%c]" % (BROKEN_LINK, FAILED), kinds):
            code = numbers_in(codes)[failure.start()]
            errors[failure.start()] = OSError(code, os.strerror(code))
        return Entries(entries.directory, entries.names, kinds, sizes, mtimes), errors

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
        huge = ext4_split.SPLIT_FROM if request.walkers > 1 else 0
        memory = request.heartbeat.memory
        arguments = [self._base, pending, request.rules, seconds, huge, memory]
        if previous is not None:
            volume = self._latest_volume
            if volume is None:
                return None
            horizon = now() - volume.margin
            arguments.append((volume.device, volume.salt, volume.fewest_links, horizon, *previous))
        return FastWalkResult(*scanner.fast_walk(*arguments))

    def probe(self, directory: bytes) -> DirectoryStatus:
        # NFS may answer a stat from its cache; opening first makes it ask the server.
        descriptor = os.open(self._base + directory, _FOR_READING)
        try:
            status = os.fstat(descriptor)
            if status.st_dev not in self._volumes:
                self._volumes[status.st_dev] = volume_of(descriptor, status.st_dev)
        finally:
            os.close(descriptor)
        volume = self._volumes[status.st_dev]
        self._latest_volume = volume or self._latest_volume
        return status_of(status, volume)

    def identities_above_root(self) -> Set[Hashable]:
        identities: Set[Hashable] = set()
        root = os.fsdecode(self._base[:-1] or b"/")
        for path in {root, os.path.realpath(root)}:
            while path != "/" and ".." not in path.split("/"):
                path = os.path.dirname(path)
                status = os.stat(path)
                identities.add((status.st_dev, status.st_ino))
        return identities
