"""Creates, alters, renames and drops namespaces and tables."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from itertools import pairwise

from msgspec import json
from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Change, Create, Delete, Replace, Stored
from hypercell.catalog.contents import read_ranges
from hypercell.catalog.identity import BUILT_IN_NAMESPACES
from hypercell.catalog.keyspaces import is_keyspace
from hypercell.catalog.records import NameRecord, RequestsRecord, SnapshotRecord, TableRecord, name_node
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.limits import MAX_KEY_BYTES
from hypercell.model.paths import split_path
from hypercell.model.ranges import END_ROW, RangeRecord, covers_table
from hypercell.model.schema import Schema
from hypercell.model.schema_rules import altered_schema, new_schema, require_cell_table
from hypercell.runtime.clock import HybridClock
from hypercell_idl import master as calls
from hypercell_master.context import Context

REMEMBERED_REQUESTS = 256
OPENING_SECONDS = 5  # how long a CREATE waits for the table's ranges to be served; after that, its users wait
BUILDING_SECONDS = 1  # drivers give up on a statement after as little as 2 s
DELETING_SECONDS = 10  # how long a DROP waits for the table's files to be deleted; the rest go in the background

Contents = Callable[[], Awaitable[tuple[TableRecord, list[RangeRecord]]]]  # of a new table; called under `turn`
# Given a new table's path and record, and the record of any that it replaces: its final record, and other changes.
Placing = Callable[[str, TableRecord, TableRecord | None], Awaitable[tuple[TableRecord, list[Change]]]]


class Schemas:
    """Each change commits in one transaction, and returns once the table's ranges have applied it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._catalog = context.catalog
        self._view = context.view
        self._clock = HybridClock(context.trusted_clock)
        self.turn = asyncio.Lock()  # held while names, tables and snapshots are created or dropped

    async def create_namespace(self, call: calls.CreateNamespace) -> None:
        async def plan() -> list[Change]:
            return await self.new_name(call.path, table="")

        await self.once(call.token, plan)

    async def drop_namespace(self, call: calls.DropNamespace) -> None:
        async def plan() -> list[Change]:
            name = await self.name(call.path)
            if name is None:
                raise HypercellError(Code.NAMESPACE_DOES_NOT_EXIST, f"there is no namespace {call.path}")
            if name.record.table:
                raise HypercellError(Code.BAD_NAMESPACE, f"{call.path} is a table, not a namespace")
            if call.path in ("/", *BUILT_IN_NAMESPACES):
                raise HypercellError(Code.INVALID_OPERATION, f"the namespace {call.path} cannot be dropped")
            parent, last = split_path(call.path)
            if parent == "/" and await is_keyspace(self._catalog, last):
                cause = f"the namespace {call.path} is a keyspace; drop it with CQL's DROP KEYSPACE"
                raise HypercellError(Code.INVALID_OPERATION, cause)
            if await self._catalog.children(name_node(call.path)):
                raise HypercellError(Code.HYPERSPACE_DIR_NOT_EMPTY, f"the namespace {call.path} is not empty")
            if held := await self.snapshots_in(call.path):
                raise HypercellError(Code.HYPERSPACE_DIR_NOT_EMPTY, f"the namespace has the snapshot {min(held)}")
            return [Delete(name_node(call.path), name.version)]

        await self.once(call.token, plan)

    async def create_table(self, call: calls.CreateTable) -> None:
        async def contents() -> tuple[TableRecord, list[RangeRecord]]:
            schema = new_schema(_cell_schema(call.schema), self.next_generation())
            return TableRecord(schema), empty_ranges(call.split_rows)

        await self.install(call.token, call.path, contents)

    async def install(
        self, token: str, path: str, contents: Contents, placing: Placing | None = None, *, may_replace: bool = False
    ) -> None:
        """Create a table. One that it replaces is dropped in the same transaction, and the name keeps its number."""
        context, table = self._context, records.new_id()
        node = records.table_node(table)
        dropped: list[str] = []
        borrows = False

        async def plan() -> list[Change]:
            nonlocal borrows
            _require_ordinary(path)
            record, ranges = await contents()
            borrows = bool(record.borrows)
            naming: list[Change]
            replaced = None
            if may_replace and (name := await self.name(path)):
                old, stored = await self.table(path, Code.NAME_ALREADY_IN_USE)
                naming = [Replace(name_node(path), replace(name.record, table=table), name.version)]
                naming.append(await self.dropping(old, stored))
                replaced = stored.record
                dropped.append(old)
            else:
                naming = await self.new_name(path, table)
            if placing:
                record, others = await placing(path, record, replaced)
                naming = [*{change.node: change for change in (*naming, *others)}.values()]
                dropped.extend(view.id for view in (replaced.schema.views if replaced else ()))
            made = [Create(records.range_node(table, records.new_id()), range) for range in ranges]
            # Many ranges need several transactions. Until the last, the table counts as dropped.
            await context.commit_in_batches([Create(node, replace(record, dropped=True)), *made])
            context.reach("create.ranges_made")
            return [*naming, Replace(node, record, 0)]

        context.unfinished.add(table)
        try:
            await self.once(token, plan)
        finally:
            context.clones += borrows
            context.unfinished.discard(table)
            self._view.tables.invalidate(table)
        if may_replace:
            await self.until_gone(dropped)  # until then, a client that has the old table cached may still reach it
        await self.until_open(path)
        await self.until_views_are_built(path)

    async def until_open(self, path: str) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(OPENING_SECONDS):
                await self.settle(path)

    async def until_views_are_built(self, path: str) -> None:
        """Wait only briefly, so that the views of a small table are complete when the statement returns."""
        name, view = await self.name(path), self._view
        stored = view.tables.children.get(table := name.record.table if name else "")

        def are_built() -> bool:
            return all(
                range.record.views and not any(range.record.views.builds.values()) for range in view.ranges_of(table)
            )

        if stored and stored.record.schema.views:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(BUILDING_SECONDS):
                    await self._context.until(are_built)

    async def alter_table(self, call: calls.AlterTable) -> None:
        async def plan() -> list[Change]:
            _require_ordinary(call.path)
            table, stored = await self._cell_table(call.path, Code.INVALID_ARGUMENT)
            old = stored.record.schema
            wanted = _cell_schema(call.schema)
            new = altered_schema(old, wanted, self.next_generation(old.generation))
            await self.require_no_pins(table)
            return [Replace(records.table_node(table), replace(stored.record, schema=new), stored.version)]

        # Every range must apply every schema in order: one that lowers a limit hides cells permanently.
        await self.settle(call.path)
        await self.once(call.token, plan)
        await self.settle(call.path)

    async def rename_table(self, call: calls.RenameTable) -> None:
        async def plan() -> list[Change]:
            _require_ordinary(call.path)
            _require_ordinary(call.new_path)
            table, stored = await self._cell_table(call.path, Code.TABLE_NOT_FOUND)
            if await self.name(call.new_path):
                raise HypercellError(Code.NAME_ALREADY_IN_USE, f"{call.new_path} already exists")
            await self.namespace(split_path(call.new_path)[0])
            name = await self.name(call.path)
            assert name, "names change only in our turn"
            # Ranges go by id. Only a new generation makes a client that has the old path cached look it up again.
            schema = replace(stored.record.schema, generation=self.next_generation(stored.record.schema.generation))
            return [
                Delete(name_node(call.path), name.version),
                Create(name_node(call.new_path), name.record),
                Replace(records.table_node(table), replace(stored.record, schema=schema), stored.version),
            ]

        await self.settle(call.path)
        await self.once(call.token, plan)
        await self.settle(call.new_path)

    async def drop_table(self, call: calls.DropTable) -> None:
        async def plan() -> list[Change]:
            _require_ordinary(call.path)
            table, stored = await self._cell_table(call.path, Code.TABLE_NOT_FOUND)
            dropped.append(table)
            return [Delete(name_node(call.path)), await self.dropping(table, stored)]

        dropped: list[str] = []
        await self.once(call.token, plan)
        await self.until_gone(dropped)

    async def truncate_table(self, call: calls.TruncateTable) -> None:
        """The new table keeps the old one's splits, so that a reload uses every server from the start."""

        async def contents() -> tuple[TableRecord, list[RangeRecord]]:
            table, stored = await self._cell_table(call.path, Code.TABLE_NOT_FOUND)
            schema = replace(stored.record.schema, generation=self.next_generation(stored.record.schema.generation))
            old = await read_ranges(self._catalog, table)
            return TableRecord(schema), [RangeRecord(r.start, r.end, ends_at_split=r.ends_at_split) for r in old]

        await self.install(call.token, call.path, contents, may_replace=True)

    async def dropping(self, table: str, stored: Stored[TableRecord]) -> Change:
        await self.require_no_pins(table)
        return Replace(records.table_node(table), replace(stored.record, dropped=True), stored.version)

    async def require_no_pins(self, table: str) -> None:
        """Refuse to drop or alter a table while a snapshot still needs its cell caches or logs.

        A recovery replays under the latest schema, and so would leave a dropped family out of the snapshot.
        """
        pins = {id for range in await read_ranges(self._catalog, table) for id in range.pins}
        for id, (snapshot, _) in (await self._catalog.get_each(records.SNAPSHOTS, [*pins], SnapshotRecord)).items():
            if snapshot.state == "taken":
                raise self._context.flush_is_pending(id, snapshot)

    async def until_gone(self, dropped: list[str]) -> None:
        """Wait until no server has the tables, and for a while until their files are gone.

        A retry does not know its table, so it waits for all that are dropped.
        """
        context = self._context
        for table in dropped:
            self._view.tables.invalidate(table)

        def going() -> set[str]:
            every = context.inventory.dropped_tables
            return every.intersection(dropped) if dropped else every

        await context.until(lambda: going() <= context.closed_tables)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DELETING_SECONDS):
                await context.until(lambda: not going())

    async def snapshots_in(self, namespace: str, *, automatic_too: bool = False) -> list[str]:
        """Automatic ones do not keep a namespace from being dropped. They show again if it is made again."""
        await self._view.snapshots.refresh()
        return [
            path
            for path, id in self._context.inventory.named_snapshots.items()
            if split_path(path)[0] == namespace
            and (automatic_too or not self._view.snapshots.children[id].record.automatic)
        ]

    async def is_done(self, token: str) -> bool:
        return token in (await self._requests()).record.tokens

    async def _requests(self) -> Stored[RequestsRecord]:
        requests = await self._catalog.get(records.REQUESTS, RequestsRecord)
        assert requests, "the catalog is created with this node"
        return requests

    async def once(self, token: str, plan: Callable[[], Awaitable[list[Change]]]) -> None:
        async with self.turn:
            requests = await self._requests()
            if token not in requests.record.tokens:
                tokens = RequestsRecord((*requests.record.tokens, token)[-REMEMBERED_REQUESTS:])
                if changes := await plan():
                    await self.commit([*changes, Replace(records.REQUESTS, tokens, requests.version)])
                    self._context.reach("schema.committed")

    async def commit(self, changes: list[Change]) -> None:
        """The caller holds `turn`. Changed tables and snapshots are invalidated for the next holder's refresh."""
        try:
            await self._context.incarnation.commit(changes)
        finally:
            for parent, id in (split_path(change.node) for change in changes):
                if parent == records.SNAPSHOTS:
                    self._view.snapshots.invalidate(id)
                elif parent == records.TABLES:
                    self._view.tables.invalidate(id)

    async def settle(self, path: str) -> None:
        """Wait until each range of a table is served under its current schema, and no replica under another."""
        name, view = await self.name(path), self._view
        if name is None or not (table := name.record.table):
            return

        def is_settled() -> bool:
            if table not in view.tables.children or view.table(table).dropped:
                return True
            ranges = view.ranges_of(table)
            for range in ranges:
                self._context.require_no_problem(range)
            is_served = all(map(view.is_served, ranges)) and covers_table([range.record for range in ranges])
            return is_served and self._context.replicas.are_current(table)

        view.tables.invalidate(table)
        await self._context.until(is_settled)

    async def name(self, path: str) -> Stored[NameRecord] | None:
        return await self._catalog.get(name_node(path), NameRecord)

    async def table(self, path: str, if_namespace: Code) -> tuple[str, Stored[TableRecord]]:
        name = await self.name(path)
        if name and not name.record.table:
            raise HypercellError(if_namespace, f"{path} is a namespace, not a table")
        if path == records.METADATA_PATH:
            raise HypercellError(Code.INVALID_OPERATION, f"{path} is a view of the catalog, and cannot be changed")
        stored = await self._catalog.get(records.table_node(name.record.table), TableRecord) if name else None
        if name is None or stored is None:
            raise HypercellError(Code.TABLE_NOT_FOUND, f"there is no table {path}")
        return name.record.table, stored

    async def _cell_table(self, path: str, if_namespace: Code) -> tuple[str, Stored[TableRecord]]:
        table, stored = await self.table(path, if_namespace)
        require_cell_table(path, stored.record.schema)
        return table, stored

    async def new_name(self, path: str, table: str, earlier: int = 0) -> list[Change]:
        """`earlier` counts the transaction's other new names here, whose change to the namespace this one replaces."""
        if taken := await self.name(path):
            if bool(taken.record.table) != bool(table):
                kind = "table" if taken.record.table else "namespace"
                raise HypercellError(Code.NAME_ALREADY_IN_USE, f"{path} is the name of a {kind}")
            raise HypercellError(Code.MASTER_TABLE_EXISTS if table else Code.NAMESPACE_EXISTS, f"{path} already exists")
        parent = await self.namespace(parent_path := split_path(path)[0])
        made = parent.record.children_made + earlier
        return [
            Create(name_node(path), NameRecord(f"{parent.record.number}/{made}".lstrip("/"), table)),
            Replace(name_node(parent_path), replace(parent.record, children_made=made + 1), parent.version),
        ]

    async def namespace(self, path: str) -> Stored[NameRecord]:
        name = await self.name(path)
        if name is None or name.record.table:
            raise HypercellError(Code.NAMESPACE_DOES_NOT_EXIST, f"there is no namespace {path}")
        return name

    def next_generation(self, after: int = 0) -> int:
        self._clock.observe(after)
        self._clock.observe(generation := self._clock.now() + 1)
        return generation


def _cell_schema(text: bytes) -> Schema:
    schema = json.decode(text, type=Schema)
    if schema.typed:
        raise HypercellError(Code.BAD_SCHEMA, "a typed table is made and altered with CQL")
    return schema


def _require_ordinary(path: str) -> None:
    if split_path(path)[1].startswith("^"):
        raise HypercellError(Code.SYNTAX_ERROR, f"a table's name may not start with '^', as {path} does")


def empty_ranges(split_rows: tuple[bytes, ...]) -> list[RangeRecord]:
    for row in split_rows:
        if not b"" < row < END_ROW or b"\0" in row or len(row) > MAX_KEY_BYTES:
            raise HypercellError(Code.BAD_KEY, f"a table cannot be split at {quote(row)}, which is not a row key")
    bounds = [b"", *sorted(set(split_rows)), END_ROW]
    return [RangeRecord(start, end) for start, end in pairwise(bounds)]
