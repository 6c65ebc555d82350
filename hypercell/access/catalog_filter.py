"""The part of the catalog that one user may see.

A user sees the names, schemas, keyspaces and ranges of the namespaces that it may read, and the ancestors of those
namespaces. It also sees its own grants, the grants that it may change, and which servers are draining or have shut down
cleanly. An admin of `/` sees everything.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from urllib.parse import unquote

from hypercell.access.grants import RightsRecord
from hypercell.access.policy import Policy
from hypercell.access.rights import Rights
from hypercell.access.table_paths import TablePaths
from hypercell.catalog import records
from hypercell.catalog.connection import Connection
from hypercell.catalog.records import KEYSPACES, PARTED, RIGHTS, NameRecord, SchemaEdit, SchemaLogRecord, decode, encode
from hypercell.model.errors import Code, HypercellError
from hypercell.model.paths import parts_of, resolve
from hypercell_idl.access import Right

Found = tuple[bytes, int] | None


class CatalogFilter:
    """Serves one call. A name that the user may not access is refused, whether or not it exists."""

    def __init__(self, catalog: Connection, paths: TablePaths, rights: Rights) -> None:
        self._catalog = catalog
        self._paths = paths
        self._rights = rights
        self._sees_all = rights.allows(Right.ADMIN, "/")

    async def read(self, nodes: list[str]) -> list[Found]:
        tables = {*map(_table_of, nodes)} - {""}
        hidden = tables - await self.shown(tables)

        async def one(node: str) -> Found:
            return None if _table_of(node) in hidden else await self._read(node)

        return await asyncio.gather(*map(one, nodes))

    async def children(self, node: str) -> list[str]:
        if table := _table_of(node):
            return [] if await self._hides(table) else await self._catalog.children(node)
        if self._sees_all or node == records.DRAINING:
            return await self._catalog.children(node)
        if node == records.TABLES:
            return sorted(await self.shown(await self._catalog.children(node)))
        if node == KEYSPACES:
            return [name for name in await self._catalog.children(node) if self._may_read_keyspace(name)]
        namespace = self._path_of(node)
        if not self._rights.may_know(namespace):
            self._rights.require(Right.READ, namespace)
        names = await self._catalog.children(node)
        return [name for name in names if self._may_ask_for(resolve(namespace, unquote(name)))]

    async def shown(self, tables: Collection[str]) -> set[str]:
        hidden = await asyncio.gather(*map(self._hides, tables))
        return {table for table, is_hidden in zip(tables, hidden, strict=True) if not is_hidden}

    async def _read(self, node: str) -> Found:
        if self._sees_all or _table_of(node) or node == PARTED or node.startswith(f"{records.DRAINING}/"):
            return await self._catalog.read(node)
        if node == RIGHTS:
            return await self._read_grants()
        if node == KEYSPACES:
            return await self._read_schema_log()
        if node.startswith(f"{KEYSPACES}/"):
            self._rights.require(Right.READ, node.removeprefix(KEYSPACES))
            return await self._catalog.read(node)
        path = self._path_of(node)
        if not self._may_ask_for(path):
            raise self._rights.denial(Right.READ, path)
        found = await self._catalog.read(node)
        if found and decode(node, found[0], NameRecord).table and not self._rights.allows_table(Right.READ, path):
            return None  # the grant is for a namespace, but this path is a table in the parent namespace
        return found

    async def _read_grants(self) -> Found:
        if (stored := await self._catalog.get(RIGHTS, RightsRecord)) is None:
            return None
        return encode(RightsRecord(Policy(stored.record.grants, {}).visible_to(self._rights).grants)), stored.version

    async def _read_schema_log(self) -> Found:
        if (stored := await self._catalog.get(KEYSPACES, SchemaLogRecord)) is None:
            return None
        edits = stored.record.edits
        shown = tuple(edit if self._may_read_keyspace(edit.keyspace) else SchemaEdit(edit.id, "", ()) for edit in edits)
        return encode(SchemaLogRecord(shown)), stored.version

    def _may_read_keyspace(self, name: str) -> bool:
        return self._rights.allows(Right.READ, f"/{name}")

    async def _hides(self, table: str) -> bool:
        if self._sees_all:
            return False
        path = await self._paths.of(table)
        return path is None or not self._rights.allows_table(Right.READ, path)

    def _may_ask_for(self, path: str) -> bool:
        return self._rights.may_know(path) or self._rights.allows_table(Right.READ, path)

    def _path_of(self, node: str) -> str:
        path = resolve("/", unquote(node.removeprefix(records.NAMES)))
        if records.name_node(path) != node:
            raise self._rights.denial(Right.ADMIN, f"the namespace /, which it takes to read the catalog node {node}")
        return path


def _table_of(node: str) -> str:
    """Return the table id if this is the node of a table or of one of its ranges, else ""."""
    parts = parts_of(node)
    if node != resolve("/", node) or {".", ".."} & {*parts}:
        raise HypercellError(Code.INVALID_ARGUMENT, f"{node!r} is not the path of a catalog node")
    return parts[1] if node.startswith(f"{records.TABLES}/") else ""
