"""``a + b``: the files of two indexes of one root, in that order."""

from typing import TYPE_CHECKING, Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from ..packed.numbers import int64_array, read_only
from ..system.shared_memory import freeze
from ..system.user_warnings import warn
from .build.members import with_members_of
from .columns import Column, TextColumn
from .from_packed import table_of
from .table import Table
from .view import IndexView

if TYPE_CHECKING:
    from numpy.typing import NDArray


def concatenate(first: IndexView, second: IndexView) -> IndexView:
    if first.storage is not second.storage and first.storage.location != second.storage.location:
        what = "storage_options" if first.root == second.root else "roots"
        raise ValueError(
            f"cannot add indexes of different {what}, {first.root!r} and {second.root!r};"
            " give a dataset a list of them, as in Dataset([a, b])"
        )
    rows = [first.row_array(), second.row_array()]
    table, stats = first.table, first.stats
    if second.table is not table:
        table, new_rows = _union(first.table, second.table)
        rows = [new[old] for new, old in zip(new_rows, rows)]
        stats = stats._replace(directories=len(table.directories))
    errors = {error.filename: error for error in (*second.errors, *first.errors)}
    return IndexView(
        first.storage,
        table,
        rows=freeze(np.concatenate(rows).tobytes()),
        errors=[errors[path] for path in sorted(errors)],
        stats=stats,
        left_out=first.left_out,
        columns=_joined_columns(first, second),
    )


def _union(*tables: Table) -> "Tuple[Table, List[NDArray[np.int64]]]":
    """Return a table of every file of these, and the new row of each of their rows.

    Files that are not selected are kept too, because class numbers come from the table.
    """
    pieces = (chunk for table in tables for chunk in table.packed_paths(0, len(table)))
    union, rows = table_of(pieces, *(_numbers(tables, name) for name in ("sizes", "mtimes")))
    new_rows = np.split(rows, [len(tables[0])])
    origins = [(table, np.arange(len(table)), new) for table, new in zip(tables, new_rows)]
    return with_members_of(union, origins), new_rows


def _numbers(tables: Sequence[Table], name: str) -> "Optional[NDArray[np.int64]]":
    columns = [table.column(name) for table in tables]
    if any(column is None for column in columns):
        return None
    return int64_array(b"".join(filter(None, columns)))


def _joined_columns(first: IndexView, second: IndexView) -> Dict[str, Column]:
    columns: Dict[str, Any] = {}
    for name in {**first.columns, **second.columns}:
        left, right = first.columns.get(name), second.columns.get(name)
        if isinstance(left, TextColumn) and isinstance(right, TextColumn):
            columns[name] = left.followed_by(right)
        elif isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
            columns[name] = read_only(np.concatenate([left, right]))
    lost = [repr(name) for name in {**first.columns, **second.columns} if name not in columns]
    if lost:
        warn(
            f"the sum leaves out the column(s) {', '.join(lost)}: each is in only one of the"
            " indexes, or is text in one and numbers in the other"
        )
    return columns
