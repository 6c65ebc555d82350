"""The keyspaces and typed tables of the catalog, as a `Schema`."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Collection, Iterator
from itertools import filterfalse
from uuid import UUID

from hypercell.catalog import records
from hypercell.catalog.connection import Connection
from hypercell.catalog.keyspaces import Edits, read_typed_tables, touched_since
from hypercell.catalog.records import KEYSPACES, KeyspaceRecord, SchemaLogRecord
from hypercell.catalog.session import Watch
from hypercell.cql.schema import Event, Schema, is_system_keyspace
from hypercell.model.typed_schema import Keyspace, TypedTable
from hypercell.runtime.tasks import SharedRun, Tasks


class FollowedSchema:
    """`schema` is replaced, never changed. Until the first `reload`, it has only the system keyspaces.

    A reload reads the log of recent edits, and then only what those touched. So its cost follows the changes, not the
    number of tables, unless it has fallen behind the whole log.

    `sync` must let later reads see every commit, and must raise if the catalog is lost. `watch` is called once after
    each reload, when there may be more to read. `on_event` gets what each reload found changed.
    """

    def __init__(
        self,
        catalog: Connection,
        sync: Callable[[], Awaitable[None]],
        tasks: Tasks,
        watch: Watch | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> None:
        self.schema = Schema.of()
        self.reload = SharedRun(self._reload, tasks)
        self._catalog, self._sync, self._watch, self._on_event = catalog, sync, watch, on_event
        self._last_edit = ""
        self._altered: dict[str, set[str]] = {}  # the names of tables, by keyspace

    def was_altered(self, table: TypedTable) -> bool:
        return table.name in self._altered.get(table.keyspace, ())

    async def _reload(self) -> None:
        """What is read between two equal readings of the log is of one moment."""
        await self._sync()
        schema, last_edit, changed = self.schema, self._last_edit, dict[str, set[str]]()
        while _last_id(edits := await self._read_log()) != last_edit:
            if (touched := touched_since(edits, last_edit)) is None:
                known = filterfalse(is_system_keyspace, schema.keyspaces)
                touched = dict.fromkeys([*await self._catalog.children(KEYSPACES), *known])
            keyspaces, tables = dict(schema.keyspaces), dict(schema.tables)
            found = await asyncio.gather(*(self._read_keyspace(schema, *each) for each in touched.items()))
            for name, (keyspace, own, names) in zip(touched, found, strict=True):
                changed.setdefault(name, set()).update(names)
                if keyspace:
                    keyspaces[name], tables[name] = keyspace, own
                elif name in keyspaces:
                    del keyspaces[name], tables[name]
            last_edit = _last_id(edits)
            version = UUID(bytes=hashlib.md5(last_edit.encode(), usedforsecurity=False).digest(), version=3)
            schema = Schema(keyspaces, tables, version)
        if changed:
            await self._sync()  # a catalog that was lost meanwhile has made everything look dropped
        old, self.schema, self._last_edit = self.schema, schema, last_edit
        for name in changed:
            if name not in schema.keyspaces:
                self._altered.pop(name, None)
            if self._on_event:
                for event in _events(old, schema, name, changed[name]):
                    self._on_event(event)

    async def _read_log(self) -> Edits:
        log = await self._catalog.get(KEYSPACES, SchemaLogRecord, self._watch)
        if log is None and self._watch and KEYSPACES[1:] in await self._catalog.children("", self._watch):
            return await self._read_log()
        return log.record.edits if log else ()

    async def _read_keyspace(
        self, schema: Schema, name: str, names: Collection[str] | None
    ) -> tuple[Keyspace | None, dict[str, TypedTable], Collection[str]]:
        """Return the keyspace, all its tables, and the names of those that may have changed."""
        known = schema.tables.get(name, {})
        stored = await self._catalog.get(records.keyspace_node(name), KeyspaceRecord)
        if stored is None or stored.record.dropped:
            return None, {}, known
        found = await read_typed_tables(self._catalog, name, names)
        names = {*known, *found} if names is None else names
        tables, altered = dict(known), self._altered.setdefault(name, set())
        for table in names:
            if table in found:
                tables[table] = found[table].typed
                (altered.add if found[table].was_altered else altered.discard)(table)
            else:
                tables.pop(table, None)
                altered.discard(table)
        return stored.record.keyspace, tables, names


def _last_id(edits: Edits) -> str:
    return edits[-1].id if edits else ""


def _events(old: Schema, new: Schema, keyspace: str, tables: Collection[str]) -> Iterator[Event]:
    """A thing is created after what it is in or uses, and dropped before that."""
    before, after = old.keyspaces.get(keyspace), new.keyspaces.get(keyspace)
    if after and (
        not before or (before.replication, before.durable_writes) != (after.replication, after.durable_writes)
    ):
        yield Event("UPDATED" if before else "CREATED", "KEYSPACE", keyspace)
    old_types, new_types = (each.types_by_name if each else {} for each in (before, after))
    for name, type in new_types.items():
        if type != old_types.get(name):
            yield Event("UPDATED" if name in old_types else "CREATED", "TYPE", keyspace, name)
    for name in sorted(tables):
        was, now = (schema.tables.get(keyspace, {}).get(name) for schema in (old, new))
        if was and not (now and now.id == was.id):
            yield Event("DROPPED", "TABLE", keyspace, name)
        if now and now != was:
            yield Event("UPDATED" if was and was.id == now.id else "CREATED", "TABLE", keyspace, name)
    for name in sorted(old_types.keys() - new_types.keys()):
        yield Event("DROPPED", "TYPE", keyspace, name)
    if before and not after:
        yield Event("DROPPED", "KEYSPACE", keyspace)
