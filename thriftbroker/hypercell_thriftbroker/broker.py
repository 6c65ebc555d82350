"""What the connections of one broker share, and the lifetime of each caller's handles."""

from __future__ import annotations

import asyncio
import logging
from typing import NamedTuple

from hypercell.access.logins import Logins
from hypercell.client.client import Client
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import Tasks
from hypercell_idl.access import Right
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.fast_path import Batches
from hypercell_thriftbroker.memory import Memory
from hypercell_thriftbroker.methods import SHORTCUTS
from hypercell_thriftbroker.principal import Principal
from hypercell_thriftbroker.rights import cached_tables

SWEEP_SECONDS = 60
STOP_SECONDS = 4  # for calls to end and open mutators to flush; `hypercell down` waits a little longer

logger = logging.getLogger(__name__)


CallerKey = tuple[str, str | None]  # the IP address, and under TLS the user


class OpenNamespace(NamedTuple):
    caller: CallerKey
    paths: dict[int, str]  # by handle


class Broker:
    """A caller exists from its first connection until its last one is done."""

    def __init__(self, client: Client, files_dir: str, clock: Clock, memory: Memory) -> None:
        self.memory = memory
        self.inherited: dict[CallerKey, dict[int, str]] = {}  # namespace handles, while a predecessor lives
        self.tasks = Tasks()
        self._client, self._files_dir, self._clock = client, files_dir, clock
        self.credentials = client.cluster.catalog.credentials
        self.grants = client.follow_grants()
        self.logins = Logins(self.grants, clock)
        self._principals: dict[str | None, Principal] = {}  # by user
        self._batches: dict[str | None, Batches] = {}  # likewise
        self._callers: dict[CallerKey, Caller] = {}
        self._releases: set[asyncio.Task[None]] = set()
        self._no_callers = asyncio.Event()
        self._no_callers.set()
        self.tasks.spawn(self._sweep())

    def join(self, address: str, user: str | None, transport: asyncio.Transport) -> Caller:
        if user not in self._principals:
            self._forget_outdated_users()
            self._principals[user] = Principal.of(user, self._client, self._files_dir, self.tasks)
        if (key := (address, user)) not in self._callers:
            self._callers[key] = Caller(
                address, self._principals[user], self.grants, self._clock, self.tasks, self.memory
            )
            self._callers[key].inherit(self.inherited.get(key, {}))
            self._no_callers.clear()
        caller = self._callers[key]
        caller.transports.add(transport)
        return caller

    def batches_of(self, caller: Caller) -> Batches:
        if caller.user not in self._batches:
            tables = cached_tables(caller, Right.READ), cached_tables(caller, Right.WRITE)
            self._batches[caller.user] = Batches(SHORTCUTS, *tables)
        return self._batches[caller.user]

    def leave(self, caller: Caller, transport: asyncio.Transport) -> None:
        """The connection is closed, and has no call under way."""
        caller.transports.remove(transport)
        if caller.transports:
            return
        del self._callers[caller.address, caller.user]
        release = self.tasks.start(caller.release())
        self._releases.add(release)
        release.add_done_callback(self._releases.discard)
        if not self._callers:
            self._no_callers.set()

    def open_namespaces(self) -> list[OpenNamespace]:
        by_caller = self.inherited | {key: caller.namespaces for key, caller in self._callers.items()}
        return [OpenNamespace(*each) for each in by_caller.items()]

    async def until_no_callers(self) -> None:
        await self._no_callers.wait()

    async def close(self) -> None:
        for transport in [transport for caller in self._callers.values() for transport in caller.transports]:
            transport.abort()
        try:
            async with asyncio.timeout(STOP_SECONDS):
                await self._no_callers.wait()
                shared = [principal.shared_mutators.release() for principal in self._principals.values()]
                await asyncio.gather(*self._releases, *shared)
        except TimeoutError:
            logger.error("stopping with calls under way; the cells in open mutators may not have been stored")
        await self.tasks.close()
        for principal in self._principals.values():
            if principal.user is not None:
                await principal.client.close()

    def _forget_outdated_users(self) -> None:
        """Otherwise each new password would leave a client behind."""
        for user in filter(self.grants.is_outdated, self._principals.keys() - {user for _, user in self._callers}):
            self._batches.pop(user, None)
            self.tasks.spawn(self._principals.pop(user).close())

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            for caller in self._callers.values():
                caller.sweep()
