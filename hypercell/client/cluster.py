"""A client's connections: to the catalog, and to the masters and range servers that it lists."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from hypercell.catalog import records
from hypercell.catalog.connection import Connection
from hypercell.catalog.members import Members
from hypercell.client.user_catalog import UserCatalog
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.settings import Settings
from hypercell.runtime.tasks import SharedRun, Tasks, dismiss
from hypercell_idl.call import Call
from hypercell_idl.master import GetStatus

T = TypeVar("T")

DIAGNOSIS_SECONDS = 1  # extra time, after a call times out, to ask the master for the cause


class Cluster:
    def __init__(self, catalog: Connection, settings: Settings) -> None:
        self.catalog = catalog
        self.timeout = settings.request_timeout
        self.tasks = Tasks()
        self.silent_servers: set[str] = set()  # the incarnations that leave a probe unanswered (replica_reads.py)
        self._closed = False
        self._has_seen_cluster = False
        self.servers = Members(catalog, records.SERVERS, self._members_changed)
        self.masters = Members(catalog, records.MASTERS, self._members_changed)
        self.reload_members = SharedRun(self._reload_members, self.tasks)
        if catalog.credentials and catalog.credentials.user is not None:
            self.catalog = UserCatalog(catalog, (self.servers, self.masters), self.reload_members)

    async def close(self) -> None:
        self._closed = True
        await self.catalog.close()
        await self.leave()

    async def leave(self) -> None:
        """Close all but the connection to the catalog, for a service that has lent its own."""
        self._closed = True
        await self.tasks.close()
        self._forget_members()  # else a queued write would reconnect

    def follow(self, find_hosts: Callable[[], str | None]) -> None:
        """Reconnect if the cluster is restarted on other ports."""
        self.catalog.follow(find_hosts, self._forget_members)

    async def sync_catalog(self) -> None:
        """Call before a name lookup, so that a lost or half-recovered catalog is not taken to have no tables."""
        catalog = self.catalog
        await catalog.sync()
        if isinstance(catalog, UserCatalog) or await catalog.read(records.CLUSTER):  # a server reads on a user's behalf
            self._has_seen_cluster = True
        elif self._has_seen_cluster or await catalog.read(records.RECOVERY):
            raise Unavailable(Code.BUSY, "the catalog is lost, or is being recovered")

    async def retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        backoff = Backoff(self.timeout)
        while True:
            try:
                return await attempt()
            except Unavailable as error:
                await self.pause(backoff, error)

    async def pause(self, backoff: Backoff, error: HypercellError) -> None:
        """Wait before the next attempt. Raise if the client is closed or the time is up."""
        if self._closed:
            raise HypercellError(Code.CANCELLED, "the client was closed") from error
        if not backoff.remaining and (faults := await self._storage_faults()):
            error = HypercellError(Code.STORAGE_FAILED, "; ".join(faults))
        await backoff.pause(error)

    async def call_master(self, call: Call[T]) -> T:
        async def attempt() -> T:
            await self.reload_members()
            for master in self.masters.live.values():
                return await master.channel.call(call, self.timeout)
            raise Unavailable(Code.COMM_NOT_CONNECTED, "no master is running")

        return await self.retry(attempt)

    async def _storage_faults(self) -> list[str]:
        """Ask the master for storage faults. To a client, a server that is blocked on storage just looks dead."""
        with contextlib.suppress(HypercellError, TimeoutError):
            async with asyncio.timeout(DIAGNOSIS_SECONDS):
                await self.reload_members()
                for master in self.masters.live.values():
                    return (await master.channel.call(GetStatus(), DIAGNOSIS_SECONDS)).storage_faults
        return []

    async def _reload_members(self) -> None:
        await self.servers.reload()
        await self.masters.reload()

    def _forget_members(self) -> None:
        """A new cluster would use the same names for processes at other addresses."""
        for members in (self.servers, self.masters):
            members.close()
            members.live = {}

    def _members_changed(self) -> None:
        """Reload at once, so that calls to a hung process fail as soon as its session expires."""
        self.tasks.start(self.retry(self.reload_members)).add_done_callback(dismiss)
