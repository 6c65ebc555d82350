"""DESCRIBE, which cqlsh leaves to the server."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.schema.schemas import Schema, keyspace_of
from hypercell.cql.schema.statements import (
    index_statement,
    keyspace_statement,
    table_statement,
    type_statement,
    view_statement,
)
from hypercell.cql.schema.system_tables import is_system_keyspace
from hypercell.cql.schema.views import views_of
from hypercell.cql.syntax import ast, quote_name
from hypercell.cql.values import from_python
from hypercell.model.data_types import TEXT, DataType, Kind, list_of, map_of
from hypercell.model.typed_schema import Index, Keyspace, TypedTable


class _TableIndex(Struct, frozen=True):
    table: TypedTable
    index: Index


_Element = Keyspace | DataType | TypedTable | _TableIndex
_Named = TypeVar("_Named", Keyspace, DataType, TypedTable, Index)
_LISTINGS = ("keyspaces", "tables", "types", "functions", "aggregates")


class Cluster(Struct, frozen=True):
    name: str
    owners: Mapping[int, Sequence[str]]  # for the token that ends each range, its gateways, as in "/127.0.0.1:9042"


class Rows(Struct, frozen=True):
    """The protocol says that they are from the table system.describe. A page of them is a slice."""

    columns: dict[str, DataType]
    rows: list[list[bytes]]


def describe(schema: Schema, statement: ast.Describe, current_keyspace: str | None, cluster: Cluster) -> Rows:
    if statement.what == "cluster":
        return _cluster(cluster, current_keyspace)
    if statement.what in _LISTINGS:
        rows = [_identity(element) for element in _listed(schema, statement.what, current_keyspace)]
        return _text_rows(["keyspace_name", "type", "name"], rows)
    elements = _described(schema, statement, current_keyspace)
    rows = [[*_identity(element), _statement(element, statement.with_internals)] for element in elements]
    return _text_rows(["keyspace_name", "type", "name", "create_statement"], rows)


def _text_rows(names: list[str], rows: list[list[str]]) -> Rows:
    return Rows(dict.fromkeys(names, TEXT), [[text.encode() for text in row] for row in rows])


def _cluster(cluster: Cluster, current_keyspace: str | None) -> Rows:
    rows = _text_rows(["cluster", "partitioner", "snitch"], [[cluster.name, "Murmur3Partitioner", "SimpleSnitch"]])
    if not current_keyspace or is_system_keyspace(current_keyspace):
        return rows
    type = map_of(TEXT, list_of(TEXT)).freeze()
    owners = from_python(type, {str(token): addresses for token, addresses in cluster.owners.items()})
    return Rows(rows.columns | {"range_ownership": type}, [[*rows.rows[0], owners]])


def _by_name(elements: Iterable[_Named]) -> list[_Named]:
    return sorted(elements, key=lambda element: (element.name.lower(), element.name))


def _listed(schema: Schema, what: str, current_keyspace: str | None) -> Iterator[_Element]:
    everywhere = what == "keyspaces" or not current_keyspace
    for keyspace in _by_name(schema.keyspaces.values()) if everywhere else [schema.keyspace(current_keyspace or "")]:
        if what == "keyspaces":
            yield keyspace
        elif what == "tables":
            yield from _base_tables(schema, keyspace)
        elif what == "types":
            yield from _by_name(keyspace.types)


def _described(schema: Schema, statement: ast.Describe, current_keyspace: str | None) -> list[_Element]:
    what, name = statement.what, statement.name
    if what in ("schema", "full schema"):
        wanted = (k for k in schema.keyspaces.values() if what == "full schema" or not is_system_keyspace(k.name))
        return [element for keyspace in _by_name(wanted) for element in _contents(schema, keyspace)]
    if name is None:
        if not current_keyspace:
            raise InvalidRequest("name the keyspace to describe, or USE one first")
        name = ast.Name(None, current_keyspace)
    if what == "only keyspace":
        return [schema.keyspace(name.name)]
    bare_keyspace = not what and not name.keyspace and (name.name in schema.keyspaces or not current_keyspace)
    if what == "keyspace" or bare_keyspace:
        return _contents(schema, schema.keyspace(name.name))
    keyspace = schema.keyspace(keyspace_of(name, current_keyspace))
    tables = schema.tables[keyspace.name]
    table = tables.get(name.name)
    if table and what in ("", "view" if table.view else "table"):
        return _with_dependents(schema, table)
    if what in ("index", ""):
        indexes = (_TableIndex(each, index) for each in tables.values() for index in each.indexes)
        if found := next((each for each in indexes if each.index.name == name.name), None):
            return [found]
    if what == "type" and name.name in keyspace.types_by_name:
        return [keyspace.types_by_name[name.name]]
    raise InvalidRequest(f"keyspace {keyspace.name} has no {what or 'table, index or view'} {shown(name.name)}")


def _contents(schema: Schema, keyspace: Keyspace) -> list[_Element]:
    """Each element comes after those that it needs."""
    names = dict.fromkeys(part.name for type in keyspace.types for part in type.walk() if part.kind is Kind.USER)
    types = [keyspace.types_by_name[name] for name in names]
    tables = _base_tables(schema, keyspace)
    return [keyspace, *types, *(element for table in tables for element in _with_dependents(schema, table))]


def _base_tables(schema: Schema, keyspace: Keyspace) -> list[TypedTable]:
    return _by_name(table for table in schema.tables[keyspace.name].values() if not table.view)


def _with_dependents(schema: Schema, table: TypedTable) -> list[_Element]:
    indexes = (_TableIndex(table, index) for index in _by_name(table.indexes))
    return [table, *indexes, *_by_name(views_of(table, schema.tables[table.keyspace].values()))]


def _identity(element: _Element) -> list[str]:
    if isinstance(element, Keyspace):
        return [quote_name(element.name), "keyspace", quote_name(element.name)]
    if isinstance(element, _TableIndex):
        return [quote_name(element.table.keyspace), "index", quote_name(element.index.name)]
    return [
        quote_name(element.keyspace),
        "type" if isinstance(element, DataType) else "materialized_view" if element.view else "table",
        quote_name(element.name),
    ]


def _statement(element: _Element, with_internals: bool) -> str:
    if isinstance(element, Keyspace):
        return keyspace_statement(element)
    if isinstance(element, _TableIndex):
        return index_statement(element.table, element.index)
    if isinstance(element, DataType):
        return type_statement(element)
    return view_statement(element, with_internals) if element.view else table_statement(element, with_internals)
