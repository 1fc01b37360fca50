"""The forms of text: delimited, with spaces between fields, one path a line, or ``pfsd list -l``.

They differ only in how they are split into rows. Titles, the header, comments, blank rows and a
closing total are told from data in one way for all, and are data if they name a file that exists.
"""

import operator
import re
from array import array
from collections import Counter
from functools import partial
from typing import Any, Dict, Iterable, Iterator, List, Sequence, Tuple

from . import choice, paths
from .choice import EXTENSION, has_extension, names_paths, resembles_path
from .rows import COMMENT, LONG, Row, by_delimiter, by_pattern, lines_of
from .source import Piece, Source
from .table import Form, Key, Manifest, Table, brief, spread
from .values import is_number

_HEAD = 50  # rows
_TOTAL = r"[^A-Za-z/]*(Grand Total|Total|TOTAL|Sum)([^A-Za-z/]|[Oo]bjects|Size|[Bb]ytes|\w?i?B)*"
# A path among fields may hold spaces. It ends with the line, with an extension, or with a word.
_TO_THE_END = r".*\S"
_TO_AN_EXTENSION = rf'"[^"]+"|.+?\.[A-Za-z]\w{{1,3}}|.*{EXTENSION}|.*\S(?=\s+-?\d+\s*\Z)|\S+'
_ENDINGS = (_TO_THE_END, _TO_AN_EXTENSION, rf".*{EXTENSION}|\S+", r"\S+")


def forms(manifest: Manifest, source: Source) -> List[Form]:
    """Return the ways in which the text could be read."""
    stated, head = manifest.options.delimiter, source.head
    if "\0" in head and stated != "\0":
        if stated or (head.rstrip("\n")[-1] != "\0" and head.count("\n") > head.count("\0")):
            line = 1 + head.count("\n", 0, head.index("\0"))
            raise manifest.error("it holds a NUL, which no path or text does", "remove it", line)
        stated = "\0"
    end, manifest.unit = ("\0", "entry") if stated == "\0" else ("\n", "line")
    stretches = (lines_of(piece.text, end) for piece in source.pieces(5))
    lines = [line for each in stretches for line in each[:_HEAD] + spread(each[_HEAD:], _HEAD)]
    lines[_HEAD:] = spread(lines[_HEAD:], _HEAD)
    form = partial(_Text, manifest, source, Piece(end.join([*lines, ""]), last=True))
    if stated in (None, "\0") and lines and LONG.fullmatch(lines[0]):
        return [form(end, (2, LONG.pattern))]
    whole = form(end, (0, "(.*)"))
    whole.rank = choice.WHOLE_LINES if not manifest.options.column else choice.UNLIKELY + 1
    if stated == end:
        return [whole]
    tables = [form(mark) for mark in stated or ",\t;|" if mark != " "]
    tables = [x for x in tables if stated or x.width > 1 or (x.named and '"' in head)]
    tables.sort(key=lambda table: (table.named, table.width > 1, -table.rank), reverse=True)
    if tables and (stated or (manifest.suffix in ("csv", "tsv", "tab") and tables[0].headings)):
        return [*tables]
    spaced = [form(" ", fields) for fields in _patterns(manifest, lines)]
    return [*spaced] if stated and spaced else [*tables, *spaced, whole]


def _patterns(manifest: Manifest, lines: List[str]) -> Iterator[Tuple[int, str]]:
    """Yield each field at which a path could start, with a pattern for each way it could end."""
    lines = [line.strip() for line in lines if line.strip() and not COMMENT(line)]
    lines = [line for line in lines if not re.fullmatch(_TOTAL, line)]
    for at in range(10):
        tails = [words[at] for words in (line.split(None, at) for line in lines) if words[at:]]
        seen = [] if at else [tuple(tails)]  # That is the form of whole lines.
        for ending in _ENDINGS if 2 * len(tails) > len(lines) else ():
            matches = (re.fullmatch(rf"(?s)({ending})(\s.*)?", tail) for tail in tails)
            names, rests = zip(*(match.groups("") for match in matches if match))
            # The rest is one label, unless each word has a heading, or is a number or a path.
            words, counts = rests[-1].split(), {len(rest.split()) for rest in rests[-_HEAD:]}
            are_values = all(is_number(word) or resembles_path(word) for word in words)
            is_spread = len(counts) == 1 and (are_values or names_paths(manifest, names[0]))
            labels = r"(?:\s+(\S+))?" * (min(len(words), 1000) - 1) * is_spread
            labels += r"(?:\s+(\S.*))?" * (ending != _TO_THE_END)
            if names not in seen:
                yield at, r"\s*" + r"(\S+)\s+" * at + rf"(?=\S)({ending})(?!\S){labels}\s*"
            seen.append(names)


