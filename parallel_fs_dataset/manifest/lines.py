"""Lists with a path on each line, or before each NUL: bare, with labels, or from ``pfsd list -l``.

Only a line feed ends a line, since a name may hold any other character, unless the whole file
ends its lines another way.
"""

import calendar
import functools
import itertools
import re
import time
from typing import Any, Callable, Dict, List, Optional, Sequence, Set, Tuple

from . import headers, limits, values
from .sheet import Manifest, Reading, Sheet, brief

_MOST_LOOKS = 100
_LONG = re.compile(r"(\d{1,19}|-)\t(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ|-)\t(.+)", re.DOTALL)
_ANCHOR = re.compile(r"\.?/|[A-Za-z][\w+.:-]{0,40}://")
_COMPLAINT = re.compile(r"^(?:lfs )?find: .*: .*", re.MULTILINE)
_REMARK = re.compile(r"\s*\Z|# |#(?!.*" + headers.EXTENSION + r"(\s|\Z))")

_AFTER_EXTENSION = re.compile(r"(.*" + headers.EXTENSION + r")[ \t]+(\S.*)").fullmatch
_BEFORE_NUMBER = re.compile(r"(.*\S)[ \t]+(-?\d+)").fullmatch
_AFTER_NUMBER = re.compile(r"(?=[^\s/]*\d)([^\s/]+)[ \t]+(\S.*)").fullmatch

Splitter = Callable[[str], Any]  # gives a match with two groups, or None


