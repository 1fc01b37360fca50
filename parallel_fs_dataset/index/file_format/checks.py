"""What an index file's content must satisfy, so that no use of it crashes or exhausts memory.

A checksum catches accidents, but anybody can write one. So every number that is later used as a
size or a position is checked here, in time and memory proportional to the file. The order of the
names and the fingerprint are not: a forged file can name wrong paths, but can do no other harm.
"""

import operator
from typing import Any, Iterator, Mapping, Sequence

from ...packed import name_offsets, numbers_in
from ...system.shared_memory import Bytes
from ..directory_stamps import RECORD
from ..table import ARCHIVE_SECTIONS, MARK_EVERY, Table
from .frame import Beat, CorruptIndexError

LONGEST_NAME = 8191  # of a file or a directory's path: twice what any storage allows
_LONGEST_RECORD = 8 * LONGEST_NAME  # of an archive; JSON may take six characters for a byte
_GROUPS_AT_ONCE = 1 << 12
_VALUES_AT_ONCE = 1 << 16


def require(condition: object, what: str) -> None:
    if not condition:
        raise CorruptIndexError(f"its {what} cannot be right")


def field(header: Any, name: str, *kinds: type) -> Any:
    """Return a value from a JSON object, which must be of one of these types."""
    require(isinstance(header, dict) and type(header.get(name)) in kinds, f"field {name!r}")
    return header.get(name)


def section(sections: Mapping[str, memoryview], name: str, width: int, count: int = -1) -> Bytes:
    """Return a section that holds values of this width; ``count`` of them, if that is given."""
    data = sections.get(name)
    if data is None or len(data) % width or count not in (-1, len(data) // width):
        raise CorruptIndexError(f"its section {name!r} is missing, or has the wrong size")
    return data


def check_table(sections: Mapping[str, memoryview], beat: Beat) -> None:
    starts = numbers_in(section(sections, "starts", 8))
    require(starts and starts[0] == 0 and all(map(operator.le, starts, starts[1:])), "starts")
    files, directories = starts[-1], len(starts) - 1
    for names, marks, count in (
        ("names", "name_marks", files),
        ("directories", "directory_marks", directories),
    ):
        groups = section(sections, marks, 8, -(-count // MARK_EVERY))
        for is_right in _mark_checks(section(sections, names, 1), numbers_in(groups), count):
            require(is_right, names)
            beat()
    for column in {"sizes", "mtimes"} & set(sections):
        section(sections, column, 8, files)
    if "stamps" in sections:
        section(sections, "stamps", RECORD.size, directories)
    if not set(ARCHIVE_SECTIONS).isdisjoint(sections):
        _check_archives(sections, files, directories, beat)


def _check_archives(
    sections: Mapping[str, memoryview], files: int, directories: int, beat: Beat
) -> None:
    import numpy as np

    from ...backends.archives.members import Archive

    section(sections, "checks", 4, files)
    for column in {"sizes", "offsets"} | ({"lengths"} & set(sections)):
        numbers = np.frombuffer(section(sections, column, 8, files), np.int64)
        lowest = -1 if column == "sizes" else 0
        require(lowest <= numbers.min(initial=0) <= numbers.max(initial=0) < 1 << 60, column)
    records, ends = (
        section(sections, "archives", 1),
        numbers_in(section(sections, "archive_ends", 8)),
    )
    in_order = len(ends) > 1 and ends[0] == 0 and all(map(operator.lt, ends, ends[1:]))
    require(in_order and ends[-1] == len(records), "archives")
    numbers = np.frombuffer(section(sections, "directory_archives", 8, directories), np.int64)
    require(0 <= numbers.min(initial=0) <= numbers.max(initial=0) < len(ends), "archives")
    for start, stop in zip(ends, ends[1:]):
        try:
            require(stop - start <= _LONGEST_RECORD, "archives")
            Archive.unpacked(bytes(records[start:stop]))
        except (ValueError, TypeError, RecursionError):
            raise CorruptIndexError("its archives cannot be right") from None
        beat()


def _mark_checks(packed: Bytes, marks: memoryview, count: int) -> Iterator[bool]:
    """Yield, a chunk of names at a time, whether the marks are the ones that saving writes."""
    yield marks[0] == 0 if count else not packed
    for first in range(0, len(marks), _GROUPS_AT_ONCE):
        own, after = marks[first : first + _GROUPS_AT_ONCE], first + _GROUPS_AT_ONCE
        start, stop = own[0], marks[after] if after < len(marks) else len(packed)
        yield start <= own[-1] < stop <= len(packed) and packed[stop - 1] == 0
        yield name_offsets(packed[start:stop], MARK_EVERY, 0, start) == own.tobytes()
        in_last = min(MARK_EVERY, count - MARK_EVERY * (first + len(own) - 1))
        yield bytes(packed[own[-1] : stop]).count(0) == in_last


def has_overlong_name(table: Table) -> bool:
    """One long name, repeated in the paths of many files, would take a great deal of memory."""
    memory = table.buffer if isinstance(table.buffer, bytes) else table.buffer.memory
    for name in ("names", "directories"):
        at, size = table.layout[name]
        end = at + size
        while end - at > LONGEST_NAME + 1:
            at = memory.rfind(b"\0", at, at + LONGEST_NAME + 1) + 1
            if not at:
                return True
    return False


def check_rows(rows: Sequence[int], files: int) -> None:
    if rows:
        import numpy as np

        numbers = np.asarray(rows)
        require(numbers.min() >= 0 and numbers.max() < files, "rows")


def check_text(text: Bytes, offsets: Bytes) -> None:
    """Each value must be UTF-8 by itself: the whole is, and no cut falls inside a character."""
    import numpy as np

    cuts = np.frombuffer(offsets, np.int64)
    require(cuts[0] == 0 and cuts[-1] == len(text) and (cuts[:-1] <= cuts[1:]).all(), "column")
    if text:
        leads = np.frombuffer(text, np.uint8)[cuts[: cuts.searchsorted(len(text))]]
        require((leads & 0xC0 != 0x80).all(), "column")
    try:
        for first in range(0, len(cuts) - 1, _VALUES_AT_ONCE):
            last = min(first + _VALUES_AT_ONCE, len(cuts) - 1)
            str(text[cuts[first] : cuts[last]], "utf-8", "surrogatepass")
    except UnicodeDecodeError:
        raise CorruptIndexError("a column is not UTF-8") from None
