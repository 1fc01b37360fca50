"""Warn if the indexes of a dict source, which pair by position, look wrongly paired.

Two sorted listings can hold the right files in different orders: ``c10_0000`` sorts before
``c1_0000``, but ``c1`` before ``c10``. So names are compared without the parts that all names of
their own index share, such as ``_0000``. Only a warning rests on this guess.
"""

from __future__ import generator_stop

import hashlib
import itertools
import re
from typing import Any, Iterator, List

import numpy as np

from ..index import IndexView
from ..index.align import key_chunks, number_keys
from ..index.group import Items, key_arguments
from ..packed import unpack
from ..system.user_warnings import warn

_SAMPLED = 256
_TOKEN = re.compile(rb"[0-9]+|[A-Za-z\x80-\xff]+|.", re.DOTALL)


def warn_unless_lined_up(name: Any, items: Items, other_name: Any, other: Items) -> None:
    if len(items) < 2 or _have_same_keys(items, other) or _share_files(items, other):
        return
    ours, theirs = number_keys([_varying_parts(items), _varying_parts(other)], [len(items)] * 2)
    differing = np.flatnonzero(ours != theirs)
    # Names with nothing in common say nothing, unless only sorting has put them side by side.
    if len(differing) and (np.isin(ours, theirs).any() or all(map(_is_listing, [items, other]))):
        left, right = (
            next(key_arguments(each.subset(differing[:1])))[0] for each in (items, other)
        )
        warn(
            f"the names of {name!r} and {other_name!r} do not line up at {len(differing):,} of"
            f" {len(items):,} positions, first {left!r} with {right!r}; a dict source pairs by"
            " position, so pair them with align, and its key= if the names differ"
        )


def _have_same_keys(*sides: Items) -> bool:
    digests = set()
    for items in sides:
        digest = hashlib.sha256()
        for chunk in key_chunks(items, None):
            digest.update(chunk)
        digests.add(digest.digest())
    return len(digests) == 1


def _share_files(items: Items, other: Items) -> bool:
    """An index beside a rearrangement of itself, as for contrastive pairs, is meant to differ."""
    if not (isinstance(items, IndexView) and isinstance(other, IndexView)):
        return False
    return items.table is other.table and bool(np.isin(items.row_array(), other.row_array()).any())


def _is_listing(items: Items) -> bool:
    return (
        isinstance(items, IndexView) and isinstance(items.rows, range) and items.stats.seconds > 0
    )


def _varying_parts(items: Items) -> Iterator[bytes]:
    """Yield the keys, packed, without their common start and end, and their names' common start."""
    sampled = items.subset(slice(None, None, -(-len(items) // _SAMPLED)))
    keys = [_TOKEN.findall(key) for key in unpack(b"".join(key_chunks(sampled, None)))]
    end = _common_start([key[::-1] for key in keys])[::-1]
    keys = [key[: len(key) - len(end)] for key in keys]
    start = _common_start(keys)
    names = [list(itertools.takewhile(b"/".__ne__, key[len(start) :][::-1]))[::-1] for key in keys]
    name_start = b"".join(_common_start(names))
    for chunk in key_chunks(items, None):
        chunk = chunk.replace(b"".join(end) + b"\0", b"\0")
        chunk = (b"\0" + chunk).replace(b"\0" + b"".join(start), b"\0")[1:]
        yield (
            re.sub(b"/%s(?=[^/\0]*\0)" % re.escape(name_start), b"/", chunk)
            if name_start
            else chunk
        )


def _common_start(keys: List[List[bytes]]) -> List[bytes]:
    pairs = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(min(keys), max(keys)))
    return [token for token, _ in pairs]
