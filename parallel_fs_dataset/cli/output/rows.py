"""A source's files in packed chunks: from an index, or straight from the walkers."""

import contextlib
import pickle
import re
from typing import Any, Callable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from ...backends.base import Storage
from ...index import IndexView
from ...index.build.block import Block
from ...index.build.merging import without_subtrees
from ...index.build.writing import build_table
from ...listing.options import Options
from ...listing.progress import Progress
from ...listing.walk import walk
from ...packed import numbers_in
from ...system import kernel
from ...system.shared_memory import Bytes
from .destination import writing_to

_HELD_IN_MEMORY = 16 << 20
_ONE_DIRECTORY = rb"([^\x00]*/|)[^\x00/]*\x00(?:\1[^\x00/]*\x00)*"


class Rows(NamedTuple):
    """At least one file."""

    paths: bytes  # packed
    sizes: Optional[Sequence[int]] = None
    mtimes: Optional[Sequence[int]] = None


class PathAffixes(NamedTuple):
    """What stands before and after each relative path."""

    prefix: bytes = b""
    suffix: bytes = b""

    def finish(self, paths: bytes) -> bytes:
        return paths.replace(b"\0", self.suffix + b"\0") if self.suffix else paths


def rows_of_index(index: IndexView, affixes: PathAffixes, long: bool) -> Iterator[Rows]:
    columns = [index.table.column(name) for name in ("sizes", "mtimes")] if long else []
    start = 0
    for paths in index.packed_paths(affixes.prefix):
        stop = start + paths.count(0) if long else 0
        rows = index.rows[start:stop]
        yield Rows(affixes.finish(paths), *(_at(column, rows) for column in columns))
        start = stop


def _at(column: Optional[Bytes], rows: Sequence[int]) -> Optional[Sequence[int]]:
    if column is None:
        return None
    numbers = numbers_in(column)
    return [numbers[row] for row in rows]


def rows_of_block(block: Block, affixes: PathAffixes, long: bool) -> Rows:
    columns = block.files[1:] if long else ()
    paths = affixes.finish(block.packed_paths(affixes.prefix))
    return Rows(paths, *(numbers_in(column).tolist() or None for column in columns))


def directory_runs(index: IndexView) -> Iterator[Tuple[bytes, List[bytes], int]]:
    """Yield each run of files in one directory: the directory, the names, and their start."""
    start = 0
    for chunk in index.packed_paths():
        for run in re.finditer(_ONE_DIRECTORY, chunk):
            directory = run[1]
            names = run[0][len(directory) : -1].split(b"\0" + directory)
            yield directory, names, start
            start += len(names)


class SpillBuffer:
    """Keeps items in order: in memory up to a limit, and then in a temporary file."""

    def __init__(self) -> None:
        import tempfile

        self._folder = f"the temporary folder {tempfile.gettempdir()} (TMPDIR)"
        self._file = tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY, dir=kernel.temporary_folder())  # noqa: SIM115 - see close
        self._count = 0

    def add(self, item: Any) -> None:
        with writing_to(self._folder):
            self._file.write(pickle.dumps(item))
            self._file.flush()
        self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a write that failed has been reported
            self._file.close()


def stream(
    storage: Storage,
    options: Options,
    receive: Callable[[Block], None],
    reduce: Callable[[Block], Block] = lambda block: block,
) -> IndexView:
    """Give ``receive`` every block with files, in constant memory.

    Return an empty index that has the listing's errors and counts. When errors are skipped, a
    directory that fails halfway must give no files, so blocks are buffered until the end.
    ``reduce`` is applied to each block before it is buffered.
    """

    def deliver(block: Block) -> None:
        if any(block.counts):
            receive(block)

    with contextlib.ExitStack() as stack:
        buffered = None
        if options.selection.on_list_error == "skip":
            buffered = stack.enter_context(contextlib.closing(SpillBuffer()))

        def take(block: Block) -> None:
            if buffered is None:
                deliver(block)
            else:
                buffered.add(reduce(block))

        progress = Progress(options.progress)
        with contextlib.closing(progress), walk(storage, options, take, progress) as totals:
            progress.finish(totals.stats)
        if buffered is not None:
            for block in without_subtrees(buffered, totals.spoiled) if totals.spoiled else buffered:
                deliver(block)
    errors, stats, left_out = totals.errors(), totals.stats, totals.left_out
    return IndexView(storage, build_table([]), errors=errors, stats=stats, left_out=left_out)
