"""Recognise by their first bytes the files that people find in place of the one they wanted."""

import re
from typing import Mapping, Optional, Tuple

from ..errors import Message

HEAD_SIZE = 64
COMPRESSED = rb"\x1f\x8b\x08|BZh[1-9]1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18"

_KINDS = {
    rb"version https://git-lfs\.": ("a Git LFS pointer", "fetch the file with git lfs pull"),
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|\?xml)[ >]": (
        "a web page",
        "download the file again, and check whether that needs a login",
    ),
    COMPRESSED: ("compressed", "decompress it"),
    rb"PK\x03\x04": ("a zip", "unpack it"),
    rb"Rar!\x1a\x07|7z\xbc\xaf\x27\x1c": ("a RAR or 7z archive", "unpack it"),
}


def recognise(head: bytes, kinds: Mapping[bytes, Tuple[str, str]] = _KINDS) -> Optional[Message]:
    """Return what the file is, as the cause, and what to do about it."""
    return next((Message(*kinds[magic]) for magic in kinds if re.match(magic, head)), None)
