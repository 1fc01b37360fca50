"""Open a saved index. Whatever the file holds, the result is usable or an IndexFormatError.

Later changes to the file must not affect the job. A mapping survives a rename or a removal only on
a local disk, and never survives a write in place, such as ``cp`` makes. So only a large local file
is mapped. Any other is copied into memory, as ``copies`` describes.
"""

import builtins
import os
import re
import stat
from typing import Any, Dict, List, Mapping, Optional, Tuple, TypeVar, Union

from ...backends import Root, is_url, storage_for
from ...backends.base import Storage
from ...backends.remote_file import RemoteFile, options_for
from ...errors import IndexFormatError, Message, explaining_limits
from ...packed import numbers_in, unpack
from ...system import kernel
from ...system.mounts import mount_of
from ...system.shared_memory import SHARE_FROM, Frozen, SharedBytes, freeze, view_of
from ..stats import FilteredCounts, Stats
from ..table import ARCHIVE_SECTIONS, Table
from ..view import IndexView
from . import checks, frame
from .checks import field, require, section
from .frame import Beat, CorruptIndexError
from .other_files import what_else

MAP_FROM = 1 << 28  # bytes

_OF_TABLE = ("names", "name_marks", "directories", "directory_marks", "starts")
_OPTIONAL_IN_TABLE = ("sizes", "mtimes", "stamps", *ARCHIVE_SECTIONS)
_WIDTHS = {"int64": 8, "float64": 8, "bool": 1}

Counts = TypeVar("Counts", Stats, FilteredCounts)


class NotAnIndexError(IndexFormatError):
    """The file never was an index, so it is somebody's data and must not be replaced."""


def is_index_file(path: Union[str, RemoteFile]) -> bool:
    """Tell whether the path is a saved index, even a damaged or newer one."""
    try:
        if isinstance(path, RemoteFile):
            start = path.start()
            return bool(start) and frame.starts_with_magic(start)
        if not stat.S_ISREG(os.stat(kernel.path(path)).st_mode):
            return False
        with frame.open_for_reading(path) as file:
            return frame.has_magic(file.fileno())
    except (OSError, ValueError):
        return False


def load(
    path: Union[Root, RemoteFile],
    root: Optional[Root],
    storage_options: Optional[Mapping[str, Any]],
    timeout: Optional[float],
) -> IndexView:
    """The options are the index file's if that is at a URL, and its data's where they apply."""
    file = path if isinstance(path, RemoteFile) else frame.file_at(path, storage_options)

    def storage_at(root: Root) -> Storage:
        url = root if isinstance(root, str) else ""
        return storage_for(root, options_for(url, storage_options, str(file)))

    storage = None if root is None else storage_at(root)
    saved = frame.watching(file, timeout, lambda beat: IndexFile(file, MAP_FROM, beat))
    return saved.index(storage or storage_at(saved.root))


class IndexFile:
    """An index file, read and checked."""

    def __init__(self, file: Union[str, RemoteFile], map_from: int, beat: Beat) -> None:
        path = str(file)
        try:
            with explaining_limits(path):
                if isinstance(file, RemoteFile):
                    self._parse(_download(file, map_from, beat), path, beat)
                else:
                    self._parse(_content(path, map_from, beat), path, beat)
        except CorruptIndexError as damage:
            raise IndexFormatError(
                Message(f"{path!r} is a damaged index: {damage}", "copy it again, or make it anew")
            ) from None

    def _parse(self, content: Frozen, path: str, beat: Beat) -> None:
        view = view_of(content)
        header, layout = frame.read(view, path, beat)
        sections = {name: view[at : at + size] for name, (at, size) in layout.items()}
        checks.check_table(sections, beat)
        own = {name: layout[name] for name in _OF_TABLE + _OPTIONAL_IN_TABLE if name in layout}
        self._table = table = Table(content, own)
        require(not checks.has_overlong_name(table), "names")
        self._rows, count = _rows(field(header, "rows", dict, type(None)), sections, len(table))
        self._columns = dict(
            _column(described, sections, f"column.{number}", count)
            for number, described in enumerate(field(header, "columns", list))
        )
        self._errors = _errors(unpack(sections.get("errors", b"")))
        self._stats = _counts(Stats(), field(header, "stats", dict))
        self._left_out = _counts(FilteredCounts(), field(header, "left_out", dict))
        self._fingerprint = field(header, "fingerprint", str, type(None))
        known = self._fingerprint
        require(known is None or re.fullmatch("[0-9a-f]{64}", known), "fingerprint")
        self.root = os.fsdecode(_bytes_of(field(header, "root", str)))
        is_absolute = self.root.startswith("/") or is_url(self.root)
        require(is_absolute and "\0" not in self.root, "root")
        require(len(self.root) <= checks.LONGEST_NAME, "root")
        self.cache_key: Optional[str] = field(header, "cache_key", str, type(None))

    def _table_for(self, storage: Storage) -> Table:
        """A ``zip://`` or ``tar://`` root can be swapped for any place that has the same paths."""
        table, is_chain = self._table, "::" in self.root and is_url(self.root)
        if not (is_chain and table.archive_count == 1 and storage.root != self.root):
            return table
        from ...backends.archives.members import Archive

        if Archive.unpacked(table.archive(1)).path:
            return table
        plain = {name: at for name, at in table.layout.items() if name not in ARCHIVE_SECTIONS}
        return Table(table.buffer, plain)

    def index(self, storage: Storage) -> IndexView:
        old_prefix = self.root.rstrip("/") + "/"
        for error in self._errors:
            if error.filename.startswith(old_prefix):
                error.filename = storage.prefix + error.filename[len(old_prefix) :]
        return IndexView(
            storage,
            self._table_for(storage),
            rows=self._rows,
            errors=self._errors,
            stats=self._stats,
            left_out=self._left_out,
            columns=self._columns,
            fingerprint=self._fingerprint,
        )


