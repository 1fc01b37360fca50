"""List a tar's members, and pass over nothing in silence.

A local tar is read by its headers alone. Any other is read in windows, whose size follows the
members': where they are small it is cheaper to stream the tar than to make a request for each.
"""

import re
from typing import List, Optional, Tuple, Union

from ... import scanner
from ...packed import HARD_LINK, LINK, unpack
from ...scanner import portable_tar
from ...scanner.portable_tar import BAD_CHECKSUM, BLOCK, CUT_SHORT, END, LARGEST_SIZE, MORE
from ...system.heartbeat import Heartbeat
from .compression import Decompressed
from .limits import Limits, past_limit
from .members import TAR, Members, damaged, unsupported
from .source import Source

SMALLEST_WINDOW = 1 << 14
_LARGEST_WINDOW = 1 << 23
_STREAM_BELOW = 1 << 19  # bytes a member: about what arrives in the time of one request
_LINKS = re.compile(b"[%c%c]" % (LINK, HARD_LINK))

Stream = Union[Source, Decompressed]


def is_tar_header(head: bytes) -> bool:
    status = scanner.scan_tar(-1, head[:BLOCK], 0, 0, LARGEST_SIZE, Heartbeat().memory)[1]
    return len(head) >= BLOCK and status not in (BAD_CHECKSUM, END)


def tar_members(stream: Stream, limits: Limits, heartbeat: Heartbeat) -> Members:
    pieces: List[Tuple[bytes, ...]] = []
    warnings: List[str] = []
    position = stream.start
    while True:
        marker = _scan_to_end_marker(stream, position, limits, heartbeat, pieces)
        found = _next_block_in_use(stream, marker, limits)
        if found is None:
            break
        position = found
        where = f"after its end marker, at byte {position - stream.start:,}"
        if not is_tar_header(stream.read(position, BLOCK)):
            warnings.append(
                f"it holds data {where}, which is no tar header and was not listed;"
                " check that the archive is not damaged"
            )
            # Only its end shows a compressed tar's size, and whether its checksum is right.
            while isinstance(stream, Decompressed) and stream.read(stream.reached, 1 << 20):
                limits.check_unpacked(stream.reached)
            break
        if not warnings:
            warnings.append(
                f"another tar starts {where}; it is listed too, as by tar --ignore-zeros"
            )
    paths, kinds, sizes, mtimes, offsets, lengths, checks, targets = map(b"".join, zip(*pieces))
    links = dict(zip((link.start() for link in _LINKS.finditer(kinds)), unpack(targets)))
    if lengths == bytes(len(lengths)):  # no sparse file
        lengths = b""
    return Members(
        paths, kinds, sizes, mtimes, offsets, lengths, checks, links.__getitem__, {}, warnings
    )


def _scan_to_end_marker(
    stream: Stream,
    position: int,
    limits: Limits,
    heartbeat: Heartbeat,
    pieces: List[Tuple[bytes, ...]],
) -> int:
    """Add the members' columns to ``pieces``. Return the position of the end marker."""
    end = stream.end if isinstance(stream, Source) else LARGEST_SIZE
    size, needed = SMALLEST_WINDOW, BLOCK
    while True:
        window, base = b"", position
        if isinstance(stream, Decompressed):
            limits.check_unpacked(position)
        if stream.descriptor < 0:
            window = stream.read(position, max(size, needed))
            if len(window) < needed:
                raise _fault(CUT_SHORT, position - stream.start)
        columns, status, position, wanted = scanner.scan_tar(
            stream.descriptor, window, base, base, end, heartbeat.memory
        )
        pieces.append(columns)
        if status == END:
            return position
        if status != MORE:
            raise _fault(status, position - stream.start)
        needed = wanted - position
        are_small = position - base < _STREAM_BELOW * max(1, len(columns[1]))
        size = min(8 * size, _LARGEST_WINDOW) if are_small else SMALLEST_WINDOW


def _next_block_in_use(stream: Stream, position: int, limits: Limits) -> Optional[int]:
    """Return the position of the first block that is not all zeros, if there is one."""
    size = BLOCK * 20  # tar pads its output to a multiple of this
    while True:
        data = stream.read(position, size)
        if data != bytes(len(data)):
            return position + (len(data) - len(data.lstrip(b"\0"))) // BLOCK * BLOCK
        if len(data) < size:
            return None
        position, size = position + size, min(8 * size, _LARGEST_WINDOW)
        if isinstance(stream, Decompressed):
            limits.check_unpacked(position)


def _fault(status: int, position: int) -> OSError:
    where = f"at byte {position:,}"
    if status == CUT_SHORT:
        return damaged(TAR, f"it is cut short, in or before the entry {where}")
    if status == BAD_CHECKSUM:
        return damaged(TAR, f"wrong checksum in the header {where}")
    if status == portable_tar.TOO_LONG:
        return past_limit(
            f"the member {where} is past the limit of {portable_tar.LONGEST_PATH:,} bytes of path"
            f" or {portable_tar.LONGEST_EXTENSION:,} of extended headers"
        )
    if status == portable_tar.UNSUPPORTED:
        return unsupported(
            f"the header {where} continues another volume, or sets a path or size for all members"
        )
    return damaged(TAR, f"impossible header {where}")
