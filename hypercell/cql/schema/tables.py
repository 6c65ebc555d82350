"""CREATE and ALTER TABLE."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from uuid import UUID

from msgspec.structs import replace

from hypercell.cql.errors import ConfigurationError, InvalidRequest, shown
from hypercell.cql.missing_names import no_column
from hypercell.cql.schema.names import check_names, check_table_name
from hypercell.cql.schema.table_options import altered_options, chosen_id, new_options
from hypercell.cql.syntax import ast
from hypercell.cql.types import format_type
from hypercell.cql.types.compatibility import can_replace
from hypercell.cql.types.resolve import check_size, resolve_types
from hypercell.model.data_types import DataType, Kind, tuple_of
from hypercell.model.typed_schema import Column, ColumnKind, DroppedColumn, Keyspace, TypedTable

_NO_MASKS = "MASKED WITH is not supported: Hypercell has no masking"
_NO_COMPACT_STORAGE = "COMPACT STORAGE is not supported"


def check_definition(statement: ast.CreateTable) -> None:
    """Make the checks that come before IF NOT EXISTS."""
    check_names("column", (column.name for column in statement.columns))
    if len(statement.primary_keys) != 1:
        raise InvalidRequest(f"a table needs one PRIMARY KEY, not {len(statement.primary_keys)}")
    check_names("in CLUSTERING ORDER, column", (ordering.column for ordering in statement.clustering_order))
    if statement.compact_storage:
        raise InvalidRequest(_NO_COMPACT_STORAGE)


def create_table(keyspace: Keyspace, statement: ast.CreateTable, default_id: UUID) -> TypedTable:
    options = new_options(statement.options)
    others = {column.name: column for column in _new_columns(keyspace, statement.columns, first_id=1)}
    [key] = statement.primary_keys
    check_names("in the PRIMARY KEY, column", [*key.partition, *key.clustering])
    descending = _descending(key, statement.clustering_order)
    columns = [
        key_column(others, name, kind, name in descending)
        for kind, names in ((ColumnKind.PARTITION_KEY, key.partition), (ColumnKind.CLUSTERING, key.clustering))
        for name in names
    ]
    if len({column.type.kind is Kind.COUNTER for column in others.values()}) > 1:
        raise InvalidRequest("if a table has a counter, every column outside its primary key must be one")
    id = chosen_id(statement.options) or default_id
    table = TypedTable(keyspace.name, statement.name.name, id, in_order([*columns, *others.values()]), (), options)
    check_table(table)
    check_table_name(table.name)
    return table


def alter_table(keyspace: Keyspace, table: TypedTable, change: ast.TableChange, now: int) -> TypedTable:
    match change:
        case ast.AddColumns():
            table = _add_columns(keyspace, table, change)
        case ast.DropColumns():
            table = _drop_columns(table, change, now if change.timestamp is None else change.timestamp)
        case ast.Rename():
            table = _rename_columns(table, change)
        case ast.ChangeOptions(options):
            table = replace(table, options=altered_options(table.options, options))
        case ast.ChangeMask(name, mask, if_exists):
            if _existing(table, [name], if_exists) and mask:
                raise InvalidRequest(_NO_MASKS)
        case ast.ChangeType():
            raise InvalidRequest("a column's type cannot be changed")
        case ast.DropCompactStorage():
            raise InvalidRequest(_NO_COMPACT_STORAGE)
    check_table(table)
    return table


def check_table(table: TypedTable) -> None:
    check_size(column.type for column in [*table.columns, *(dropped.column for dropped in table.dropped)])
    if table.static_columns and not table.clustering_key:
        raise InvalidRequest("only a table with clustering columns can have static ones")
    if table.has_counters and table.options.default_time_to_live:
        raise InvalidRequest("counters cannot expire, so their table can have no default_time_to_live")


def _new_columns(keyspace: Keyspace, definitions: Sequence[ast.ColumnDefinition], first_id: int) -> list[Column]:
    columns: list[Column] = []
    for definition, type in zip(definitions, resolve_types((d.type for d in definitions), keyspace), strict=True):
        if definition.mask:
            raise InvalidRequest(_NO_MASKS)
        if type.kind is Kind.USER and type.is_multi_cell and any(field.is_multi_cell for field in type.parts):
            raise InvalidRequest(
                f"column {shown(definition.name)} must be frozen, since a collection in its type is not"
            )
        kind = ColumnKind.STATIC if definition.static else ColumnKind.REGULAR
        columns.append(Column(first_id + len(columns), definition.name, type, kind))
    return columns


def key_column(others: dict[str, Column], name: str, kind: ColumnKind, descending: bool) -> Column:
    """Take a column out of `others`."""
    if not (column := others.pop(name, None)):
        cause = "the table has no such column"
    elif column.type.is_multi_cell:
        cause = f"its type, {format_type(column.type)}, is not frozen"
    elif column.type.kind is Kind.COUNTER:
        cause = "it is a counter"
    elif any(part.kind is Kind.DURATION for part in column.type.walk()):
        cause = "durations have no order"
    elif column.kind is ColumnKind.STATIC:
        cause = "it is static"
    else:
        return replace(column, kind=kind, descending=descending)
    raise InvalidRequest(f"{shown(name)} cannot be in the PRIMARY KEY: {cause}")


def _descending(key: ast.PrimaryKey, order: Sequence[ast.Ordering]) -> set[str]:
    if tuple(ordering.column for ordering in order) != key.clustering[: len(order)]:
        raise InvalidRequest("CLUSTERING ORDER must name the clustering columns, from the first and in their order")
    return {ordering.column for ordering in order if ordering.descending}


def in_order(columns: Iterable[Column]) -> tuple[Column, ...]:
    """Cassandra compares the first byte of a name as a signed one, so names that start beyond ASCII come first."""
    ranks = {kind: rank for rank, kind in enumerate(ColumnKind)}

    def place(column: Column) -> tuple[int, bool, str]:
        name = "" if column.is_primary_key else column.name
        return ranks[column.kind], name[:1].isascii(), name

    return tuple(sorted(columns, key=place))


def _existing(table: TypedTable, names: Iterable[str], if_exists: bool) -> list[Column]:
    missing = [name for name in names if name not in table.by_name]
    if missing and not if_exists:
        raise no_column(table, missing[0])
    return [table.by_name[name] for name in names if name in table.by_name]


def _add_columns(keyspace: Keyspace, table: TypedTable, change: ast.AddColumns) -> TypedTable:
    columns, next_id = dict(table.by_name), table.next_column_id
    dropped = {record.column.name: record.column for record in table.dropped}
    for column in _new_columns(keyspace, change.columns, first_id=0):
        if column.name in columns:
            if not change.if_not_exists:
                raise InvalidRequest(f"table {table.keyspace}.{table.name} already has a column {shown(column.name)}")
        elif old := dropped.get(column.name):
            columns[column.name] = _added_again(column, old)
        else:
            columns[column.name], next_id = replace(column, id=next_id), next_id + 1
    check_names("column", columns)
    for column in columns.values():
        if not column.is_primary_key and (column.type.kind is Kind.COUNTER) != table.has_counters:
            which = "only counters" if table.has_counters else "no counters"
            raise ConfigurationError(f"column {shown(column.name)} cannot be added to a table that holds {which}")
    return replace(table, columns=in_order(columns.values()))


def _added_again(column: Column, old: Column) -> Column:
    if old.type.kind is Kind.COUNTER:
        cause = "it was a counter"
    elif not can_replace(column.type, old.type):
        cause = f"{format_type(column.type)} cannot read its old values, of type {format_type(old.type)}"
    elif column.kind is not old.kind:
        cause = f"it was {old.kind}"
    else:
        return replace(column, id=old.id)
    raise InvalidRequest(f"the dropped column {shown(column.name)} cannot be added again: {cause}")


def _drop_columns(table: TypedTable, change: ast.DropColumns, timestamp: int) -> TypedTable:
    dropped = {record.column.name: record for record in table.dropped}
    for column in _existing(table, change.names, change.if_exists):
        if column.is_primary_key:
            raise InvalidRequest(f"column {shown(column.name)} cannot be dropped: it is in the PRIMARY KEY")
        if column.type.kind is Kind.USER and column.type.is_multi_cell:
            raise InvalidRequest(f"column {shown(column.name)} cannot be dropped: its user type is not frozen")
        _require_no_index(table, column, "dropped")
        dropped_at = max(timestamp, dropped[column.name].dropped_at) if column.name in dropped else timestamp
        dropped[column.name] = DroppedColumn(replace(column, type=_without_user_types(column.type)), dropped_at)
    names = set(change.names)
    columns = tuple(column for column in table.columns if column.name not in names)
    return replace(table, columns=columns, dropped=tuple(dropped[name] for name in sorted(dropped)))


def _require_no_index(table: TypedTable, column: Column, done: str) -> None:
    for index in table.indexes_on(column):
        raise InvalidRequest(f"column {shown(column.name)} cannot be {done} while it has the index {index.name}")


def _without_user_types(type: DataType) -> DataType:
    parts = tuple(map(_without_user_types, type.parts))
    return tuple_of(parts) if type.kind is Kind.USER else replace(type, parts=parts)


def _rename_columns(table: TypedTable, change: ast.Rename) -> TypedTable:
    for column in _existing(table, change.names, change.if_exists):
        if not column.is_primary_key:
            raise InvalidRequest(f"column {shown(column.name)} cannot be renamed: only those of the PRIMARY KEY can")
        if (new := change.names[column.name]) in table.by_name:
            raise InvalidRequest(f"table {table.keyspace}.{table.name} already has a column {shown(new)}")
        _require_no_index(table, column, "renamed")
    columns = tuple(replace(column, name=change.names.get(column.name, column.name)) for column in table.columns)
    check_names("column", (column.name for column in columns))
    return replace(table, columns=columns)
