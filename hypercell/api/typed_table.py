"""A typed table's rows as data frames and files. pyarrow is imported only when a method needs it."""

from __future__ import annotations

import asyncio
import os
import warnings
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Unpack

from hypercell.api import typed_options
from hypercell.api.analytics import while_open, write_all
from hypercell.api.changes import AsyncChangeMethods, ChangeMethods
from hypercell.api.connection import BlockingConnection, ClientConnection
from hypercell.api.options import check_names
from hypercell.api.streams import AsyncStream, Stream
from hypercell.api.typed_options import ExportOptions, FileOptions, ReadOptions, WriteOptions, load_spec
from hypercell.bulk.files import FileAccess, LocalFiles
from hypercell.bulk.loadspec import LoadSpec
from hypercell.bulk.typed.sending import Sender
from hypercell.cql.types import format_type
from hypercell.model import typed_schema
from hypercell.model.errors import Code, HypercellError
from hypercell.model.paths import parts_of

if TYPE_CHECKING:
    import pyarrow as pa

    from hypercell.api.typed_scan import TypedScan
    from hypercell.bulk.typed.load_file import Loaded
    from hypercell.bulk.typed.load_frame import TypedFrameLoad

Path = str | os.PathLike[str]


class AsyncTypedTable(AsyncChangeMethods):
    """Like `TypedTable`, with coroutines. `scan_arrow` gives an asynchronous iterator of batches."""

    def __init__(self, connection: ClientConnection, path: str) -> None:
        self._connection = connection
        self._path = path

    def __repr__(self) -> str:
        return f"<hypercell.AsyncTypedTable {self.path}>"

    @property
    def path(self) -> str:
        return self._path

    async def columns(self) -> dict[str, str]:
        return {column.name: format_type(column.type) for column in (await self._definition()).columns}

    async def count(self, **options: Unpack[typed_options.Rows]) -> int:
        return await (await self._scan(options, typed_options.Rows)).count()

    async def to_arrow(self, **options: Unpack[ReadOptions]) -> pa.Table:
        return await (await self._scan(options)).whole()

    def scan_arrow(self, **options: Unpack[ReadOptions]) -> AsyncIterator[pa.RecordBatch]:
        async def chunks() -> AsyncGenerator[list[pa.RecordBatch]]:
            async with aclosing(while_open(self._connection, (await self._scan(options)).batches())) as batches:
                async for batch in batches:
                    yield [batch]

        return AsyncStream(chunks())

    async def load_arrow(self, data: Any, **options: Unpack[WriteOptions]) -> int:
        table, sender = await self._for_writing()
        await sender.load_all(iter(load := await asyncio.to_thread(_frame_load, table, data, options)))
        return _rows_stored(load.loader.rows, load.findings.warning)

    async def load_file(self, path: Path, **options: Unpack[FileOptions]) -> int:
        return _rows_stored(*await self._load_file(path, load_spec(options, FileOptions)))

    async def to_file(self, path: Path, **options: Unpack[ExportOptions]) -> int:
        return await self._export(LocalFiles(), path, options)

    async def _export(self, files: FileAccess, path: Path, options: ExportOptions) -> int:
        from hypercell.bulk.typed.export import export_rows

        scan = await self._scan(options, ExportOptions)
        format, separator = typed_options.format_of(options), typed_options.separator_of(options)
        async with aclosing(scan.pages()) as pages:
            names, types = scan.columns.names, scan.columns.types
            return await export_rows(files, os.fspath(path), format, names, types, pages, separator)

    def _blocking(self, connection: BlockingConnection) -> TypedTable:
        return TypedTable(connection, self)

    async def _definition(self) -> typed_schema.TypedTable:
        """Return it as it is now, so that no call goes by columns that have since changed."""
        schema, (keyspace, *names) = await self._connection.runner().schema(), parts_of(self._path) or [""]
        if len(names) == 1 and (table := schema.tables.get(keyspace, {}).get(names[0])):
            return table
        raise HypercellError(Code.TABLE_NOT_FOUND, f"there is no typed table {self._path}")

    async def _scan(self, options: Any, allowed: type = ReadOptions) -> TypedScan:
        from hypercell.api.typed_scan import TypedScan

        check_names(options, allowed)
        await (scan := TypedScan(self._connection.runner(), await self._definition(), options)).check()
        return scan

    async def _for_writing(self) -> tuple[typed_schema.TypedTable, Sender]:
        table = await self._definition()
        return table, Sender(self._connection.client().typed_table(table))

    async def _load_file(self, path: Path, spec: LoadSpec) -> Loaded:
        from hypercell.bulk.typed.load_file import load_file

        table = await self._definition()
        rows = self._connection.client().typed_table(table)
        return await load_file(rows, table, os.fspath(path), spec, LocalFiles())


