"""Which files are archives, and the work that a walker gets for each.

A file's name decides whether it is opened, since ``.pt`` and ``.npz`` files are zips too.
Every listing imports this module, so it imports none of the formats.
"""

import codecs
import re
from typing import List, NamedTuple, Optional

from ...packed import FILE
from ..reader import Range

_ENDING = rb"(?i)\.(?:zip|tar(?:\.(?:gz|bz2|xz|lzma|zstd?|lz4|lz|sz|z))?|tgz|tbz2?|txz|tzst)\0"
_STEMS = (b".zip\0", b".tar", b".tgz\0", b".tbz", b".txz\0", b".tzst\0")


class Hints(NamedTuple):
    """What a name, a URL or the storage options say of an archive."""

    is_zip: bool = False  # a zip can start with anything, such as a program that unpacks it
    compression: str = ""
    encoding: Optional[str] = None  # of the names in a zip that does not mark them as UTF-8
    is_archive: bool = True  # False for a root that may be any kind of file


class ArchiveTask(NamedTuple):
    """The part of a ``Work`` whose directory is an archive. It means the same on every rank."""

    inside: Optional[Range] = None  # where it is, if it is in another archive
    depth: int = 0  # how many archives are around it
    share: float = 1.0  # of the allowances in ``limits``
    folder: bytes = b""  # the one to list, where a URL names one
    hints: Optional[Hints] = None  # where a URL gives them


def archives_among(names: bytes, kinds: bytes) -> List[int]:
    """Return the positions of the files that are named as archives are."""
    positions: List[int] = []
    if not any(map(names.lower().__contains__, _STEMS)):  # far quicker than the pattern
        return positions
    position = counted = 0
    for ending in re.finditer(_ENDING, names):
        position += names.count(0, counted, ending.start())
        counted = ending.start()
        if kinds[position] == FILE:
            positions.append(position)
    return positions


def has_archive_name(path: bytes) -> bool:
    return bool(re.search(_ENDING, path + b"\0"))


def checked_encoding(encoding: object) -> Optional[str]:
    """Check the storage option ``metadata_encoding``, and return the codec's own name."""
    if encoding is None:
        return None
    try:
        b"a".decode(str(encoding), "ignore")  # refuses codecs that are not for text
    except LookupError:
        raise ValueError(
            f"metadata_encoding is {encoding!r}, which is no text encoding;"
            " name one such as gbk, cp932 or cp866"
        ) from None
    return codecs.lookup(str(encoding)).name
