"""Read one huge ext4 directory in several ranges at once.

A position in a directory is a cookie. On ext4 it is a hash of the name, spread evenly over 63
bits, and entries come in cookie order. So the first page tells how large the directory is, and a
seek lands anywhere in it. Other file systems use counters, and are never split.

The ends of each range are cookies of real entries. If reading a range arrives exactly at its end,
it gave what a serial read would. If not, its entries are picked out of a serial read.
"""

import os
from typing import List, Tuple

from ... import scanner
from ...packed import pack
from ...system.heartbeat import Heartbeat
from ..lister import ScanRequest

SPLIT_FROM = 50_000  # entries
_MOST_IN_RANGE = 500_000  # bounds a walker's memory
_ENOUGH_TO_ESTIMATE = 200
_END = (1 << 63) - 1  # the cookie after the last entry

Range = Tuple[int, int]


def estimated_size(count: int, cookie: int) -> int:
    """Return 0 if the page is too short to tell, or its cookie is an offset or a 32-bit hash."""
    size = count * _END // cookie if count >= _ENOUGH_TO_ESTIMATE and cookie >> 32 > 0 else 0
    return size if size < 10**12 else 0


def ranges(descriptor: int, count: int, cookie: int, request: ScanRequest) -> List[Range]:
    """Cut up a directory whose first ``count`` entries ended at ``cookie``; or return nothing."""
    size = estimated_size(count, cookie)
    if size < SPLIT_FROM or request.walkers < 2:
        return []
    wanted = min(request.walkers, 4 * size // SPLIT_FROM)
    wanted *= -(-size // (wanted * _MOST_IN_RANGE))
    cuts = {0, _END}
    for step in range(1, wanted):
        os.lseek(descriptor, _END // wanted * step, os.SEEK_SET)
        cuts.add(scanner.read_entries(descriptor, 1, 0, request.heartbeat.memory)[2] or _END)
    ordered = sorted(cuts)
    return list(zip(ordered, ordered[1:]))


def read_range(descriptor: int, span: Range, heartbeat: Heartbeat) -> Tuple[bytes, bytes]:
    """Return the names and kinds of the entries whose cookies lie in the half-open span."""
    start, stop = span
    os.lseek(descriptor, start, os.SEEK_SET)
    names, kinds, reached = scanner.read_entries(descriptor, _END, stop, heartbeat.memory)
    if reached == stop:
        return names, kinds
    from ...scanner import portable

    os.lseek(descriptor, 0, os.SEEK_SET)
    kept, cookie = [], 0
    for page in portable.raw_pages(descriptor, heartbeat.memory):
        for name, kind, next_cookie in page:
            if start <= cookie < stop and name not in portable.DOTS:
                kept.append((name, kind))
            cookie = next_cookie
    return pack(name for name, _ in kept), bytes(kind for _, kind in kept)
