"""The text formats of ``pfsd list``. Each reads back exactly through ``from_manifest``."""

import functools
import itertools
import re
import time
from typing import Any, Iterable, Iterator, List, Optional, Tuple

from ...packed import unpack
from .destination import Output
from .messages import escape_bytes, warn_of_newline
from .rows import Rows

COLUMNS = ("path", "size", "mtime_ns")


class Format:
    def __init__(self, output: Output, long: bool) -> None:
        self._output = output
        self._long = long
        self._columns = COLUMNS if long else COLUMNS[:1]

    def write(self, rows: Rows) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Called once all rows have been written, and not after a failure."""

    def close(self) -> None:
        """Called last, after a failure too."""

    def _names(self, rows: Rows) -> List[bytes]:
        names = unpack(rows.paths)
        return [*map(escape_bytes, names)] if self._output.is_terminal else names


def _with_numbers(names: Iterable[Any], rows: Rows, unknown: Any) -> Iterator[Tuple[Any, ...]]:
    missing = itertools.repeat(unknown)
    return zip(names, rows.sizes or missing, rows.mtimes or missing)


class Lines(Format):
    def __init__(self, output: Output, long: bool, end: bytes) -> None:
        super().__init__(output, long)
        self._end = end
        self._ambiguous: Optional[bytes] = None

    def write(self, rows: Rows) -> None:
        packed, end = rows.paths, self._end
        if end == b"\n" and not (self._ambiguous or self._output.is_terminal) and end in packed:
            self._ambiguous = next(name for name in unpack(packed) if end in name)
        if self._long:
            lines = (
                b"%s\t%s\t%s%s" % (b"-" if size is None else b"%d" % size, _iso(mtime), name, end)
                for name, size, mtime in _with_numbers(self._names(rows), rows, None)
            )
            self._output.write(b"".join(lines))
        elif self._output.is_terminal:
            self._output.write(end.join([*self._names(rows), b""]))
        else:
            self._output.write(packed if end == b"\0" else packed.replace(b"\0", end))

    def finish(self) -> None:
        if self._ambiguous:
            warn_of_newline(self._ambiguous)


def _iso(nanoseconds: Optional[int]) -> bytes:
    return b"-" if nanoseconds is None else _iso_second(nanoseconds // 10**9)


@functools.lru_cache(maxsize=1024)
def _iso_second(second: int) -> bytes:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second)).encode()


# What a spreadsheet takes for a formula, number, date, boolean or error. A false match is safe.
_NOT_TEXT = rb"""(?ix)
    [-=+@'\t\r\n\ \#] | \xef\xbc[\x8b\x8d\x9d\xa0]  # these also in full width
  | (?:true|false)\s*\Z
  | (?=\D*\d)(?:
        [-+\d\s.,:/%$()tez] | \xe2\x82\xac | \xc2[\xa3\xa5] | [ap]m
      | (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(?![a-z])
    )+\Z"""


class Csv(Format):
    """Names keep their bytes. ``./`` keeps a spreadsheet from computing or converting one."""

    def __init__(self, output: Output, long: bool) -> None:
        super().__init__(output, long)
        self._header = ",".join(self._columns).encode() + b"\n"
        self._is_not_text = re.compile(_NOT_TEXT).match
        # Some spreadsheets and readers split at semicolons and tabs, or trim spaces.
        self._needs_quotes = re.compile(rb'[",;\t\r\n]|\s\Z').search

    def _cell(self, name: bytes) -> bytes:
        if not name.startswith(b"/") and self._is_not_text(name):
            name = b"./" + name
        return b'"%s"' % name.replace(b'"', b'""') if self._needs_quotes(name) else name

    def write(self, rows: Rows) -> None:
        lines: Iterable[bytes] = map(self._cell, self._names(rows))
        if self._long:
            lines = (
                cell + f",{size},{mtime}".encode()
                for cell, size, mtime in _with_numbers(lines, rows, "")
            )
        self._output.write(self._header + b"\n".join([*lines, b""]))
        self._header = b""

    def finish(self) -> None:
        self._output.write(self._header)


class JsonLines(Format):
    """ASCII throughout. A byte that is not UTF-8 is the surrogate that ``os.fsdecode`` gives."""

    def write(self, rows: Rows) -> None:
        import json

        names = map(json.dumps, rows.paths[:-1].decode("utf-8", "surrogateescape").split("\0"))
        if self._long:
            line = '{"path": %s, "size": %s, "mtime_ns": %s}\n'
            lines = [line % row for row in _with_numbers(names, rows, "null")]
        else:
            lines = [f'{{"path": {name}}}\n' for name in names]
        self._output.write("".join(lines).encode())
