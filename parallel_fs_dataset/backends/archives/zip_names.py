"""Decode a zip member's name, in the same way on every Python and under every locale.

A name is UTF-8 if its flag says so, or if Info-ZIP's extra field 0x7075 repeats it. Any other is in
a code page that the zip does not name, though macOS and Info-ZIP write UTF-8 without saying so.
"""

import contextlib
import re
import zlib
from typing import List, Optional

_IS_UTF8 = 0x800
_MADE_ON_DOS = 0
# In GBK, Big5 and Shift JIS, the second byte of a character can be a backslash.
_SEPARATING_BACKSLASH = re.compile(rb"(?<![\x80-\xff])\\")


class ZipNames:
    def __init__(self, encoding: Optional[str]) -> None:
        self._encoding = encoding
        self._first_guessed: Optional[bytes] = None
        self._guessed = 0

    def decode(self, name: bytes, flags: int, system: int, unicode_field: bytes) -> bytes:
        """Return the name in UTF-8, with slashes between its components."""
        known = self._known(name, flags, unicode_field)
        if known is not None:
            known = known.partition(b"\0")[0]
            return known.replace(b"\\", b"/") if system == _MADE_ON_DOS else known
        name = name.partition(b"\0")[0]
        if system == _MADE_ON_DOS:
            name = _SEPARATING_BACKSLASH.sub(b"/", name)
        # Each component is judged alone, so that a folder has one name for all its files.
        name = b"/".join(map(_utf8_or_cp437, name.split(b"/")))
        self._first_guessed = self._first_guessed or name
        self._guessed += 1
        return name

    def _known(self, name: bytes, flags: int, field: bytes) -> Optional[bytes]:
        if flags & _IS_UTF8:
            return name
        # The CRC shows whether a program that ignores the field has renamed the member since.
        if field[:5] == b"\1" + zlib.crc32(name).to_bytes(4, "little"):
            return field[5:] or name
        with contextlib.suppress(UnicodeError):
            return name.decode(self._encoding or "utf-8").encode("utf-8")
        return None

    def warnings(self) -> List[str]:
        if self._first_guessed is None:
            return []
        first = self._first_guessed.decode("utf-8")
        return [
            f"{self._guessed:,} name(s) are not in {self._encoding or 'UTF-8'}, and were read as"
            f" code page 437, first {first!r}; give their encoding as metadata_encoding in"
            " the storage options, such as gbk, cp932 or cp866"
        ]


def _utf8_or_cp437(component: bytes) -> bytes:
    """Code page 437 gives each byte a character of its own, so names stay distinct."""
    try:
        component.decode("utf-8")
    except UnicodeDecodeError:
        return component.decode("cp437").encode("utf-8")
    return component