class _Text(Form):
    named = False  # its header names a column of paths
    _last_exists = False

    def __init__(
        self, manifest: Manifest, source: Source, sample: Piece, mark: str, fields: Any = (None, "")
    ) -> None:
        """``fields`` is the path's position and a pattern, if the csv module is not to split."""
        self._manifest, self._source, self._lookups_left = manifest, source, 100
        self.delimiter, (self.path_at, pattern) = mark, fields
        self._split = partial(by_pattern, pattern) if pattern else partial(by_delimiter)
        rows = next(self._split(manifest, mark, [sample], False))[0]
        self._head, self._start = list(map(_trimmed, rows[:_HEAD])), 0
        if pattern == LONG.pattern:
            self.headings = [x * bool(y) for x, y in zip(("size", "mtime_ns", "path"), rows[0])]
        elif mark != "\0":
            self._start = self._find_start(self._head)
        body = [row for row in rows[self._start :] if not _is_remark(row, len(row))]
        usual = re.compile(pattern).groups or _commonest(map(len, body[:_HEAD]))
        self.width = max(usual, len(self.headings), 1)
        manifest.check_shape(0, self.width)
        self._keys = _keys(self._padded(self.headings))
        self.sample = self._table(list(map(self._padded, body)), range(len(body)))
        self.rank = bool(pattern) if self._is_likely(body) else choice.UNLIKELY

    def _is_likely(self, body: List[Row]) -> bool:
        """Say whether these cells are a likelier reading than whole lines."""
        manifest, at, split = self._manifest, self.path_at, [x for x in body if _trimmed(x)[1:]]
        ends_a_name = 2 * sum(any(map(has_extension, x[:-1])) for x in split) >= len(body) > 0
        if at is None:
            is_declared = manifest.suffix == "csv" or self.delimiter == "\t"
            return self.named or ends_a_name or is_declared or self._source.head[:1] == '"'
        is_labelled = ends_a_name or (bool(split) and all(is_number(x[-1]) for x in body))
        return names_paths(manifest, self._keys[at]) or (at == 0 and is_labelled)

    def _find_start(self, rows: List[List[str]]) -> int:
        """Find a folder on the first line, the header, or titles. Return the data's first row."""
        manifest, stated = self._manifest, self._manifest.options.header
        written = [at for at, row in enumerate(rows) if not _is_remark(row, 0)]
        filled = _commonest(len(rows[at]) for at in written)
        if filled > 1 and len(rows[0]) == 1 and _is_folder(manifest, rows[0][0].strip(), rows[1]):
            self.folder = rows[0][0].strip().rstrip("/") + "/"
            return 1
        data = [at for at in written if len(rows[at]) >= filled and _is_data(manifest, rows[at])]
        above = [at for at, row in enumerate(rows[: data[0] if data else 10]) if len(row) >= filled]
        named = [at for at in above if any(names_paths(manifest, cell) for cell in rows[at])]
        # A title can read like a heading, but has a blank row below it.
        named.sort(key=lambda at: (at not in written, rows[at + 1 : at + 2] == [[]]))
        nearest = [at for at in above if at in written][:: -1 if data else 1][:1]
        nearest = [at for at in nearest if stated or (filled > 1 and _could_be_header(rows[at]))]
        for at in [] if stated is False else named or nearest or written[: bool(stated)]:
            self.named, self.headings = bool(named), [cell.strip() for cell in rows[at]]
            return at + 1
        blanks = [at for at, row in enumerate(rows[: data[0] if data else 0][:10]) if not row]
        top = rows[: max(blanks, default=0)]
        return 0 if any(resembles_path(cell) for row in top for cell in row) else len(top)

    def confirm(self, key: Key) -> Key:
        """Take back the rows above the data, from the first that turns out to be data itself."""
        options = self._manifest.options
        is_stated = options.header or (isinstance(key, str) and key == options.column)
        if is_stated or self.folder or (self.named and self.delimiter != "\n"):
            return key
        files = [at for at in range(self._start) if self._exists(self._head[at], key)]
        below = [column[0] for column in self.sample.columns.values() if column]
        # Words above words, or an ID above IDs, are not recognisably a header.
        is_alike = below and not any(is_number(cell) or resembles_path(cell) for cell in below)
        if isinstance(key, str) and is_alike and not (files or self.named):
            files = [self._start - 1] if re.search(r"\d", key) else []
            if not re.search(r"\d", key + self.sample.columns[key][0]):
                self._manifest.warn(f"{brief(key)} is taken for a heading", "state header=")
        if files:
            key, self._keys = self._keys.index(key), list(range(self.width))
            self._start, self.headings = files[0], ()
        return key

    def _exists(self, row: Row, key: Key) -> bool:
        """Say whether a row names a file. Once the lookups are spent, the last answer stands."""
        if not (self._lookups_left and any(row)):
            return self._last_exists and any(map(str.strip, row))
        self._lookups_left -= 1
        table = self._table([self._padded(row)], [0])
        self._last_exists = paths.share_found(self._manifest, self, table, key) > 0
        return self._last_exists

    def tables(self, key: Key) -> Iterator[Table]:
        skip, manifest = self._start, self._manifest
        for rows, lines, last in self._split(manifest, self.delimiter, self._source.pieces(), True):
            rows, lines, skip = rows[skip:], lines[skip:], max(skip - len(rows), 0)
            if not isinstance(lines, range) and self.path_at is None:
                self._check_quotes(rows, lines, key)
            if set(map(len, rows)) == {self.width} and not last:
                table = self._table(rows, lines)
                # Blank cells and comments sort before "$", so one comparison rules them all out.
                cells = table.columns[self._keys[0]]
                if min(cells) >= "$" and cells[0][0] != "`" and self._keys[0] not in cells:
                    yield table
                    continue
            end = len(rows) - 3 * last
            kept = [at for at, row in enumerate(rows) if not self._is_filler(row, key, at >= end)]
            manifest.check_shape(len(kept), self.width)
            fitted = [self._fitted(rows[at], lines[at], key) for at in kept]
            yield self._table(fitted, array("q", map(lines.__getitem__, kept)))

    def _check_quotes(self, rows: List[Row], lines: Sequence[int], key: Key) -> None:
        """Two stray quotes make valid CSV, with all the rows between them in one cell."""
        at = self._keys.index(key)
        for row, line in zip(map(self._padded, rows), lines):
            for tail in self.delimiter.join(row).splitlines()[1:]:
                cells = tail.split(self.delimiter)
                if len(cells) < self.width or ("\n" in row[at] and self._exists(row, key)):
                    continue
                if resembles_path(cells[at]) or self._exists(cells, key):
                    cause = f"a quote opens here, and takes {brief(tail)} into its cell"
                    return self._manifest.warn(cause, "write a stray quote twice", line)

    def _is_filler(self, row: Row, key: Key, near_end: bool) -> bool:
        is_header = list(row[: len(self.headings) or 1]) == self.headings
        is_total = near_end and re.fullmatch(_TOTAL, " ".join(row).strip())
        is_other = (self.width > 1 and (is_header or is_total)) or _is_remark(row, self.width)
        return bool(is_other) and self.delimiter != "\0" and not self._exists(row, key)

    def _fitted(self, row: Row, line: int, key: Key) -> Row:
        if len(row) > self.width and len(_trimmed(row)) > self.width:
            cause = f"{len(_trimmed(row))} cells where the table has {self.width}"
            raise self._manifest.error(cause, "quote a value that holds the delimiter", line)
        if len(row) < self.width and not (any(map(resembles_path, row)) or self._exists(row, key)):
            cause = f"{brief(row[0])} is no row of a table of {self.width} columns"
            raise self._manifest.error(cause, "remove it", line)
        return row if len(row) == self.width else self._padded(row)

    def _padded(self, row: Row) -> Row:
        return [*row[: self.width], *[""] * (self.width - len(row))]

    def _table(self, rows: List[Row], lines: Sequence[int]) -> Table:
        columns = (list(map(operator.itemgetter(at), rows)) for at in range(self.width))
        return Table(dict(zip(self._keys, columns)), lines)