def _raw(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _split(text: str) -> List[str]:
    lines = text.split("\n" if "\n" in text else "\r")
    return lines if lines[-1] else lines[:-1]


def _bare(manifest: Manifest, paths: Sequence[Any], numbers: Sequence[int]) -> Sheet:
    if manifest.column not in (None, 0, -1, "path"):
        raise manifest.error(f"there is no column {manifest.column!r}: it has no such heading")
    return Sheet(manifest.encoded(paths, numbers), numbers, {}, values.from_cells)


def read_nul_separated(manifest: Manifest, data: bytes) -> Sheet:
    if not data.endswith((b"\0", b"\0\n")) and data.count(b"\n") > data.count(0):
        line = data.count(b"\n", 0, data.index(0)) + 1
        raise manifest.error("it holds a NUL, which no path or text does; remove it", line)
    manifest.unit = "entry"
    entries = data.decode("utf-8", "surrogateescape").split("\0")
    if entries[-1] in ("", "\n"):
        entries.pop()
    if "" in entries:
        cause = "it is empty, so this file is damaged or is no list of paths"
        raise manifest.error(cause, entries.index("") + 1)
    numbers = range(1, len(entries) + 1)
    sheet = (_long if all(map(_LONG.fullmatch, entries)) else _bare)(manifest, entries, numbers)
    return sheet._replace(exact=True)


def read_paths(manifest: Manifest, text: str) -> Sheet:
    lines = _split(text)
    if 0 < text.count("\n") == text.count("\r\n") and not manifest.lookout.has(_raw(lines[0])):
        lines = _split(text.replace("\r\n", "\n"))
    complaint = _COMPLAINT.search(text) if "find: " in text else None
    if complaint and not manifest.lookout.has(_raw(complaint.group())):
        raise manifest.error(
            f"{brief(complaint.group())} is an error from find, so the list may be short;"
            " mend the cause, or remove the line",
            text.count("\n", 0, complaint.start()) + 1,
        )
    unwanted = _rejoin(manifest, lines)
    # A file may be named like a remark, so the first few are looked for.
    doubtful = [at for at in _titles(lines) + _remarks(lines) if at not in unwanted]
    written = itertools.islice((at for at in doubtful if lines[at]), _MOST_LOOKS)
    unwanted |= set(doubtful) - {at for at in written if manifest.lookout.has(_raw(lines[at]))}
    numbers: Sequence[int] = range(1, len(lines) + 1)
    if unwanted:
        numbers = [number for number in numbers if number - 1 not in unwanted]
        lines = [lines[number - 1] for number in numbers]
    return _bare(manifest, lines, numbers)


def _remarks(lines: List[str]) -> List[int]:
    return [at for at, line in enumerate(lines) if line[:1] in "# \t\r" and _REMARK.match(line)]


def _titles(lines: List[str]) -> List[int]:
    """Find words that a blank line sets off from the paths below."""
    top = list(itertools.takewhile(lambda line: not headers.resembles_path(line), lines[:10]))
    blanks = [at for at, line in enumerate(top) if not line.strip()]
    return list(range(blanks[-1])) if blanks and len(top) < len(lines[:10]) else []


def _rejoin(manifest: Manifest, lines: List[str]) -> Set[int]:
    """Mend names that hold a line feed, and return the lines that were only their tails.

    Such a name shows where every path starts alike, as the paths from ``find`` do.
    """
    anchor = _ANCHOR.match(lines[0]) if lines else None
    if not anchor:
        return set()
    lead = anchor.group()
    strays = [at for at, line in enumerate(lines) if not line.startswith(lead)]
    runs = itertools.groupby(enumerate(strays), lambda pair: pair[1] - pair[0])
    tails = set()
    for _, pairs in itertools.islice(runs, _MOST_LOOKS):
        run = [at for _, at in pairs]
        whole = "\n".join(lines[run[0] - 1 : run[-1] + 1])
        if manifest.lookout.has(_raw(whole)):
            lines[run[0] - 1] = whole
            tails.update(run)
    return tails


def is_long(head: str) -> bool:
    return bool(_LONG.match(head))


def read_long(manifest: Manifest, text: str) -> Sheet:
    if text.count("\n") == text.count("\r\n"):
        text = text.replace("\r\n", "\n")
    lines = _split(text)
    starts = [at for at, line in enumerate(lines) if _LONG.match(line)]
    if len(starts) < len(lines):  # the other lines are blank, or the tails of names
        spans = zip(starts, [*starts[1:], len(lines)])
        lines = [_with_tail(manifest, lines[start:stop]) for start, stop in spans]
    return _long(manifest, lines, [at + 1 for at in starts])


def _with_tail(manifest: Manifest, lines: List[str]) -> str:
    whole = "\n".join(lines)
    if len(lines) == 1 or "".join(lines[1:]).strip():
        return whole
    return whole if manifest.lookout.has(_raw(whole.split("\t", 2)[2])) else lines[0]


def _long(manifest: Manifest, entries: List[str], numbers: Sequence[int]) -> Sheet:
    cells = [cell for entry in entries for cell in entry.split("\t", 2)]
    columns: Dict[str, List[Any]] = {}
    sizes, times = cells[0::3], cells[1::3]
    if set(sizes) != {"-"}:
        columns["size"] = [None if size == "-" else int(size) for size in sizes]
    if set(times) != {"-"}:
        columns["mtime_ns"] = list(map(_nanoseconds, times))
    sheet = _bare(manifest, cells[2::3], numbers)
    return sheet._replace(columns=columns, to_column=values.from_objects)


@functools.lru_cache(maxsize=1024)
def _midnight(day: str) -> int:
    return calendar.timegm(time.strptime(day, "%Y-%m-%d"))


def _nanoseconds(iso: str) -> Optional[int]:
    try:
        seconds = 3600 * int(iso[11:13]) + 60 * int(iso[14:16]) + int(iso[17:19])
        return 10**9 * (_midnight(iso[:10]) + seconds)
    except ValueError:
        return None


def labelled_readings(manifest: Manifest, head: str) -> List[Reading]:
    """Return the readings in which spaces part each path from a label."""
    sample = _body(manifest, _split(head)[: headers.SAMPLE_ROWS])[1]

    def fits(splitter: Splitter) -> bool:
        return 2 * sum(bool(splitter(line)) for line in sample) > len(sample)

    def reading(description: str, splitter: Splitter, path_at: int, **odds: bool) -> Reading:
        return Reading(description, functools.partial(_labelled, splitter, path_at), **odds)

    readings = []
    ends_like_name = 2 * sum(map(headers.has_extension, sample)) > len(sample)
    if fits(_AFTER_EXTENSION):
        readings.append(reading("paths with labels", _either, 0, sure=not ends_like_name))
    elif fits(_BEFORE_NUMBER):
        readings.append(reading("paths with labels", _BEFORE_NUMBER, 0, sure=False))
    if fits(_AFTER_NUMBER):
        readings.append(reading("labels with paths", _AFTER_NUMBER, 1, likely=False))
    return readings[::-1] if manifest.column in (1, -1) else readings


def _either(line: str) -> Any:
    return _AFTER_EXTENSION(line) or _BEFORE_NUMBER(line)


def _body(manifest: Manifest, lines: List[str]) -> Tuple[List[str], List[str], List[int]]:
    """Return the headings, if any, the lines below them, and the number of each."""
    skipped = {*_titles(lines), *_remarks(lines)}
    numbers = [at + 1 for at in range(len(lines)) if at not in skipped]
    body = [lines[number - 1].strip(" \t\r") for number in numbers]
    words = body[0].split(None, limits.COLUMNS) if body else []
    named = any(headers.names_paths(manifest, word) for word in words)
    if named and not any(headers.resembles_path(word) or word.isdigit() for word in words):
        return words, body[1:], numbers[1:]
    return [], body, numbers


def _labelled(splitter: Splitter, path_at: int, manifest: Manifest, text: str) -> Sheet:
    names, body, numbers = _body(manifest, _split(text))
    cells: List[str] = []
    for line, number in zip(body, numbers):
        match = splitter(line)
        if not match:
            cause = f"{brief(line)} lacks the label that other lines have; add it, or use CSV"
            raise manifest.error(cause, number)
        cells += match.groups()
    columns = [cells[0::2], cells[1::2]]
    columns[1:] = columns[1:] if path_at else _spread(columns[1], len(names) - 1)
    manifest.check_shape(len(body), len(columns), len(text))
    names = list(map(values.repaired, names)) if len(names) == len(columns) else [""] * len(columns)
    if manifest.column is not None and (any(names) or manifest.column != "path"):
        path_at = headers.path_column(manifest, names, columns)
    others = headers.other_columns(names, columns, path_at)
    return Sheet(manifest.encoded(columns[path_at], numbers), numbers, others, values.from_cells)


def _spread(labels: List[str], headings: int) -> List[List[str]]:
    """Make several columns where each line has as many numbers, or a word for each heading."""
    first = labels[0].split() if labels else []
    count = len(first)
    if not 1 < count < limits.COLUMNS or not (
        count == headings or all(map(values.is_number, first))
    ):
        return [labels]
    if any(len(label.split()) != count for label in labels):
        return [labels]
    words = " ".join(labels).split()
    return [words[at::count] for at in range(count)]
