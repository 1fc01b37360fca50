"""Write an index to a file: atomically, with no pickle and no secret, and without copying it."""

import os
from typing import Any, Dict, List, Optional, Sequence, Tuple, Union

from ...backends.remote_file import RemoteFile
from ...errors import Message
from ...packed import encode_path, pack
from ...system.atomic_write import replacing
from ...system.shared_memory import Bytes, view_of
from ..table import Table
from ..view import IndexView
from . import frame
from .checks import LONGEST_NAME, has_overlong_name

_FINGERPRINT_FROM = 1 << 22  # files; a smaller index computes its fingerprint quickly on demand


def save(
    index: IndexView,
    target: Union[str, RemoteFile],
    cache_key: Optional[str] = None,
    beat: frame.Beat = lambda: None,
) -> None:
    """The directories' stamps are saved only with a ``cache_key``: nothing else refreshes."""
    table, rows = _table_and_rows(index)
    if has_overlong_name(table):
        cause = f"a name or a directory's path is over {LONGEST_NAME:,} bytes"
        raise ValueError(Message(f"cannot save {str(target)!r}: {cause}", "leave that file out"))
    sections: Dict[str, Bytes] = dict(table.sections)
    if cache_key is None:
        sections.pop("stamps", None)
    stride = None
    if isinstance(rows, memoryview):
        sections["rows"] = rows.cast("B") if rows else b""
    else:
        step = rows[1] - rows[0] if len(rows) > 1 else 1
        stride = {"first": rows[0] if rows else 0, "count": len(rows), "step": step}
        if step == 1 and len(rows) >= _FINGERPRINT_FROM:
            index.fingerprint()
    if index.errors:
        sections["errors"] = pack(text for error in index.errors for text in _texts(error))
    header = {
        "root": _portable(encode_path(index.root)),
        "rows": stride,
        "fingerprint": index.known_fingerprint,
        "stats": index.stats._asdict(),
        "left_out": {**index.left_out._asdict(), "example": _portable(index.left_out.example)},
        "columns": _add_columns(index, sections),
        "cache_key": cache_key,
    }
    try:
        with replacing(target) if isinstance(target, str) else target.replacing(beat) as file:
            frame.write(file, header, sections, beat)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None


def _portable(name: bytes) -> str:
    """Decode bytes for JSON in the same way under every locale."""
    return name.decode("utf-8", "surrogateescape")


def _table_and_rows(index: IndexView) -> Tuple[Table, Sequence[int]]:
    if 2 * len(index) >= len(index.table):
        return index.table, index.rows
    from .trimming import trimmed

    return trimmed(index.table, index.rows)


def _texts(error: OSError) -> List[bytes]:
    kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    cause = str(error.strerror).replace("\0", " ").encode("utf-8", "backslashreplace")
    filename = encode_path(os.fsdecode(error.filename or ""))
    return [kind.__name__.encode(), b"%d" % (error.errno or 0), cause, filename]


def _add_columns(index: IndexView, sections: Dict[str, Bytes]) -> List[Dict[str, Any]]:
    from ..columns import TextColumn

    described = []
    for number, (name, column) in enumerate(index.columns.items()):
        if isinstance(column, TextColumn):
            sections[f"column.{number}"] = view_of(column.text)
            sections[f"column.{number}.offsets"] = view_of(column.offsets)
            described.append({"name": name, "type": "text"})
        else:
            sections[f"column.{number}"] = column.ravel().view("uint8").data
            described.append({"name": name, "type": column.dtype.name})
    return described
