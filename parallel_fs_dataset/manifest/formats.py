"""Tell a manifest's encoding and form from its bytes, with its name as a hint.

Text stays exact: a byte that is not UTF-8 becomes a lone surrogate, for ``spelling`` to judge.
"""

import codecs
import re
from typing import List, Optional

from . import delimited, lines, records, spelling
from .sheet import Manifest, Reading, Sheet
from .source import PARQUET

_HEAD = 1 << 16
_NOT_READ = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or a zip archive; save the list as CSV",
    rb"BZh[1-9]1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd": "compressed, but not with gzip; unpack it",
    rb"\x89PFSIDX\n": "a saved index; open it with FileIndex.load",
    rb"\x1f\x8b\x08": "compressed twice; gunzip it",
    rb"(?i)\s*<(!doctype html|html|\?xml)[ >]": "HTML or XML; did a download fail?",
}
_WHOLE_LINES = Reading("one path a line", lines.read_paths)


def read(manifest: Manifest, data: bytes) -> Sheet:
    name = manifest.name.lower()
    suffix = re.sub(r"\.gz$", "", name).rpartition(".")[2]
    if data.startswith(PARQUET) and (data.endswith(PARQUET) or suffix == "parquet"):
        from . import parquet

        return parquet.read(manifest, data)
    for signature, what in _NOT_READ.items():
        if re.match(signature, data):
            raise manifest.error("this is " + what)
    wide = _wide_encoding(data)
    if not wide and b"\0" in data:
        return lines.read_nul_separated(manifest, data)
    text = _decoded(manifest, data, wide) if wide else data.decode("utf-8", "surrogateescape")
    has_mark = text.startswith("\ufeff")
    text = _unfenced(text.lstrip("\ufeff"))
    head = text if len(text) <= _HEAD else text[: text.find("\n", _HEAD) + 1 or 4 * _HEAD]
    sheet = _chosen(manifest, _readings(manifest, head, suffix), head).read(manifest, text)
    all_crlf = 0 < head.count("\n") == head.count("\r\n")
    return sheet._replace(from_windows=bool(wide) or has_mark or all_crlf)


def _wide_encoding(data: bytes) -> Optional[str]:
    """Recognise UTF-16 and UTF-32. A byte-order mark is no proof: a file's name can start so."""
    head = data[:4096]
    sparse = 4 * head.count(0) > len(head)
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        text = head.decode(encoding, "replace")
        signs = [text.startswith("\ufeff"), "\n" in text or "\r" in text, sparse]
        if text == "\ufeff" or (sum(signs) >= 2 and "\0" not in text):
            return encoding
    return None


def _decoded(manifest: Manifest, data: bytes, encoding: str) -> str:
    try:
        return codecs.decode(data, encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding).count("\n") + 1
        cause = f"not valid {encoding.upper()} ({error.reason}); save it again as UTF-8"
        raise manifest.error(cause, line) from None


def _unfenced(text: str) -> str:
    """Blank the fence around a list that was copied from Markdown."""
    fence = re.match(r"```\w*(?=[\r\n])", text)
    if fence and text.rstrip().endswith(("\n```", "\r```")):
        return text.rstrip()[fence.end() : -3]
    return text


def _readings(manifest: Manifest, head: str, suffix: str) -> List[Reading]:
    """Return the ways in which the text could be read, likeliest first."""
    as_json = Reading("JSON", records.read)
    if records.resembles(head):
        return [as_json] if suffix in records.SUFFIXES else [as_json, _WHOLE_LINES]
    if suffix in records.SUFFIXES and head.lstrip().startswith(("{", "[", '"')):
        return [as_json]
    if lines.is_long(head):
        return [Reading("sizes, times and paths", lines.read_long)]
    layout = delimited.layout_of(manifest, head)
    declared = suffix in delimited.SUFFIXES
    as_table = delimited.reading(layout, declared)
    if as_table and declared and layout.header is not None:
        return [as_table]
    found = [*filter(None, [as_table]), *lines.labelled_readings(manifest, head)]
    if manifest.column is not None:
        return found[:1] or [_WHOLE_LINES]
    return sorted([*found, _WHOLE_LINES], key=lambda reading: not reading.likely)


def _chosen(manifest: Manifest, readings: List[Reading], head: str) -> Reading:
    if len(readings) == 1:
        return readings[0]
    shares = {reading: _share_found(manifest, reading, head) for reading in readings}
    best = max(readings, key=lambda reading: (shares[reading], reading is _WHOLE_LINES))
    if shares[best] > 0.5:
        return best
    likeliest, other = readings[:2]
    if likeliest is _WHOLE_LINES or not likeliest.sure:
        manifest.warn(
            f"it could be {likeliest.description} or {other.description}, and its files were not"
            " found either way; it is read as the first. Check root=, or use CSV with a header"
        )
    return likeliest


def _share_found(manifest: Manifest, reading: Reading, head: str) -> float:
    try:
        return spelling.share_found(manifest, reading.read(manifest, head))
    except ValueError:
        return 0
