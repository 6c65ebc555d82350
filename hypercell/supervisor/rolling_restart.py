"""The supervisor's rolling restart: one process at a time, and the next only once every range is served again."""

from __future__ import annotations

import asyncio
import logging
import sys
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Protocol

from hypercell.cluster_dir.state import Process
from hypercell.model.errors import Code, HypercellError, ignoring
from hypercell.service.roles import GATEWAY_ROLES
from hypercell.supervisor.child import Child
from hypercell.supervisor.plan import Plan
from hypercell.supervisor.restart import report

if TYPE_CHECKING:
    from hypercell.client.client import Client

STEP_SECONDS = 600  # the timeout for one process; then the restart stops, and the rest stay as they are
POLL_SECONDS = 0.05

logger = logging.getLogger(__name__)


class ChildMonitor(Protocol):
    children: dict[str, Child]  # the latest run of each process

    async def adopt(self, child: Child) -> None:
        """Spawn the process, and monitor it."""


class RollingRestart:
    def __init__(self, plan: Plan, monitor: ChildMonitor, client: Client) -> None:
        self._plan = plan
        self._monitor = monitor
        self._client = client

    async def run(self) -> str:
        """Return a summary. The active master is restarted after its standbys, so that there is only one failover."""
        await self._within("waiting for the cluster to be whole", self._until_whole())
        active = (await self._client.status()).master
        processes = self._plan.services
        roles = [process.role for process in processes]
        count = 0
        for process in sorted(processes, key=lambda each: (roles.index(each.role), each.name == active)):
            if self._monitor.children[process.name].ended.is_set():
                self._note(f"{process.name} is down, and is left so")
                continue
            began = time.monotonic()
            await self._within(f"restarting {process.name}", self._replace(process))
            self._note(f"restarted {process.name} in {time.monotonic() - began:.1f} s")
            count += 1
        await self._within("spreading the ranges", self._client.balance())
        return f"restarted {count} processes"

    async def _replace(self, process: Process) -> None:
        old = self._monitor.children[process.name]
        if process.role in GATEWAY_ROLES and sys.platform == "linux":
            return await self._hand_over(process, old)
        if process.role == "rangeserver":
            await self._drain(process.name)
        await old.stop()
        new = Child(self._plan, process)
        await self._monitor.adopt(new)
        await new.require_start()
        return await self._until_served()

    async def _hand_over(self, process: Process, old: Child) -> None:
        """Start a new broker beside the old one. If it fails to start, the old one stays in place."""
        new = Child(self._plan, process, take_over=True)
        old.set_aside()
        new.is_replaced = True
        try:
            await self._monitor.adopt(new)
            await new.require_start()
        except BaseException:
            if self._monitor.children[process.name] is new:
                await new.stop()
            old.put_back()
            self._monitor.children[process.name] = old
            raise
        new.is_replaced = False

    async def _drain(self, name: str) -> None:
        with ignoring(Code.INVALID_OPERATION):  # there is no other server, so its ranges wait for it
            await self._client.drain(name)

    async def _until_whole(self) -> None:
        status = await self._client.status()
        servers = [self._monitor.children[each.name] for each in self._plan.services if each.role == "rangeserver"]
        if status.ranges and all(server.ended.is_set() for server in servers):
            raise HypercellError(Code.INVALID_OPERATION, "no range server is running; run `down` and `up`")
        if status.waiting:
            self._note(f"waiting for ranges to be served: {status.waiting} of {status.ranges} are not")
        await self._until_served()

    async def _until_served(self) -> None:
        while (status := await self._client.status()).waiting or not status.is_in_charge:
            await asyncio.sleep(POLL_SECONDS)

    async def _within(self, doing: str, step: Awaitable[None]) -> None:
        try:
            await asyncio.wait_for(step, STEP_SECONDS)
        except TimeoutError:
            raise HypercellError(Code.REQUEST_TIMEOUT, f"gave up {doing} after {STEP_SECONDS} s") from None

    def _note(self, text: str) -> None:
        logger.info("%s", text)
        report(self._plan.directory, "note", text)
