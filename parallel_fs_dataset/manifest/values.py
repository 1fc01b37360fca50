"""Give a column its type: whole numbers, floats, truth values or text.

A column becomes numbers only if every value is one, or is missing, and none would lose anything:
"007" and a 30-digit number stay text. A missing number is NaN, and missing text is "".
"""

import decimal
import json
import re
from typing import Any, Dict, List, Optional, Set

import numpy as np

from ..index.columns import Column, TextColumn
from .sheet import Manifest, Sheet, brief

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,18}").fullmatch
_FLOAT = re.compile(
    r"(?i)-?((0|[1-9][0-9]*)(\.[0-9]*|(?=e))|\.[0-9]+)(e[-+]?[0-9]{1,2})?|[-+]?inf(inity)?"
).fullmatch
_NUMERIC = re.compile(r"[-+\u2212(]?\d[\d.,' \xa0\u202f]*[-)%]?").fullmatch
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[,.][0-9]{3}").fullmatch
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null"}
_TRUTH = {"true": True, "false": False}
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_EXACT_IN_FLOAT = 2**53


def is_number(cell: str) -> bool:
    return bool(_NUMERIC(cell.strip()) or _FLOAT(cell.strip()))


def repaired(text: str) -> str:
    """Read text that was not UTF-8 as cp1252, in which Windows saves it in the West."""
    if not _NOT_UTF8.search(text):
        return text
    try:
        return text.encode("utf-8", "surrogateescape").decode("cp1252", "surrogateescape")
    except UnicodeEncodeError:
        return text


def from_cells(manifest: Manifest, sheet: Sheet, name: str, cells: List[str]) -> Column:
    """Type a column of a text file. Each distinct cell is looked at once."""
    texts = {cell: cell.strip() for cell in set(cells)}
    parsed = _parsed(set(texts.values()), decimal_commas=sheet.delimiter != ",")
    if parsed is not None:
        typed = _typed([parsed[texts[cell]] for cell in cells])
        if typed is not None:
            if sheet.delimiter in (";", "\t") and _may_group_thousands(parsed):
                line, cell = next(pair for pair in zip(sheet.lines, cells) if "." in pair[1])
                cause = f"{brief(cell)} may be thousands, and is read as a decimal fraction"
                manifest.warn(cause + "; write numbers as in -1234.5", line)
            return typed
    _warn_if_nearly_numbers(manifest, sheet, name, cells)
    return _text(manifest, sheet, name, [texts[cell] for cell in cells])


def _parsed(texts: Set[str], decimal_commas: bool) -> Optional[Dict[str, Any]]:
    if all(text.lower() in _TRUTH for text in texts):
        return {text: _TRUTH[text.lower()] for text in texts}
    with_comma = [text for text in texts if "," in text]
    # "1,234" alone could be a thousand or a little over one.
    if with_comma and (not decimal_commas or all(map(_THOUSANDS, with_comma))):
        return None
    parsed: Dict[str, Any] = {}
    for text in texts:
        plain = text.replace(",", ".").replace("\u2212", "-")  # the Nordic locales' minus
        if _WHOLE(plain):
            parsed[text] = int(plain)
        elif _FLOAT(plain) and not (with_comma and "." in text):
            parsed[text] = float(plain)
        elif text.lower() in _MISSING:
            parsed[text] = None
        else:
            return None
    return parsed


def _may_group_thousands(parsed: Dict[str, Any]) -> bool:
    """Say whether a column is like 12, 950 and 1.200, as a German spreadsheet writes counts."""
    pointed = [text for text in parsed if "." in text]
    has_whole = any(type(value) is int for value in parsed.values())
    return has_whole and bool(pointed) and all(map(_THOUSANDS, pointed))


def _warn_if_nearly_numbers(manifest: Manifest, sheet: Sheet, name: str, cells: List[str]) -> None:
    sample = [cell.strip() for cell in cells[:1000] if cell.strip()]
    if 3 * sum(map(is_number, sample)) < 2 * len(sample):
        return
    for line, cell in zip(sheet.lines, map(str.strip, cells)):
        is_code = re.fullmatch(r"[0-9]+", cell)
        if not (is_code or _FLOAT(cell) or cell.lower() in _MISSING):
            cause = f"{brief(cell)} is not plainly a number, so column {brief(name)} is text"
            manifest.warn(cause + "; write numbers as in -1234.5", line)
            return


def from_objects(manifest: Manifest, sheet: Sheet, name: str, objects: List[Any]) -> Column:
    """Type a column whose values have types already. A string is never made a number."""
    typed = _typed(objects)
    if typed is not None:
        return typed
    try:
        return _text(manifest, sheet, name, list(map(_as_text, objects)))
    except RecursionError:
        raise manifest.error(f"column {brief(name)} is nested too deeply; flatten it") from None


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if isinstance(value, (list, dict, bool)):
        return json.dumps(value, ensure_ascii=False, default=_as_text)
    return "" if value is None else str(value)


def _typed(objects: List[Any]) -> Optional[Column]:
    types = set(map(type, objects))
    if types == {bool}:
        return _frozen(objects, np.bool_)
    if types == {int}:
        fits = min(objects) >= -(2**63) and max(objects) < 2**63
        return _frozen(objects, np.int64) if fits else None
    numeric = types - {type(None)}
    if not numeric or not numeric <= {int, float, decimal.Decimal}:
        return None
    if any(type(value) is int and abs(value) > _EXACT_IN_FLOAT for value in objects):
        return None
    return _frozen(objects, np.float64)


def _frozen(objects: List[Any], dtype: Any) -> Column:
    numbers = np.array(objects, dtype=dtype)
    numbers.flags.writeable = False
    return numbers


def _text(manifest: Manifest, sheet: Sheet, name: str, texts: List[str]) -> TextColumn:
    if not _NOT_UTF8.search("".join(texts)):
        return TextColumn.of(texts)
    for line, text in zip(sheet.lines, texts):
        # Western words have an accent here and there; other scripts have nothing else.
        if re.search("[\udc80-\udcff]{3}", text):
            cause = f"column {brief(name)} is not UTF-8, and may not be the cp1252 it is read as"
            manifest.warn(cause + "; save the file as UTF-8", line)
            break
    return TextColumn.of(map(repaired, texts))
