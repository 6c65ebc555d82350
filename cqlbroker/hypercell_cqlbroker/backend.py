"""The cluster as one user sees it, for the CQL library."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping

from hypercell.access.rights import Denied, Rights
from hypercell.cql import schema_calls
from hypercell.cql.errors import AlreadyExists, Unauthorized
from hypercell.cql.results import Row, SchemaChanged, Void
from hypercell.cql.schema import Cluster, Schema, is_system_keyspace
from hypercell.model.typed_schema import TypedTable
from hypercell.typed.rows import TypedRows
from hypercell_cqlbroker import system_rows
from hypercell_cqlbroker.cluster_view import ClusterView
from hypercell_cqlbroker.extents import read_extents
from hypercell_idl.access import Right


class NotGranted(Unauthorized):
    """The gateway's copy of the grants refuses a statement, of which nothing was applied. The copy may be behind."""


class GatewayBackend:
    """The library's `Backend`, which says what each method does. This one has every right."""

    def __init__(self, view: ClusterView) -> None:
        self.client = view.client
        self.was_altered = view.followed.was_altered
        self._view = view

    @property
    def schema(self) -> Schema:
        return self._view.followed.schema

    async def refresh_schema(self) -> None:
        await self._view.client.cluster.retry(self._view.followed.reload)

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

    async def truncate(self, table: TypedTable) -> None:
        await schema_calls.truncate(self.client.cluster, table)

    async def describe_cluster(self) -> Cluster:
        owners = self._view.registration.ring.owners
        return Cluster(system_rows.CLUSTER_NAME, {token: [f"/{node.address}"] for token, node in owners.items()})

    async def system_rows(self, table: TypedTable, equal: Mapping[str, bytes]) -> Iterable[Row]:
        view, ring = self._view, self._view.registration.ring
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


class UserBackend(GatewayBackend):
    """The master and the range servers check the user's rights again, so a revocation holds at once."""

    def __init__(self, view: ClusterView, user: str) -> None:
        super().__init__(view)
        self.client = view.client.acting_for(user)
        self._user = user
        self._whole = self._visible = Schema.of()
        self._rights: Rights | None = None  # by which `_visible` was taken from `_whole`

    @property
    def schema(self) -> Schema:
        """It stays the same object for as long as its content does."""
        whole, rights = self._view.followed.schema, self._view.grants.of(self._user)
        if whole is not self._whole or rights is not self._rights:
            names = [name for name in whole.keyspaces if is_system_keyspace(name) or _may_read(rights, name)]
            if whole is not self._whole or names != [*self._visible.keyspaces]:
                keyspaces = {name: whole.keyspaces[name] for name in names}
                self._visible = Schema(keyspaces, {name: whole.tables[name] for name in names}, whole.version)
            self._whole, self._rights = whole, rights
        return self._visible

    async def refresh_schema(self) -> None:
        await self._view.client.cluster.retry(self._view.grants.reload)
        await super().refresh_schema()

    def require(self, right: Right, keyspace: str) -> None:
        try:
            self._view.grants.of(self._user).require(right, f"/{keyspace}")
        except Denied as error:
            raise NotGranted(error.cause) from None


def _may_read(rights: Rights, keyspace: str) -> bool:
    return rights.allows(Right.READ, f"/{keyspace}")
