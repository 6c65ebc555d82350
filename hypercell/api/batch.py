"""Buffered writes, for loading."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Self

from hypercell.api.connection import BlockingConnection, ClientConnection
from hypercell.api.values import Text, Time, Values
from hypercell.api.writes import Fill, VersionDelete, deleting, incrementing, putting
from hypercell.client import table as native
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError
from hypercell.model.kernels.packing import Packer, SchemaMismatch
from hypercell.model.limits import MIB

HAND_OVER_BYTES = MIB  # the caller's thread packs this much before it passes the cells to the mutator


class AsyncBatch:
    """Like `Batch`, for `async with`."""

    def __init__(self, connection: ClientConnection, table: native.Table) -> None:
        self._connection = connection
        self._table = table
        self._packer = Packer(table.families)
        self._mutator = table.mutator()
        self._open = False
        self._failure: BaseException | None = None

    async def __aenter__(self) -> Self:
        self._connection.client()
        if not self._open:
            await self._mutator.close()  # discard what an earlier, failed `with` block left buffered
        self._open = True
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                await self.flush()
        finally:
            self._abandon()
        await self._mutator.close()

    async def put(self, row: Text, cells: Values, *, timestamp: Time | None = None) -> None:
        await self._add(putting(row, cells, timestamp))

    async def delete(
        self,
        row: Text,
        columns: Text | Iterable[Text] | None = None,
        *,
        until: Time | None = None,
        timestamp: Time | None = None,
    ) -> None:
        if timestamp is None:
            await self._add(deleting(row, columns, until))
        else:
            await self._delete_version(VersionDelete(row, columns, until, timestamp))

    async def increment(self, row: Text, column: Text, amount: int = 1) -> None:
        await self._add(incrementing(row, column, amount))

    async def flush(self) -> None:
        self._check()
        await self._hand_over(flush=True)

    async def _delete_version(self, delete: VersionDelete) -> None:
        if delete.families:
            await self.flush()  # so that the read sees the writes before this one
            await delete.find_columns(self._table)
        await self._add(delete.fill)

    async def _add(self, fill: Fill) -> None:
        self._connection.client()
        if not self._add_at_once(fill):
            await self._add_slowly(fill)

    def _add_at_once(self, fill: Fill) -> bool:
        """Pack a write. Return False if that needs the event loop, to empty the buffer or to reload the schema."""
        self._check()
        if self._packer.size >= HAND_OVER_BYTES:
            return False
        try:
            fill(self._packer)
        except SchemaMismatch:
            return False
        return True

    async def _add_slowly(self, fill: Fill) -> None:
        while True:
            await self._hand_over()
            if self._add_at_once(fill):
                return
            if self._packer.size < HAND_OVER_BYTES:  # else other tasks have refilled the buffer
                await self._hand_over(await self._table.pack(fill))
                return

    async def _hand_over(self, more: Cells | None = None, *, flush: bool = False) -> None:
        self._connection.client()
        packed, self._packer = Cells(self._packer.take(), self._packer.families), Packer(self._table.families)
        try:
            for cells in (packed, more):
                if cells and cells.packed:
                    await self._mutator.add(cells)
            if flush:
                await self._mutator.flush()
        except BaseException as error:
            self._failure = error  # some writes are lost, so no later flush may report success
            raise

    def _check(self) -> None:
        if not self._open:
            raise HypercellError(Code.INVALID_OPERATION, "a batch can be used only inside its `with` block")
        if self._failure:
            raise HypercellError(Code.WRITE_IN_DOUBT, f"the batch has failed: {self._failure!r}") from self._failure

    def _abandon(self) -> None:
        self._open, self._packer = False, Packer(self._table.families)


class Batch:
    """Writes that are sent in bulk and in order. They are all durable when the `with` block ends.

    It is no transaction. If the block raises, what is still buffered is dropped, and what was sent stays.
    """

    def __init__(self, connection: BlockingConnection, batch: AsyncBatch) -> None:
        self._connection = connection
        self._batch = batch
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._connection.run(self._batch.__aenter__())
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            if kind is None:
                self._connection.run(self._batch.__aexit__(None))
            else:
                self._batch._abandon()

    def put(self, row: Text, cells: Values, *, timestamp: Time | None = None) -> None:
        """As `Table.put`."""
        self._add(putting(row, cells, timestamp))

    def delete(
        self,
        row: Text,
        columns: Text | Iterable[Text] | None = None,
        *,
        until: Time | None = None,
        timestamp: Time | None = None,
    ) -> None:
        """As `Table.delete`."""
        if timestamp is None:
            self._add(deleting(row, columns, until))
        elif not (delete := VersionDelete(row, columns, until, timestamp)).families:
            self._add(delete.fill)
        else:
            self._connection.check()
            with self._lock:
                self._connection.run(self._batch._delete_version(delete))

    def increment(self, row: Text, column: Text, amount: int = 1) -> None:
        """As `Table.increment`, but does not return the total."""
        self._add(incrementing(row, column, amount))

    def flush(self) -> None:
        """Return once every write so far is durable."""
        self._connection.check()
        with self._lock:
            self._connection.run(self._batch.flush())

    def _add(self, fill: Fill) -> None:
        self._connection.check()
        with self._lock:
            if not self._batch._add_at_once(fill):
                self._connection.run(self._batch._add_slowly(fill))
