"""Reads keyspaces and their tables, and keeps the log by which others follow them."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import unquote

from hypercell.catalog import records
from hypercell.catalog.connection import Change, Connection, Create, Replace, Stored
from hypercell.catalog.records import KEYSPACES, KeyspaceRecord, NameRecord, SchemaEdit, SchemaLogRecord, TableRecord
from hypercell.model.typed_schema import Keyspace, TypedTable

LOGGED_EDITS = 64
MAX_LOGGED_TABLES = 8  # of one edit

Edits = tuple[SchemaEdit, ...]


class StoredTable(NamedTuple):
    id: str
    stored: Stored[TableRecord]
    typed: TypedTable

    @property
    def was_altered(self) -> bool:
        """Whether its schema has been replaced since CREATE TABLE, or it came from a snapshot."""
        schema = self.stored.record.schema
        return schema.generation != schema.groups[0].generation


async def is_keyspace(catalog: Connection, name: str) -> bool:
    return re.fullmatch(r"\w+", name, re.ASCII) is not None and bool(await catalog.read(records.keyspace_node(name)))


async def read_keyspaces(catalog: Connection) -> dict[str, Keyspace]:
    found = await catalog.get_each(KEYSPACES, await catalog.children(KEYSPACES), KeyspaceRecord)
    return {name: record.keyspace for name, (record, _) in found.items() if not record.dropped}


async def read_typed_tables(
    catalog: Connection, keyspace: str, names: Collection[str] | None = None
) -> dict[str, StoredTable]:
    """Return those that exist of some typed tables in a keyspace, or else all."""
    if names is None:
        names = [*map(unquote, await catalog.children(records.name_node(keyspace)))]
    found = await asyncio.gather(*(read_typed_table(catalog, f"/{keyspace}/{name}") for name in names))
    return {name: table for name, table in zip(names, found, strict=True) if table}


async def read_typed_table(catalog: Connection, path: str) -> StoredTable | None:
    name = await catalog.get(node := records.name_node(path), NameRecord)
    while name and (id := name.record.table):
        stored = await catalog.get(records.table_node(id), TableRecord)
        if stored and not stored.record.dropped:
            return StoredTable(id, stored, typed) if (typed := stored.record.schema.typed) else None
        if name == (name := await catalog.get(node, NameRecord)):  # or else it was truncated meanwhile
            break
    return None


async def logging_edit(catalog: Connection, keyspace: str, tables: Collection[str] | None) -> Change:
    """Return the change that must come first in a transaction that changes a keyspace, or these of its tables."""
    named = None if tables is None or len(tables) > MAX_LOGGED_TABLES else tuple(tables)
    edit = SchemaEdit(records.new_id(), keyspace, named)
    if (log := await catalog.get(KEYSPACES, SchemaLogRecord)) is None:
        return Create(KEYSPACES, SchemaLogRecord((edit,)))
    return Replace(KEYSPACES, SchemaLogRecord((*log.record.edits, edit)[-LOGGED_EDITS:]), log.version)


def touched_since(edits: Edits, last_seen: str) -> dict[str, set[str] | None] | None:
    """Return the tables that later edits touched, by keyspace. None stands for all."""
    ids = [edit.id for edit in edits]
    if last_seen not in ids:
        return None
    touched: dict[str, set[str] | None] = {}
    for edit in edits[ids.index(last_seen) + 1 :]:
        if edit.keyspace:  # a user is not shown the others
            earlier = touched.get(edit.keyspace, set())
            touched[edit.keyspace] = None if earlier is None or edit.tables is None else {*earlier, *edit.tables}
    return touched
