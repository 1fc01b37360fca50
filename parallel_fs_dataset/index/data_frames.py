"""Columns from a dict or a DataFrame, and a DataFrame of an index. pandas is optional."""

import numbers
from typing import Any, Dict, List

import numpy as np

from ..packed.numbers import read_only
from ..system.extras import needing
from .columns import Column, TextColumn
from .view import IndexView

_LARGEST_EXACT_FLOAT = 1 << 53


def to_pandas(index: IndexView) -> Any:
    with needing("pandas", "to_pandas"):
        import pandas

    def series(values: Any) -> Any:
        if isinstance(values, np.ndarray):
            return pandas.Series(values.copy())
        texts = list(values)
        try:
            return pandas.Series(texts, dtype=None if texts else object)
        except UnicodeEncodeError:  # pandas' own strings cannot hold a name that is not UTF-8
            return pandas.Series(texts, dtype=object)

    table = {"path": index.relpaths(), "size": index.numbers("sizes")}
    table["mtime_ns"] = index.numbers("mtimes")
    for name, column in index.columns.items():
        table["path.1" if name == "path" else name] = column
    return pandas.DataFrame({name: series(own) for name, own in table.items() if own is not None})


def columns_from(given: Any, relpaths: List[Any]) -> Dict[str, Column]:
    """Copy each column into a type that an index holds, but for one that repeats the paths."""
    if not hasattr(given, "items") or getattr(given, "ndim", 2) != 2:
        raise TypeError(f"columns must be a dict or a DataFrame, not a {type(given).__name__}")
    columns: Dict[str, Column] = {}
    for label, values in given.items():
        name = str(label)
        if isinstance(values, (str, bytes, dict, set)) or not hasattr(values, "__len__"):
            raise TypeError(f"column {name!r} must be a sequence, not a {type(values).__name__}")
        if len(values) != len(relpaths):
            raise ValueError(
                f"column {name!r} has {len(values):,} values for {len(relpaths):,} paths"
            )
        if name in columns:
            raise ValueError(f"two columns are named {name!r}; rename one")
        if name != "path" or list(values) != relpaths:
            columns[name] = values if isinstance(values, TextColumn) else _column(name, values)
    return columns


def _column(name: str, values: Any) -> Column:
    kind = getattr(getattr(values, "dtype", None), "kind", "O")
    if isinstance(getattr(values, "dtype", None), np.dtype) and kind in "bif" and values.ndim == 1:
        return read_only(np.array(values, {"b": np.bool_, "i": np.int64, "f": np.float64}[kind]))
    if hasattr(values, "notna"):
        values = values.astype(object).where(values.notna(), None)
    cells = values.tolist() if hasattr(values, "tolist") else list(values)
    present = [cell for cell in cells if not _is_missing(cell)]
    types = set(map(type, present))
    if types and all(issubclass(each, str) for each in types):
        return TextColumn.of("" if _is_missing(cell) else cell for cell in cells)
    if not all(issubclass(each, (numbers.Real, np.bool_)) for each in types):
        found = " and ".join(sorted(each.__name__ for each in types))
        raise TypeError(
            f"column {name!r} holds {found}; a column is all text or all numbers,"
            " so convert it or leave it out"
        )
    if len(present) == len(cells) and types and types <= {bool, np.bool_}:
        return read_only(np.array(cells, np.bool_))
    whole = [int(cell) for cell in present if isinstance(cell, numbers.Integral)]
    lowest, highest = min(whole, default=0), max(whole, default=0)
    if len(whole) == len(cells):
        if lowest < -(1 << 63) or highest >= 1 << 63:
            raise ValueError(f"column {name!r} has a number beyond 64 bits; pass it as text")
        return read_only(np.array(whole, np.int64))
    if max(highest, -lowest) > _LARGEST_EXACT_FLOAT:
        raise ValueError(
            f"column {name!r} has gaps or fractions, and whole numbers too large to stay exact"
            " as floats; fill the gaps, or pass it as text"
        )
    return read_only(np.array(cells, np.float64))


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell)
