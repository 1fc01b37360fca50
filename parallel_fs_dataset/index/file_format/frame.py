"""The frame of an index file: a preamble, a JSON header, sections, and a trailer.

The preamble and the trailer are the same in every version, so that any release can tell a newer
file from a damaged one, and both from a file that was never an index.
"""

import json
import os
import stat
import struct
import sys
import zlib
from typing import Any, BinaryIO, Callable, Dict, Iterator, Mapping, Optional, Tuple, TypeVar, Union

from ...backends import Root
from ...backends.remote_file import Options, RemoteFile, locate
from ...errors import IndexFormatError, Message
from ...packed import encode_path
from ...pool.calls import call_with_deadline
from ...pool.file_calls import call_on_file
from ...system import kernel
from ...system.shared_memory import Bytes
from ..table import Layout

VERSION = 2  # the newest. It is written only for an index with members of archives
MAGIC = b"\x89PFSIDX\n"
PREAMBLE = struct.Struct("<8sIIQ")  # magic, version, size of the header, size of the file
TRAILER = struct.Struct("<I8s")  # CRC-32 of all that comes before it, magic

_LONGEST_HEADER = 1 << 22
_CHUNK = 1 << 23

T = TypeVar("T")
Beat = Callable[[], None]  # called after each step, for a watchdog


class CorruptIndexError(Exception):
    """What is wrong with a file, for ``loading`` to put into an IndexFormatError."""


class NewerFormatError(IndexFormatError):
    """The file is whole, and a later release wrote it."""


def file_at(path: Root, options: Options = None, given_for: str = "") -> Union[str, RemoteFile]:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"an index file's path must be a string, not {type(path).__name__}")
    if sys.byteorder != "little":
        raise NotImplementedError("index files need a little-endian machine")
    text = os.fsdecode(encode_path(os.path.expanduser(os.fsdecode(path))))
    return locate(text, options, given_for)


def watching(
    file: Union[str, RemoteFile], timeout: Optional[float], action: Callable[[Beat], T]
) -> T:
    """Call the action, and raise if the file's storage stops answering."""
    call = call_on_file if isinstance(file, str) else call_with_deadline
    return call(action, str(file), timeout)


def open_for_reading(path: str) -> BinaryIO:
    """Open without blocking, in case the path is a named pipe with no writer."""
    return open(
        path, "rb", 0, opener=lambda name, flags: kernel.opener(name, flags | os.O_NONBLOCK)
    )


def starts_with_magic(start: bytes) -> bool:
    return MAGIC.startswith(start[: len(MAGIC)])


def has_magic(descriptor: int) -> bool:
    """Tell whether the file has the magic at either end, as even a damaged index does."""
    status = kernel.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        return False
    ending = os.pread(descriptor, len(MAGIC), max(0, status.st_size - len(MAGIC)))
    return ending == MAGIC or starts_with_magic(os.pread(descriptor, len(MAGIC), 0))


def whole_size(descriptor: int) -> int:
    """Return the file's size. Raise if its preamble states another."""
    size = kernel.fstat(descriptor).st_size
    preamble = os.pread(descriptor, PREAMBLE.size, 0)
    if size < PREAMBLE.size + TRAILER.size or len(preamble) < PREAMBLE.size:
        raise CorruptIndexError(f"it has only {size} bytes")
    stated = PREAMBLE.unpack(preamble)[3]
    if stated != size:
        raise CorruptIndexError(f"it has {size:,} bytes, and should have {stated:,}")
    return size


def chunks(data: Bytes) -> Iterator[memoryview]:
    view = memoryview(data)
    return (view[start : start + _CHUNK] for start in range(0, len(view), _CHUNK))


def write(
    file: BinaryIO, header: Mapping[str, Any], sections: Mapping[str, Bytes], beat: Beat
) -> None:
    """Write a whole file in one pass, copying no section."""
    layout, end = {}, 0
    for name, data in sections.items():
        layout[name] = (end, len(data))
        end += len(data) + -len(data) % 8
    text = json.dumps({**header, "sections": layout}).encode("ascii")
    text += b" " * (-len(text) % 8)
    if len(text) > _LONGEST_HEADER:
        raise ValueError(
            Message("cannot save an index whose column names take over 4 MiB", "drop some")
        )
    version = VERSION if "archives" in sections else 1
    size = PREAMBLE.size + len(text) + end + TRAILER.size
    checksum = 0
    for data in (PREAMBLE.pack(MAGIC, version, len(text), size), text, *sections.values()):
        for chunk in (*chunks(data), memoryview(bytes(-len(data) % 8))):
            checksum = zlib.crc32(chunk, checksum)
            file.write(chunk)
            beat()
    file.write(TRAILER.pack(checksum, MAGIC))


def read(content: memoryview, path: str, beat: Beat) -> Tuple[Dict[str, Any], Layout]:
    """Check the frame. Return the header, and where in the file each section lies."""
    end = len(content) - TRAILER.size
    magic, version, header_size, _ = PREAMBLE.unpack_from(content)
    checksum = 0
    for chunk in chunks(content[:end]):
        checksum = zlib.crc32(chunk, checksum)
        beat()
    newer = f"format version {version}, newer than this release's {VERSION}"
    if magic != MAGIC or TRAILER.unpack_from(content, end) != (checksum, MAGIC):
        raise CorruptIndexError(
            "its checksum is wrong" + f", and it claims {newer}" * (version > VERSION)
        )
    if version > VERSION:
        raise NewerFormatError(Message(f"{path!r} has {newer}", "upgrade parallel_fs_dataset"))
    start = PREAMBLE.size + header_size
    if version < 1 or header_size > _LONGEST_HEADER or start > end or start % 8:
        raise CorruptIndexError("its preamble is impossible")
    try:
        header = json.loads(bytes(content[PREAMBLE.size : start]).decode(), parse_int=_integer)
    except (ValueError, RecursionError):
        raise CorruptIndexError("its header is not JSON") from None
    if not isinstance(header, dict) or not isinstance(header.get("sections"), dict):
        raise CorruptIndexError("its header lists no sections")
    return header, _layout(header["sections"], start, end)


def _integer(digits: str) -> int:
    if len(digits) > 20:  # converting takes quadratic time
        raise ValueError(digits)
    return int(digits)


def _layout(sections: Dict[str, Any], start: int, end: int) -> Layout:
    layout = {}
    for name, place in sections.items():
        if not isinstance(place, list) or list(map(type, place)) != [int, int]:
            raise CorruptIndexError("a section has no place")
        layout[name] = (start + place[0], place[1])
    # Sections that overlap would let a small file unpack into a great deal of memory.
    for offset, size in sorted(layout.values()):
        if offset < start or offset % 8 or not 0 <= size <= end - offset:
            raise CorruptIndexError("a section is out of place")
        start = offset + size
    return layout