def _keys(headings: Row) -> List[Key]:
    keys: Dict[Key, None] = {}
    for at, name in enumerate(headings):
        while name in keys:
            name += f"_{at}"
        keys[name or at] = None
    return list(keys)


def _commonest(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _trimmed(row: Row) -> List[str]:
    return list(row[: max((at + 1 for at, cell in enumerate(row) if cell.strip()), default=0)])


def _is_remark(row: Row, width: int) -> bool:
    """Say whether a row is blank, or is a comment and does not fill a table of this width."""
    text = " ".join(row).strip()
    return not text or bool(COMMENT(text) and (len(_trimmed(row)) == 1 or len(row) != width))


def _is_data(manifest: Manifest, row: Row) -> bool:
    """A heading can hold a slash or a dot, as in "km/h", but not beside one such as "path"."""
    cells = [cell for cell in row if not names_paths(manifest, cell)]
    fits = resembles_path if len(cells) == len(row) else has_extension
    return any(map(fits, cells)) and paths.plain(row[0]) not in ("path", "filename")


def _could_be_header(row: Row) -> bool:
    """It holds no numbers, but for the positions that pandas writes as headings."""
    numbers = [cell for cell in row if is_number(cell)]
    return len(numbers) != 1 and numbers == [str(at) for at in range(len(numbers))]


def _is_folder(manifest: Manifest, top: str, below: Row) -> bool:
    """Recognise fairseq's form: a folder alone on the first line, and relative paths below."""
    is_relative = bool(below) and has_extension(below[0]) and not re.match(r"/|\w+://", below[0])
    is_path = top == "." or top[0] == "/" or (resembles_path(top) and not has_extension(top))
    return is_path and is_relative and not manifest.lookups.is_file(top)
