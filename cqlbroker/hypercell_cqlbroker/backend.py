"""The cluster as one user sees it, for the CQL library."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from hypercell.access.rights import Denied, Rights
from hypercell.cql.errors import Unauthorized
from hypercell.cql.native.backend import NativeBackend
from hypercell.cql.results import Row
from hypercell.cql.schema import Schema, is_system_keyspace
from hypercell.cql.schema.system_tables import TRACES, VIEWS
from hypercell.cql.values import from_python
from hypercell.model.typed_schema import TypedTable
from hypercell_cqlbroker.cluster_view import GatewayView
from hypercell_idl.access import Right

OwnRows = Callable[[TypedTable, Mapping[str, bytes]], Iterable[dict[str, Any]]]  # of the tables about one gateway


class NotGranted(Unauthorized):
    """The gateway's copy of the grants refuses a statement, of which nothing was applied. The copy may be behind."""


class GatewayBackend(NativeBackend):
    """This one has every right."""

    _view: GatewayView

    def __init__(self, view: GatewayView, own_rows: OwnRows) -> None:
        super().__init__(view)
        self.was_altered = view.followed.was_altered
        self._own_rows = own_rows

    async def system_rows(self, table: TypedTable, equal: Mapping[str, bytes]) -> Iterable[Row]:
        if table.keyspace not in (TRACES, VIEWS):
            return await super().system_rows(table, equal)
        return [
            [None if row.get(c.name) is None else from_python(c.type, row[c.name]) for c in table.columns]
            for row in self._own_rows(table, equal)
        ]

    def require_login(self) -> None:
        """Raise if the user's password has changed, or if it may no longer log in."""


class UserBackend(GatewayBackend):
    """The master and the range servers check the user's rights again, so a revocation holds at once."""

    def __init__(self, view: GatewayView, own_rows: OwnRows, user: str) -> None:
        super().__init__(view, own_rows)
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

    def require_login(self) -> None:
        try:
            self._view.grants.of(self._user).require_login()
        except Denied as error:
            raise NotGranted(error.cause) from None

    def require(self, right: Right, keyspace: str) -> None:
        try:
            self._view.grants.of(self._user).require(right, f"/{keyspace}")
        except Denied as error:
            raise NotGranted(error.cause) from None


def _may_read(rights: Rights, keyspace: str) -> bool:
    return rights.allows(Right.READ, f"/{keyspace}")
