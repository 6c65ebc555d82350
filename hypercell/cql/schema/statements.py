"""Writes the statements that would create each part of a schema, laid out as Cassandra's DESCRIBE has them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from hypercell.cql.schema.indexes import target_text
from hypercell.cql.schema.keyspaces import PACKAGE
from hypercell.cql.schema.system_tables import VIRTUAL
from hypercell.cql.syntax import quote_name, quote_string
from hypercell.cql.syntax.keywords import quote_type_name
from hypercell.cql.types import format_type
from hypercell.cql.values.float_text import double_text
from hypercell.model.data_types import DataType
from hypercell.model.typed_schema import Column, ColumnKind, Index, Keyspace, TableOptions, TypedTable

_OPTION_ORDER = """
    additional_write_policy allow_auto_snapshot bloom_filter_fp_chance caching cdc comment compaction compression
    memtable crc_check_chance default_time_to_live extensions gc_grace_seconds incremental_backups max_index_interval
    memtable_flush_period_in_ms min_index_interval read_repair speculative_retry
"""
_OWN_OPTIONS = ("cdc_retention_seconds", "read_replicas")  # shown only if they were changed, as Cassandra refuses them


def keyspace_statement(keyspace: Keyspace) -> str:
    name = quote_name(keyspace.name)
    if keyspace.name in VIRTUAL:
        return _virtual("Keyspace", name, f"VIRTUAL KEYSPACE {name};")
    entries = dict(keyspace.replication)
    replication = _option((("class", entries.pop("class").removeprefix(PACKAGE)), *entries.items()))
    durable = _option(keyspace.durable_writes)
    return f"CREATE KEYSPACE {name} WITH replication = {replication}  AND durable_writes = {durable};"


def type_statement(type: DataType) -> str:
    fields = (
        f"{quote_name(name)} {format_type(part)}" for name, part in zip(type.field_names, type.parts, strict=True)
    )
    return f"CREATE TYPE {quote_name(type.keyspace)}.{quote_type_name(type.name)} {_block(fields)};"


def table_statement(table: TypedTable, with_internals: bool) -> str:
    """With internals, it gives the table's id, and goes on to drop and add the columns that were."""
    name, virtual = f"{quote_name(table.keyspace)}.{quote_name(table.name)}", table.keyspace in VIRTUAL
    dropped = table.dropped if with_internals else ()
    body = f"TABLE {name} {_block(_definitions(table, [record.column for record in dropped]))} WITH "
    body += _options(table, ["comment"] if virtual else _OPTION_ORDER.split(), with_internals)
    lines = [_virtual("Table", name, f"VIRTUAL {body}") if virtual else f"CREATE {body}"]
    for record in dropped:
        lines.append(f"ALTER TABLE {name} DROP {quote_name(record.column.name)} USING TIMESTAMP {record.dropped_at};")
        if again := table.by_name.get(record.column.name):
            lines.append(f"ALTER TABLE {name} ADD {_column(again)};")
    return "\n".join(lines)


def index_statement(table: TypedTable, index: Index) -> str:
    place = f"{quote_name(table.keyspace)}.{quote_name(table.name)} ({target_text(table, index)})"
    if not index.is_sai:
        return f"CREATE INDEX {quote_name(index.name)} ON {place};"
    ending = f" WITH OPTIONS = {_option(index.options)}" if index.options else ""
    return f"CREATE CUSTOM INDEX {quote_name(index.name)} ON {place} USING {quote_string(index.class_name)}{ending};"


def view_statement(view: TypedTable, with_internals: bool) -> str:
    assert view.view, "it is a view"
    keyspace, query = quote_name(view.keyspace), view.view
    columns = "*" if query.selects_all else ", ".join(quote_name(column.name) for column in view.columns)
    options = [option for option in _OPTION_ORDER.split() if option != "default_time_to_live"]
    return (
        f"CREATE MATERIALIZED VIEW {keyspace}.{quote_name(view.name)} AS\n"
        f"    SELECT {columns}\n    FROM {keyspace}.{quote_name(query.base)}\n    WHERE {query.where}\n"
        f"    {_primary_key(view)}\n WITH {_options(view, options, with_internals)}"
    )


def _options(table: TypedTable, names: list[str], with_internals: bool) -> str:
    options = [f"ID = {table.id}"] if with_internals else []
    if order := [
        f"{quote_name(column.name)} {'DESC' if column.descending else 'ASC'}" for column in table.clustering_key
    ]:
        options.append(f"CLUSTERING ORDER BY ({', '.join(order)})")
    own = [name for name in _OWN_OPTIONS if getattr(table.options, name) != getattr(TableOptions(), name)]
    options += (f"{name} = {_option(getattr(table.options, name, ()))}" for name in (*names, *own))
    return "\n    AND ".join(options) + ";"


def _definitions(table: TypedTable, dropped: list[Column]) -> list[str]:
    key, replaced = [*table.partition_key, *table.clustering_key], {column.id for column in dropped}
    others = [
        column
        for group in (table.static_columns, table.regular_columns)
        for column in sorted(group, key=lambda column: column.type.is_multi_cell)
        if column.id not in replaced
    ]
    lines = list(map(_column, [*key, *others, *dropped]))
    if len(key) == 1:
        return [f"{lines[0]} PRIMARY KEY", *lines[1:]]
    return [*lines, _primary_key(table)]


def _primary_key(table: TypedTable) -> str:
    partition = ", ".join(quote_name(column.name) for column in table.partition_key)
    parts = [f"({partition})" if len(table.partition_key) > 1 else partition]
    parts += (quote_name(column.name) for column in table.clustering_key)
    return f"PRIMARY KEY ({', '.join(parts)})"


def _column(column: Column) -> str:
    return f"{quote_name(column.name)} {format_type(column.type)}{' static' * (column.kind is ColumnKind.STATIC)}"


def _block(lines: Iterable[str]) -> str:
    return "(\n    " + ",\n    ".join(lines) + "\n)"


def _option(value: Any) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(f"{quote_string(key)}: {quote_string(text)}" for key, text in value) + "}"
    if isinstance(value, str):
        return quote_string(value)
    return double_text(value) if isinstance(value, float) else str(value).lower()


def _virtual(what: str, name: str, structure: str) -> str:
    warning = f"Warning: {what} {name} is a virtual {what.lower()} and cannot be recreated with CQL."
    return f"/*\n{warning}\nStructure, for reference:\n{structure}\n*/"
