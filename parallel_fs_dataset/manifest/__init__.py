"""Read a list of files that was made elsewhere: text, to a table of cells, to checked paths.

What the caller states is obeyed. The rest is settled by looking up a sample of the paths, and a
sample that is not found causes a warning. Only one piece of the table at a time is Python objects.
"""

import contextlib
import itertools
import os
from typing import Any, Dict, List, Mapping, Optional, Tuple

from ..backends import Root
from ..index.from_packed import index_of_packed
from ..index.from_paths import stat_columns
from ..index.view import IndexView
from . import choice, paths, records, source, text
from .lookups import Lookups
from .root import check_sample, make_relative, remove_directories
from .table import Form, Key, Manifest
from .table import Options as Options
from .values import Cells


def from_manifest(
    path: Root, root: Optional[Root], options: Options, storage_options: Optional[Mapping[str, Any]]
) -> IndexView:
    options.check()
    name, file, folders = source.open_manifest(os.fsdecode(path), root, storage_options)
    with file, contextlib.closing(Lookups(root, folders, storage_options)) as lookups:
        manifest = Manifest(name, options, lookups)
        contents = source.Source(manifest, file)
        try:
            forms = records.forms(manifest, contents) or text.forms(manifest, contents)
            form, key = choice.choose(manifest, forms)
            pieces, cells = _gather(manifest, form, key)
        except RecursionError:
            raise manifest.error("its values are nested too deeply", "flatten them") from None
        lines = [piece.lines for piece in pieces]
        packed, sample = paths.settle(manifest, form, pieces)
        storage = make_relative(manifest, form.folder, packed, lines, sample)
        mask = remove_directories(manifest, storage, packed)
        check_sample(manifest, storage, sample)
    columns = {}
    for name in list(cells):
        kept = itertools.compress(itertools.chain(*lines), mask or itertools.repeat(1))
        columns[name] = cells.pop(name).column(manifest, form, name, mask, kept)
    emptying = (packed.pop(0) for _ in range(len(packed)))
    return index_of_packed(storage, emptying, columns, *stat_columns(columns))


def _gather(manifest: Manifest, form: Form, key: Key) -> Tuple[List[paths.Paths], Dict[str, Cells]]:
    """Read the whole table, and join each piece's paths and other cells."""
    pieces, gaps, first_gap, count = [], 0, 0, 0
    cells: Dict[Key, Cells] = {}
    for table in filter(lambda table: table.lines, form.tables(key)):
        texts = paths.texts(manifest, form, table, key)
        if not all(texts):
            gaps, first_gap = gaps + texts.count(""), first_gap or table.lines[texts.index("")]
        others = [x for x in table.columns if x != key or set(manifest.options.fields) - {""}]
        cells.update((other, Cells(count)) for other in others if other not in cells)
        count += len(texts)
        manifest.check_shape(count, len(cells), table.lines[-1])
        for other in cells:
            cells[other].add(table.columns.get(other) or [None] * len(texts), form.typed)
        pieces.append(paths.joined(manifest, texts, table.lines))
    if gaps:
        cause = f"the path is missing, in {gaps:,} of {count:,} rows"
        raise manifest.error(cause, "fill those rows in, or leave them out", first_gap)
    # A column with neither a heading nor a value is only padding.
    cells = {other: each for other, each in cells.items() if isinstance(other, str) or any(each)}
    unnamed = "label" if len(cells) == 1 and not form.headings else "column_{}"
    return pieces, {x if isinstance(x, str) else unnamed.format(x): cells[x] for x in cells}
