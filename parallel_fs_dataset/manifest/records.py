"""JSON Lines, or one JSON array: an object for each file, or just its path."""

import json
import re
from array import array
from typing import Any, Dict, Iterator, List, Tuple

from . import headers, values
from .sheet import Manifest, Sheet, brief

SUFFIXES = ("jsonl", "ndjson", "json")

_REMARK = r"(?:(?://|#)[^\r\n]*(?![^\r\n])\s*)*"
_START = re.compile(r"\s*" + _REMARK + r"(\[\s*)?")
_BETWEEN = re.compile(r"\s*(?:,\s*)?" + _REMARK)


def resembles(head: str) -> bool:
    start = _START.match(head)
    assert start
    first = r'\{\s*"|"|\]\s*\Z' if start.group(1) else r'\{\s*"'
    return bool(re.compile(first).match(head, start.end()))


def read(manifest: Manifest, text: str) -> Sheet:
    columns: Dict[str, List[Any]] = {}
    lines = array("q")
    for line, record in _records(manifest, text):
        if isinstance(record, str):
            record = {"path": record}
        if not isinstance(record, dict):
            raise manifest.error(f"{brief(record)} is neither an object nor a path", line)
        if record.keys() != columns.keys():
            new = [name for name in record if name not in columns]
            manifest.check_shape(len(lines) + 1, len(columns) + len(new), len(text), line)
            columns.update((name, [None] * len(lines)) for name in new)
        for name, column in columns.items():
            column.append(record.get(name))
        lines.append(line)
    return sheet_of(manifest, list(columns), list(columns.values()), lines)


def sheet_of(manifest: Manifest, names: List[str], columns: List[List[Any]], lines: Any) -> Sheet:
    """Make a sheet of named columns whose values have types."""
    if not lines and not names:
        return Sheet([], lines, {}, values.from_objects)
    at = headers.path_column(manifest, names, columns)
    others = headers.other_columns(names, columns, at)
    return Sheet(manifest.encoded(columns[at], lines), lines, others, values.from_objects)


def _records(manifest: Manifest, text: str) -> Iterator[Tuple[int, Any]]:
    decode, skip = json.JSONDecoder().raw_decode, _BETWEEN.match
    line_end = "\n" if "\n" in text else "\r"
    gap: Any = _START.match(text)
    in_array, line, counted = bool(gap.group(1)), 1, 0
    while gap.end() < len(text):
        at = gap.end()
        line, counted = line + text.count(line_end, counted, at), at
        if in_array and text[at] == "]":
            in_array, end = False, at + 1
        else:
            try:
                record, end = decode(text, at)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "a value is too long or too deep")
                raise manifest.error(f"not valid JSON ({cause}); mend or remove it", line) from None
            yield line, record
        gap = skip(text, end)
    if in_array:
        raise manifest.error("the JSON array is not closed, so the file may be cut short", line)
