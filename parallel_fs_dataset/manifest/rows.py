"""Split pieces of text into rows of cells, at a delimiter or by a pattern.

A sample is not split strictly: what is wrong with the file is left for the full reading to name.
"""

import csv
import functools
import io
import itertools
import re
from typing import Iterable, Iterator, List, Sequence, Tuple

import numpy as np

from .choice import EXTENSION
from .source import Piece
from .table import Manifest, brief

Pieces = Iterable[Piece]
Row = Sequence[str]
Rows = Tuple[List[Row], Sequence[int], bool]  # with each one's line, and True for the last rows

COMMENT = re.compile(r"(?s)# |(#|sep=|```)(?!.*" + EXTENSION + r"(\s|\Z))").match
LONG = re.compile(r"(?:(\d{1,19})|-)\t(?:(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)Z|-)\t([\s\S]+)")

_ANCHOR = re.compile(r"\.?/|[A-Za-z][\w+.:-]{0,40}://")


def by_delimiter(manifest: Manifest, mark: str, pieces: Pieces, strict: bool) -> Iterator[Rows]:
    lines: List[str] = []
    start = 1
    read = functools.partial(csv.reader, delimiter=mark, skipinitialspace=True, strict=strict)
    for text, last in pieces:
        is_plain = not lines and '"' not in text
        lines += io.StringIO(text, newline="")
        unquoted = is_plain or _quotes_nothing(lines, mark)
        reader = read(lines, quoting=csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL)
        rows: List[Row] = []
        starts = [start]  # of each row, and of the next
        try:
            rows.extend(reader if unquoted else ())
            for row in reader:
                rows.append(row)
                starts.append(start + reader.line_num)
        except csv.Error as error:
            cause, line = f"not valid CSV ({error})", max(starts[-1], start + len(rows))
            if "field limit" in cause:
                cause = f"a cell is longer than the limit of {csv.field_size_limit():,} characters"
            if strict and (last or "end of data" not in cause):  # Otherwise the cell goes on.
                raise manifest.error(cause, "look for a stray quote", line) from None
        stop = max(starts.pop(), start + len(rows))
        yield rows, range(start, stop) if stop - start == len(rows) else starts, last
        start, lines = stop, lines[stop - start :]


def _quotes_nothing(lines: List[str], mark: str) -> bool:
    """Programs that write tabs or bars mostly quote nothing, so a caption may open a quote."""
    if mark not in "\t|" or len({line.count(mark) for line in lines if line.strip()}) > 1:
        return False
    cells = (cell.strip() for line in lines if '"' in line for cell in line.split(mark))
    return any(cell[:1] == '"' and not re.fullmatch(r'"[^"]*(""[^"]*)*"', cell) for cell in cells)


def lines_of(text: str, end: str) -> List[str]:
    """Only a line feed ends a line, unless there is none: a name may hold any other character."""
    lines = text.split("\r" if end == "\n" and end not in text else end)
    return lines[:-1] if lines[-1] in ("", "\n") else lines


def by_pattern(
    pattern: str, manifest: Manifest, mark: str, pieces: Pieces, strict: bool
) -> Iterator[Rows]:
    """Each group of the pattern is a cell. A comment, or a line of another shape, is one cell."""
    split, start, tries = re.compile(pattern, re.ASCII | re.DOTALL).fullmatch, 1, iter(range(100))
    for text, last in pieces:
        lines = lines_of(text, "\0" if mark == "\0" else "\n")
        numbers: Sequence[int] = range(start, start + len(lines))
        for line, number in zip(lines, numbers) if strict and "find: " in text else ():
            if re.match("(lfs )?find: .*: ", line) and not manifest.lookups.is_file(line):
                cause = f"{brief(line)} is an error from find, so the list may be short"
                raise manifest.error(cause, "mend the cause, or remove the line", number)
        start += len(lines)
        if mark == "\n" and lines:
            lines, numbers = _rejoined(manifest, lines, numbers, tries)
        matches = (None if line[:1] in "#`" and COMMENT(line) else split(line) for line in lines)
        rows: List[Row] = [x.groups("") if x else (line,) for x, line in zip(matches, lines)]
        yield list(map(_in_nanoseconds, rows)) if pattern == LONG.pattern else rows, numbers, last


def _in_nanoseconds(row: Row) -> Row:
    try:
        return row[0], row[1] and str(10**9 * int(np.datetime64(row[1], "s").astype(int))), row[2]
    except (IndexError, ValueError):
        return row


def _rejoined(
    manifest: Manifest, lines: List[str], numbers: Sequence[int], tries: Iterator[int]
) -> Tuple[List[str], Sequence[int]]:
    """Mend names that hold a line feed. They show where all other lines start alike."""
    anchor = _ANCHOR.match(lines[0])
    starts_alike = re.compile(re.escape(anchor.group())).match if anchor else LONG.match
    if not starts_alike(lines[0]) or all(map(starts_alike, lines)):
        return lines, numbers
    keep = [True] * len(lines)
    starts = [at for at, line in enumerate(lines) if starts_alike(line)] + [len(lines)]
    for (low, high), _ in zip(((x, y) for x, y in zip(starts, starts[1:]) if y - x > 1), tries):
        whole = "\n".join(lines[low:high])
        if manifest.lookups.is_file(whole if anchor else whole.split("\t", 2)[2]):
            lines[low], keep[low + 1 : high] = whole, [False] * (high - low - 1)
    return list(itertools.compress(lines, keep)), list(itertools.compress(numbers, keep))
