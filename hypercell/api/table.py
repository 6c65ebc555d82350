"""Reads and writes on one table."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping
from contextlib import aclosing, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from hypercell.api.analytics import (
    ArrowOptions,
    LoadOptions,
    arrow_scan,
    cells_stored,
    frame_load,
    while_open,
    write_all,
    write_all_async,
)
from hypercell.api.batch import AsyncBatch, Batch
from hypercell.api.changes import AsyncChangeMethods, ChangeMethods
from hypercell.api.connection import BlockingConnection, ClientConnection
from hypercell.api.kernels.rows import RowBuilder, as_bytes, cells_of, columns_of, row_key
from hypercell.api.options import Columns, RowBounds, ScanOptions, row_keys, rows_to_delete, scan_spec, selectors
from hypercell.api.streams import AsyncStream, Stream
from hypercell.api.values import Cell, Conditions, Row, Stale, Text, Time, Values, int64
from hypercell.api.writes import Deleted, Fill, VersionDelete, conditions_of, deleting, mutating, putting, split_column
from hypercell.client import table as native
from hypercell.client.count import count_rows
from hypercell.model.cells import Cells
from hypercell.model.conditions import Condition
from hypercell.model.scanspec import Column, ScanSpec

if TYPE_CHECKING:
    import pyarrow as pa


class AsyncTable(AsyncChangeMethods):
    """Like `Table`, with coroutines and asynchronous iterators."""

    def __init__(self, connection: ClientConnection, table: native.Table) -> None:
        self._connection = connection
        self._table = table

    def __repr__(self) -> str:
        return f"<hypercell.AsyncTable {self.path}>"

    @property
    def path(self) -> str:
        return self._table.path

    async def put(self, row: Text, cells: Values, *, timestamp: Time | None = None) -> None:
        await self._write(putting(row, cells, timestamp))

    async def delete(
        self,
        row: Text,
        columns: Text | Iterable[Text] | None = None,
        *,
        until: Time | None = None,
        timestamp: Time | None = None,
    ) -> None:
        if timestamp is None:
            await self._write(deleting(row, columns, until))
        else:
            await self._delete_version(VersionDelete(row, columns, until, timestamp))

    async def increment(self, row: Text, column: Text, amount: int = 1) -> int:
        family, qualifier = split_column(column)
        return await self._native().increment(row_key(row), family, qualifier or b"", int64(amount, "amount"))

    async def check_and_put(self, row: Text, column: Text, expected: Text | None, cells: Values) -> bool:
        return await self._check_and_write(row, column, expected, putting(row, cells, None))

    async def check_and_delete(
        self, row: Text, column: Text, expected: Text | None, columns: Text | Iterable[Text] | None = None
    ) -> bool:
        return await self._check_and_write(row, column, expected, deleting(row, columns, None))

    async def check_and_mutate(
        self,
        row: Text,
        conditions: Conditions,
        *,
        put: Values | None = None,
        increment: Mapping[Any, int] | None = None,
        delete: Deleted = False,
    ) -> bool:
        return await self._write_if(row, conditions_of(conditions), mutating(row, put, increment, delete))

    async def delete_rows(self, **bounds: Unpack[RowBounds]) -> None:
        await self._native().delete_rows(rows_to_delete(bounds))

    async def truncate(self) -> None:
        _issue(await self._truncate())

    def batch(self) -> AsyncBatch:
        return AsyncBatch(self._connection, self._table)

    async def get(
        self, row: Text, columns: Columns | None = None, *, until: Time | None = None, stale: Stale = None
    ) -> dict[str, bytes]:
        if until is not None or stale is not None:
            return (await self.get_many([row], columns, until=until, stale=stale))[0]
        return await self._get(row_key(row), None if columns is None else selectors(columns))

    async def get_many(
        self, rows: Iterable[Text], columns: Columns | None = None, *, until: Time | None = None, stale: Stale = None
    ) -> list[dict[str, bytes]]:
        return await self._get_many(*_lookup(rows, columns, until, stale))

    def scan(self, **options: Unpack[ScanOptions]) -> AsyncIterator[Row]:
        return AsyncStream(self._rows(_row_spec(options)))

    def cells(self, **options: Unpack[ScanOptions]) -> AsyncIterator[Cell]:
        return AsyncStream(cells_of(*page) async for page in self._pages(scan_spec(options)))

    async def count(self, **options: Unpack[ScanOptions]) -> int:
        return await self._count(_row_spec(options))

    async def to_arrow(self, **options: Unpack[ArrowOptions]) -> pa.Table:
        return await arrow_scan(self._native(), options).whole()

    def scan_arrow(self, **options: Unpack[ArrowOptions]) -> AsyncIterator[pa.RecordBatch]:
        batches = while_open(self._connection, arrow_scan(self._native(), options).batches())
        return AsyncStream([batch] async for batch in batches)

    async def load_arrow(self, data: Any, **options: Unpack[LoadOptions]) -> int:
        await (table := self._native()).refresh()
        load = await asyncio.to_thread(frame_load, table, data, options)
        await write_all_async(table.mutator(), iter(load))
        return cells_stored(load)

    def _native(self) -> native.Table:
        self._connection.client()
        return self._table

    async def _write(self, fill: Fill) -> None:
        table = self._native()
        await table.write(await table.pack(fill))

    async def _delete_version(self, delete: VersionDelete) -> None:
        await delete.find_columns(self._native())
        await self._write(delete.fill)

    async def _check_and_write(self, row: Text, column: Text, expected: Text | None, fill: Fill) -> bool:
        value = None if expected is None else as_bytes(expected, "expected")
        return await self._write_if(row, [Condition(*split_column(column), "=", value)], fill)

    async def _write_if(self, row: Text, conditions: list[Condition], fill: Fill) -> bool:
        table = self._native()
        return await table.check_and_mutate(row_key(row), conditions, await table.pack(fill))

    async def _truncate(self) -> tuple[str, ...]:
        return await self._connection.client().truncate_table(self.path)

    async def _count(self, spec: ScanSpec) -> int:
        return await count_rows(self._native(), spec)

    async def _get(self, row: bytes, columns: tuple[Column, ...] | None) -> dict[str, bytes]:
        table = self._native()
        if columns is None:
            return columns_of(*await table.get_row(row))
        if not columns:
            return {}
        if cells := await table.try_get_columns(row, columns):
            return columns_of(*cells)
        rows, spec = _lookup([row], None, None, None)
        return (await self._get_many(rows, replace(spec, columns=columns)))[0]

    async def _get_many(self, rows: list[bytes], spec: ScanSpec) -> list[dict[str, bytes]]:
        found = {row: cells async for chunk in self._rows(spec) for row, cells in chunk}
        return [dict(found.get(row, ())) for row in rows]

    async def _rows(self, spec: ScanSpec) -> AsyncGenerator[list[Row]]:
        builder = RowBuilder()
        async with aclosing(self._pages(spec)) as pages:
            async for page in pages:
                yield builder.feed(*page)
        yield builder.finish()

    async def _pages(self, spec: ScanSpec) -> AsyncGenerator[Cells]:
        with closing(self._native().scan(spec)) as scanner:
            while page := await scanner.next_page():
                yield page
                self._connection.client()


class Table(ChangeMethods):
    """A table, from `Database.table`. It is thread-safe.

    A column is `family:qualifier`, or just `family` if it has no qualifier. A write is durable when it returns, is
    applied exactly once, and becomes visible atomically.
    """

    _table: AsyncTable

    def __init__(self, connection: BlockingConnection, table: AsyncTable) -> None:
        self._connection = connection
        self._table = table

    def __repr__(self) -> str:
        return f"<hypercell.Table {self.path}>"

    @property
    def path(self) -> str:
        return self._table.path

    def put(self, row: Text, cells: Values, *, timestamp: Time | None = None) -> None:
        """Write a value to each of some columns of a row. A counter is set to the decimal number given."""
        self._connection.run(self._table._write(putting(row, cells, timestamp)))

    def delete(
        self,
        row: Text,
        columns: Text | Iterable[Text] | None = None,
        *,
        until: Time | None = None,
        timestamp: Time | None = None,
    ) -> None:
        """Delete a row, or some of its columns and families: the versions before `until`, or the one at `timestamp`."""
        if timestamp is None:
            self._connection.run(self._table._write(deleting(row, columns, until)))
        else:
            self._connection.run(self._table._delete_version(VersionDelete(row, columns, until, timestamp)))

    def increment(self, row: Text, column: Text, amount: int = 1) -> int:
        """Add to a counter, and return its new total."""
        return self._connection.run(self._table.increment(row, column, amount))

    def check_and_put(self, row: Text, column: Text, expected: Text | None, cells: Values) -> bool:
        """Put `cells` only if `column` equals `expected` (None: has no value). Return whether the put was applied."""
        return self._connection.run(self._table._check_and_write(row, column, expected, putting(row, cells, None)))

    def check_and_delete(
        self, row: Text, column: Text, expected: Text | None, columns: Text | Iterable[Text] | None = None
    ) -> bool:
        """Like `check_and_put`, but deletes the row, or the given columns and families."""
        return self._connection.run(self._table._check_and_write(row, column, expected, deleting(row, columns, None)))

    def check_and_mutate(
        self,
        row: Text,
        conditions: Conditions,
        *,
        put: Values | None = None,
        increment: Mapping[Any, int] | None = None,
        delete: Deleted = False,
    ) -> bool:
        """If all the conditions hold, delete, put and increment in one atomic step. Return whether they held.

        A condition is `(column, relation, value)`, as in `("stock", ">=", 2)`. A mapping stands for tests of equality.
        `delete` takes columns and families, or True for the whole row.
        """
        tests, fill = conditions_of(conditions), mutating(row, put, increment, delete)
        return self._connection.run(self._table._write_if(row, tests, fill))

    def delete_rows(self, **bounds: Unpack[RowBounds]) -> None:
        """Delete the rows with a prefix or between bounds, in a time that does not depend on how many they are."""
        self._connection.run(self._table.delete_rows(**bounds))

    def truncate(self) -> None:
        """Remove every row at once. The schema stays, and a snapshot that expires keeps the rows."""
        _issue(self._connection.run(self._table._truncate()))

    def batch(self) -> Batch:
        """Return a context manager that sends many writes together."""
        return Batch(self._connection, self._table.batch())

    def get(
        self, row: Text, columns: Columns | None = None, *, until: Time | None = None, stale: Stale = None
    ) -> dict[str, bytes]:
        """Return the latest value of each column of a row; {} if there is no such row."""
        if until is not None or stale is not None:
            return self.get_many([row], columns, until=until, stale=stale)[0]
        return self._connection.run(self._table._get(row_key(row), None if columns is None else selectors(columns)))

    def get_many(
        self, rows: Iterable[Text], columns: Columns | None = None, *, until: Time | None = None, stale: Stale = None
    ) -> list[dict[str, bytes]]:
        """Return what `get` would for each row, in the order given, with one call to each range."""
        return self._connection.run(self._table._get_many(*_lookup(rows, columns, until, stale)))

    def scan(self, **options: Unpack[ScanOptions]) -> Iterator[Row]:
        """Yield the key of each row, and the latest value of each of its columns."""
        return Stream(self._rows(_row_spec(options)))

    def cells(self, **options: Unpack[ScanOptions]) -> Iterator[Cell]:
        """Yield every version of every cell, with its timestamp."""
        return Stream(cells_of(*page) for page in self._pages(scan_spec(options)))

    def count(self, **options: Unpack[ScanOptions]) -> int:
        """Return how many rows `scan` would yield. The range servers count them, in parallel."""
        return self._connection.run(self._table._count(_row_spec(options)))

    def to_arrow(self, **options: Unpack[ArrowOptions]) -> pa.Table:
        """Return a record (row, column, value, timestamp) for each cell; or with `wide`, a record for each row."""
        return self._connection.run(arrow_scan(self._table._table, options).whole())

    def scan_arrow(self, **options: Unpack[ArrowOptions]) -> pa.RecordBatchReader:
        """Like `to_arrow`, but a stream, in bounded memory. Its batches are in order only if `parallel` is 1."""
        import pyarrow as pa

        scan = arrow_scan(self._table._table, options)
        schema = self._connection.run(scan.schema())
        batches = self._connection.iterate(scan.batches(schema))
        return pa.RecordBatchReader.from_batches(schema, Stream([batch] for batch in batches))

    def load_arrow(self, data: Any, **options: Unpack[LoadOptions]) -> int:
        """Store an Arrow table or reader, or a data frame, in either form of `to_arrow`. Return the number of cells."""
        self._connection.run((table := self._table._table).refresh())
        load = frame_load(table, data, options)
        write_all(self._connection, table.mutator(), load)
        return cells_stored(load)

    def _rows(self, spec: ScanSpec) -> Iterator[list[Row]]:
        builder = RowBuilder()
        for page in self._pages(spec):
            yield builder.feed(*page)
        yield builder.finish()

    def _pages(self, spec: ScanSpec) -> Iterator[Cells]:
        return self._connection.iterate(self._table._pages(spec))


def _issue(given: Iterable[str]) -> None:
    for warning in given:
        warnings.warn(warning, stacklevel=3)


def _row_spec(options: ScanOptions) -> ScanSpec:
    spec = scan_spec(options)
    if spec.versions > 1 or spec.return_deletes:
        raise ValueError("scan gives one value for each column; use cells for more versions, or for tombstones")
    return replace(spec, versions=1)


def _lookup(
    rows: Iterable[Text], columns: Columns | None, until: Time | None, stale: Stale
) -> tuple[list[bytes], ScanSpec]:
    keys = row_keys(rows)
    return keys, scan_spec({"rows": keys, "columns": columns, "until": until, "versions": 1, "stale": stale})
