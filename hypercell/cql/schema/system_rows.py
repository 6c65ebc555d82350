"""The rows of system_schema and system_virtual_schema, from which drivers learn the schema."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import asdict

from hypercell.cql.schema.indexes import target_text
from hypercell.cql.schema.schemas import Schema
from hypercell.cql.schema.system_tables import SCHEMA, VIRTUAL, VIRTUAL_SCHEMA
from hypercell.cql.types import format_type
from hypercell.cql.values import from_python
from hypercell.model.typed_schema import ColumnKind, Keyspace, TableOptions, TypedTable
from hypercell.typed.kernels.partition_key import row_key

_Row = dict[str, Any]  # a table takes the entries for which it has columns

_NULL_BY_DEFAULT = ("allow_auto_snapshot", "cdc", "incremental_backups", "memtable")  # older drivers do not know them
_DEFAULTS = asdict(TableOptions())


def schema_rows(schema: Schema, table: TypedTable, keyspaces: Iterable[str] | None = None) -> list[list[bytes | None]]:
    """Return a value for each of `table.columns`, in the order of tokens and then of clustering keys.

    The partition key of each of these tables is the name of a keyspace, so `keyspaces` chooses partitions.
    """
    if table.keyspace not in (SCHEMA, VIRTUAL_SCHEMA):
        raise ValueError(f"{table.keyspace}.{table.name} does not show the schema")
    names = schema.keyspaces.keys() if keyspaces is None else schema.keyspaces.keys() & keyspaces
    shown = [name for name in names if (name in VIRTUAL) == (table.keyspace == VIRTUAL_SCHEMA)]
    rows: list[_Row] = []
    for name in sorted(shown, key=lambda name: row_key(name.encode())) if table.name in _SOURCES else ():
        tables = [table for _, table in sorted(schema.tables[name].items())]
        rows += ({"keyspace_name": name, **row} for row in _SOURCES[table.name](schema.keyspaces[name], tables))
    return [
        [None if row.get(c.name) is None else from_python(c.type, row[c.name]) for c in table.columns] for row in rows
    ]


def _keyspaces(keyspace: Keyspace, tables: list[TypedTable]) -> Iterator[_Row]:
    yield {"durable_writes": keyspace.durable_writes, "replication": keyspace.replication}


def _types(keyspace: Keyspace, tables: list[TypedTable]) -> Iterator[_Row]:
    for type in keyspace.types:
        yield {"type_name": type.name, "field_names": type.field_names, "field_types": map(format_type, type.parts)}


def _tables(keyspace: Keyspace, tables: list[TypedTable]) -> Iterator[_Row]:
    for table in tables:
        if not table.view:
            flags = ["compound", "counter"] if table.has_counters else ["compound"]
            yield _options(table) | {"table_name": table.name, "flags": flags}


def _views(keyspace: Keyspace, tables: list[TypedTable]) -> Iterator[_Row]:
    for table in tables:
        if query := table.view:
            yield _options(table) | {
                "view_name": table.name,
                "base_table_id": query.base_id,
                "base_table_name": query.base,
                "include_all_columns": query.selects_all,
                "where_clause": query.where,
            }


def _options(table: TypedTable) -> _Row:
    options = asdict(table.options)
    return {
        **options,
        **{name: None for name in _NULL_BY_DEFAULT if options[name] == _DEFAULTS[name]},
        "id": table.id,
        "extensions": {},
        "dclocal_read_repair_chance": 0.0,
        "read_repair_chance": 0.0,
    }


def _columns(keyspace: Keyspace, tables: list[TypedTable]) -> Iterator[_Row]:
    for table in tables:
        positions = {c.id: at for key in (table.partition_key, table.clustering_key) for at, c in enumerate(key)}
        for name, column in sorted(table.by_name.items()):
            order = "desc" if column.descending else "asc" if column.kind is ColumnKind.CLUSTERING else "none"
            yield {
                "table_name": table.name,
                "column_name": name,
                "column_name_bytes": name.encode(),
                "clustering_order": order,
                "kind": column.kind,
                "position": positions.get(column.id, -1),
                "type": format_type(column.type),
            }


def _dropped_columns(keyspace: Keyspace, tables: list[TypedTable]) -> Iterator[_Row]:
    for table in tables:
        for dropped in table.dropped:
            yield {
                "table_name": table.name,
                "column_name": dropped.column.name,
                "dropped_time": dropped.dropped_at // 1000,
                "kind": dropped.column.kind,
                "type": format_type(dropped.column.type),
            }


def _indexes(keyspace: Keyspace, tables: list[TypedTable]) -> Iterator[_Row]:
    for table in tables:
        for index in table.indexes:
            custom = {"class_name": index.class_name, **dict(index.options)} if index.is_sai else {}
            yield {
                "table_name": table.name,
                "index_name": index.name,
                "kind": "CUSTOM" if index.is_sai else "COMPOSITES",
                "options": {**custom, "target": target_text(table, index)},
            }


_SOURCES: dict[str, Callable[[Keyspace, list[TypedTable]], Iterator[_Row]]] = {  # the other tables are empty
    "keyspaces": _keyspaces,
    "types": _types,
    "tables": _tables,
    "views": _views,
    "columns": _columns,
    "dropped_columns": _dropped_columns,
    "indexes": _indexes,
}
