"""The library's `Backend`, over the native client. `hypercell/cql/backend.py` says what each method does."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from hypercell.cql import schema_calls
from hypercell.cql.errors import AlreadyExists
from hypercell.cql.native import system_rows
from hypercell.cql.native.cluster_view import ClusterView
from hypercell.cql.native.extents import read_extents
from hypercell.cql.native.view_builds import BUILD_TABLES, build_rows
from hypercell.cql.plans import batch_log
from hypercell.cql.results import Row, SchemaChanged, Void
from hypercell.cql.schema import Cluster, Schema, is_system_keyspace
from hypercell.model.typed_schema import TypedTable
from hypercell.typed.rows import TypedRows
from hypercell_idl.access import Right
from hypercell_idl.keyspaces import WriteBatch


class NativeBackend:
    """It refuses nothing itself. The master and the range servers check the client's rights."""

    def __init__(self, view: ClusterView) -> None:
        self.client = view.client
        self._view = view

    @property
    def schema(self) -> Schema:
        return self._view.followed.schema

    async def refresh_schema(self) -> None:
        await self._view.reload_schema()

    def require(self, right: Right, keyspace: str) -> None:
        """Nothing is refused."""

    def now(self) -> int:
        return self._view.clock.now()

    async def change_schema(
        self, text: str, current_keyspace: str | None, changed_keyspace: str
    ) -> SchemaChanged | Void:
        try:
            result = await schema_calls.change_schema(self.client.cluster, text, current_keyspace, changed_keyspace)
        except AlreadyExists:  # the client will go on to use it
            await self.refresh_schema()
            raise
        await self.refresh_schema()
        return result

    def rows(self, table: TypedTable) -> TypedRows:
        return self.client.typed_table(table)

    async def batch_log(self) -> TypedRows:
        return await self._view.batch_log()

    async def write_whole(self, mutations: Sequence[tuple[TypedTable, list[bytes]]], consistency: int) -> None:
        await batch_log.write_whole(self, mutations, consistency)

    async def truncate(self, table: TypedTable) -> tuple[str, ...]:
        return await schema_calls.truncate(self.client.cluster, table)

    async def describe_cluster(self) -> Cluster:
        owners = self._view.ring.owners
        return Cluster(system_rows.CLUSTER_NAME, {token: [f"/{node.address}"] for token, node in owners.items()})

    async def system_rows(self, table: TypedTable, equal: Mapping[str, bytes]) -> Iterable[Row]:
        view, ring = self._view, self._view.ring
        if table.name == "IndexInfo":
            await self.refresh_schema()
            return system_rows.index_rows(table, self.schema)
        if table.name in BUILD_TABLES:
            await self.refresh_schema()
            return await build_rows(view.client.cluster, self.schema, ring, table, equal)
        if table.name not in system_rows.ESTIMATE_TABLES:
            return system_rows.node_rows(table, ring, self.schema.version, view.started_at)
        await self.refresh_schema()
        subjects = [
            subject
            for keyspace, tables in self.schema.tables.items()
            if not is_system_keyspace(keyspace) and equal.get("keyspace_name") in (None, keyspace.encode())
            for name, subject in tables.items()
            if equal.get("table_name") in (None, name.encode())
        ]
        extents = await asyncio.gather(*(read_extents(view.client.cluster, subject) for subject in subjects))
        pairs = zip(subjects, extents, strict=True)
        return [row for subject, own in pairs for row in system_rows.estimate_rows(table, ring, subject, own)]


class NativeUserBackend(NativeBackend):
    """For a client that has only a user's rights. It cannot write the batch log, so the master does that for it."""

    async def write_whole(self, mutations: Sequence[tuple[TypedTable, list[bytes]]], consistency: int) -> None:
        paths = tuple(table.path for table, _ in mutations)
        parts = tuple((table.id, b"".join(own)) for table, own in mutations)
        await self.client.cluster.call_master(WriteBatch(paths, parts))
