"""The client's entry point: namespaces, schema changes, administration, and opening tables."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from urllib.parse import unquote

from msgspec import json

from hypercell.access.grants import Grants, read_grants
from hypercell.access.policy import Grant
from hypercell.catalog import records
from hypercell.catalog.connection import Conflict, Connection, Delete
from hypercell.catalog.names import tables_below
from hypercell.catalog.records import MemberRecord, NameRecord, new_id
from hypercell.catalog.releases import require_same_series
from hypercell.client.cluster import Cluster
from hypercell.client.locator import Locator
from hypercell.client.metadata import MetadataLocator
from hypercell.client.roles import read_policy
from hypercell.client.table import Table
from hypercell.client.typed_table import TypedTableClient
from hypercell.metrics.collection import Survey, survey
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import MAX_PATH_BYTES
from hypercell.model.paths import resolve
from hypercell.model.schema import Schema
from hypercell.model.typed_schema import TypedTable
from hypercell.rpc.credentials import Credentials
from hypercell.runtime.settings import Settings
from hypercell.storage.health import SLOW_SECONDS
from hypercell.typed.rows import TypedRows
from hypercell_idl import keyspaces, master, snapshots
from hypercell_idl.access import Right

CACHED_TABLES = 4096  # beyond this, the table that was opened first is evicted from the cache
DEFAULT_SETTINGS = Settings()


class Client:
    """Belongs to one event loop. Each call retries until the request timeout, so a failover is only a pause."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._catalog = cluster.catalog
        self._tables: dict[str, Table] = {}
        self._typed_tables: dict[tuple[str, str], TypedTableClient] = {}

    @classmethod
    async def connect(
        cls,
        hyperspace: str,
        settings: Settings = DEFAULT_SETTINGS,
        *,
        wait: float = 10,
        credentials: Credentials | None = None,
        check_release: bool = True,
        group: str | None = None,
    ) -> Client:
        """Clients with the same `group` share one connection to the catalog."""
        catalog = await Connection.open(hyperspace, settings.session_timeout, wait, credentials, group)
        cluster = Cluster(catalog, settings)
        try:
            if check_release:
                with contextlib.suppress(Unavailable):  # then the first call to a server is refused
                    await require_same_series(cluster.catalog)
            if credentials and credentials.login:
                await read_policy(cluster)  # so that a wrong password is refused now, and not by the first call
        except BaseException:
            await cluster.close()
            raise
        return cls(cluster)

    def acting_for(self, user: str) -> Client:
        """Return a client that shares this session, but has only that user's rights. Close it before this one."""
        return Client(Cluster(self._catalog.acting_for(user), Settings(request_timeout=self.cluster.timeout)))

    def follow_grants(self) -> Grants:
        """Return a self-updating cache of the grants, for a service that authorizes users' requests."""
        return Grants(self._catalog, self.cluster.tasks)

    async def close(self) -> None:
        await self.cluster.close()

    async def create_namespace(self, path: str) -> None:
        await self.cluster.call_master(master.CreateNamespace(new_id(), _clean(path)))

    async def drop_namespace(self, path: str) -> None:
        await self.cluster.call_master(master.DropNamespace(new_id(), _clean(path)))

    async def namespace_exists(self, path: str) -> bool:
        name = await self._look_up(path)
        return name is not None and not name.table

    async def table_exists(self, path: str) -> bool:
        name = await self._look_up(path)
        return name is not None and bool(name.table)

    async def listing(self, path: str) -> list[tuple[str, bool]]:
        """Return each name in a namespace, sorted, and whether it is a namespace itself."""
        if not await self.namespace_exists(path):
            raise HypercellError(Code.NAMESPACE_DOES_NOT_EXIST, f"there is no namespace {_clean(path)}")

        async def read() -> list[tuple[str, bool]]:
            node = records.name_node(path)
            children = await self._catalog.get_each(node, await self._catalog.children(node), NameRecord)
            names = sorted((unquote(name), not child.record.table) for name, child in children.items())
            return [each for each in names if resolve(path, each[0]) != records.BATCH_LOG_PATH]

        return await self.cluster.retry(read)

    async def table_paths(self) -> dict[str, str]:
        """Return the path of every table that holds data, by the table's id."""

        async def read() -> dict[str, str]:
            await self.cluster.sync_catalog()
            return {name.number: path for path, name in (await tables_below(self._catalog, "/")).items()}

        return await self.cluster.retry(read)

    async def create_table(self, path: str, schema: Schema, split_rows: Iterable[bytes] = ()) -> None:
        """Each of `split_rows` becomes the last row of a range."""
        await self.cluster.call_master(master.CreateTable(new_id(), _clean(path), json.encode(schema), (*split_rows,)))
        self._tables.pop(_clean(path), None)

    async def alter_table(self, path: str, schema: Schema) -> None:
        """Replace a table's schema with an edited copy."""
        await self.cluster.call_master(master.AlterTable(new_id(), _clean(path), json.encode(schema)))
        if table := self.cached_table(_clean(path)):
            await table.refresh()

    async def rename_table(self, path: str, new_path: str) -> None:
        """The table keeps its id and its data, and may go to another namespace."""
        paths = _clean(path), _clean(new_path)
        await self.cluster.call_master(master.RenameTable(new_id(), *paths))
        for each in paths:
            self._tables.pop(each, None)

    async def drop_table(self, path: str) -> None:
        self._tables.pop(_clean(path), None)
        await self.cluster.call_master(master.DropTable(new_id(), _clean(path)))
        self._tables.pop(_clean(path), None)

    async def truncate_table(self, path: str) -> tuple[str, ...]:
        """Put an empty table of the same schema in the place of one of either kind. Return any warnings."""
        if (await self.any_table(path)).schema.typed:
            return await self.cluster.call_master(keyspaces.Truncate(new_id(), _clean(path)))
        warnings = await self.cluster.call_master(master.TruncateTable(new_id(), _clean(path)))
        if table := self.cached_table(_clean(path)):
            await table.refresh()
        return warnings

    async def create_snapshot(self, path: str, table_path: str) -> None:
        """A snapshot's path is its namespace and its name."""
        await self.cluster.call_master(snapshots.CreateSnapshot(new_id(), _clean(path), _clean(table_path)))

    async def clone_snapshot(self, path: str, table_path: str, *, replace: bool = False) -> None:
        """Make a table from a snapshot; with `replace`, in the place of any that has that path."""
        await self.cluster.call_master(snapshots.CloneSnapshot(new_id(), _clean(path), _clean(table_path), replace))
        if table := self.cached_table(_clean(table_path)):
            await table.refresh()

    async def drop_snapshot(self, path: str) -> None:
        await self.cluster.call_master(snapshots.DropSnapshot(new_id(), _clean(path)))

    async def snapshots(self, namespace: str) -> list[snapshots.SnapshotInfo]:
        return await self.cluster.call_master(snapshots.ListSnapshots(_clean(namespace)))

    async def any_table(self, path: str) -> Table:
        """Return a table of either kind, to list, move or compact its ranges. It is looked up anew."""
        return Table(await self._locate(_clean(path), cells_only=False))

    def cached_table(self, path: str) -> Table | None:
        table = self._tables.get(path)
        return table if table and table.exists else None

    async def table(self, path: str) -> Table:
        """Return a cell table. A typed one is refused."""
        if table := self.cached_table(path := _clean(path)):
            return table
        locator = await self._locate(path, cells_only=True)
        if len(self._tables) >= CACHED_TABLES:
            del self._tables[next(iter(self._tables))]
        self._tables[path] = self.cached_table(path) or Table(locator)
        return self._tables[path]

    def typed_table(self, table: TypedTable, path: str | None = None) -> TypedRows:
        """It does no I/O. `path` is for a table that is not in its keyspace's namespace."""
        opened = self._typed_tables.get(key := (table.keyspace, table.name))
        if opened is None or (opened.table is not table and opened.table != table):
            if len(self._typed_tables) >= CACHED_TABLES:
                del self._typed_tables[next(iter(self._typed_tables))]
            opened = TypedTableClient(self.cluster, path or table.path, table)
            self._typed_tables[key] = opened
        opened.table = table  # so that the next comparison is by identity
        return opened

    async def status(self, *, thorough: bool = False) -> master.ClusterStatus:
        """With `thorough`, storage is tested with a write, and the call waits long enough to detect one that hangs."""
        call = master.GetStatus(SLOW_SECONDS + 0.5, tests_storage=True) if thorough else master.GetStatus()
        return await self.cluster.call_master(call)

    async def survey(self) -> Survey:
        """Return the metrics of every table and range server."""
        return await self.cluster.retry(lambda: survey(self._catalog))

    async def drain(self, server: str) -> None:
        """Return once a range server has no ranges. It gets none until it restarts."""
        await self.cluster.call_master(master.Drain(server))

    async def stop(self, server: str) -> None:
        """Return once a range server has handed its ranges over and left. Its supervisor does not restart it."""
        await self.cluster.retry(self._catalog.sync)
        await self.cluster.retry(self.cluster.reload_members)
        await self.cluster.call_master(master.Stop(self.cluster.servers.named(server)))

    async def balance(self) -> None:
        """Return once the balancer has made the moves that it finds worth making."""
        await self.cluster.call_master(master.Balance())

    async def set_read_only(self, read_only: bool) -> None:
        """Have every range server refuse writes, or take them again. It lasts through restarts."""
        await self.cluster.call_master(master.SetReadOnly(read_only))

    async def set_right(self, user: str, namespace: str, right: Right | None) -> None:
        """Replace or remove a user's grant on exactly this namespace. On return, every server enforces it."""
        await self.cluster.call_master(master.SetRight(user, _clean(namespace), right))

    async def grants(self) -> list[Grant]:
        """A user sees its own grants, and those on the namespaces that it administers."""
        return await self.cluster.retry(lambda: read_grants(self._catalog))

    async def evict(self, origin: str) -> None:
        """End the incarnations whose origin has this prefix, without waiting for their sessions to expire.

        The caller must know that their processes are dead: a live one would keep serving reads.
        """

        async def attempt() -> None:
            await self._catalog.sync()
            for parent in (records.MASTERS, records.SERVERS, records.GATEWAYS):
                members = await self._catalog.get_each(parent, await self._catalog.children(parent), MemberRecord)
                for incarnation, member in members.items():
                    if origin and member.record.origin.startswith(origin):
                        with contextlib.suppress(Conflict):
                            await self._catalog.commit([Delete(f"{parent}/{incarnation}")])

        await self.cluster.retry(attempt)

    async def _locate(self, path: str, *, cells_only: bool) -> Locator:
        is_view = path == records.METADATA_PATH
        locator = MetadataLocator(self.cluster) if is_view else Locator(self.cluster, path, cells_only=cells_only)
        await locator.refresh()
        return locator

    async def _look_up(self, path: str) -> NameRecord | None:
        async def read() -> NameRecord | None:
            await self.cluster.sync_catalog()
            name = await self._catalog.get(records.name_node(_clean(path)), NameRecord)
            return name.record if name else None

        return await self.cluster.retry(read)


def _clean(path: str) -> str:
    path = resolve("/", path)
    if len(path.encode()) > MAX_PATH_BYTES:
        raise HypercellError(Code.LIMIT_EXCEEDED, f"the path {path[:60]}... is longer than {MAX_PATH_BYTES} bytes")
    return path
