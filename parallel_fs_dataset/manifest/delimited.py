"""CSV and its relatives, as programs and spreadsheets write them.

The delimiter and the header are found from the first rows. Titles, comments, blank rows, a
repeated header and a closing total are passed over. Any other row gives a file or an error.
"""

import csv
import functools
import io
import itertools
import re
from array import array
from collections import Counter
from typing import Any, Iterator, List, NamedTuple, Optional, Tuple

from . import headers, values
from .sheet import Manifest, Reading, Sheet, brief

SUFFIXES = ("csv", "tsv", "tab")

_DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_EXCEL_HINT = re.compile(r'"?sep=([,;|\t])"?[,;\t]*[\r\n]')
_REMARK = ("#", "sep=")

Row = List[str]


class Layout(NamedTuple):
    delimiter: str
    header: Optional[int]  # its number among the rows
    named: bool  # the header names a column of paths
    width: int  # of most rows
    regular: float  # the share of the rows below the header that are no wider than it
    first: Row  # the first row of data
    quoted: bool


def layout_of(manifest: Manifest, head: str) -> Layout:
    hint = _EXCEL_HINT.match(head)
    layouts = [_layout(manifest, head, mark) for mark in (hint.group(1) if hint else _DELIMITERS)]
    return max(
        layouts,
        key=lambda one: (
            one.named,
            one.width > 1,
            one.width > 1 and any(map(headers.has_extension, one.first[:-1])),
            one.header is not None,
            one.regular,
        ),
    )


def _layout(manifest: Manifest, head: str, delimiter: str) -> Layout:
    rows: List[Row] = []
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows.extend(map(_trimmed, itertools.islice(reader, headers.SAMPLE_ROWS)))
    except csv.Error:
        rows.append([])  # reading it in earnest will name the line
    body = [at for at, row in enumerate(rows) if row and not _is_remark(row)]
    widths = Counter(len(rows[at]) for at in body)
    width = max(widths, key=lambda size: (widths[size], size), default=0)
    data = [at for at in body if len(rows[at]) >= width and _is_data(manifest, rows[at])]
    above = [at for at in range(data[0] if data else len(rows)) if len(rows[at]) >= max(width, 1)]
    named = [at for at in above if any(headers.names_paths(manifest, cell) for cell in rows[at])]
    header = None
    if named:
        # A title can read like a heading, but has a blank row below it.
        header = min(named, key=lambda at: (_is_remark(rows[at]), rows[at + 1 : at + 2] == [[]]))
    elif width > 1 and above and _could_be_header(rows[above[-1 if data else 0]]):
        header = above[-1 if data else 0]
    if header is not None:
        body, width = [at for at in body if at > header], len(rows[header])
    regular = sum(len(rows[at]) <= width for at in body) / len(body) if body else 1
    first = rows[body[0]] if body else []
    quoted = head.lstrip().startswith('"')
    return Layout(delimiter, header, bool(named), width, regular, first, quoted)


def _trimmed(row: Row) -> Row:
    while row and not row[-1].strip():
        row.pop()
    return row


def _is_remark(row: Row) -> bool:
    if not row[0].startswith(_REMARK):
        return False
    return row[0].startswith("# ") or not any(map(headers.has_extension, row))


def _is_data(manifest: Manifest, row: Row) -> bool:
    """A heading can hold a slash or a dot, as in "km/h", but not beside one such as "path"."""
    cells = [cell for cell in row if not headers.names_paths(manifest, cell)]
    fits = headers.resembles_path if len(cells) == len(row) else headers.has_extension
    return any(map(fits, cells)) and headers.plain(row[0]) not in ("path", "filename")


def _could_be_header(row: Row) -> bool:
    numbers = [cell for cell in row if values.is_number(cell)]
    from_pandas = numbers == [str(at) for at in range(len(numbers))] and len(numbers) > 1
    return not _is_remark(row) and (from_pandas or not numbers)


