"""Carry the places of archives' members over to a table that was rebuilt from their paths."""

import errno
import os
from typing import TYPE_CHECKING, Dict, Iterable, Iterator, Tuple

import numpy as np

from ...errors import Message
from ..table import MEMBER_WIDTHS, MemberColumns, Table
from .block import Block
from .reusing import blocks_of
from .writing import build_table

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Origin = Tuple[Table, NDArray[np.int64], NDArray[np.int64]]


def with_members_of(table: Table, origins: "Iterable[Origin]") -> Table:
    """Return the table, with its files' sizes and places taken from the tables they came from.

    Each origin is a table, some of its rows, and the rows of the same files in ``table``.
    """
    origins = list(origins)
    if not any(origin.archive_count for origin, _, _ in origins):
        return table
    columns = {name: np.zeros(len(table), f"u{width}") for name, width in MEMBER_WIDTHS.items()}
    columns["sizes"] = np.full(len(table), -1, np.int64)
    numbers: Dict[bytes, int] = {b"": 0}
    archive_by_row = np.zeros(len(table), np.int64)
    for origin, old_rows, new_rows in origins:
        for name, column in columns.items():
            if name in origin.sections:
                column[new_rows] = np.frombuffer(origin.sections[name], column.dtype)[old_rows]
        if origin.archive_count:
            records = map(origin.archive, range(1, origin.archive_count + 1))
            renumbered = np.array([0, *(numbers.setdefault(r, len(numbers)) for r in records)])
            directories = np.searchsorted(np.asarray(origin.starts), old_rows, "right") - 1
            own = np.asarray(origin.directory_archives)[directories]
            archive_by_row[new_rows] = renumbered[own]
    packed = list(numbers)

    def blocks() -> Iterator[Block]:
        row = 0
        for whole in blocks_of(table, [(0, len(table.directories))]):
            for block in whole.one_by_one():
                rows = slice(row, row + block.file_count)
                row, archives = rows.stop, archive_by_row[rows]
                if (archives != archives[:1]).any():
                    raise _listed_differently(block.first_directory)
                *members, sizes = (column[rows] for column in columns.values())
                yield block._replace(
                    files=block.files._replace(sizes=sizes.tobytes()),
                    archive=packed[archives[0]] if len(archives) else b"",
                    members=MemberColumns(*(c.tobytes() if c.any() else b"" for c in members)),
                )

    return build_table(list(blocks()))


def _listed_differently(directory: bytes) -> OSError:
    cause = (
        f"the indexes have different listings of the archive that holds {os.fsdecode(directory)!r}"
    )
    return OSError(errno.EINVAL, Message(cause, "take both from one listing"))
