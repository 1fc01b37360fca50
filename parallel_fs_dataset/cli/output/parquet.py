"""``--format parquet``. The path column is text, or binary if some name is not UTF-8.

The type is known only after the last name, so all rows are buffered until then.
"""

import io
from typing import Any, List

from ...packed import unpack
from ...system.extras import needing
from ..exits import UsageError
from .destination import Output
from .formats import Format
from .rows import Rows, SpillBuffer

_ROWS_A_GROUP = 1 << 17


class Parquet(Format):
    def __init__(self, output: Output, long: bool) -> None:
        super().__init__(output, long)
        if output.is_terminal:
            raise UsageError("Parquet is not for a terminal; add -o FILE")
        with needing("parquet", "Parquet", "or choose another --format"):
            import pyarrow.parquet
        self._arrow: Any = pyarrow
        self._buffered = SpillBuffer()
        self._is_text = True

    def write(self, rows: Rows) -> None:
        try:
            rows.paths.decode("utf-8")
        except UnicodeDecodeError:
            self._is_text = False
        self._buffered.add(rows)

    def finish(self) -> None:
        arrow = self._arrow
        types = [arrow.string() if self._is_text else arrow.binary(), arrow.int64(), arrow.int64()]
        schema = arrow.schema(list(zip(self._columns, types)))
        # pyarrow writes into memory, so that a write error comes from Output, with its advice.
        sink = io.BytesIO()
        with arrow.parquet.ParquetWriter(sink, schema, use_dictionary=False) as writer:
            group: List[Any] = []
            waiting = 0
            for rows in self._buffered:
                names = unpack(rows.paths)
                columns = [names, *(numbers or [None] * len(names) for numbers in rows[1:])]
                arrays = [arrow.array(values, field.type) for values, field in zip(columns, schema)]
                group.append(arrow.RecordBatch.from_arrays(arrays, schema=schema))
                waiting += len(names)
                if waiting >= _ROWS_A_GROUP:
                    writer.write_table(arrow.Table.from_batches(group))
                    self._drain(sink)
                    group, waiting = [], 0
            if group:
                writer.write_table(arrow.Table.from_batches(group))
        self._drain(sink)

    def _drain(self, sink: io.BytesIO) -> None:
        self._output.write(sink.getvalue())
        sink.truncate(sink.seek(0))

    def close(self) -> None:
        self._buffered.close()
