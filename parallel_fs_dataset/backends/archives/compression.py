"""A compressed tar as a stream, which can only be read forwards. fsspec supplies the codecs."""

import re
from typing import Any, Optional

from ...system.extras import EXTRAS, how_to_install
from ..remote.ranged_file import ranged_file
from .members import TAR, damaged, unsupported
from .source import Source

_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9]",
    "xz": rb"\xfd7zXZ\0|\x5d\0\0",  # the second is the older .lzma
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd starts with a skippable frame
    "lz4": rb"\x04\x22\x4d\x18",
    "snappy": rb"\xff\x06\0\0sNaPpY",
    "compress": rb"\x1f\x9d",
    "lzip": rb"LZIP",
}
_LOCAL_CHUNK, _REMOTE_CHUNK = 1 << 18, 1 << 22
_PIECE = 1 << 20


def compression_of(head: bytes) -> str:
    return next((name for name, magic in _MAGIC.items() if re.match(magic, head)), "")


def codec(name: str) -> Any:
    """Return the function that opens a file with this compression."""
    from fsspec.compression import compr

    if name in compr:
        return compr[name]
    cause = f"it is compressed with {name}, and no library for that is installed"
    if name in EXTRAS:
        raise unsupported(cause, how_to_install(name, "or decompress it"))
    raise unsupported(cause, "decompress it")


class Decompressed:
    """Reads like a Source, but a read may not start before the previous one did."""

    descriptor = -1
    start = 0

    def __init__(self, source: Source, compression: str) -> None:
        self.source = source
        self._compression = compression
        self._storage_error: Optional[Exception] = None
        chunk = _LOCAL_CHUNK if source.descriptor >= 0 else _REMOTE_CHUNK
        stored = ranged_file("", source.end - source.start, self._read_stored, largest=chunk)
        self._stream = codec(compression)(stored, mode="rb")
        self._held = b""
        self.position = 0  # of the bytes held: the earliest that can still be read

    @property
    def reached(self) -> int:
        """How many bytes have been decompressed."""
        return self.position + len(self._held)

    def _read_stored(self, position: int, length: int) -> bytes:
        try:
            return self.source.read(self.source.start + position, length)
        except Exception as error:
            self._storage_error = error
            raise

    def _next(self, length: int) -> bytes:
        try:
            data: bytes = self._stream.read(min(length, _PIECE))
        except Exception as error:  # each codec has exceptions of its own
            if self._storage_error is not None:
                raise self._storage_error from None
            raise damaged(TAR, f"{self._compression}: {error or type(error).__name__}") from None
        self.source.progress()
        return data

    def read(self, position: int, length: int) -> bytes:
        """Return these bytes, or as many of them as the stream has."""
        assert position >= self.position
        while self.reached < position:
            self.position, self._held = self.reached, self._next(position - self.reached)
            if not self._held:
                return b""
        pieces = [self._held[position - self.position :]]
        missing = length - len(pieces[0])
        while missing > 0:
            pieces.append(self._next(missing))
            missing = missing - len(pieces[-1]) if pieces[-1] else 0
        self.position, self._held = position, b"".join(pieces)
        return self._held[:length]
