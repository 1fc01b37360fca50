"""Read a list of files that was made elsewhere.

    source                                the bytes, within the limits
    formats                               which form they have
    lines, delimited, records, parquet    a sheet from each form, with the help of headers
    spelling                              how its paths are to be read
    placing                               the root, and which paths are directories
    values                                the types of its other columns

Where the bytes allow two readings, ``lookout`` checks a few paths on the storage. If that settles
nothing, the likelier is taken, with a warning that names both. What cannot be read at all is a
``ValueError`` that names its line.
"""

import os
from typing import Any, Mapping, Optional, Sequence, Union

from ..backends import Root
from ..index.columns import Column, TextColumn
from ..index.from_paths import index_of
from ..index.view import IndexView
from . import formats, placing, source, spelling
from .lookout import Lookout
from .sheet import Manifest


def from_manifest(
    path: Root,
    root: Optional[Root],
    column: Union[str, int, None],
    storage_options: Optional[Mapping[str, Any]],
) -> IndexView:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"path must name a manifest file, not be a {type(path).__name__}")
    if isinstance(column, bool) or not isinstance(column, (str, int, type(None))):
        raise TypeError(f"column must be a name or a position, not {column!r}")
    file = source.locate(os.fsdecode(path), root, storage_options)
    lookout = Lookout(root, file.folders, storage_options)
    try:
        manifest = Manifest(file.name, column, lookout)
        sheet = formats.read(manifest, source.contents(manifest, file))
        storage, sheet = placing.place(manifest, spelling.settle(manifest, sheet))
    finally:
        lookout.close()
    if not sheet.paths:
        manifest.warn("it lists no files")
    columns = {
        name: sheet.to_column(manifest, sheet, name, values)
        for name, values in sheet.columns.items()
    }
    sizes, mtimes = (_whole_numbers(columns, name) for name in ("size", "mtime_ns"))
    return index_of(storage, sheet.paths, columns, sizes, mtimes)


def _whole_numbers(columns: Mapping[str, Column], wanted: str) -> Optional[Sequence[int]]:
    for name, column in columns.items():
        named = name.lower().replace(" ", "_") == wanted
        if named and not isinstance(column, TextColumn) and column.dtype.kind == "i":
            numbers: Sequence[int] = column.tolist()
            return None if wanted == "size" and min(numbers) < 0 else numbers
    return None
