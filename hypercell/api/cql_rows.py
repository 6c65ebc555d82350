"""Runs one CQL statement for the Python API, and gives its rows."""

from __future__ import annotations

import asyncio
import io
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from hypercell.api.connection import BlockingConnection, ClientConnection
from hypercell.api.cql_objects import rows_of
from hypercell.api.cql_parameters import CqlParameters, bind, collected
from hypercell.api.streams import AsyncStream, Stream
from hypercell.api.values import Stale, integer, stale_seconds
from hypercell.bulk.files import LocalFiles
from hypercell.cql import results
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.native import extensions
from hypercell.cql.native.runner import BULK_PAGE_ROWS, PAGE_ROWS, Execution
from hypercell.cql.types import format_type
from hypercell.model.errors import Code, HypercellError
from hypercell.model.paths import parts_of

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["AsyncRows", "CqlParameters", "Rows", "start"]

_NO_ROWS = results.Rows(results.Columns("", "", (), ()), 0, b"")


async def start(
    connection: ClientConnection,
    namespace: str,
    statement: str,
    parameters: CqlParameters,
    page_size: int | None,
    stale: Stale,
) -> Execution:
    if not isinstance(statement, str):
        raise TypeError(f"a CQL statement must be str, not {type(statement).__name__}")
    if not 0 < (page_size := PAGE_ROWS if page_size is None else integer(page_size, "page_size")) < 2**31:
        raise ValueError(f"page_size must be from 1 to {2**31 - 1}, not {page_size}")
    keyspace = parts[0] if len(parts := parts_of(namespace)) == 1 else None
    values = partial(bind, collected(parameters))
    execution = await extensions.start(
        connection.runner(), LocalFiles(io.BytesIO()), statement, keyspace, values, page_size, stale_seconds(stale)
    )
    if isinstance(execution.first, results.SetKeyspace):
        name = execution.first.keyspace
        raise InvalidRequest(f"USE has no meaning here; call db.namespace({name!r}).cql(...), or write {name}.table")
    return execution


class _Result:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._first = execution.first if isinstance(execution.first, results.Rows) else _NO_ROWS
        for warning in self.warnings if isinstance(execution.first, results.SchemaChanged) else ():
            warnings.warn(warning, stacklevel=4)

    def __repr__(self) -> str:
        count = f"{self._first.count}{' or more' if self._first.paging_state else ''}"
        return f"<hypercell.{type(self).__name__}: {count} of ({', '.join(self.columns)})>"

    def __bool__(self) -> bool:
        """Whether there is a row. A conditional write always gives one, so it must be asked by `was_applied`."""
        if self._is_conditional:
            raise TypeError("the result of a conditional write is neither true nor false; use its was_applied")
        return self._first.count > 0

    @property
    def columns(self) -> list[str]:
        return [*self._first.columns.names]

    @property
    def types(self) -> list[str]:
        """The type of each column, as CQL writes it."""
        return [*map(format_type, self._first.columns.types)]

    @property
    def warnings(self) -> list[str]:
        return [*self._execution.first.warnings]

    @property
    def was_applied(self) -> bool:
        """Whether the conditions of a conditional write held."""
        if not self._is_conditional:
            raise HypercellError(Code.INVALID_OPERATION, "was_applied is only for a write with IF")
        return self._first.values()[0][0] != b"\0"

    def one(self) -> Any:
        """Return the first row, or None if there is none."""
        return next(iter(rows_of(self._first)), None)

    @property
    def _is_conditional(self) -> bool:
        return self._execution.prepared.plan.write_type == "CAS"

    def _arrow(self, pages: Iterable[results.Rows]) -> pa.Table:
        from hypercell.bulk.typed.arrow_rows import to_arrow  # pyarrow is slow to import

        columns = self._first.columns
        return to_arrow(columns.names, columns.types, ((page.data, page.count) for page in pages))


class Rows(_Result):
    """The result of a CQL statement. Iterating over it gives named tuples, and reads a page at a time.

    It keeps only its first page. Each pass starts from that, and reads the later ones again.
    """

    def __init__(self, connection: BlockingConnection, execution: Execution) -> None:
        super().__init__(execution)
        self._connection = connection

    def __iter__(self) -> Iterator[Any]:
        return Stream(map(rows_of, self._pages()))

    def all(self) -> list[Any]:
        return [*self]

    def to_arrow(self) -> pa.Table:
        """Return every row, with no Python object made for any."""
        return self._arrow(self._pages(BULK_PAGE_ROWS))

    def _pages(self, page_size: int | None = None) -> Iterator[results.Rows]:
        page: results.Rows | None = self._first
        while page:
            yield page
            page = self._connection.run(self._execution.after(page, page_size)) if page.paging_state else None


class AsyncRows(_Result):
    """Like `Rows`, for `async for`. `all` and `to_arrow` are coroutines."""

    def __init__(self, connection: ClientConnection, execution: Execution) -> None:
        super().__init__(execution)
        self._connection = connection

    def __aiter__(self) -> AsyncIterator[Any]:
        async def chunks() -> AsyncGenerator[Iterable[Any]]:
            async for page in self._pages():
                yield rows_of(page)

        return AsyncStream(chunks())

    async def all(self) -> list[Any]:
        return [row async for page in self._pages() for row in rows_of(page)]

    async def to_arrow(self) -> pa.Table:
        return await asyncio.to_thread(self._arrow, [page async for page in self._pages(BULK_PAGE_ROWS)])

    async def _pages(self, page_size: int | None = None) -> AsyncIterator[results.Rows]:
        async for page in self._execution.pages(page_size):
            yield page
            if page.paging_state:
                self._connection.client()  # which raises if it is closed, or belongs to another event loop
