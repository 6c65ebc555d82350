"""Authorizes users' calls to a master or a range server. Each call's class declares what it `needs`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from hypercell.access.catalog_filter import CatalogFilter
from hypercell.access.grants import Grants
from hypercell.access.logins import Logins
from hypercell.access.policy import Policy
from hypercell.access.rights import Denied, Rights
from hypercell.access.table_paths import TablePaths
from hypercell.catalog.connection import Connection
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.paths import resolve, split_path
from hypercell.rpc.credentials import SERVICE_NAME, gave_password, name_of
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import Tasks
from hypercell_idl.access import SERVICE, Need, Right, Scope
from hypercell_idl.call import Call
from hypercell_idl.member import ListNodes, ReadNodes
from hypercell_idl.metrics import GetMetrics, ServerMetrics
from hypercell_idl.roles import AlterRole, ReadPolicy

CACHED_NAMESPACES = 100_000  # one entry per table; the cache is cleared when it is full

# `Locate` maps a range to its table id and schema generation. It raises if the range is not on this server.
TableVersion = tuple[str, int]
Locate = Callable[[str], TableVersion]


class Gate:
    """One gate per incarnation.

    Calls on ranges are authorized from caches. These are never stale: the master makes every server reload the rights
    before it confirms a change, and a RENAME gives the table a new generation before it returns.
    """

    def __init__(self, catalog: Connection, tasks: Tasks, locate: Locate) -> None:
        self.grants = Grants(catalog, tasks)
        self.logins = Logins(self.grants, Clock())
        self._catalog = catalog
        self._locate = locate
        self._paths = TablePaths(catalog, tasks)
        self._namespaces: dict[TableVersion, str] = {}

    def admit(self, user: str, call: Call[Any], proceed: Callable[[], object]) -> object:
        """Return the result of `proceed`, or a coroutine for it if the check has to read the catalog."""
        need = call.needs or SERVICE
        if need.scope is Scope.NOWHERE:
            raise Denied(f"{type(call).__name__} is for services only, and {name_of(user)} is a user")
        if need.scope is Scope.RANGES:
            return self._admit_to_range(user, need, call, proceed)
        if isinstance(call, ReadPolicy):
            proceed = partial(self.visible_policy, user)
        if need.scope is Scope.NO_RIGHT or _changes_own_password(user, call):
            return self.grants.admit_afresh(user, Rights.require_login, proceed)
        if isinstance(call, ReadNodes | ListNodes):
            proceed = partial(self.look, user, call)
        elif isinstance(call, GetMetrics):
            proceed = partial(self._metrics, user, call, proceed)
        elif need.scope is Scope.ANYWHERE:
            return self.grants.admit(user, Rights.require_any, proceed)
        return self.grants.admit_afresh(user, partial(_check_paths, need, call), proceed)

    def _admit_to_range(self, user: str, need: Need, call: Any, proceed: Callable[[], object]) -> object:
        check = partial(self._check_range, need.right, call)
        if (version := self._locate(call.range)) in self._namespaces:
            return self.grants.admit(user, check, proceed)

        async def look_up_first() -> object:
            if (path := await self._paths.of(version[0])) is None:
                raise Unavailable(Code.NOT_SERVING, "the table is being renamed or dropped")
            if len(self._namespaces) >= CACHED_NAMESPACES:
                self._namespaces.clear()
            self._namespaces[version] = split_path(path)[0]
            return await self.grants.admit_afresh(user, check, proceed)

        return look_up_first()

    def _check_range(self, right: Right, call: Any, rights: Rights) -> None:
        _, generation = version = self._locate(call.range)
        namespace = self._namespaces.get(version)
        if namespace is not None and rights.allows(right, namespace):
            return
        if namespace is None or getattr(call, "generation", generation) != generation:
            # After a RENAME, the caller's path may mean another table, or none.
            raise Unavailable(Code.RANGESERVER_GENERATION_MISMATCH, "the table was altered")
        known = rights.allows(Right.READ, namespace)
        raise rights.denial(right, f"the namespace {namespace}" if known else "the namespace of this table")

    async def look(self, user: str | None, call: ReadNodes | ListNodes) -> object:
        """Read the catalog for a service (None), or for a user whose rights have just been reloaded."""
        if user is None:
            await self._catalog.sync()
        rights = Rights(SERVICE_NAME, {"/": Right.ADMIN}) if user is None else self.grants.of(user)
        visible = CatalogFilter(self._catalog, self._paths, rights)
        return await (visible.read(call.nodes) if isinstance(call, ReadNodes) else visible.children(call.node))

    async def visible_policy(self, user: str | None) -> Policy:
        if user is None:
            await self.grants.reload()
            return self.grants.policy
        return self.grants.policy.visible_to(self.grants.of(user))

    async def _metrics(self, user: str, call: GetMetrics, measure: Callable[[], Any]) -> ServerMetrics:
        if call.heat_for:
            raise Denied(f"the samples of the heat map are for services only, and {name_of(user)} is a user")
        whole: ServerMetrics = measure()
        table_of = {range: self._locate(range)[0] for range in whole.ranges}
        visible = CatalogFilter(self._catalog, self._paths, self.grants.of(user))
        shown = await visible.shown(
            {*whole.tables, *table_of.values(), *(each.table for each in whole.replicas.values())}
        )
        tables = {table: metrics for table, metrics in whole.tables.items() if table in shown}
        ranges = {range: metrics for range, metrics in whole.ranges.items() if table_of[range] in shown}
        replicas = {range: metrics for range, metrics in whole.replicas.items() if metrics.table in shown}
        return replace(whole, tables=tables, ranges=ranges, replicas=replicas, slow=[], events=[])


def _changes_own_password(user: str, call: Call[Any]) -> bool:
    return isinstance(call, AlterRole) and gave_password(user) and call == AlterRole(name_of(user), call.password_hash)


def _check_paths(need: Need, call: Call[Any], rights: Rights) -> None:
    rights.require_any()
    if need.scope is Scope.ROOT:
        rights.require(need.right, "/")
    named = (getattr(call, field) for field in need.fields)
    for path in (path for each in named for path in ([each] if isinstance(each, str) else each)):
        if path != resolve("/", path):
            raise HypercellError(Code.INVALID_ARGUMENT, f"{path!r} is not a clean, absolute path")
        (rights.require_table if need.scope is Scope.TABLES else rights.require)(need.right, path)
