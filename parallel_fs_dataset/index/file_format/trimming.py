"""Cut a sub-index's table down to the rows that it uses.

One file for each name of a top-level or parent folder stays in the table, unselected. Classes are
numbered from the table, so a saved sub-index still keeps its parent's numbering.
"""

from typing import Iterator, Sequence, Tuple

import numpy as np

from ...packed import Files, take_files
from ..build.block import BlockMaker
from ..build.members import with_members_of
from ..build.writing import build_table
from ..labels import FOLDER_LABELS, FolderLabels
from ..selecting import row_array
from ..table import Table

_FILES_A_BLOCK = 1 << 16


def trimmed(table: Table, rows: Sequence[int]) -> Tuple[Table, memoryview]:
    """Return a smaller table, and the same files' rows in it."""
    chosen = row_array(rows)
    kept = np.union1d(chosen, np.fromiter(_first_of_each_folder(table), np.int64))
    blocks = BlockMaker()
    blocks.add(b"", Files(b""))
    starts, at = table.starts, 0
    while at < len(kept):
        first = int(kept[at])
        directory = table.directory_of(first)
        until = int(kept.searchsorted(min(starts[directory + 1], first + _FILES_A_BLOCK)))
        mask = np.zeros(kept[until - 1] + 1 - first, np.uint8)
        mask[kept[at:until] - first] = 1
        files = table.files(first, first + len(mask))
        blocks.add(table.directories[directory], take_files(files, mask.tobytes()))
        at = until
    smaller = build_table(blocks.finish(), stat=table.column("sizes") is not None)
    smaller = with_members_of(smaller, [(table, kept, np.arange(len(kept)))])
    return smaller, memoryview(kept.searchsorted(chosen).astype(np.int64).tobytes()).cast("q")


def _first_of_each_folder(table: Table) -> Iterator[int]:
    for level in FOLDER_LABELS:
        labels = FolderLabels(table, level)
        yield from labels.starts.array[np.unique(labels.runs.array, return_index=True)[1]]
