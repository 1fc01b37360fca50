"""Every directory and file name of an index, in index order, in one read-only buffer.

The buffer has these sections, at offsets that are multiples of 8. Numbers are native int64.

    names            each file's name, followed by a NUL
    name_marks       where every 16th name starts
    sizes, mtimes    a number for each file; optional
    directories      each directory's path, followed by a NUL; those without files too
    directory_marks  where every 16th path starts
    starts           the number of each directory's first file, then the number of files
    stamps           a record of fixed size for each directory, for refreshing; optional

A table with members of archives always has sizes, and has these too. See ``archives.members``.

    offsets, lengths    a number for each file; lengths is left out if all are 0
    checks              a uint32 for each file
    archives            a record for each archive, end to end
    archive_ends        0, then where each record ends
    directory_archives  for each directory, the number of its archive from 1, or 0 if it is in none

A mark is the offset of a name. One for every 16th name costs half a byte per file, and not eight.
"""

import bisect
from typing import Any, Dict, Iterator, NamedTuple, Optional, Sequence, Tuple

from ..packed import Files, join_paths, numbers_in, pack_numbers
from ..packed.keys import Sections, paths_at
from ..system.shared_memory import Bytes, Frozen, view_of

MARK_EVERY = 16
_CHUNK_FILES = 1 << 12  # so that a chunk stays in the CPU's cache

MEMBER_WIDTHS = {"offsets": 8, "lengths": 8, "checks": 4}  # bytes for each file
ARCHIVE_SECTIONS = (*MEMBER_WIDTHS, "archives", "archive_ends", "directory_archives")

Layout = Dict[str, Tuple[int, int]]  # section: offset, size


class MemberColumns(NamedTuple):
    """Where some files are in their archive. An empty column stands for zeros."""

    offsets: Bytes = b""
    lengths: Bytes = b""
    checks: Bytes = b""


class Strings:
    """Random access to packed names, by their number."""

    def __init__(self, packed: memoryview, marks: memoryview, count: int) -> None:
        self._packed = packed
        self._marks = numbers_in(marks)
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> bytes:
        group, within = divmod(number, MARK_EVERY)
        return self._group(group).split(b"\0", within + 1)[within]

    def between(self, start: int, stop: int) -> memoryview:
        """Return the names numbered from ``start`` up to ``stop``, packed."""
        return self._packed[self.offset(start) : self.offset(stop)]

    def offset(self, number: int) -> int:
        if number == self._count:
            return len(self._packed)
        group, within = divmod(number, MARK_EVERY)
        packed = self._group(group)
        return self._marks[group] + len(packed) - len(packed.split(b"\0", within)[within])

    def _group(self, group: int) -> bytes:
        marks = self._marks
        end = marks[group + 1] if group + 1 < len(marks) else None
        return self._packed[marks[group] : end].tobytes()


class Table:
    def __init__(self, buffer: Frozen, layout: Layout) -> None:
        self.buffer = buffer
        self.layout = layout
        view = view_of(buffer)
        self.sections = {name: view[at : at + size] for name, (at, size) in layout.items()}
        sections = self.sections
        self.starts = numbers_in(sections["starts"])
        self.names = Strings(sections["names"], sections["name_marks"], self.starts[-1])
        self.directories = Strings(
            sections["directories"], sections["directory_marks"], len(self.starts) - 1
        )
        self.path_sections: Sections = (
            sections["directories"],
            sections["directory_marks"],
            sections["starts"],
            sections["names"],
            sections["name_marks"],
        )
        self.directory_archives = numbers_in(sections.get("directory_archives", b""))
        self._archive_ends = numbers_in(sections.get("archive_ends", bytes(8)))
        self.archive_count = len(self._archive_ends) - 1

    def __len__(self) -> int:
        return len(self.names)

    def __reduce__(self) -> Tuple[Any, ...]:
        return Table, (self.buffer, self.layout)

    def column(self, name: str) -> Optional[memoryview]:
        return self.sections.get(name)

    def archive(self, number: int) -> bytes:
        """Return the packed record of an archive. They are numbered from 1."""
        start, stop = self._archive_ends[number - 1 : number + 1]
        return self.sections["archives"][start:stop].tobytes()

    def archive_of(self, directory: int) -> int:
        """Return the number of the archive that a directory is in, or 0."""
        return self.directory_archives[directory] if self.archive_count else 0

    def member_columns(self, start: int, stop: int) -> MemberColumns:
        """Return where these rows are in their archives, without a copy."""
        widths = MEMBER_WIDTHS.items()
        return MemberColumns(*(self.sections.get(n, b"")[w * start : w * stop] for n, w in widths))

    def directory_of(self, row: int) -> int:
        return bisect.bisect_right(self.starts, row) - 1

    def subtree_end(self, directory: bytes, inside: int) -> int:
        """Return the number just past a subtree. ``inside`` is the number of a directory in it."""
        directories, step = self.directories, 1
        while step:
            further = inside + step
            if further < len(directories) and directories[further].startswith(directory):
                inside, step = further, 2 * step
            else:
                step //= 2
        return inside + 1

    def files(self, start: int, stop: int) -> Files:
        """Return these rows' names and columns, without a copy."""
        columns = (self.sections.get(name, b"") for name in ("sizes", "mtimes"))
        return Files(self.names.between(start, stop), *(c[8 * start : 8 * stop] for c in columns))

    def path(self, row: int) -> bytes:
        return self.directories[self.directory_of(row)] + self.names[row]

    def packed_paths_at(self, rows: Sequence[int], prefix: bytes = b"") -> bytes:
        """Return the paths of rows that are in any order, packed."""
        packed = rows.cast("B") if isinstance(rows, memoryview) else pack_numbers(rows)
        return paths_at(self.path_sections, packed, prefix)

    def packed_paths(self, start: int, stop: int, prefix: bytes = b"") -> Iterator[bytes]:
        """Yield the paths of these rows, packed, in chunks of bounded size."""
        for low in range(start, stop, _CHUNK_FILES):
            yield self._packed_paths(low, min(low + _CHUNK_FILES, stop), prefix)

    def _packed_paths(self, start: int, stop: int, prefix: bytes) -> bytes:
        first, last = self.directory_of(start), self.directory_of(stop - 1)
        directories = self.directories.between(first, last + 1)
        stops = self.starts[first + 1 : last + 2].cast("B")
        return join_paths(prefix, directories, stops, start, self.names.between(start, stop))
