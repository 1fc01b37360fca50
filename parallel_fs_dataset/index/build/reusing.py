"""Take unchanged directories from the previous table, without sending their names to a walker."""

import itertools
import operator
from typing import Iterable, Iterator, List, Optional, Tuple

from ...packed import directory_key, name_offsets, numbers_in, pack_numbers
from ..directory_stamps import RECORD
from ..table import MemberColumns, Table
from .block import Block

Span = Tuple[int, int]  # the start and stop of a range of directories in the previous table

_DIRECTORIES_A_BLOCK = 1 << 12
_FEW_FILES = 128  # per directory; below this, one pass over all names beats a lookup per directory
_KEYS_APART = 999  # so that the keys between two hints fit one page of an object store
_MOST_SPLIT_HINTS = 1 << 14


def number_of(table: Table, directory: bytes, guess: int) -> Optional[int]:
    directories, key = table.directories, directory_key(directory)
    low, high = 0, len(directories)
    while low < high:
        found = directories[guess] if low <= guess < high else None
        if found == directory:
            return guess
        if found is not None:
            low, high = (guess + 1, high) if directory_key(found) < key else (low, guess)
        guess = (low + high) // 2
    return None


def children_of(table: Table, directory: bytes, number: int) -> Iterator[bytes]:
    number += 1
    while number < len(table.directories):
        child = table.directories[number]
        if not child.startswith(directory):
            return
        yield child
        number = table.subtree_end(child, number)


def split_hints_of(table: Table) -> Tuple[bytes, ...]:
    """Return evenly spaced paths, in byte order."""
    step = _KEYS_APART * (1 + len(table) // (_KEYS_APART * _MOST_SPLIT_HINTS))
    return tuple(sorted(map(table.path, range(step - 1, len(table) - 1, step))))


def blocks_of(table: Table, spans: Iterable[Span]) -> List[Block]:
    """Return blocks that are views of the table."""
    return [
        _block(table, first, min(first + _DIRECTORIES_A_BLOCK, stop))
        for span in spans
        for start, stop in _by_archive(table, *span)
        for first in range(start, stop, _DIRECTORIES_A_BLOCK)
    ]


def _by_archive(table: Table, start: int, stop: int) -> Iterator[Span]:
    """Cut a span where one archive ends and another begins, as a block is of one archive."""
    if not table.archive_count:
        yield start, stop
        return
    for _, same in itertools.groupby(table.directory_archives[start:stop]):
        first, start = start, start + sum(1 for _ in same)
        yield first, start


def _block(table: Table, first: int, stop: int) -> Block:
    starts = table.starts[first : stop + 1].tolist()
    files = table.files(starts[0], starts[-1])
    if starts[-1] - starts[0] < _FEW_FILES * (stop - first):
        every = numbers_in(name_offsets(files.names, 1, 0, 0) + pack_numbers([len(files.names)]))
        offsets = [every[row - starts[0]] for row in starts]
    else:
        offsets = list(map(table.names.offset, starts))
    archive = table.archive_of(first)
    return Block(
        table.directories.between(first, stop).tobytes(),
        pack_numbers(map(operator.sub, starts[1:], starts)),
        pack_numbers(map(operator.sub, offsets[1:], offsets)),
        files,
        bytes(table.sections.get("stamps", b"")[RECORD.size * first : RECORD.size * stop]),
        table.archive(archive) if archive else b"",
        table.member_columns(starts[0], starts[-1]) if archive else MemberColumns(),
    )
