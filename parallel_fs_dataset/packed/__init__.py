"""Names and numbers packed into bytes, and all that is done to them without unpacking.

``scanner.forms`` describes the packed forms. Other packages take them from here.
"""

import os
from typing import Sequence

from .. import scanner
from ..scanner.forms import *  # noqa: F403
from ..scanner.forms import Files as Files

gather = scanner.gather
join_paths = scanner.paths
name_offsets = scanner.marks
screen_names = scanner.screen


def sort_files(files: Files, unique: bool = False) -> Files:
    return Files(*scanner.sort(files, unique))


def merge_files(pieces: Sequence[Files]) -> Files:
    return Files(*scanner.merge(pieces))


def take_files(files: Files, mask: bytes) -> Files:
    return Files(*scanner.take(files, mask))


def prefixed(prefix: bytes, packed: bytes) -> bytes:
    """Put the prefix before each packed name."""
    if not prefix or not packed:
        return packed
    return prefix + packed.replace(b"\0", b"\0" + prefix)[: -len(prefix)]


def directory_key(directory: bytes) -> bytes:
    """Return what sorts directories component by component, as the index does."""
    return directory.replace(b"/", b"\0")


def encode_path(text: str) -> bytes:
    """Encode as ``os.fsencode`` does, or as UTF-8 where an ASCII locale cannot."""
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogateescape")
