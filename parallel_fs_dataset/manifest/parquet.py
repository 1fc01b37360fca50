"""Parquet, through pyarrow.

Parquet can describe a billion values in a few bytes, so sizes are checked before values are made:
first those that the footer declares, then each batch's while its text is still in dictionaries.
"""

from typing import Any, List, Tuple

from . import limits, records
from .sheet import Manifest, Sheet

_BATCH_ROWS = 1 << 14


class _TooLargeError(Exception):
    pass


def read(manifest: Manifest, data: bytes) -> Sheet:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError(
            f"{manifest.name}: reading Parquet needs pyarrow; install the 'parquet' extra"
        ) from error
    manifest.unit = "row"
    most = limits.most_unpacked(len(data))
    try:
        names, columns = _columns(pyarrow.py_buffer(data), most)
    except _TooLargeError:
        raise manifest.error(
            f"it unpacks to more than the limit of {most:,} bytes for a file of this size;"
            " keep fewer columns, or split it"
        ) from None
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).split())[:200]
        raise manifest.error(f"not readable as Parquet ({cause!r}); copy it again") from None
    rows = len(columns[0]) if columns else 0
    manifest.check_shape(0, len(names), len(data))
    return records.sheet_of(manifest, names, columns, range(1, rows + 1))


def _columns(buffer: Any, most: int) -> Tuple[List[str], List[List[Any]]]:
    from pyarrow import parquet

    footer = parquet.ParquetFile(buffer).metadata
    groups = map(footer.row_group, range(footer.num_row_groups))
    if sum(max(group.total_byte_size, group.num_rows, 0) for group in groups) > most:
        raise _TooLargeError
    leaves = [footer.schema.column(at) for at in range(footer.num_columns)]
    texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
    file = parquet.ParquetFile(buffer, read_dictionary=texts)
    names = file.schema_arrow.names
    columns: List[List[Any]] = [[] for _ in names]
    # Nested dictionaries cannot be read across the border of a row group.
    batches = (
        batch
        for group in range(footer.num_row_groups)
        for batch in file.iter_batches(_BATCH_ROWS, row_groups=[group], use_threads=False)
    )
    for batch in batches:
        batch.validate(full=True)
        most -= sum(map(_unpacked_size, batch.columns))
        if most < 0:
            raise _TooLargeError
        for column, array in zip(columns, batch.columns):
            column += _values(array)
    return names, columns


def _unpacked_size(array: Any) -> int:
    from pyarrow import compute, types

    if types.is_dictionary(array.type):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return len(array) + (compute.sum(lengths).as_py() or 0)
    if types.is_struct(array.type):
        return sum(map(_unpacked_size, array.flatten()))
    if types.is_nested(array.type):
        return len(array) + _unpacked_size(array.values)
    return len(array)


def _values(array: Any) -> Any:
    import pyarrow

    if pyarrow.types.is_dictionary(array.type):
        array = array.dictionary.take(array.indices)
    if pyarrow.types.is_timestamp(array.type):  # nanoseconds do not fit in a datetime
        array = array.cast(pyarrow.timestamp("us", array.type.tz), safe=False)
    return array.to_pylist()
