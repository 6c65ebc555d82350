"""Every keyspace and typed table at one moment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from uuid import UUID

import msgspec

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.missing_names import no_table
from hypercell.cql.schema import system_tables
from hypercell.cql.syntax import ast
from hypercell.model.typed_schema import Keyspace, TypedTable


class Schema(msgspec.Struct, frozen=True):
    keyspaces: Mapping[str, Keyspace]
    tables: Mapping[str, Mapping[str, TypedTable]]  # by keyspace and name; every keyspace has an entry
    version: UUID = UUID(int=0)  # names the state of the catalog that it was read from

    @staticmethod
    def of(keyspaces: Iterable[Keyspace] = (), tables: Iterable[TypedTable] = ()) -> Schema:
        by_name = {keyspace.name: keyspace for keyspace in (*keyspaces, *system_tables.KEYSPACES)}
        by_keyspace: dict[str, dict[str, TypedTable]] = {name: {} for name in by_name}
        for table in (*tables, *system_tables.tables()):
            by_keyspace[table.keyspace][table.name] = table
        return Schema(by_name, by_keyspace)

    def has_table_with(self, id: UUID) -> bool:
        return any(table.id == id for own in self.tables.values() for table in own.values())

    def keyspace(self, name: str) -> Keyspace:
        if name not in self.keyspaces:
            raise InvalidRequest(f"there is no keyspace {shown(name)}")
        return self.keyspaces[name]

    def table(self, name: ast.Name, current_keyspace: str | None) -> TypedTable:
        keyspace = self.keyspace(keyspace_of(name, current_keyspace)).name
        if name.name not in self.tables[keyspace]:
            raise no_table(keyspace, name.name, self.tables[keyspace])
        return self.tables[keyspace][name.name]


def keyspace_of(name: ast.Name, current_keyspace: str | None) -> str:
    if not (keyspace := name.keyspace or current_keyspace):
        raise InvalidRequest(f"{shown(name.name)} needs a keyspace: write keyspace.name, or USE one first")
    return keyspace
