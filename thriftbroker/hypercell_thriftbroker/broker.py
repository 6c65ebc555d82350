"""What the connections of one broker share, and the lifetime of each caller's handles."""

from __future__ import annotations

import asyncio
import logging
from typing import NamedTuple

from hypercell.access.logins import Logins
from hypercell.client.client import Client
from hypercell.rpc.credentials import name_of
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import Tasks
from hypercell_idl.access import Right
from hypercell_thriftbroker.caller import Caller, NamespaceHandle, Pool
from hypercell_thriftbroker.fast_path import Batches
from hypercell_thriftbroker.memory import Memory
from hypercell_thriftbroker.methods import SHORTCUTS
from hypercell_thriftbroker.principal import Principal
from hypercell_thriftbroker.rights import cached_tables

SWEEP_SECONDS = 60
STOP_SECONDS = 4  # for calls to end and open mutators to flush; `hypercell down` waits a little longer

logger = logging.getLogger(__name__)


PoolKey = tuple[str, str | None]  # the IP address, and under TLS the user's name


class OpenNamespace(NamedTuple):
    caller: PoolKey
    paths: dict[int, str]  # by handle


class Broker:
    """A pool exists from its first connection until its last one is done."""

    def __init__(self, client: Client, files_dir: str, clock: Clock, memory: Memory) -> None:
        self.memory = memory
        self.inherited: dict[PoolKey, dict[int, str]] = {}  # namespace handles, while a predecessor lives
        self.tasks = Tasks()
        self._client, self._files_dir, self._clock = client, files_dir, clock
        self.credentials = client.cluster.catalog.credentials
        self.grants = client.follow_grants()
        self.logins = Logins(self.grants, clock)
        self._principals: dict[str | None, Principal] = {}  # by user
        self._batches: dict[str | None, Batches] = {}  # likewise
        self._namesakes: dict[str | None, list[Principal]] = {}  # by name, until each is closed
        self._pools: dict[PoolKey, Pool] = {}
        self._releases: dict[asyncio.Task[None], Pool] = {}
        self._no_callers = asyncio.Event()
        self._no_callers.set()
        self.tasks.spawn(self._sweep())

    def join(self, address: str, user: str | None, transport: asyncio.Transport) -> Caller:
        name = user and name_of(user)
        if user not in self._principals:
            self._forget_unused_users(name)
            self._principals[user] = Principal.of(user, self._client, self._files_dir, self.tasks)
            self._namesakes.setdefault(name, []).append(self._principals[user])
        if (key := (address, name)) not in self._pools:
            self._pools[key] = Pool(*key)
            for number, path in self.inherited.get(key, {}).items():
                self._pools[key].add(number, NamespaceHandle(path), user)
            self._no_callers.clear()
        pool, principal = self._pools[key], self._principals[user]
        pool.connections[transport] = user
        return Caller(pool, principal, self._namesakes[name], self.grants, self._clock, self.tasks, self.memory)

    def batches_of(self, caller: Caller) -> Batches:
        if caller.user not in self._batches:
            tables = cached_tables(caller, Right.READ), cached_tables(caller, Right.WRITE)
            self._batches[caller.user] = Batches(SHORTCUTS, *tables)
        return self._batches[caller.user]

    def leave(self, caller: Caller, transport: asyncio.Transport) -> None:
        """The connection is closed, and has no call under way."""
        pool = caller.pool
        del pool.connections[transport]
        if pool.connections:
            return
        del self._pools[pool.address, pool.name]
        release = self.tasks.start(pool.release())
        self._releases[release] = pool
        release.add_done_callback(self._releases.pop)
        if not self._pools:
            self._no_callers.set()

    def open_namespaces(self) -> list[OpenNamespace]:
        by_caller = self.inherited | {key: pool.namespaces for key, pool in self._pools.items()}
        return [OpenNamespace(*each) for each in by_caller.items()]

    async def until_no_callers(self) -> None:
        await self._no_callers.wait()

    async def close(self) -> None:
        for transport in [transport for pool in self._pools.values() for transport in pool.connections]:
            transport.abort()
        try:
            async with asyncio.timeout(STOP_SECONDS):
                await self._no_callers.wait()
                shared = [principal.shared_mutators.release() for principal in self._unclosed()]
                await asyncio.gather(*self._releases, *shared)
        except TimeoutError:
            logger.error("stopping with calls under way; the cells in open mutators may not have been stored")
        await self.tasks.close()
        for principal in self._unclosed():
            if principal.user is not None:
                await principal.client.close()

    def _unclosed(self) -> list[Principal]:
        return [principal for namesakes in self._namesakes.values() for principal in namesakes]

    def _forget_unused_users(self, name: str | None) -> None:
        """Drop the unused ones that have this name or are outdated, or each renewal would leave a client behind."""
        users = {user for user in self._principals if user and (name_of(user) == name or self.grants.is_outdated(user))}
        names = set(map(name_of, users))
        needed = [pool.users() for pool in (*self._pools.values(), *self._releases.values()) if pool.name in names]
        for user in users.difference(*needed):
            self._batches.pop(user, None)
            self.tasks.spawn(self._close_principal(self._principals.pop(user), name_of(user)))

    async def _close_principal(self, principal: Principal, name: str) -> None:
        await principal.close()
        self._namesakes[name].remove(principal)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            for pool in self._pools.values():
                pool.sweep()
