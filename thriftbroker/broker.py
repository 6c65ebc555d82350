"""What the connections of one broker share, and the lifetime of each caller's handles."""

from __future__ import annotations

import asyncio
import logging

from hypercell.client.client import Client
from hypercell.clock import Clock
from hypercell.hql.files import FileAccess
from hypercell.tasks import Tasks
from thriftbroker.api.mutators import MutatorHandle
from thriftbroker.caller import Caller
from thriftbroker.shared import SharedHandles

SWEEP_SECONDS = 60
STOP_SECONDS = 4  # for calls to end and open mutators to flush; `hypercell down` waits a little longer

logger = logging.getLogger(__name__)


class Broker:
    """A caller is one IP address. It exists from its first connection until its last one is done."""

    def __init__(self, client: Client, files: FileAccess, clock: Clock) -> None:
        self.tasks = Tasks()
        self._client, self._files, self._clock = client, files, clock
        self._shared: SharedHandles[MutatorHandle] = SharedHandles(self.tasks)
        self._callers: dict[str, Caller] = {}
        self._releases: set[asyncio.Task[None]] = set()
        self._deserted = asyncio.Event()
        self._deserted.set()
        self.tasks.spawn(self._sweep())

    def join(self, address: str, transport: asyncio.Transport) -> Caller:
        if address not in self._callers:
            self._callers[address] = Caller(address, self._client, self._files, self._clock, self.tasks, self._shared)
            self._deserted.clear()
        caller = self._callers[address]
        caller.transports.add(transport)
        return caller

    def leave(self, caller: Caller, transport: asyncio.Transport) -> None:
        """The connection is closed, and has no call under way."""
        caller.transports.remove(transport)
        if caller.transports:
            return
        del self._callers[caller.address]
        release = self.tasks.start(caller.release())
        self._releases.add(release)
        release.add_done_callback(self._releases.discard)
        if not self._callers:
            self._deserted.set()

    async def close(self) -> None:
        for transport in [transport for caller in self._callers.values() for transport in caller.transports]:
            transport.abort()
        try:
            async with asyncio.timeout(STOP_SECONDS):
                await self._deserted.wait()
                await asyncio.gather(*self._releases, self._shared.release())
        except TimeoutError:
            logger.error("stopping with calls under way; the cells in open mutators may not have been stored")
        await self.tasks.close()

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            for caller in self._callers.values():
                caller.sweep()