def reading(layout: Layout, declared: bool) -> Optional[Reading]:
    """Return the reading as a table, if the text could be one."""
    if layout.width < 2 and not (layout.named or layout.quoted):
        return None
    likely = (
        declared
        or layout.named
        or layout.quoted
        or layout.delimiter == "\t"
        or any(map(headers.has_extension, layout.first[:-1]))
    )
    description = f"columns between {_DELIMITERS[layout.delimiter]}"
    return Reading(description, functools.partial(_read, layout), likely)


def _read(layout: Layout, manifest: Manifest, text: str) -> Sheet:
    mark = layout.delimiter
    if mark not in "\t|" or '"' not in text:
        return _sheet(layout, manifest, text, csv.QUOTE_MINIMAL)
    # Programs that write tabs or bars mostly quote nothing, so a caption may start with a quote.
    lines = [line for line in text.split("\n") if line.strip()]
    is_grid = layout.width > 1 and len({line.count(mark) for line in lines}) == 1
    cells = (cell.strip() for line in lines if '"' in line for cell in line.split(mark))
    unquoted = is_grid and any(
        cell.startswith('"') and not re.fullmatch(r'"[^"]*(""[^"]*)*"', cell) for cell in cells
    )
    return _sheet(layout, manifest, text, csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL)


def _rows(manifest: Manifest, text: str, delimiter: str, quoting: Any) -> Iterator[Tuple[int, Row]]:
    """Yield each row with the line on which it starts."""
    stream = io.StringIO(text, newline="")
    reader = csv.reader(
        stream, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        cause = f"not valid CSV ({error}); look for a stray quote, or write it twice"
        if "field limit" in str(error):
            cause = (
                f"a cell is longer than the limit of {csv.field_size_limit():,} characters;"
                " look for a stray quote, or raise csv.field_size_limit()"
            )
        raise manifest.error(cause, line) from None


def _sheet(layout: Layout, manifest: Manifest, text: str, quoting: Any) -> Sheet:
    rows = _rows(manifest, text, layout.delimiter, quoting)
    header: Row = []
    if layout.header is not None:
        header = next(itertools.islice(rows, layout.header, None), (0, header))[1]
    # A column may have values and no heading, and rows may end in empty cells.
    width = max(len(header), layout.width, 1)
    manifest.check_shape(1, width, len(text))
    cells: List[str] = []
    lines = array("q")
    for line, row in rows:
        if len(row) != width or row[0].lstrip()[:1] in "#" or (row == header and width > 1):
            if _is_filler(row, header, width):
                continue
            row = _fitted(manifest, row, width, line)
            manifest.check_shape(len(lines) + 1, width, len(text), line)
        cells += row
        lines.append(line)
    if width > 1 and lines and _is_total(cells[-width:]):
        del cells[-width:], lines[-1]

    names = [values.repaired(name).strip() for name in header + [""] * (width - len(header))]
    columns = [cells[at::width] for at in range(width)]
    at = headers.path_column(manifest, names, columns)
    others = headers.other_columns(names, columns, at)
    paths = manifest.encoded(columns[at], lines)
    return Sheet(paths, lines, others, values.from_cells, delimiter=layout.delimiter)


def _is_filler(row: Row, header: Row, width: int) -> bool:
    filled = _trimmed(list(row))
    if not filled or (row == header and width > 1):
        return True
    return _is_remark(filled) and (len(filled) == 1 or len(row) != width)


def _fitted(manifest: Manifest, row: Row, width: int, line: int) -> Row:
    count = len(_trimmed(list(row)))
    if count > width:
        raise manifest.error(
            f"{count} cells where the table has {width}; quote a value that holds the delimiter",
            line,
        )
    if len(row) < width and not any(map(headers.resembles_path, row)):
        cause = f"{brief(row[0])} is no row of a table of {width} columns; remove it"
        raise manifest.error(cause, line)
    return (row + [""] * width)[:width]


def _is_total(row: Row) -> bool:
    words = [cell for cell in row if cell.strip() and not values.is_number(cell)]
    return len(words) == 1 and words[0].strip(" :") in ("Total", "TOTAL", "Grand Total", "Sum")
