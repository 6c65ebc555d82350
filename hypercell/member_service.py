"""The frame of a master's or a range server's process: one port, and behind it one incarnation after another."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.membership import Environment, membership
from hypercell.catalog.records import MemberRecord
from hypercell.dfs import DfsClient
from hypercell.errors import Code, Unavailable
from hypercell.rpc.server import RpcServer
from hypercell.service import ServiceOptions


class Runnable(Protocol):
    def running(self) -> AbstractAsyncContextManager[None]: ...


Server = TypeVar("Server", bound=Runnable)


class MemberService(Generic[Server]):
    """Each incarnation gets a new `Server`, so nothing that a deposed one knew can reach the next."""

    def __init__(
        self,
        env: Environment,
        parent: str,
        make_server: Callable[[Environment, Incarnation], Server],
        methods: Mapping[Any, Callable[[Server, Any], object]],  # by the class of the call
    ) -> None:
        self.server: Server | None = None
        self._env = env
        self._parent = parent
        self._make_server = make_server
        self._methods = methods

    @asynccontextmanager
    async def serving(self, options: ServiceOptions) -> AsyncIterator[str]:
        rpc = RpcServer({call: partial(self._dispatch, method) for call, method in self._methods.items()})
        await rpc.listen(options.listen)
        try:
            member = MemberRecord(options.name, options.advertised(rpc.address), options.origin)
            async with membership(self._env, self._parent, member, self._life):
                yield rpc.address
        finally:
            await rpc.close()

    def _dispatch(self, method: Callable[[Server, Any], object], call: object) -> object:
        if self.server is None:
            raise Unavailable(Code.NOT_SERVING, "the process is not part of the cluster just now")
        return method(self.server, call)

    @asynccontextmanager
    async def _life(self, incarnation: Incarnation) -> AsyncIterator[None]:
        server = self._make_server(self._env, incarnation)
        async with server.running():
            self.server = server
            try:
                yield
            finally:
                self.server = None


@asynccontextmanager
async def environment(options: ServiceOptions) -> AsyncIterator[Environment]:
    storage = await DfsClient.connect(options.dfs_broker, wait=math.inf)
    try:
        yield Environment(options.hyperspace, storage, options.settings, dismissed=options.dismissed)
    finally:
        storage.close()
