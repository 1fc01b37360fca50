"""Packed names: the form in which names travel, so that no Python object is kept per file.

Packed names are one ``bytes`` in which each name is followed by a NUL. Kinds are one byte a name.
Sizes and mtimes are one native int64 a name, or empty where they are not known.

A path is relative to the root. A directory's path ends in ``/``, and the root's is empty, so a
file's path is always its directory's path plus its name.
"""

from array import array
from typing import Iterable, List, NamedTuple

from ..system.shared_memory import Bytes

# The scanner's C header has the same values.
FILE = ord("f")
DIRECTORY = ord("d")
LINK = ord("l")
UNKNOWN = ord("?")  # the storage did not say
OTHER = ord("o")  # FIFO, socket, device
HARD_LINK = ord("L")  # in a tar
# Found by a stat:
LINKED_DIRECTORY = ord("D")
BROKEN_LINK = ord("b")
FAILED = ord("x")
GONE = ord("g")  # deleted since the directory was read
# Set by filters:
HIDDEN = ord("h")
REJECTED = ord("r")  # a file that is not wanted
PRUNED = ord("p")  # a directory that is not walked
ARCHIVE = ord("a")  # a file that is listed as a directory


class Files(NamedTuple):
    """Packed names with their columns."""

    names: Bytes
    sizes: Bytes = b""
    mtimes: Bytes = b""


class NameRules(NamedTuple):
    """The filters that need only a name, in the form that the scanner takes."""

    keep_hidden: bool
    suffixes: bytes  # packed, in lower case, each with its dot; empty accepts every name
    trust_suffixes: bool
    max_depth: int  # 0 for no limit


class Status(NamedTuple):
    """What the kernel knows of an open directory. Times are in nanoseconds."""

    device: int
    inode: int
    links: int
    atime: int
    mtime: int
    ctime: int
    has_birth_time: bool
    is_encrypted: bool


def pack(names: Iterable[bytes]) -> bytes:
    return b"\0".join([*names, b""])


def unpack(packed: Bytes) -> List[bytes]:
    return bytes(packed).split(b"\0")[:-1]


def pack_numbers(numbers: Iterable[int]) -> bytes:
    return array("q", numbers).tobytes()


def numbers_in(packed: Bytes) -> memoryview:
    return memoryview(packed).cast("q")
