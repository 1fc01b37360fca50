"""One page of a bucket's keys, in the same form from every cloud."""

import errno
import re
from typing import Any, Iterable, List, Mapping, NamedTuple, Optional, Sequence

from ...errors import Message
from ...packed import numbers_in, pack, pack_numbers
from ..remote.base import to_text
from ..remote.entries import nanoseconds

CHECK_PROTOCOL = "check that the endpoint speaks S3, GCS or Azure, as the URL says"
_HADOOP_MARKER = b"_$folder$"
# From U+E000 up, the order of UTF-16 differs from that of UTF-8, and some servers sort by it.
_HIGH_CHARACTER = re.compile(rb"[\xee-\xff].*", re.S)


class SeekRefused(Exception):
    """The server does not accept a key to start after."""


def without_high_characters(key: bytes) -> bytes:
    """Cut a key short to a bound that compares alike with any key, in UTF-8 and in UTF-16."""
    return _HIGH_CHARACTER.sub(b"", key)


def in_order(keys: List[bytes]) -> bool:
    """Tell whether keys are sorted, leaving aside where UTF-8 and UTF-16 disagree."""
    if keys != sorted(keys):
        keys = [_HIGH_CHARACTER.sub(b"\xee", key) for key in keys]
        return keys == sorted(keys)
    return True


class Page(NamedTuple):
    keys: List[bytes]
    sizes: bytes  # packed, as are the times
    mtimes: bytes
    folders: List[bytes]  # common prefixes, each with its slash
    token: Optional[str]  # None on the last page
    markers: Mapping[bytes, bytes] = {}  # keys that are no files, and the folders they stand for
    sorts_by_folder: bool = False  # the server walks a tree, so "a/" comes before "a-b/"
    seeks_flat: bool = True  # False if seeking can lose keys unless there is a delimiter

    @property
    def first(self) -> bytes:
        return min([*self.keys[:1], *self.folders[:1]], default=b"\0")  # no key holds a NUL

    @property
    def last(self) -> bytes:
        return max([b"", *self.keys[-1:], *self.folders[-1:]])

    @property
    def is_sorted(self) -> bool:
        """Tell whether the server keeps to byte order, as far as this page can show."""
        return not self.sorts_by_folder and in_order(self.keys) and in_order(self.folders)


def bad_listing(what: str) -> OSError:
    return OSError(errno.EPROTO, Message(f"the server sent {what}", CHECK_PROTOCOL))


def pack_times(texts: Sequence[Any]) -> bytes:
    """Parse each distinct time once. Return nothing if one is missing."""
    times = {t: nanoseconds(to_text(t) if isinstance(t, bytes) else t) for t in set(texts)}
    known = {text: time for text, time in times.items() if time is not None}
    return pack_numbers(map(known.__getitem__, texts)) if len(known) == len(times) else b""


def _below(prefix: bytes, names: List[bytes]) -> List[bytes]:
    if 0 in b"".join(names):
        name = to_text(next(name for name in names if 0 in name))
        cause = f"the key {name!r} holds a NUL, as no path may"
        raise OSError(errno.EILSEQ, Message(cause, "rename it"))
    if names and not (min(names).startswith(prefix) and max(names).startswith(prefix)):
        raise bad_listing("keys from outside the prefix")
    return [name[len(prefix) :] for name in names]


def _hadoop_markers(page: Page) -> Iterable[bytes]:
    if not page.sizes or _HADOOP_MARKER + b"\0" not in pack(page.keys):
        return []
    sized = zip(page.keys, numbers_in(page.sizes))
    return [key for key, size in sized if key.endswith(_HADOOP_MARKER) and not size]


def relative_to(prefix: bytes, page: Page) -> Page:
    """Take the prefix off each name, and find the folder markers that Hadoop writes."""
    marked = {key[len(prefix) :]: key[len(prefix) :] for key in page.markers}
    page = page._replace(keys=_below(prefix, page.keys), folders=_below(prefix, page.folders))
    marked.update((key, key[: -len(_HADOOP_MARKER)]) for key in _hadoop_markers(page))
    markers = {
        key: name + b"/" if name and not name.endswith(b"/") else name
        for key, name in marked.items()
    }
    return page._replace(markers=markers)
