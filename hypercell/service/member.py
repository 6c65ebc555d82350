"""The skeleton of a master or range server process: one RPC port, served by successive incarnations."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from msgspec.structs import replace

from hypercell.access.gate import Gate, TableVersion
from hypercell.catalog.census import take_census
from hypercell.catalog.connection import Connection
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.membership import Environment, membership
from hypercell.catalog.records import MASTERS, MemberRecord
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.release import RELEASE
from hypercell.rpc.channel import Channel
from hypercell.rpc.server import Handlers, RpcServer
from hypercell.runtime.tasks import Tasks
from hypercell.service.options import MemberOptions
from hypercell.storage.dfs import DfsClient
from hypercell_idl.dfsbroker import DescribeBroker
from hypercell_idl.member import ListNodes, LogIn, ReadNodes, ReloadRights
from hypercell_idl.processes import DescribeProcess, ListProcesses, ListSettings, ProcessInfo
from hypercell_idl.roles import ReadPolicy

WARNING_SECONDS = 10  # the interval between warnings that the DFS broker does not answer
BROKER_SECONDS = 1  # for the DFS broker to describe itself; less than a census waits for this process

logger = logging.getLogger(__name__)


class Runnable(Protocol):
    def running(self) -> AbstractAsyncContextManager[None]: ...


Server = TypeVar("Server", bound=Runnable)


def _has_no_ranges(server: object, range: str) -> TableVersion:
    raise Unavailable(Code.NOT_SERVING, "this process serves no ranges")


class MemberService(Generic[Server]):
    """Each incarnation gets a new `Server`, so no state from a fenced one reaches the next."""

    rpc: RpcServer  # once it is serving
    _gate: Gate  # of the incarnation that `server` belongs to
    _catalog: Connection  # likewise
    _about: ProcessInfo
    _broker: Channel | None  # to the DFS broker
    _about_broker: ProcessInfo  # as it last described itself

    def __init__(
        self,
        env: Environment,
        parent: str,
        make_server: Callable[[Environment, Incarnation], Server],
        methods: Mapping[Any, Callable[[Server, Any], object]],  # by the class of the call
        table_of: Callable[[Server, str], TableVersion] = _has_no_ranges,  # given a range
    ) -> None:
        self.server: Server | None = None
        self._env = env
        self._parent = parent
        self._make_server = make_server
        self._table_of = table_of
        self._methods: Mapping[Any, Callable[[Server, Any], object]] = {
            **methods,
            **dict.fromkeys((ReadNodes, ListNodes), lambda server, call: self._gate.look(None, call)),
            ReadPolicy: lambda server, call: self._gate.visible_policy(None),
            ReloadRights: lambda server, call: self._gate.grants.reload(),
            DescribeProcess: lambda server, call: self._describe(),
            ListProcesses: lambda server, call: self._list_processes(),
            ListSettings: lambda server, call: take_census(self._catalog),
        }

    @asynccontextmanager
    async def serving(self, options: MemberOptions) -> AsyncIterator[str]:
        handlers = {call: partial(self._dispatch, method) for call, method in self._methods.items()}
        capacity = options.settings.memory_in_flight
        self.rpc = rpc = RpcServer(handlers, options.credentials, self._handlers_for, capacity, self._check_login)
        await rpc.listen(options.listen)
        self._broker = Channel(options.dfs_broker, options.credentials, to_storage=True) if options.dfs_broker else None
        try:
            member = MemberRecord(options.name, options.advertised(rpc.address), options.origin, RELEASE)
            self._about = options.describe("master" if self._parent == MASTERS else "rangeserver", member.address)
            self._about_broker = ProcessInfo("dfsbroker", "dfsbroker", options.dfs_broker, self._about.host)
            async with membership(self._env, self._parent, member, self._life):
                yield rpc.address
        finally:
            await rpc.close()
            if self._broker:
                self._broker.close()

    async def _describe(self) -> list[ProcessInfo]:
        if self._broker is None:
            return [self._about]
        try:
            self._about_broker = await self._broker.call(DescribeBroker(), BROKER_SECONDS)
        except HypercellError:
            return [self._about, replace(self._about_broker, release=None, pid=None, settings={})]
        return [self._about, self._about_broker]

    async def _list_processes(self) -> list[ProcessInfo]:
        return [replace(process, settings={}) for process in await take_census(self._catalog)]

    def _dispatch(self, method: Callable[[Server, Any], object], call: object) -> object:
        if self.server is None:
            raise Unavailable(Code.NOT_SERVING, "the process is not part of the cluster just now")
        return method(self.server, call)

    async def _check_login(self, call: LogIn, host: str) -> str:
        if self.server is None:
            raise Unavailable(Code.NOT_SERVING, "the process is not part of the cluster just now")
        return await self._gate.logins.log_in(call.name, call.password, host)

    def _handlers_for(self, user: str) -> Handlers:
        def admit(server: Server, call: Any) -> object:
            return self._gate.admit(user, call, partial(self._dispatch, self._methods[type(call)], call))

        return dict.fromkeys(self._methods, partial(self._dispatch, admit))

    @asynccontextmanager
    async def _life(self, incarnation: Incarnation) -> AsyncIterator[None]:
        server = self._make_server(self._env, incarnation)
        async with server.running():
            tasks, self._catalog = Tasks(), incarnation.catalog
            self.server, self._gate = server, Gate(incarnation.catalog, tasks, partial(self._table_of, server))
            try:
                yield
            finally:
                self.server = None
                await tasks.close()


@asynccontextmanager
async def environment(options: MemberOptions, recover_catalog: bool = False) -> AsyncIterator[Environment]:
    storage = await _await_storage(options)
    try:
        yield Environment(
            options.hyperspace,
            storage,
            options.settings,
            dismissed=options.dismissed,
            credentials=options.credentials,
            recover_catalog=recover_catalog,
        )
    finally:
        storage.close()


async def _await_storage(options: MemberOptions) -> DfsClient:
    while True:
        try:
            return await DfsClient.connect(options.dfs_broker, WARNING_SECONDS, credentials=options.credentials)
        except Unavailable as error:
            tls = "with" if options.credentials else "without"
            logger.warning("still waiting for the DFS broker, which must run %s TLS: %s", tls, error.__cause__)
