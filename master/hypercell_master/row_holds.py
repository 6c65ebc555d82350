"""The holds from which consumers of a change feed read a table's present rows."""

from __future__ import annotations

import asyncio
from weakref import WeakValueDictionary

from hypercell.catalog import records
from hypercell.catalog.contents import ranges_below
from hypercell.catalog.records import SnapshotRecord
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.ranges import covers_table
from hypercell_idl import changes as calls
from hypercell_idl.backup import HoldTable, RenewHolds
from hypercell_idl.changes import FEED_HOLDER, HOLD_LAPSED
from hypercell_master.context import Context
from hypercell_master.holds import Holds
from hypercell_master.schemas import Schemas

MAX_HOLDS = 8  # of one table. Any reader can ask for one, and each keeps files, so further consumers share the newest.


class RowHolds:
    def __init__(self, context: Context, schemas: Schemas, holds: Holds) -> None:
        self._context = context
        self._schemas = schemas
        self._holds = holds
        self._turns = WeakValueDictionary[str, asyncio.Lock]()  # by table

    async def take(self, call: calls.HoldRows) -> calls.Hold:
        """Until its parts are flushed, the call fails. Its retry finds the hold by the token."""
        table, stored = await self._schemas.table(call.path, Code.TABLE_NOT_FOUND)
        if not stored.record.schema.feed_seconds:
            raise HypercellError(Code.INVALID_OPERATION, f"{call.path} does not keep its changes")
        async with self._turns.setdefault(table, asyncio.Lock()):
            held, holder = await self._holds_of(table), FEED_HOLDER + call.token
            id = next((id for id, record in held.items() if record.holder == holder), None)
            if id is None and len(held) >= MAX_HOLDS:
                id = max(held, key=lambda id: held[id].taken_at)
            id = id or await self._holds.hold_table(HoldTable(holder, table, call.path))
        if id is None:
            raise HypercellError(Code.TABLE_NOT_FOUND, f"there is no table {call.path}")
        if (record := (await self._holds_of(table)).get(id)) is None:
            raise Unavailable(Code.BUSY, f"{call.path} was replaced meanwhile")
        return await self._renewed(id, record)

    async def renew(self, call: calls.RenewHold) -> calls.Hold:
        table, _ = await self._schemas.table(call.path, Code.TABLE_NOT_FOUND)
        if (record := (await self._holds_of(table)).get(call.snapshot)) is None:
            raise HypercellError(Code.CURSOR_EXPIRED, HOLD_LAPSED)
        return await self._renewed(call.snapshot, record)

    async def _holds_of(self, table: str) -> dict[str, SnapshotRecord]:
        await (snapshots := self._context.view.snapshots).refresh()
        found = {id: snapshots.children[id].record for id in self._context.inventory.borrowing_snapshots.of([table])}
        taken = {id: record for id, record in found.items() if record.state == "taken" and record.table == table}
        return {id: record for id, record in taken.items() if record.holder.startswith(FEED_HOLDER)}

    async def _renewed(self, id: str, record: SnapshotRecord) -> calls.Hold:
        context, seconds = self._context, await self._holds.renew(RenewHolds(record.holder))
        is_pinned = any(id in range.record.pins for range in context.view.ranges_of(record.table))
        found = {} if is_pinned else await ranges_below(context.catalog, records.snapshot_node(id))
        if not covers_table([part for part, _ in found.values()]):
            raise context.flush_is_pending(id, record)
        parts = [
            calls.HeldPart(name, part.end, part.flushed_revision, part.restamps) for name, (part, _) in found.items()
        ]
        return calls.Hold(id, record.table, sorted(parts, key=lambda part: part.end), seconds)