def _not_an_index(file: Union[str, RemoteFile]) -> NotAnIndexError:
    cause, found = f"{str(file)!r} is not a saved index", what_else(file)
    if found:
        return NotAnIndexError(Message(f"{cause}, but {found.cause}", found.advice))
    return NotAnIndexError(Message(cause, "for a list of paths, use FileIndex.from_manifest"))


def _download(file: RemoteFile, map_from: int, beat: Beat) -> Frozen:
    import tempfile

    data = file.read_if(frame.starts_with_magic, beat)
    if data is None:
        raise _not_an_index(file)
    if not data:
        raise CorruptIndexError("it is empty")
    with tempfile.NamedTemporaryFile(prefix="pfsd-", dir=kernel.temporary_folder()) as copy:
        copy.write(data)
        copy.flush()
        del data
        return _content(copy.name, map_from, beat)


def _content(path: str, map_from: int, beat: Beat) -> Frozen:
    with frame.open_for_reading(path) as file:
        descriptor = file.fileno()
        if not frame.has_magic(descriptor):
            raise _not_an_index(path)
        size = frame.whole_size(descriptor)
        beat()
        content: Frozen
        if size < SHARE_FROM:
            content = file.read()
        elif size >= map_from and mount_of(descriptor).is_local:
            content = SharedBytes(os.dup(descriptor))
        else:
            from .copies import shared_copy

            content = SharedBytes(shared_copy(descriptor, size, beat))
    if len(view_of(content)) != size:
        raise CorruptIndexError("it changed while it was read")
    return content


def _rows(
    stride: Optional[Dict[str, Any]], sections: Mapping[str, memoryview], files: int
) -> Tuple[Union[range, Frozen], int]:
    if stride is None:
        rows = section(sections, "rows", 8)
        checks.check_rows(numbers_in(rows), files)
        return freeze(rows), len(rows) // 8
    first, count, step = (field(stride, name, int) for name in ("first", "count", "step"))
    last = first + (count - 1) * step
    inside = count > 0 and 0 <= first < files and 0 <= last < files and 0 < abs(step) <= files
    require(inside or (first, count, step) == (0, 0, 1), "rows")
    return range(first, last + step, step), count


def _bytes_of(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise CorruptIndexError("its header holds an impossible name") from None


def _counts(defaults: Counts, saved: Dict[str, Any]) -> Counts:
    """Ignore saved fields that a later release added. Missing fields keep their defaults."""
    values: Dict[str, Any] = {}
    for name, default in defaults._asdict().items():
        if name in saved and isinstance(default, bytes):
            values[name] = _bytes_of(field(saved, name, str))
        elif name in saved:
            values[name] = field(saved, name, int, type(default))
            require(0 <= values[name] < 1 << 63, f"field {name!r}")
    return defaults._replace(**values)


def _errors(texts: List[bytes]) -> List[OSError]:
    require(len(texts) % 4 == 0, "errors")
    errors = []
    for name, code, cause, filename in zip(*[iter(texts)] * 4):
        kind = getattr(builtins, name.decode("ascii", "replace"), None)
        require(re.fullmatch(rb"-?\d{1,10}", code), "errors")
        if not (isinstance(kind, type) and issubclass(kind, OSError)):
            kind = OSError
        # The format has one field for the cause and the advice, joined as a Message joins them.
        error = kind(int(code), Message(*cause.decode("utf-8", "replace").rsplit("; ", 1)))
        error.filename = os.fsdecode(filename)
        errors.append(error)
    return errors


def _column(
    described: Any, sections: Mapping[str, memoryview], place: str, count: int
) -> Tuple[str, Any]:
    import numpy as np

    from ..columns import TextColumn

    name, kind = field(described, "name", str), field(described, "type", str)
    if kind == "text":
        text = section(sections, place, 1)
        offsets = section(sections, f"{place}.offsets", 8, count + 1)
        checks.check_text(text, offsets)
        return name, TextColumn(freeze(text), freeze(offsets))
    require(kind in _WIDTHS, "column")
    values = np.asarray(memoryview(section(sections, place, _WIDTHS[kind], count)))
    require(kind != "bool" or not (values > 1).any(), "column")
    return name, values.view(kind)
