"""Takes, clones and drops snapshots. Range servers make their parts, and `garbage_collection` removes them.

A snapshot exists from the transaction that marks it as taken. One that a master leaves unfinished is removed, and the
caller's retry takes another.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Change, Check, Conflict, Create, Replace, Stored
from hypercell.catalog.contents import folders_of, paths_of, ranges_below, read_parts
from hypercell.catalog.records import SnapshotRecord, TableRecord
from hypercell.catalog.view import RangeState
from hypercell.model.errors import Code, HypercellError, Unavailable, error_for
from hypercell.model.paths import split_path
from hypercell.model.ranges import RangeRecord, covers_table
from hypercell.model.schema_rules import require_no_view
from hypercell.runtime.clock import FAR_AHEAD, describe_lead
from hypercell_idl import snapshots as calls
from hypercell_idl.rangeserver import Pin
from hypercell_master.context import RETRY_SECONDS, Context
from hypercell_master.schemas import Placing, Schemas

PIN_SECONDS = 60  # then the call is retried


class Snapshots:
    def __init__(self, context: Context, schemas: Schemas, placing: Placing) -> None:
        self._context = context
        self._catalog = context.catalog
        self._view = context.view
        self._schemas = schemas
        self._placing = placing

    async def create(self, call: calls.CreateSnapshot) -> None:
        try:
            await self._require_free(call.path)
            table, stored = await self._schemas.table(call.table_path, Code.INVALID_ARGUMENT)
            require_no_view(call.table_path, stored.record.schema, "have snapshots")
        except HypercellError:
            if await self._schemas.is_done(call.token):
                return
            raise

        async def plan() -> list[Change]:
            await self._require_free(call.path)
            return last_step

        async with self.taking(table, stored, call.table_path, path=call.path) as (_, last_step):
            await self._schemas.once(call.token, plan)

    async def drop(self, call: calls.DropSnapshot) -> None:
        async def plan() -> list[Change]:
            id, stored = await self._named(call.path)
            dropped.append(id)
            return [dropping(id, stored)]

        dropped: list[str] = []
        await self._schemas.once(call.token, plan)
        for id in dropped:
            self._view.snapshots.invalidate(id)
        await self._context.until(lambda: self._view.snapshots.children.keys().isdisjoint(dropped))

    async def clone(self, call: calls.CloneSnapshot) -> None:
        async def contents() -> tuple[TableRecord, list[RangeRecord]]:
            id, _ = await self._named(call.path)
            return await self.as_new_table(id)

        await self._schemas.install(call.token, call.table_path, contents, self._placing, may_replace=call.replace)

    async def clone_hold(self, token: str, id: str, table_path: str) -> None:
        await self._schemas.install(token, table_path, lambda: self.as_new_table(id), self._placing)

    async def listing(self, call: calls.ListSnapshots) -> list[calls.SnapshotInfo]:
        await self._schemas.namespace(call.namespace)
        paths = sorted(await self._schemas.snapshots_in(call.namespace, automatic_too=True))
        named = self._context.inventory.named_snapshots
        found = (self._view.snapshots.children[named[path]].record for path in paths)
        return [calls.SnapshotInfo(split_path(record.path)[1], record.table_path, record.taken_at) for record in found]

    @contextlib.asynccontextmanager
    async def taking(
        self,
        table: str,
        stored: Stored[TableRecord],
        table_path: str,
        *,
        path: str = "",
        holder: str = "",
        automatic: bool = False,
    ) -> AsyncIterator[tuple[str, list[Change]]]:
        """Pin every range. Yield the snapshot's id, and the changes that finish it, to commit under `Schemas.turn`."""
        schema, borrows = stored.record.schema, (table, *stored.record.borrows)
        record = SnapshotRecord(
            schema, "taking", borrows, table, table_path, self._context.require_time().ns, path, holder, automatic
        )
        async with self.making(record) as (id, taken):
            await self._pin_all(id, table, schema.generation)
            self._context.reach("snapshot.pinned")
            yield id, [Check(records.table_node(table), stored.version), taken]

    @contextlib.asynccontextmanager
    async def making(self, record: SnapshotRecord) -> AsyncIterator[tuple[str, Change]]:
        """Yield a new snapshot's id, and the change that marks it as taken. If that is not committed, it is removed."""
        context, id = self._context, records.new_id()
        node = records.snapshot_node(id)
        context.unfinished.add(id)
        try:
            if not self._view.snapshots.children:
                with contextlib.suppress(Conflict):
                    await context.incarnation.commit([Create(records.SNAPSHOTS)])
            await context.incarnation.commit([Create(node, record)])
            self._view.snapshots.invalidate(id)  # before it has a part, so that `references` sees it
            context.reach("snapshot.begun")
            yield id, Replace(node, replace(record, state="taken"), 0)
        finally:
            context.unfinished.discard(id)
            self._view.snapshots.invalidate(id)

    async def as_table(self, id: str) -> tuple[TableRecord, list[RangeRecord]]:
        """Return a snapshot as a table. Parts keep their rules, revisions and retry tables, as a moved range does."""
        await self._catalog.sync()
        stored = await self._catalog.get(records.snapshot_node(id), SnapshotRecord)
        if stored is None or stored.record.state != "taken":
            raise HypercellError(Code.SNAPSHOT_NOT_FOUND, "the snapshot was dropped, or the hold on it has lapsed")
        # Callers poll, so check the view first, to avoid reading thousands of parts each time.
        is_pinned = any(id in range.record.pins for range in self._view.ranges_of(stored.record.table))
        if is_pinned or not covers_table(parts := await read_parts(self._catalog, id)):
            raise self._context.flush_is_pending(id, stored.record)
        schema = stored.record.schema
        schema = replace(schema, generation=self._schemas.next_generation(schema.generation))
        return TableRecord(schema, borrows=folders_of(paths_of(parts))), parts

    async def as_new_table(self, id: str) -> tuple[TableRecord, list[RangeRecord]]:
        """Refuse data from the future, which would advance its server's clock, unless it will be restamped."""
        table, parts = await self.as_table(id)
        time = self._context.require_time()
        if not time.era and (lead := max(part.highest_revision for part in parts) - time.ns) > FAR_AHEAD:
            cause = (
                f"the data was written {describe_lead(lead)} the cluster's time. If the clock is right now,"
                " run `hypercell clock --accept`, and the new table's timestamps will be brought back to it"
            )
            raise HypercellError(Code.RANGESERVER_CLOCK_SKEW, cause)
        return table, parts

    async def _pin_all(self, id: str, table: str, generation: int) -> None:
        """Retry until the parts cover the table. A range that splits meanwhile is covered by itself or its halves.

        But a range that has a part may merge with one that has none, and then the snapshot has to start again.
        """
        view, done = self._view, dict[str, RangeRecord]()
        view.tables.invalidate(table)
        while True:
            await self._context.until(lambda: True)
            stored = view.tables.children.get(table)
            if stored is None or stored.record.dropped or stored.record.schema.generation != generation:
                raise Unavailable(Code.BUSY, "the table was altered, renamed or dropped meanwhile")
            ranges = view.ranges_of(table)
            parts = await ranges_below(self._catalog, records.snapshot_node(id))
            done |= {range: record for range, (record, _) in parts.items()}
            before_splits = [done[range] for range in done.keys() - {range.id for range in ranges}]
            by_owner = defaultdict[str, list[RangeState]](list)
            for range in ranges:
                if range.id not in done and not any(_contains(each, range.record) for each in before_splits):
                    if any(_overlap(each, range.record) for each in before_splits):
                        raise Unavailable(Code.BUSY, "ranges of the table were merged meanwhile")
                    self._context.require_no_problem(range)
                    by_owner[range.record.owner].append(range)
            for pinned in await asyncio.gather(*(self._pin(id, generation, *each) for each in by_owner.items())):
                done |= pinned
            if covers_table([*done.values()]):
                return
            await asyncio.sleep(RETRY_SECONDS)

    async def _pin(self, id: str, generation: int, owner: str, ranges: list[RangeState]) -> dict[str, RangeRecord]:
        """Return the ranges for which it worked."""
        if (server := self._view.servers.live.get(owner)) is None:
            return {}
        try:
            failures = await server.channel.call(Pin(id, generation, [range.id for range in ranges]), PIN_SECONDS)
        except Unavailable:
            return {}
        for code, cause in failures.values():
            if not isinstance(failure := error_for(code, cause), Unavailable):
                raise failure
        return {range.id: range.record for range in ranges if range.id not in failures}

    async def _named(self, path: str) -> tuple[str, Stored[SnapshotRecord]]:
        await self._view.snapshots.refresh()
        if id := self._context.inventory.named_snapshots.get(path):
            return id, self._view.snapshots.children[id]
        raise HypercellError(Code.SNAPSHOT_NOT_FOUND, f"there is no snapshot {path}")

    async def _require_free(self, path: str) -> None:
        namespace, name = split_path(path)
        if not name:
            raise HypercellError(Code.INVALID_ARGUMENT, "a snapshot needs a name")
        await self._schemas.namespace(namespace)
        await self._view.snapshots.refresh()
        if path in self._context.inventory.named_snapshots:
            raise HypercellError(Code.NAME_ALREADY_IN_USE, f"the snapshot {path} already exists")


def dropping(id: str, stored: Stored[SnapshotRecord]) -> Change:
    return Replace(records.snapshot_node(id), replace(stored.record, state="dropped"), stored.version)


def _overlap(one: RangeRecord, other: RangeRecord) -> bool:
    return one.start < other.end and other.start < one.end


def _contains(outer: RangeRecord, inner: RangeRecord) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end
