"""Parquet, Arrow and CSV input, as records for a reader. Importing this imports pyarrow, which is slow."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import IOBase
from itertools import chain
from typing import Any, cast

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from hypercell.arrow.text import as_text, has_text, records_in_slice, slices
from hypercell.bulk.formats import Format
from hypercell.errors import Code, HypercellError
from hypercell.hql.loading import text
from hypercell.hql.loading.dialects import Dialect
from hypercell.hql.loading.layouts import Layout
from hypercell.hql.loading.source import Source
from hypercell.kernels.arrow_read import Records
from hypercell.kernels.csv_frame import Framer
from hypercell.limits import KIB

PARQUET_BUFFER_BYTES = 256 * KIB  # for each column


class ColumnFile:
    """A Parquet file, or an Arrow IPC file or stream."""

    def __init__(self, source: Source, format: Format) -> None:
        self.done = 0.0  # the share of the file that was read; a stream's source knows better
        self._source = source
        self._format = format
        with self._reading():
            self.schema, self._batches = self._open_parquet() if format is Format.PARQUET else self._open_arrow()

    def records(self, layout: Layout, used: set[int]) -> Iterator[Records]:
        """Refuse at once a field in `used` whose type has no text."""
        for index in sorted(used):
            self._check(self.schema.field(index))
        return self._records(layout, used)

    def _records(self, layout: Layout, used: set[int]) -> Iterator[Records]:
        times = layout.order[layout.timestamp] if layout.timestamp is not None else None
        with self._reading():
            for batch in self._batches:
                batch.validate(full=True)  # pyarrow trusts what it reads, and so would its casts
                for part in slices(batch):
                    arrays = [as_text(part.column(i), i == times) if i in used else None for i in layout.order]
                    yield Records(arrays, part.num_rows)

    def _open_parquet(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        file = pq.ParquetFile(
            self._source.seekable(), buffer_size=PARQUET_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )

        def batches() -> Iterator[pa.RecordBatch]:
            taken = 0
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                step = records_in_slice(group.num_rows, group.total_byte_size)
                for batch in file.iter_batches(step, [number], use_threads=False):
                    taken += batch.num_rows
                    self.done = taken / max(file.metadata.num_rows, taken, 1)
                    yield batch

        return file.schema_arrow, batches()

    def _open_arrow(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        if not self._source.head.startswith(b"ARROW1"):
            stream = pa.ipc.open_stream(cast(IOBase, self._source.stream), options=options)
            return stream.schema, iter(stream)
        file = pa.ipc.open_file(cast(IOBase, self._source.seekable()), options=options)

        def batches() -> Iterator[pa.RecordBatch]:
            for number in range(file.num_record_batches):
                self.done = (number + 1) / file.num_record_batches
                yield file.get_batch(number)

        return file.schema, batches()

    def _check(self, field: pa.Field[Any]) -> None:
        if not has_text(field.type):
            cause = f"the field '{field.name}' of '{self._source.name}' is a {field.type}, which a cell cannot hold"
            raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self._source.reading():
                yield
        except (pa.ArrowException, UnicodeDecodeError) as error:
            cause = f"'{self._source.name}' cannot be read as {self._format.value}: {error}"
            raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause) from error


def csv_records(
    lines: Iterator[bytes], dialect: Dialect, on_bad_line: Callable[[int, str], None]
) -> Iterator[Records | int]:
    """`lines` start after the header. After each run comes the number of the last line that it covers."""
    order = dialect.layout.order
    framer = Framer(dialect.style.separator, len(order), dialect.spaced, dialect.skipped + 1)
    waiting, tried = bytearray(), 0
    for run in chain(lines, [b""]):
        waiting += run or b"\n"
        if run and (len(waiting) < 2 * tried or not run.endswith(b"\n")):  # a huge record is scanned only a few times
            continue
        records, numbers, used, bad = framer.frame(bytes(waiting))
        del waiting[:used]
        tried = min(len(waiting), text.MAX_LINE_BYTES // 2)
        for number, cause in bad:
            on_bad_line(number, cause)
        if numbers:
            table = _parse_csv(records, dialect.style.separator, len(order))
            yield Records([table.column(i).combine_chunks() for i in order], table.num_rows, numbers)
        yield framer.line - 1
        if len(waiting) > text.MAX_LINE_BYTES:
            raise text.too_long("a quote is not closed, or its record")
    if waiting:
        raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, "a quote is opened and never closed")


def _parse_csv(records: bytes, separator: bytes, width: int) -> pa.Table:
    names = [str(index) for index in range(width)]
    return pyarrow.csv.read_csv(
        cast(Any, pa.BufferReader(records)),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(records) + 1, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=separator.decode(), newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_binary())),
    )
