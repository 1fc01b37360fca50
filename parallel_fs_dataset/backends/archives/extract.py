"""Get a member's contents out of the bytes that were fetched for it.

The file's version shows most changes. What is checked here, a tar member's header or a zip member's
CRC, also shows a change that kept the size and the mtime, so no other member's bytes are given.
"""

import io
import struct
import zlib
from typing import BinaryIO, Callable, Optional, Tuple, cast

from ...scanner.portable_tar import BLOCK, CHECKED_BYTES
from ..remote.ranged_file import FIRST_BLOCK, ranged_file
from .compression import codec
from .members import ZIP, Archive, Member, not_as_indexed, unsupported

LOCAL_HEADER = struct.Struct("<4s4xH16x2H")  # magic, method, sizes of the name and extra field
LOCAL_MAGIC = b"PK\3\4"

_STORED, _DEFLATED, _BZIP2, _LZMA, _ZSTD, _XZ = 0, 8, 12, 14, 93, 95
_CODECS = {_BZIP2: "bz2", _LZMA: "xz", _ZSTD: "zstd", _XZ: "xz"}
_OTHER_METHODS = {1: "Shrink", 6: "Implode", 9: "Deflate64", 98: "PPMd"}

ReadRange = Callable[[int, int], bytes]  # from an offset and a length, in the archive's file


def check_method(method: int) -> None:
    if method in _CODECS:
        codec(_CODECS[method])
    elif method not in (_STORED, _DEFLATED):
        name = _OTHER_METHODS.get(method, f"method {method}")
        raise unsupported(
            f"it is compressed with {name}, which Python cannot read",
            "unpack the archive with unzip or 7z, and list the folder or zip it again",
        )


def extent(member: Member) -> Tuple[int, int]:
    """Return the offset and the length of the bytes that ``contents`` needs."""
    if member.length:
        return member.offset, member.length
    return member.offset - BLOCK, member.size + BLOCK


def contents(archive: Archive, data: bytes, at: int, member: Member) -> bytes:
    """``at`` is where the member's extent starts in ``data``."""
    if archive.format == ZIP:
        return zip_contents(data, at, member)
    if member.length:
        return _sparse_contents(data[at : at + member.length], member)
    if zlib.crc32(data[at : at + CHECKED_BYTES]) != member.check:
        raise not_as_indexed()
    return data[at + BLOCK : at + BLOCK + member.size]


def _sparse_contents(entry: bytes, member: Member) -> bytes:
    import tarfile

    blocks = range(0, len(entry), BLOCK)
    if not any(zlib.crc32(entry[at : at + CHECKED_BYTES]) == member.check for at in blocks):
        raise not_as_indexed()
    try:
        with tarfile.open(fileobj=io.BytesIO(entry), mode="r:") as tar:
            data = cast(BinaryIO, tar.extractfile(cast(tarfile.TarInfo, tar.next())))
            whole = data.read(member.size)
    except Exception as error:  # tarfile trusts the map of holes, and fails in many ways
        raise not_as_indexed() from error
    if len(whole) != member.size:
        raise not_as_indexed()
    return whole


def _local_header(data: bytes, at: int) -> Tuple[int, int]:
    """Return a zip member's method, and the size of its header."""
    if len(data) - at < LOCAL_HEADER.size or not data.startswith(LOCAL_MAGIC, at):
        raise not_as_indexed()
    _, method, name_size, extra_size = LOCAL_HEADER.unpack_from(data, at)
    return method, LOCAL_HEADER.size + name_size + extra_size


def zip_contents(data: bytes, at: int, member: Member) -> bytes:
    method, header_size = _local_header(data, at)
    start = at + header_size
    if method == _STORED or not member.size:
        whole = data[start : start + member.size]
    else:
        check_method(method)
        try:
            whole = _inflated(method, memoryview(data)[start : at + member.length], member.size)
        except MemoryError:
            raise
        except Exception as error:  # each codec has exceptions of its own
            raise not_as_indexed() from error
    if len(whole) != member.size or zlib.crc32(whole) != member.check:
        raise not_as_indexed()
    return whole


def _inflated(method: int, stored: memoryview, size: int) -> bytes:
    """Stop at the size that the directory gave, whatever the stream would go on to produce."""
    if method == _DEFLATED:
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(stored, size)
    if method == _LZMA:
        import lzma

        # Four bytes of version and length precede the five of an .lzma file, which has a size next.
        as_file = bytes(stored[4:9]) + b"\xff" * 8 + stored[9:]
        return lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(as_file, size)
    return bytes(codec(_CODECS[method])(io.BytesIO(stored), mode="rb").read(size))


def start_if_stored(archive: Archive, member: Member, read: ReadRange) -> Optional[int]:
    """Return the offset of a member's contents, or None if they are compressed or sparse."""
    if archive.format != ZIP:
        return None if member.length else member.offset
    method, header_size = _local_header(read(member.offset, LOCAL_HEADER.size), 0)
    if method == _STORED and header_size + member.size > member.length:
        raise not_as_indexed()
    return member.offset + header_size if method == _STORED else None


def open_member(archive: Archive, member: Member, read: ReadRange, name: str) -> BinaryIO:
    """A large member that is stored as it is gets read on demand. Any other is read at once."""
    start = start_if_stored(archive, member, read) if member.size > FIRST_BLOCK else None
    if start is None:
        whole = contents(archive, read(*extent(member)), 0, member)
        return ranged_file(name, member.size, lambda at, length: b"", whole)
    if archive.format != ZIP:
        contents(archive, read(start - BLOCK, BLOCK), 0, member._replace(size=0))
    first = start
    return ranged_file(name, member.size, lambda at, length: read(first + at, length))
