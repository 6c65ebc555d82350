"""Connecting, namespaces, HQL and CQL."""

from __future__ import annotations

import os
import warnings
from collections.abc import Coroutine, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from hypercell.api.connection import BlockingConnection, ClientConnection
from hypercell.api.kernels.rows import as_bytes
from hypercell.api.loopthread import LoopThread
from hypercell.api.table import AsyncTable, Table
from hypercell.api.values import Parameters, Result, Stale, Text
from hypercell.client.client import Client
from hypercell.cluster_dir.login import Login
from hypercell.cluster_dir.state import hosts_finder, locate
from hypercell.model.errors import Code, HypercellError, ignoring
from hypercell.model.paths import resolve
from hypercell.model.schema_rules import NotCellTable
from hypercell.runtime.settings import Settings

if TYPE_CHECKING:
    from hypercell.api.cql_rows import AsyncRows, CqlParameters, Rows
    from hypercell.api.typed_creation import Definition
    from hypercell.api.typed_table import AsyncTypedTable, TypedTable

CONNECT_SECONDS = 10


def connect(
    *,
    dir: str | os.PathLike[str] | None = None,
    hyperspace: str | None = None,
    namespace: str = "/",
    timeout: float | str = Settings.request_timeout,
    cert: str | os.PathLike[str] | None = None,
    user: str | None = None,
    password: str | None = None,
    ca: str | os.PathLike[str] | None = None,
) -> Database:
    """Connect to the cluster that `hypercell up` runs in `dir`, or to the one whose catalog is at `hyperspace`.

    A call is retried for `timeout` seconds, so that a failover is only a pause. Where the cluster uses TLS, `cert` is
    the file with your certificate. It defaults to $HYPERCELL_CERT, and then to the services' one in `dir`.
    Or log in with `user` and `password`, and without `dir` also `ca`, the cluster's ca.pem. These default to
    $HYPERCELL_USER, $HYPERCELL_PASSWORD and $HYPERCELL_CA.
    """
    thread = LoopThread()
    try:
        database = thread.run(_open(dir, hyperspace, namespace, timeout, cert, Login(user, password, ca)))
    except BaseException:
        thread.stop()
        raise
    return Database(BlockingConnection(thread, database._connection), database)


def connect_async(
    *,
    dir: str | os.PathLike[str] | None = None,
    hyperspace: str | None = None,
    namespace: str = "/",
    timeout: float | str = Settings.request_timeout,
    cert: str | os.PathLike[str] | None = None,
    user: str | None = None,
    password: str | None = None,
    ca: str | os.PathLike[str] | None = None,
) -> _Opening:
    """Like `connect`, for `await` or `async with`. The connection belongs to the running event loop."""
    return _Opening(_open(dir, hyperspace, namespace, timeout, cert, Login(user, password, ca)))


class AsyncDatabase:
    """Like `Database`, with coroutines."""

    def __init__(self, connection: ClientConnection, path: str) -> None:
        self._connection = connection
        self._path = path

    def __repr__(self) -> str:
        return f"<hypercell.AsyncDatabase {self._path}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def path(self) -> str:
        return self._path

    async def close(self) -> None:
        await self._connection.close()

    async def execute(self, statement: Text, parameters: Parameters = ()) -> Result:
        return _warned(await self._execute(statement, parameters))

    async def _execute(self, statement: Text, parameters: Parameters) -> Result:
        from hypercell.api.statements import execute  # the parser is slow to import

        return await execute(self._connection.client(), self._path, as_bytes(statement, "a statement"), parameters)

    async def cql(
        self, statement: str, parameters: CqlParameters = (), *, page_size: int | None = None, stale: Stale = None
    ) -> AsyncRows:
        from hypercell.api.cql_rows import AsyncRows, start  # the CQL library is slow to import

        return AsyncRows(
            self._connection, await start(self._connection, self._path, statement, parameters, page_size, stale)
        )

    async def table(self, name: str) -> AsyncTable | Any:
        try:
            return AsyncTable(self._connection, await self._connection.client().table(self._resolve(name)))
        except NotCellTable:
            return await self.typed_table(name)

    async def typed_table(self, name: str) -> AsyncTypedTable:
        from hypercell.api.typed_table import AsyncTypedTable  # the CQL library is slow to import

        await (table := AsyncTypedTable(self._connection, self._resolve(name)))._definition()
        return table

    async def create_table(self, name: str, like: Any, **definition: Unpack[Definition]) -> AsyncTypedTable:
        from hypercell.api.typed_creation import create  # the CQL library and pyarrow are slow to import

        await create(self._connection.runner(), self._resolve(name), like, definition)
        return await self.typed_table(name)

    async def namespace(self, name: str, *, create: bool = False) -> AsyncDatabase:
        client, path = self._connection.client(), self._resolve(name)
        if not await client.namespace_exists(path):
            if not create:
                raise HypercellError(Code.NAMESPACE_DOES_NOT_EXIST, f"there is no namespace {path}")
            with ignoring(Code.NAMESPACE_EXISTS):
                await client.create_namespace(path)
        return AsyncDatabase(self._connection, path)

    async def tables(self) -> list[str]:
        return [name for name, is_namespace in await self._connection.client().listing(self._path) if not is_namespace]

    async def namespaces(self) -> list[str]:
        return [name for name, is_namespace in await self._connection.client().listing(self._path) if is_namespace]

    def _resolve(self, name: str) -> str:
        if not isinstance(name, str):
            raise TypeError(f"a name must be str, not {type(name).__name__}")
        return resolve(self._path, name)


