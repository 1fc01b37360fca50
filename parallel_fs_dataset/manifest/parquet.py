"""Parquet, through pyarrow.

Parquet can describe a billion values in a few bytes, so sizes are checked before values are made:
first those that the footer declares, then each batch's while its text is still in dictionaries.
"""

from typing import Any, Iterator, Tuple

import pyarrow
from pyarrow import compute, parquet, types

from .table import Manifest


def records(manifest: Manifest, stream: Any) -> Iterator[Tuple[int, Any]]:
    room, row = manifest.size, 1
    try:
        footer = parquet.ParquetFile(stream).metadata
        groups = map(footer.row_group, range(footer.num_row_groups))
        if sum(max(group.total_byte_size, group.num_rows, 0) for group in groups) > room:
            raise MemoryError
        leaves = map(footer.schema.column, range(footer.num_columns))
        texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        file = parquet.ParquetFile(stream, read_dictionary=texts)
        # Nested dictionaries cannot be read across the border of a row group.
        for group in range(footer.num_row_groups):
            for batch in file.iter_batches(1 << 14, row_groups=[group], use_threads=False):
                batch.validate(full=True)
                room -= sum(map(_unpacked_size, batch.columns))
                if room < 0:
                    raise MemoryError
                names, rows = batch.schema.names, zip(*map(_values, batch.columns))
                yield from enumerate((dict(zip(names, cells)) for cells in rows), row)
                row += len(batch)
    except MemoryError:
        cause = f"it unpacks to more than the limit of {manifest.size:,} bytes for its size"
        raise manifest.error(cause, "keep fewer columns, or split it") from None
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).split())[:200]
        raise manifest.error(f"not readable as Parquet ({cause!r})", "copy it again") from None


def _unpacked_size(array: Any) -> int:
    if types.is_dictionary(array.type):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return len(array) + (compute.sum(lengths).as_py() or 0)
    if types.is_struct(array.type):
        return sum(map(_unpacked_size, array.flatten()))
    return len(array) + (_unpacked_size(array.values) if types.is_nested(array.type) else 0)


def _values(array: Any) -> Any:
    if types.is_dictionary(array.type):
        array = array.dictionary.take(array.indices)
    if types.is_timestamp(array.type):  # nanoseconds do not fit in a datetime
        array = array.cast(pyarrow.timestamp("us", array.type.tz), safe=False)
    return array.to_pylist()
