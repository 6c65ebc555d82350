"""CREATE and DROP INDEX. The engine has one kind of index; the class decides only what CQL lets it serve."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from itertools import chain, count

from msgspec.structs import replace

from hypercell.cql.errors import ConfigurationError, InvalidRequest, shown
from hypercell.cql.schema import option_values as values
from hypercell.cql.syntax import ast, quote_name
from hypercell.cql.terms.columns import column_named, described, has_duration
from hypercell.model.data_types import DataType, Kind
from hypercell.model.typed_schema import Column, Index, IndexTarget, TypedTable

MAX_NAME_CHARACTERS = 1024
MAX_SAI_COLUMN_CHARACTERS = 48

_PLAIN_CLASS = "legacy_local_table"
_SAI_ALIASES = ("sai", "storageattachedindex")
_SAI_CLASS = "org.apache.cassandra.index.sai.StorageAttachedIndex"
_SASI_CLASS = "org.apache.cassandra.index.sasi.SASIIndex"
_TEXT_OPTIONS = ("case_sensitive", "normalize", "ascii")
_VECTOR_OPTIONS = ("construction_beam_width", "maximum_node_connections", "optimize_for", "similarity_function")
_WORD = re.compile("[A-Za-z0-9_]+")


def check_definition(statement: ast.CreateIndex) -> None:
    """Make the checks that come before the table is looked for."""
    values.refuse_unknown(statement.options, ("options",))
    if statement.options and not _class_name(statement):
        raise InvalidRequest("only an index with USING 'sai' takes options")
    for name in _options(statement).keys() & {"class_name", "target"}:
        raise InvalidRequest(f"{shown(name)} cannot be among the options of an index")
    if statement.using == _SASI_CLASS:
        raise InvalidRequest("SASI indexes are not supported; use USING 'sai'")


def create_index(table: TypedTable, statement: ast.CreateIndex, taken: Container[str]) -> TypedTable:
    """`taken` has the names of the keyspace's indexes. The table stays as it is if IF NOT EXISTS finds the index."""
    if statement.name in taken:
        if statement.if_not_exists:
            return table
        raise InvalidRequest(f"keyspace {table.keyspace} already has an index {shown(statement.name or '')}")
    if table.view:
        raise InvalidRequest("a materialized view cannot have indexes")
    if table.has_counters:
        raise InvalidRequest("a table with counters cannot have indexes")
    class_name = _class_name(statement)
    targets = [_target(table, target, bool(class_name)) for target in statement.targets]
    if class_name and class_name.lower() not in _SAI_ALIASES and class_name != _SAI_CLASS:
        given = f"there is no class of index {shown(class_name)}" if statement.using else "a CUSTOM index needs a class"
        raise ConfigurationError(f"{given}; the only one is USING 'sai', or 'StorageAttachedIndex'")
    if len(targets) != 1:
        raise InvalidRequest(f"an index must be on one column, not on {len(targets)}")
    [(column, target)] = targets
    name = statement.name or _free_name("".join(_WORD.findall(f"{table.name}_{column.name}_idx")), taken)
    index = Index(name, column.id, target, class_name, values.text_map(_options(statement)))
    for other in table.indexes:
        if replace(other, name=name) == index:
            if statement.if_not_exists:
                return table
            raise InvalidRequest(f"the index {other.name} is the same as this one")
    if len(name) > MAX_NAME_CHARACTERS or not _WORD.fullmatch(name):
        rule = f"an index's name must be 1 to {MAX_NAME_CHARACTERS} letters, digits and underscores"
        raise ConfigurationError(f"{rule}, which {shown(name)} is not")
    if index.is_sai:
        _check_sai(table, column, index)
    return _with_indexes(table, [*table.indexes, index])


def drop_index(table: TypedTable, name: str) -> TypedTable:
    return _with_indexes(table, (index for index in table.indexes if index.name != name))


def table_with_index(tables: Iterable[TypedTable], name: str) -> TypedTable | None:
    return next((table for table in tables if any(index.name == name for index in table.indexes)), None)


def index_names(tables: Iterable[TypedTable]) -> set[str]:
    return {index.name for table in tables for index in table.indexes}


