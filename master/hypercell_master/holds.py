"""Holds: the snapshots that keep files in storage while a backup copies them out, or a restore copies them in.

The consumers of a change feed use them too (`row_holds`).
"""

from __future__ import annotations

import asyncio

from msgspec import json

from hypercell.catalog import records
from hypercell.catalog.connection import Create
from hypercell.catalog.contents import folders_of, paths_of
from hypercell.catalog.identity import BUILT_IN_NAMESPACES
from hypercell.catalog.names import names_below
from hypercell.catalog.records import SnapshotRecord, TableRecord
from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import RangeRecord, covers_table, origin_of
from hypercell.model.schema import Schema
from hypercell_idl import backup as calls
from hypercell_idl.changes import FEED_HOLDER
from hypercell_master.context import Context
from hypercell_master.schemas import Schemas
from hypercell_master.snapshots import Snapshots, dropping

LEASE_TIMEOUTS = 6  # a hold lapses after this many session timeouts without a renewal
FEED_LEASE_SECONDS = 900  # that of a change feed's consumer is longer, so that it can be restarted and go on


class Holds:
    """Leases are kept only in memory, so after a failover each holder gets a full lease."""

    def __init__(self, context: Context, schemas: Schemas, snapshots: Snapshots) -> None:
        self.wanted = asyncio.Event()
        self._context = context
        self._catalog = context.catalog
        self._schemas = schemas
        self._snapshots = snapshots
        self._clock = context.clock
        self._lease_seconds = LEASE_TIMEOUTS * context.settings.session_timeout
        self._lease_ends: dict[str, float] = {}  # by holder

    async def step(self) -> None:
        view, now = self._context.view, self._clock.monotonic()
        tables = {record.holder: record.table for record, _ in view.snapshots.children.values() if record.holder}
        self._lease_ends = {holder: self._lease_ends.get(holder, now + self._lease_of(holder)) for holder in tables}
        live = view.tables.children.keys() - self._context.inventory.dropped_tables if tables else set()
        useless = {holder for holder, table in tables.items() if holder.startswith(FEED_HOLDER) and table not in live}
        for holder in [holder for holder, end in self._lease_ends.items() if end < now or holder in useless]:
            await self._drop(holder)

    async def names(self, call: calls.ListNames) -> calls.Names:
        async with self._schemas.turn:
            await self._catalog.sync()
            names = await names_below(self._catalog, "/")
        namespaces = sorted(path for path, name in names.items() if not name.table and path not in BUILT_IN_NAMESPACES)
        return calls.Names(namespaces, {path: name.table for path, name in sorted(names.items()) if name.table})

    async def hold_table(self, call: calls.HoldTable) -> str | None:
        table, stored = call.table, await self._catalog.get(records.table_node(call.table), TableRecord)
        if stored is None or stored.record.dropped:
            try:
                table, stored = await self._schemas.table(call.path, Code.TABLE_NOT_FOUND)
            except HypercellError as error:
                if error.code is not Code.TABLE_NOT_FOUND:
                    raise
                return None
        if (typed := stored.record.schema.typed) and typed.view:  # a restore of its table builds it again
            return None
        taking = self._snapshots.taking(table, stored, call.path, holder=call.holder)
        async with taking as (id, last_step), self._schemas.turn:
            await self._context.incarnation.commit(last_step)
        return id

    async def hold_import(self, call: calls.HoldImport) -> str:
        parts = [records.decode("to be imported", data, RangeRecord) for data in call.contents.ranges]
        paths = paths_of(parts)
        if not covers_table(parts) or not all(map(origin_of, paths)):
            raise HypercellError(Code.INVALID_ARGUMENT, "the ranges to be imported are not those of a table")
        schema = json.decode(call.contents.schema, type=Schema)
        record = SnapshotRecord(schema, "taking", folders_of(paths), holder=call.holder)
        async with self._snapshots.making(record) as (id, taken):
            made = [Create(f"{records.snapshot_node(id)}/{records.new_id()}", part) for part in parts]
            await self._context.commit_in_batches([*made, taken])
        return id

    async def read(self, call: calls.ReadHold) -> calls.Contents:
        table, parts = await self._snapshots.as_table(call.hold)
        return calls.Contents(json.encode(table.schema), [records.encode(part) for part in parts])

    async def clone(self, call: calls.CloneHold) -> None:
        await self._snapshots.clone_hold(call.token, call.hold, call.table_path)

    async def renew(self, call: calls.RenewHolds) -> float:
        self._lease_ends[call.holder] = self._clock.monotonic() + self._lease_of(call.holder)
        return self._lease_of(call.holder)

    async def release(self, call: calls.ReleaseHolds) -> None:
        if call.holder:
            await self._drop(call.holder)

    def _lease_of(self, holder: str) -> float:
        return FEED_LEASE_SECONDS if holder.startswith(FEED_HOLDER) else self._lease_seconds

    async def _drop(self, holder: str) -> None:
        snapshots = self._context.view.snapshots
        await self._context.until(lambda: True)
        theirs = {id: each for id, each in snapshots.children.items() if each.record.holder == holder}
        changes = [dropping(id, each) for id, each in theirs.items() if each.record.state == "taken"]
        try:
            async with self._schemas.turn:
                await self._context.commit_in_batches(changes)
        finally:
            for id in theirs:
                snapshots.invalidate(id)
