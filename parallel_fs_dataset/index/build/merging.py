"""Put blocks into index order.

Blocks arrive in any order. Most do not overlap any other, and pass through untouched. Blocks that
overlap are split by directory, and the files of a directory that came in parts are merged.
The result depends on the names alone, never on where the cuts fell.
"""

import errno
import heapq
import itertools
import os
from typing import Iterable, Iterator, List, Set, Tuple

from ...errors import Message
from ...packed import Files, directory_key, merge_files, pack_numbers
from ...system.shared_memory import Bytes
from ..directory_stamps import joined
from .block import Block


def in_index_order(blocks: List[Block]) -> Iterator[Block]:
    """Empty the list, and yield blocks in index order. One directory may span several of them."""
    arrival = itertools.count()
    heap: List[Tuple[bytes, int, Block, Iterator[Block]]] = []

    def push_next(rest: Iterator[Block]) -> None:
        block = next(rest, None)
        if block is not None:
            heapq.heappush(heap, (directory_key(block.first_directory), next(arrival), block, rest))

    while blocks:
        push_next(iter([blocks.pop()]))
    parts: List[Block] = []
    while heap:
        key, _, block, rest = heapq.heappop(heap)
        push_next(rest)
        overlaps = bool(heap) and heap[0][0] <= directory_key(block.last_directory)
        if not overlaps and not parts:
            yield block
        elif len(block.counts) > 8:
            push_next(block.one_by_one())
        else:
            parts.append(block)
            if not heap or heap[0][0] != key:
                del block
                yield from _merge_directory(parts)


def _merge_directory(parts: List[Block]) -> Iterator[Block]:
    """Merge one directory's parts, and empty the list. Only parts that interleave are copied."""
    if any(part.archive for part in parts):
        yield _only_part(parts)
        return
    record = joined(part.stamps for part in parts)
    yield Block(parts[0].directories, pack_numbers([0]), pack_numbers([0]), Files(b""), record)
    parts[:] = [part._replace(stamps=b"") for part in parts if part.files.names]
    parts.sort(key=lambda part: _first_name(part.files.names), reverse=True)
    while parts:
        group = [parts.pop()]
        highest = _last_name(group[0].files.names)
        while parts and _first_name(parts[-1].files.names) < highest:
            group.append(parts.pop())
            highest = max(highest, _last_name(group[-1].files.names))
        group = [group[0] if len(group) == 1 else _interleave(group)]
        yield group.pop()


def _only_part(parts: List[Block]) -> Block:
    """Empty the list. An archive's directory comes whole, so no other part of it may hold files."""
    filled = [part for part in parts if part.archive or part.files.names]
    parts.clear()
    if len(filled) > 1:
        cause = f"{os.fsdecode(filled[0].first_directory[:-1])!r} is both an archive and a folder"
        raise OSError(errno.EEXIST, Message(cause, "rename one of them, or exclude both"))
    return filled[0]


def _interleave(parts: List[Block]) -> Block:
    sized = all(part.files.sizes for part in parts)
    timed = all(part.files.mtimes for part in parts)
    pieces = [
        Files(names, sizes if sized else b"", mtimes if timed else b"")
        for names, sizes, mtimes in (part.files for part in parts)
    ]
    files = merge_files(pieces)
    count = sum(part.file_count for part in parts)
    return Block(
        parts[0].directories, pack_numbers([count]), pack_numbers([len(files.names)]), files
    )


def _first_name(names: Bytes) -> bytes:
    reach = 256
    while 0 not in bytes(names[:reach]):
        reach *= 8
    return bytes(names[:reach]).partition(b"\0")[0]


def _last_name(names: Bytes) -> bytes:
    reach = 256
    while reach < len(names) and 0 not in bytes(names[-reach:-1]):
        reach *= 8
    return bytes(names[-reach:-1]).rpartition(b"\0")[2]


def is_within(path: bytes, directories: Set[bytes]) -> bool:
    """Tell whether the path is one of the directories, or lies below one."""
    end = 0
    while path[:end] not in directories:
        end = path.find(b"/", end) + 1
        if not end:
            return False
    return True


def without_subtrees(blocks: Iterable[Block], directories: Set[bytes]) -> Iterator[Block]:
    for block in blocks:
        for one in block.one_by_one():
            if not is_within(one.first_directory, directories):
                yield one
