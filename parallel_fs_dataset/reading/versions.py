"""Tags: a file's version as one 64-bit number, which a copy in the local cache must match."""

import math
import struct
import zlib
from typing import BinaryIO, List, Optional, Sequence

from ..backends.reader import (
    Outcome,
    Progress,
    Reader,
    Reads,
    Request,
    Version,
    no_progress,
    path_of,
)
from .attempts import start_reads
from .pending import Finished, Pending, timed_out

UNKNOWN = 0

_MASK = (1 << 64) - 1
_SPREAD = 0x9E3779B97F4A7C15  # odd, so that no two sizes give one product
_PACKED = struct.Struct("2q")


def tags_of(sizes: Sequence[int], mtimes: Sequence[int]) -> List[int]:
    return [((size + 1) * _SPREAD + mtime) & _MASK for size, mtime in zip(sizes, mtimes)]


def tag_of(version: Version) -> int:
    return tags_of([version.size], [version.mtime + zlib.crc32(version.etag.encode())])[0]


class _VersionReader(Reader):
    """Gives each file's tag as its contents, so that asking has a read's deadline and retries."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.concurrency = reader.concurrency

    def open(self, path: bytes) -> BinaryIO:
        raise NotImplementedError

    def start(self, requests: Sequence[Request], limit: float) -> Optional[Reads]:
        return self._reader.start_versions(list(map(path_of, requests)))

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        version = self._reader.version(path_of(request))
        if version is None:
            return b""
        return _PACKED.pack(version.size, version.mtime + zlib.crc32(version.etag.encode()))

    def is_transient(self, error: Exception) -> bool:
        return self._reader.is_transient(error)


def ask_tags(
    reader: Reader, paths: List[bytes], tags: List[int], timeout: float
) -> Optional[Pending]:
    """Fill in the unknown tags that the storage can give. Return the outcomes if it stalls.

    Any other error is left for the read itself to meet.
    """
    slots = [at for at, tag in enumerate(tags) if tag == UNKNOWN]
    asking = start_reads(_VersionReader(reader), [paths[at] for at in slots], math.inf, timeout)
    outcomes: List[Outcome] = [None] * len(paths)
    for at, answer in zip(slots, asking.outcomes()):
        if isinstance(answer, bytes) and answer:
            tags[at] = tag_of(Version(*_PACKED.unpack(answer)))
        elif timed_out(answer):
            outcomes[at] = answer
    return Finished(outcomes) if any(outcomes) else None