class Database:
    """A connection with a current namespace. It is thread-safe.

    Every name is relative to that namespace, so no name can refer to anything outside it.
    """

    def __init__(self, connection: BlockingConnection, database: AsyncDatabase) -> None:
        self._connection = connection
        self._database = database

    def __repr__(self) -> str:
        return f"<hypercell.Database {self.path}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> str:
        """The path of the namespace."""
        return self._database.path

    def close(self) -> None:
        """Close the connection, which its namespaces and tables share. Calls in progress fail."""
        self._connection.close()

    def execute(self, statement: Text, parameters: Parameters = ()) -> Result:
        """Run one HQL statement. Each `?` in it stands for the next parameter, which is never read as HQL."""
        return _warned(self._connection.run(self._database._execute(statement, parameters)))

    def cql(
        self, statement: str, parameters: CqlParameters = (), *, page_size: int | None = None, stale: Stale = None
    ) -> Rows:
        """Run one CQL statement, with a sequence of values for `?`, or a mapping for `:name`.

        If this namespace is a keyspace, it is the default one. Rows are read `page_size` at a time, 5000 by default.
        With `stale`, a read replica that is at most so many seconds old may answer a SELECT for a silent server.
        """
        from hypercell.api.cql_rows import Rows, start  # the CQL library is slow to import

        connection = self._database._connection
        execution = self._connection.run(start(connection, self.path, statement, parameters, page_size, stale))
        return Rows(self._connection, execution)

    def table(self, name: str) -> Table | Any:
        """Return a table, which must exist: a `Table`, or a `TypedTable` if CQL made it."""
        table = self._connection.run(self._database.table(name))
        return Table(self._connection, table) if isinstance(table, AsyncTable) else table._blocking(self._connection)

    def typed_table(self, name: str) -> TypedTable:
        """The same for a table that must be typed, as a type checker then knows."""
        return self._connection.run(self._database.typed_table(name))._blocking(self._connection)

    def create_table(self, name: str, like: Any, **definition: Unpack[Definition]) -> TypedTable:
        """Create an empty typed table with the columns of a data frame, an Arrow schema, or the file at a path."""
        return self._connection.run(self._database.create_table(name, like, **definition))._blocking(self._connection)

    def namespace(self, name: str, *, create: bool = False) -> Database:
        """Return a namespace below this one, on the same connection. With `create`, create it if it is missing."""
        return Database(self._connection, self._connection.run(self._database.namespace(name, create=create)))

    def tables(self) -> list[str]:
        """Return the names of the tables in this namespace, sorted."""
        return self._connection.run(self._database.tables())

    def namespaces(self) -> list[str]:
        """Return the names of the namespaces in this one, sorted."""
        return self._connection.run(self._database.namespaces())


class _Opening:
    def __init__(self, opening: Coroutine[Any, Any, AsyncDatabase]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, AsyncDatabase]:
        return self._opening.__await__()

    async def __aenter__(self) -> AsyncDatabase:
        self._database = await self._opening
        return self._database

    async def __aexit__(self, *_: object) -> None:
        await self._database.close()


async def _open(
    dir: str | os.PathLike[str] | None,
    hyperspace: str | None,
    namespace: str,
    timeout: float | str,
    cert: str | os.PathLike[str] | None,
    login: Login,
) -> AsyncDatabase:
    if (dir is None) == (hyperspace is None):
        raise TypeError("connect needs either dir or hyperspace")
    if dir is None and not isinstance(hyperspace, str):
        raise TypeError(f"hyperspace must be a str such as 'host:15861', not {type(hyperspace).__name__}")
    if not isinstance(login.user, str | None) or not isinstance(login.password, str | None):
        raise TypeError("user and password must each be a str")
    hosts, credentials = locate(None if dir is None else Path(dir), hyperspace, cert, login)
    settings = Settings.parse({"request.timeout": timeout})
    wait = min(CONNECT_SECONDS, settings.request_timeout)
    group = "" if dir is None else os.path.abspath(dir)  # those that follow one directory move together
    client = await Client.connect(hosts, settings, wait=wait, credentials=credentials, group=group)
    if dir is not None:
        client.cluster.follow(hosts_finder(Path(dir), hosts))
    connection = ClientConnection(client)
    try:
        root = AsyncDatabase(connection, "/")
        return root if namespace == "/" else await root.namespace(namespace)
    except BaseException:
        await connection.close()
        raise


def _warned(result: Result) -> Result:
    if result.warning:
        warnings.warn(result.warning, stacklevel=3)
    return result