class TypedTable(ChangeMethods):
    """A table that CQL made, from `Database.table`. It is thread-safe.

    `where` is what follows WHERE in a SELECT, and may filter on any column. `parameters` are for its markers.
    """

    _table: AsyncTypedTable

    def __init__(self, connection: BlockingConnection, table: AsyncTypedTable) -> None:
        self._connection = connection
        self._table = table

    def __repr__(self) -> str:
        return f"<hypercell.TypedTable {self.path}>"

    @property
    def path(self) -> str:
        return self._table.path

    def columns(self) -> dict[str, str]:
        """Return each column's type, as CQL writes it, in the order of `SELECT *`."""
        return self._connection.run(self._table.columns())

    def count(self, **options: Unpack[typed_options.Rows]) -> int:
        """Return the number of rows. The range servers count them."""
        return self._connection.run(self._table.count(**options))

    def to_arrow(self, **options: Unpack[ReadOptions]) -> pa.Table:
        """Return the rows, in the order of a SELECT."""
        return self._connection.run(self._table.to_arrow(**options))

    def scan_arrow(self, **options: Unpack[ReadOptions]) -> pa.RecordBatchReader:
        """Like `to_arrow`, but a stream, in bounded memory. Its batches are in order only if `parallel` is 1."""
        import pyarrow as pa

        scan = self._connection.run(self._table._scan(options))
        schema = self._connection.run(scan.schema())
        batches = self._connection.iterate(scan.batches(schema))
        return pa.RecordBatchReader.from_batches(schema, Stream([batch] for batch in batches))

    def load_arrow(self, data: Any, **options: Unpack[WriteOptions]) -> int:
        """Insert the rows of an Arrow table or reader, a data frame or a dict of lists. Return their number."""
        table, sender = self._connection.run(self._table._for_writing())
        write_all(self._connection, sender, load := _frame_load(table, data, options))
        return _rows_stored(load.loader.rows, load.findings.warning)

    def load_file(self, path: Path, **options: Unpack[FileOptions]) -> int:
        """Insert the rows of a file, a folder or a glob, as LOAD DATA does. Return their number."""
        return _rows_stored(*self._connection.run(self._table._load_file(path, load_spec(options, FileOptions))))

    def to_file(self, path: Path, **options: Unpack[ExportOptions]) -> int:
        """Write the rows to a file that loads back equal, as INTO FILE does. Return their number."""
        return self._connection.run(self._table.to_file(path, **options))


def _frame_load(table: typed_schema.TypedTable, data: Any, options: WriteOptions) -> TypedFrameLoad:
    from hypercell.bulk.readers.frames import read_frame
    from hypercell.bulk.typed.load_frame import TypedFrameLoad
    from hypercell.bulk.typed.objects import with_arrays

    return TypedFrameLoad(table, read_frame(with_arrays(data, table)), load_spec(options, WriteOptions))


def _rows_stored(rows: int, warning: str) -> int:
    if warning:
        warnings.warn(warning, stacklevel=3)
    return rows
