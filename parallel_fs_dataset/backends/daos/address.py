"""``daos://POOL/CONT/PATH``, read as DAOS reads it: ``%``, ``?``, ``#`` and ``:`` are literal."""

import os
import re
from typing import NamedTuple

from ...packed import encode_path

_FORM = "the form is daos://POOL/CONT/PATH, where PATH is optional"
_NAME = re.compile(r"[A-Za-z0-9._:-]{1,127}")  # a label; a UUID fits too


class Address(NamedTuple):
    pool: str
    container: str
    directory: bytes  # within the container: empty, or ending in a slash

    def url(self, path: bytes) -> str:
        """Return the URL of a path within the container."""
        return f"daos://{self.pool}/{self.container}/{os.fsdecode(path)}".rstrip("/")

    def resolve(self, path: bytes) -> bytes:
        """Return the path within the container. One that starts with a slash is that already."""
        return path.lstrip(b"/") if path.startswith(b"/") else self.directory + path


def address_of(pool: str, container: str, path: str) -> Address:
    shown = f"daos://{pool}/{container}/{path.lstrip('/')}".rstrip("/")
    for what, name in (("pool", pool), ("container", container)):
        if not _NAME.fullmatch(name):
            raise ValueError(
                f"{shown!r}: {name!r} names no {what}; give its UUID, or its label of up to"
                " 127 letters, digits and ._:-"
            )
    components = [name for name in encode_path(path).split(b"/") if name not in (b"", b".")]
    if b".." in components or "\0" in path:
        raise ValueError(f"{shown!r}: the path holds '..' or a NUL; give it from the top down")
    return Address(pool, container, b"".join(name + b"/" for name in components))


def parse_url(url: str) -> Address:
    match = re.fullmatch(r"(?is)daos://([^/]+)/([^/]+)(/.*)?", url)
    if not match:
        raise ValueError(f"{url!r} is not a DAOS URL; {_FORM}")
    return address_of(match.group(1), match.group(2), match.group(3) or "")
