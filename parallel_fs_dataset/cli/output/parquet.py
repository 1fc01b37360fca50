"""``--format parquet``. The path column is text, or binary if some name is not UTF-8.

Only the last name settles which, so rows wait in a backlog until then.
"""

import io
from typing import Any, List

from ...packed import unpack
from ..exits import UsageError
from .destination import Output
from .formats import Format
from .rows import Backlog, Rows

_ROWS_A_GROUP = 1 << 17


class Parquet(Format):
    def __init__(self, output: Output, long: bool) -> None:
        super().__init__(output, long)
        if output.is_terminal:
            raise UsageError("Parquet is not for a terminal; add -o FILE")
        try:
            import pyarrow.parquet
        except ImportError as error:
            raise ImportError(
                "Parquet needs pyarrow; pip install 'parallel_fs_dataset[parquet]'"
            ) from error
        self._arrow: Any = pyarrow
        self._backlog = Backlog()
        self._is_text = True

    def write(self, rows: Rows) -> None:
        try:
            rows.paths.decode("utf-8")
        except UnicodeDecodeError:
            self._is_text = False
        self._backlog.add(rows)

    def finish(self) -> None:
        arrow = self._arrow
        types = [arrow.string() if self._is_text else arrow.binary(), arrow.int64(), arrow.int64()]
        schema = arrow.schema(list(zip(self._columns, types)))
        # pyarrow writes into memory, so that an error in passing it on is raised as our own.
        sink = _Sink()
        with arrow.parquet.ParquetWriter(sink, schema, use_dictionary=False) as writer:
            group: List[Any] = []
            waiting = 0
            for rows in self._backlog:
                names = unpack(rows.paths)
                columns = [names, *(numbers or [None] * len(names) for numbers in rows[1:])]
                arrays = [arrow.array(values, field.type) for values, field in zip(columns, schema)]
                group.append(arrow.RecordBatch.from_arrays(arrays, schema=schema))
                waiting += len(names)
                if waiting >= _ROWS_A_GROUP:
                    writer.write_table(arrow.Table.from_batches(group))
                    self._output.write(sink.take())
                    group, waiting = [], 0
            if group:
                writer.write_table(arrow.Table.from_batches(group))
        self._output.write(sink.take())

    def close(self) -> None:
        self._backlog.close()


class _Sink(io.RawIOBase):
    def __init__(self) -> None:
        self._pieces: List[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)