def with_free_index_names(table: TypedTable, keyspace_tables: Iterable[TypedTable]) -> TypedTable:
    """Number those indexes of a copied table whose names another table of its keyspace uses."""
    others = index_names(other for other in keyspace_tables if other.name != table.name)
    taken, indexes = others | index_names([table]), list[Index]()
    for index in table.indexes:
        indexes.append(replace(index, name=_free_name(index.name, taken)) if index.name in others else index)
        taken.add(indexes[-1].name)
    return _with_indexes(table, indexes)


def target_text(table: TypedTable, index: Index) -> str:
    """As CREATE INDEX has it between the parentheses."""
    name = quote_name(table.by_id[index.column].name)
    return f"{index.target}({name})" if index.target else name


def _with_indexes(table: TypedTable, indexes: Iterable[Index]) -> TypedTable:
    return replace(table, indexes=tuple(sorted(indexes, key=lambda index: index.name)))


def _free_name(base: str, taken: Container[str]) -> str:
    return next(name for name in chain([base], (f"{base}_{number}" for number in count(1))) if name not in taken)


def _class_name(statement: ast.CreateIndex) -> str:
    """It is empty for a plain index."""
    name = _PLAIN_CLASS if statement.using is None else statement.using
    return (name or _PLAIN_CLASS) if statement.custom or name.lower() != _PLAIN_CLASS else ""


def _options(statement: ast.CreateIndex) -> dict[str, str]:
    return values.get_map(statement.options, "options") if statement.options else {}


def _target(table: TypedTable, given: ast.IndexTarget, is_custom: bool) -> tuple[Column, IndexTarget]:
    column = column_named(table, given.column)
    type = column.type
    target = IndexTarget(given.part or (IndexTarget.VALUES if type.is_collection else IndexTarget.COLUMN))
    if is_custom and (len(column.name) > MAX_SAI_COLUMN_CHARACTERS or not _WORD.fullmatch(column.name)):
        cause = f"for SAI, its name must be up to {MAX_SAI_COLUMN_CHARACTERS} letters, digits and underscores"
    elif has_duration(type):
        cause = "durations have no order"
    elif table.partition_key == (column,):
        cause = "it is the whole partition key"
    elif type.is_collection and type.frozen and target is not IndexTarget.FULL:
        cause = "a frozen collection can only be indexed whole, with FULL()"
    elif target is IndexTarget.FULL and not (type.is_collection and type.frozen):
        cause = "FULL() is for frozen collections"
    elif target in (IndexTarget.KEYS, IndexTarget.ENTRIES) and type.kind is not Kind.MAP:
        cause = f"{target.upper()}() is for maps"
    elif target is IndexTarget.VALUES and not type.is_collection:
        cause = "VALUES() is for collections"
    elif type.kind is Kind.USER and type.is_multi_cell:
        cause = "its user type is not frozen"
    else:
        return column, target
    raise InvalidRequest(f"{described(column)} cannot have this index: {cause}")


def _check_sai(table: TypedTable, column: Column, index: Index) -> None:
    for name, _ in index.options:
        if name not in (*_TEXT_OPTIONS, *_VECTOR_OPTIONS):
            raise ConfigurationError(f"an index has no option {shown(name)}; it has {', '.join(_TEXT_OPTIONS)}")
    for other in table.indexes_on(column):
        if other.is_sai and other.target is index.target:
            raise InvalidRequest(f"{target_text(table, index)} already has the SAI index {other.name}")
    types = _indexed_types(column.type, index.target)
    if any(type.kind is Kind.VECTOR for type in types) or any(name in _VECTOR_OPTIONS for name, _ in index.options):
        raise InvalidRequest("SAI indexes of vectors, and their options, are not supported: there is no vector search")
    if any(type.kind is Kind.BLOB for type in types):
        raise InvalidRequest(f"{described(column)} cannot have a SAI index, which takes no blobs; leave out USING")
    for name, text in index.options:
        if column.is_primary_key or [type.kind for type in types] not in ([Kind.TEXT], [Kind.ASCII]):
            raise InvalidRequest(f"the option {name} is only for an index of text outside the primary key")
        if text.lower() not in ("true", "false"):
            raise InvalidRequest(f"the option {name} takes true or false, not {shown(text)}")


def _indexed_types(type: DataType, target: IndexTarget) -> tuple[DataType, ...]:
    parts = {IndexTarget.KEYS: type.parts[:1], IndexTarget.VALUES: type.parts[-1:], IndexTarget.ENTRIES: type.parts}
    return parts.get(target, (type,))
