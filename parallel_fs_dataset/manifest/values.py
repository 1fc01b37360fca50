"""Give a column its type: whole numbers, floats, truth values or text.

A column becomes numbers only if every value is one, or is missing, and none would lose anything:
"007" and a 30-digit number stay text. A missing number is NaN, and missing text is "".
"""

import decimal
import itertools
import json
import re
from typing import Any, Callable, Iterator, List, Sequence, Set

import numpy as np

from ..index.columns import Column, TextColumn
from ..packed.numbers import read_only
from .table import Form, Manifest, brief

_WHOLE = r"0|-?[1-9][0-9]{0,18}"
_FLOAT = r"-?((0|[1-9][0-9]*)(\.[0-9]*|(?=e))|\.[0-9]+)(e([-+]\d?)?\d\d?)?|[-+]?inf(inity)?"
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null")
_ANY_NUMBER = "|".join([_WHOLE, _FLOAT, *_MISSING])
_PARSERS: Any = [
    (_WHOLE, int, "int64"),
    ("true|false", "true".__eq__, "bool"),
    (_ANY_NUMBER, lambda cell: np.nan if cell in _MISSING else float(cell), "float64"),
]
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[,.][0-9]{3}").fullmatch
_PADDED = re.compile(r"\0([0-9]+\.[0-9]?[1-9]0+)(?=\0)").findall
# Windows' Latin code pages agree on these characters. Any other may stand for another letter.
_DOUBTFUL = re.compile(
    "[^\0-\x7f\xc4\xc9\xd3\xd6\xdc\xdf\xe4\xe9\xf3\xf6\xfc\xa0\xa7\xa9\xab\xae\xb0\xb1\xb5\xbb\xd7"
    "\u2013\u2014\u2018\u2019\u201c-\u201e\u2026\u20ac\u2122]|[^\0-\x7f]{3}"
).search


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+\u2212(]?\d[\d.,' \xa0\u202f]*[-)%]?|" + _FLOAT, cell.strip()))


def as_text(value: Any) -> str:
    if isinstance(value, (list, dict, bool)):
        return json.dumps(value, ensure_ascii=False, default=as_text)
    if isinstance(value, bytes):  # a binary value in Parquet
        return value.decode("utf-8", "surrogateescape")
    return "" if value is None else str(value)


class Cells:
    """The cells of one column, as text, joined piece by piece."""

    def __init__(self, earlier_rows: int) -> None:
        self._pieces: List[Any] = ["\0" * (earlier_rows - 1)] if earlier_rows else []
        self._is_text = False  # JSON or Parquet said so

    def add(self, cells: Sequence[Any], typed: bool) -> None:
        if typed:
            types = set(map(type, cells))
            self._is_text |= not types <= {int, float, bool, decimal.Decimal, type(None)}
            cells = list(map(str if types <= {str, int, float} else as_text, cells))
        joined = "\0".join(cells if typed else map(str.strip, cells))
        self._pieces.append(joined if joined.count("\0") < len(cells) else cells)

    def _each(self) -> Iterator[List[str]]:
        return (piece.split("\0") if isinstance(piece, str) else piece for piece in self._pieces)

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self._each())

    def column(self, manifest: Manifest, form: Form, name: str, mask: bytes, lines: Any) -> Column:
        """Return the typed column: of the rows that the mask keeps, unless that is empty."""
        self._pieces = [list(itertools.compress(self, mask))] if mask else self._pieces

        def warn(is_odd: Callable[[str], Any], cause: str, advice: str) -> None:
            for line, cell in itertools.islice((x for x in zip(lines, self) if is_odd(x[1])), 1):
                manifest.warn(f"{brief(cell)} {cause}", advice, line)

        numbers: Any = None if self._is_text else self._numbers(form.delimiter != ",")
        advice = "write numbers as in -1234.5"
        if numbers is not None:
            is_doubted = numbers.dtype.kind == "f" and form.delimiter in (";", "\t")
            merged = self._merged() if numbers.dtype.kind == "f" else set()
            if is_doubted and self._only_thousands(".") and any(map(str.isdigit, self)):
                warn(_THOUSANDS, "may be thousands, and is read as a decimal fraction", advice)
            elif merged:
                cause = "is read as the same number as a cell that lacks its last zero"
                warn(merged.__contains__, cause, "if they differ, put a letter before each")
            return read_only(numbers)
        sample = [] if form.typed else list(filter(None, itertools.islice(self, 1000)))
        is_lists = all(re.fullmatch(r"\d+(,\d\d?)*|\d+,\d+0", cell) for cell in sample)
        if 3 * sum(map(is_number, sample)) >= 2 * len(sample) and not is_lists:
            is_odd = re.compile(rf"(?i)(?!([0-9]+|{_ANY_NUMBER})\Z)").match
            warn(is_odd, f"is not plainly a number, so column {brief(name)} is text", advice)
        elif manifest.is_not_unicode and not manifest.options.encoding:
            cause = f"may be garbled: column {brief(name)} is not UTF-8, and is taken for cp1252"
            warn(_DOUBTFUL, cause, "state encoding=")
        return TextColumn.of(self)

    def _numbers(self, decimal_commas: bool) -> Any:
        arrays, largest, has_point = [], 0, False
        decimals: Set[str] = set()  # what follows a comma, with 1 for each digit but 0
        for cells in filter(None, self._each()):
            distinct = list(set(cells))
            text = "\0".join(["", *distinct, ""]).lower()
            has_point = has_point or "." in text
            decimals.update(re.sub("[2-9]", "1", x) for x in re.findall(r",(\d*)", text))
            text = text.replace(",", ".").replace("\u2212", "-")  # the Nordic locales' minus
            # One search of all the cells is several times faster than a match of each.
            parsers = (x for x in _PARSERS if not re.search(rf"\0(?!({x[0]})\0|\Z)", text))
            _, parse, dtype = next(parsers, (None, None, None))
            largest = max([largest, *map(int, re.findall(r"\0-?([0-9]{16,19})(?=\0)", text))])
            if parse is None or largest >= 2**63:
                return None
            value_of = dict(zip(distinct, map(parse, text.split("\0")[1:-1])))
            arrays.append(np.fromiter(map(value_of.__getitem__, cells), dtype, len(cells)))
        kinds = {array.dtype.kind for array in arrays}
        would_lose = ("b" in kinds and len(kinds) > 1) or ("f" in kinds and largest > 2**53)
        # "1,10" beside "1,1" is a list, since a program pads all its fractions or none.
        is_lists = len(set(map(len, decimals))) > 1 and any(x[1:][-1:] == "0" for x in decimals)
        is_fractions = decimal_commas and not (has_point or is_lists)
        if would_lose or (decimals and (not is_fractions or self._only_thousands(","))):
            return None
        return None if all(np.isnan(array).all() for array in arrays) else np.concatenate(arrays)

    def _merged(self) -> Set[str]:
        """Return cells such as "1.10" where "1.1" is there too. They may be different labels."""
        padded = {x for cells in self._each() for x in _PADDED("\0".join(["", *cells, ""]))}
        bare = {x.rstrip("0") for x in padded}.intersection(self if padded else ())
        return {x for x in padded if x.rstrip("0") in bare}

    def _only_thousands(self, mark: str) -> bool:
        """Say whether each cell with this mark is like "1,234", which could be a thousand."""
        return all(_THOUSANDS(cell) for cell in self if mark in cell)
