"""What is known of an archive and of its members, whatever its format."""

import errno
import json
import zlib
from typing import Callable, Dict, List, NamedTuple, Tuple

from ...errors import Message, message_of, option, text
from ...packed import encode_path
from ...system.signatures import recognise
from ..reader import Version

TAR, ZIP = "tar", "zip"


class Members(NamedTuple):
    """An archive's entries in stored order, packed. An entry's number is its row."""

    paths: bytes  # as stored, so not yet tidy
    kinds: bytes
    sizes: bytes
    mtimes: bytes
    offsets: bytes  # these three are described by Member
    lengths: bytes
    checks: bytes
    target: Callable[[int], bytes]  # where the link in a row points
    unreadable: Dict[int, OSError]  # by row; raised only if the filters keep that member
    warnings: List[str]


class Member(NamedTuple):
    """Where one member is. Offsets count from the start of the file, or of a compressed tar."""

    offset: int  # tar: of the contents. Zip, or a sparse file in a tar: of the first header
    length: int  # of all that must be fetched from there; 0 where that is just the contents
    size: int
    check: int  # a CRC-32. Tar: of the start of the header. Zip: of the contents


class Archive(NamedTuple):
    """What an index keeps of one archive. For an archive in an archive, the file is the outer."""

    path: bytes  # of the file, relative to the root
    version: Version  # of the file
    start: int  # where in the file the archive is
    size: int
    format: str
    compression: str = ""  # of a whole tar, by fsspec's name for it
    unpacked_size: int = 0  # set only where the archive cannot be read at random: see unpacking
    root_check: int = 0  # of the root when it was listed. A copy elsewhere has another version
    # The rest lets a refresh take the archive from the previous listing.
    left_out: Tuple[int, ...] = (0, 0, 0, 0)  # hidden names, files, folders and links
    inner_archives: int = 0
    had_problems: bool = False  # warnings or errors, which every listing must report again

    def packed(self) -> bytes:
        fields = {**self._asdict(), "path": self.path.decode("utf-8", "surrogateescape")}
        return json.dumps(list(fields.values()), separators=(",", ":")).encode("ascii")

    @classmethod
    def unpacked(cls, packed: bytes) -> "Archive":
        """Undo ``packed``. Anything else raises a ValueError, a TypeError or a RecursionError."""
        path, version, *rest = json.loads(packed)
        archive = cls(str.encode(path, "utf-8", "surrogateescape"), Version(*version), *rest)
        hidden, files, folders, links = archive.left_out
        counts = [hidden, files, folders, links, archive.inner_archives, archive.root_check]
        counts += [archive.version.size, archive.start, archive.size, archive.unpacked_size]
        if not (
            all(type(count) is int and 0 <= count < 1 << 60 for count in counts)
            and type(archive.version.mtime) is int
            and abs(archive.version.mtime) < 1 << 63
            and type(archive.version.etag) is type(archive.compression) is str
            and archive.format in (TAR, ZIP)
            and 0 not in archive.path
        ):
            raise ValueError("not the record of an archive")
        return archive


def root_check(root: str) -> int:
    return zlib.crc32(encode_path(root))


def damaged(format: str, why: str) -> OSError:
    cause = f"not a whole {format} archive ({why})"
    return OSError(errno.EIO, Message(cause, "check it, or fetch it again"))


def starts_wrongly(format: str, why: str, head: bytes) -> OSError:
    """Quote the file's first bytes after ``why``, and say what it is instead, if they show that."""
    error, found = damaged(format, f"{why} {head[:16]!r}"), recognise(head)
    if found:
        cause = f"{message_of(error).cause}, but {found.cause}"
        return OSError(errno.EIO, Message(cause, found.advice))
    return error


def not_as_indexed() -> OSError:
    cause = "the archive is damaged, or has changed since it was indexed"
    advice = text("list it again, with {} if there is a cache", option("refresh", "all"))
    return OSError(errno.EIO, Message(cause, advice))


def unsupported(cause: str, advice: str = "unpack the archive, and list the folder") -> OSError:
    return OSError(errno.ENOTSUP, Message(cause, advice))
