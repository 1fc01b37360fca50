"""Local and mounted file systems."""

from __future__ import generator_stop

import errno
import math
import os
import re
from typing import (
    Any,
    BinaryIO,
    Dict,
    Hashable,
    Iterator,
    List,
    Optional,
    Sequence,
    Set,
    Tuple,
    Union,
)

from ... import scanner
from ...errors import Message
from ...packed import BROKEN_LINK, FAILED, FILE, UNKNOWN, encode_path, numbers_in, unpack
from ...system.clock import now
from ..base import DirectoryStatus, Entries, FastWalkResult, Part, ScanRequest, Storage
from . import ext4_split
from .stamps import Volume, probe_of, volume_of

_PATH_MAX = 4096
_NAME_MAX = 255
_RUN_ENTRIES = 1 << 16
_ONE_READ = 1 << 30  # Linux cuts a read short near 2 GiB
_FOR_READING = os.O_RDONLY | os.O_DIRECTORY
# O_PATH asks the server nothing.
_FOR_LOOKUPS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


def absolute(path: str) -> str:
    """Like ``os.path.abspath``, but keep a ``..`` that may follow a link, which changes it."""
    path = os.path.expanduser(path)
    components = [component for component in path.split("/") if component not in ("", ".")]
    try:
        start = "/" if path.startswith("/") else os.getcwd()
    except FileNotFoundError:
        cause = Message(
            "the current folder has been removed", "change to another, or give an absolute path"
        )
        raise FileNotFoundError(errno.ENOENT, cause, path) from None
    while components[:1] == [".."]:
        start, components = os.path.dirname(start), components[1:]
    return os.path.join(start, *components)


class PosixStorage(Storage):
    parts_travel = False  # each node may have its own copy, on a disk with its own cookies

    def __init__(self, root: str) -> None:
        self.root = os.fsdecode(encode_path(absolute(root)))
        self._base = os.fsencode(self.prefix)
        self._volumes: Dict[int, Optional[Volume]] = {}  # by device
        self._latest_volume: Optional[Volume] = None  # a sweep stops where it leaves this one

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        heartbeat = request.heartbeat
        descriptor = os.open(self._base + directory, _FOR_READING)
        try:
            heartbeat.beat()
            if part is not None:
                yield self._run(directory, *ext4_split.read_range(descriptor, part, heartbeat))
                return
            for page, (names, kinds, cookie) in enumerate(
                scanner.pages(descriptor, heartbeat, _RUN_ENTRIES)
            ):
                ranges = page == 0 and ext4_split.ranges(descriptor, len(kinds), cookie, request)
                if ranges:
                    yield from map(Part, ranges)
                    return
                yield self._run(directory, names, kinds)
        finally:
            os.close(descriptor)

    def _run(self, directory: bytes, names: bytes, kinds: bytes) -> Entries:
        room = _PATH_MAX - len(self._base) - len(directory)
        if room <= _NAME_MAX:
            # Such a file could be listed and never opened. Inspecting it reports that.
            kinds = bytes(
                UNKNOWN if kind == FILE and len(name) >= room else kind
                for name, kind in zip(unpack(names), kinds)
            )
        return Entries(directory, names, kinds)

    def stat_entries(
        self, run: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        path = self._base + run.directory
        descriptor = os.open(path, _FOR_LOOKUPS)
        try:
            kinds, sizes, mtimes, codes = scanner.stat_entries(
                descriptor,
                run.names,
                run.kinds,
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
        return Entries(run.directory, run.names, kinds, sizes, mtimes), errors

    def fast_walk(
        self, pending: bytes, seconds: float, request: ScanRequest
    ) -> Optional[FastWalkResult]:
        if scanner.fast_walk is None:
            return None
        huge = ext4_split.SPLIT_FROM if request.walkers > 1 else 0
        memory = request.heartbeat.memory
        arguments = [self._base, pending, request.rules, seconds, huge, memory]
        if request.earlier is not None:
            volume = self._latest_volume
            if volume is None:
                return None
            horizon = now() - volume.margin
            arguments.append(
                (volume.device, volume.salt, volume.fewest_links, horizon, *request.earlier)
            )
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
        return probe_of(status, volume)

    def identities_above_root(self) -> Set[Hashable]:
        identities: Set[Hashable] = set()
        for path in {self.root, os.path.realpath(self.root)}:
            while path != "/" and ".." not in path.split("/"):
                path = os.path.dirname(path)
                status = os.stat(path)
                identities.add((status.st_dev, status.st_ino))
        return identities

    def read(self, paths: Sequence[bytes]) -> List[bytes]:
        return [self.read_within(path, math.inf) or b"" for path in paths]

    def read_within(self, path: bytes, limit: float) -> Optional[bytes]:
        # Four system calls, where a file object makes seven. On a mount most are round trips.
        try:
            descriptor = os.open(self._base + path, os.O_RDONLY)
            try:
                size = os.fstat(descriptor).st_size
                if size > limit:
                    return None
                # Asking for one byte more shows whether the size was true.
                contents = os.read(descriptor, size + 1) if size < _ONE_READ else b""
                if len(contents) != size:
                    with open(descriptor, "rb", buffering=0, closefd=False) as file:
                        contents += file.readall()
                return contents
            finally:
                os.close(descriptor)
        except OSError as error:
            raise OSError(error.errno or errno.EIO, error.strerror, self.path(path)) from None

    def open(self, path: bytes) -> BinaryIO:
        return open(self.path(path), "rb")
