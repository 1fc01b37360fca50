"""Count the files that a NAS or Windows leaves among a dataset's own.

They stay in the listing, so that fingerprints hold. Their names are not hidden, and thumbnails
have an image's extension, so they would become samples unnoticed.
"""

import itertools
import os
from typing import Iterator, List, NamedTuple, Optional, Tuple

from ..errors import Message, Text, text
from ..index import IndexView
from ..index.table import Table
from ..packed import numbers_in, pack, unpack
from ..packed.keys import ending_with
from ..system.user_warnings import warn

_FOLDERS = [
    b"@eaDir",  # Synology
    b"#recycle",
    b"#snapshot",
    b"@Recycle",  # QNAP
    b"@Recently-Snapshot",
    b"$RECYCLE.BIN",  # Windows
    b"$Recycle.Bin",
    b"System Volume Information",
]
_NAMES = [b"thumbs.db", b"ehthumbs.db", b"desktop.ini"]
# A stream of an NTFS file, as WSL copies it. Windows itself shows the colon as U+F03A.
_STREAMS = [b":zone.identifier", "\uf03azone.identifier".encode()]


class JunkWarning(UserWarning):
    pass


class Junk(NamedTuple):
    files: int
    example: str
    patterns: List[str]  # for ``exclude``

    @property
    def advice(self) -> Text:
        flags = " ".join(f"--exclude '{pattern}'" for pattern in self.patterns)
        return text("leave them out with {}", Text(f"exclude={self.patterns!r}", flags))


def find_junk(index: IndexView) -> Optional[Junk]:
    table = index.table
    found = itertools.chain(_in_folders(table), _by_name(table))
    first = next(found, None)
    if first is None:
        return None
    is_junk, patterns = bytearray(len(table)), set()
    for start, stop, pattern in itertools.chain([first], found):
        if not is_junk[start]:
            is_junk[start:stop] = b"\1" * (stop - start)
            patterns.add(os.fsdecode(pattern))
    shown = (
        is_junk if index.rows == range(len(table)) else bytes(map(is_junk.__getitem__, index.rows))
    )
    if 1 not in shown:
        return None
    return Junk(shown.count(1), os.fsdecode(index.relative(shown.index(1))), sorted(patterns))


def _in_folders(table: Table) -> Iterator[Tuple[int, int, bytes]]:
    """Yield the rows of each directory that is or lies in a junk folder, with its pattern."""
    directories = table.sections["directories"].tobytes()
    names = {name for name in _FOLDERS if name in directories}
    for number, directory in enumerate(unpack(directories) if names else ()):
        start, stop = table.starts[number : number + 2]
        name = next(filter(names.__contains__, directory.split(b"/")), None)
        if name and start < stop:
            yield start, stop, name + b"/"


def _by_name(table: Table) -> Iterator[Tuple[int, int, bytes]]:
    """Yield the row of each junk file, with a pattern in the file's own letter case."""
    for row in numbers_in(ending_with(table.sections["names"], pack(_NAMES + _STREAMS))):
        name = table.names[row]
        streams = [b"*" + name[-len(end) :] for end in _STREAMS if name.lower().endswith(end)]
        if streams or name.lower() in _NAMES:
            yield row, row + 1, streams[0] if streams else name


def warn_of_junk(index: IndexView) -> None:
    junk = find_junk(index)
    if junk:
        cause = (
            f"{junk.files:,} file(s) in {index.root!r} were left by a NAS or by Windows,"
            f" such as {junk.example!r}"
        )
        warn(Message(cause, junk.advice), JunkWarning)
