"""Make a table of packed paths in any order, in not much more memory than the table takes.

Sorting needs several times the paths' own size. So a long list is sorted in runs, each kept as a
small table. The runs are then cut at the same paths, and each range is sorted by itself.
"""

from __future__ import generator_stop

import bisect
from typing import TYPE_CHECKING, Any, Iterable, Iterator, List, Mapping, Optional, Tuple

import numpy as np

from ..backends.base import Storage
from ..packed import Files
from ..packed.keys import sort_paths
from ..packed.numbers import int64_array
from ..system.shared_memory import freeze
from .build.block import Block
from .build.writing import build_table
from .table import Table
from .view import IndexView

if TYPE_CHECKING:
    from numpy.typing import NDArray

RUN_BYTES = 16 << 20
_SAMPLES_A_RUN = 64


def index_of_packed(
    storage: Storage,
    pieces: Iterable[bytes],
    columns: Optional[Mapping[str, Any]] = None,
    sizes: Any = None,
    mtimes: Any = None,
) -> IndexView:
    """Make an index of tidy relative paths. The other arguments have a value for each path."""
    table, rows = table_of(pieces, sizes, mtimes)
    in_order = len(rows) == len(table) and bool((rows[1:] > rows[:-1]).all())
    selection = None if in_order else freeze(rows.view(np.uint8).data)
    return IndexView(storage, table, rows=selection, columns=columns)


def table_of(pieces: Iterable[bytes], sizes: Any, mtimes: Any) -> "Tuple[Table, NDArray[np.int64]]":
    """Return the table, and each path's row. A repeated path takes its last size and mtime."""
    blocks, rows = _sorted(pieces)
    for name, numbers in [("sizes", sizes), ("mtimes", mtimes)]:
        if numbers is not None:
            counts = [block.file_count for block in blocks]
            by_row = np.empty(sum(counts), dtype=np.int64)
            by_row[rows] = numbers
            for at, own in enumerate(np.split(by_row, np.cumsum(counts[:-1], dtype=int))):
                files = blocks[at].files._replace(**{name: own.tobytes()})
                blocks[at] = blocks[at]._replace(files=files)
    return build_table(blocks, stat=sizes is not None and mtimes is not None), rows


def _sorted(pieces: Iterable[bytes]) -> "Tuple[List[Block], NDArray[np.int64]]":
    runs: List[Table] = []
    rows_in_runs = []
    for paths, is_last in _batches(pieces):
        block, rows = _sort(paths)
        if is_last and not runs:
            return [block], rows
        runs.append(build_table([block]))
        rows_in_runs.append(rows.astype(np.int32))
    blocks, new_rows = _merge(runs)
    runs.clear()
    each = [new_rows.pop(0)[rows_in_runs.pop(0)] for _ in range(len(new_rows))]
    return blocks, np.concatenate(each)


def _batches(pieces: Iterable[bytes]) -> Iterator[Tuple[bytes, bool]]:
    held: List[bytes] = []
    size = 0
    for piece in pieces:
        if size >= RUN_BYTES:
            yield b"".join(held), False
            held, size = [], 0
        held.append(piece)
        size += len(piece)
    yield b"".join(held), True


def _sort(paths: bytes) -> "Tuple[Block, NDArray[np.int64]]":
    directories, counts, lengths, names, rows = sort_paths(paths)
    return Block(directories, counts, lengths, Files(names)), int64_array(rows)


class _SortKeys:
    """A table's paths, in a form that compares in index order."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, row: int) -> Tuple[List[bytes], bytes]:
        *folders, name = self._table.path(row).split(b"/")
        return folders, name


def _merge(runs: List[Table]) -> "Tuple[List[Block], List[NDArray[np.int64]]]":
    """Return blocks of the distinct paths, and for each run the new row of each of its own."""
    keys = list(map(_SortKeys, runs))
    step = max(map(len, runs)) // _SAMPLES_A_RUN + 1
    samples = sorted(own[row] for own in keys for row in range(0, len(own), step))
    borders = samples[_SAMPLES_A_RUN::_SAMPLES_A_RUN]
    cuts = [[0, *(bisect.bisect_left(own, path) for path in borders), len(own)] for own in keys]
    new_rows = [np.empty(len(run), dtype=np.int64) for run in runs]
    blocks: List[Block] = []
    done = 0
    for at in range(len(borders) + 1):
        spans = [(own[at], own[at + 1]) for own in cuts]
        chunks = (chunk for run, span in zip(runs, spans) for chunk in run.packed_paths(*span))
        block, rows = _sort(b"".join(chunks))
        for own, (start, stop) in zip(new_rows, spans):
            own[start:stop], rows = rows[: stop - start] + done, rows[stop - start :]
        done += block.file_count
        if not blocks or block.file_count:
            blocks.append(_without_empty_root(block) if blocks else block)
    return blocks, new_rows


def _without_empty_root(block: Block) -> Block:
    """Every sorted block begins with the root, which would make all of them overlap."""
    if any(block.counts[:8]):
        return block
    return Block(block.directories[1:], block.counts[8:], block.lengths[8:], block.files)
