"""One incarnation of a master: it stands by until it is the oldest, and then runs the cluster."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import AsyncIterator

from hypercell.catalog import records
from hypercell.catalog.connection import Conflict, Create
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.members import Members
from hypercell.catalog.membership import Environment
from hypercell.errors import Code, HypercellError, Unavailable
from idl import master as calls
from master import balancer
from master.assignment import Assignment
from master.balancer import Balancer
from master.context import Context, repeat
from master.removal import Removal
from master.schemas import Schemas

IDLE_SECONDS = 30  # watches tell of every change, so this is only a second line
REMOVAL_SECONDS = 1

logger = logging.getLogger(__name__)


class Master:
    def __init__(self, env: Environment, incarnation: Incarnation) -> None:
        self.context = context = Context(env, incarnation)
        self.schemas = Schemas(context, env.clock)
        self.active = False
        self._assignment = Assignment(context)
        self._balancer = Balancer(context)
        self._removal = Removal(context)
        self._masters = Members(context.catalog, records.MASTERS, context.changed.set)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        context = self.context
        context.tasks.spawn(repeat("looking after the ranges", self._look, context.changed, IDLE_SECONDS))
        try:
            yield
        finally:
            await context.incarnation.close()
            await context.tasks.close()
            context.view.servers.close()

    def require_active(self) -> None:
        if not self.active:
            raise Unavailable(Code.NOT_SERVING, "this master is standing by")

    async def status(self, call: calls.GetStatus) -> calls.ClusterStatus:
        context, view = self.context, self.context.view
        await context.until(lambda: True)
        ranges = list(view.live_ranges())
        masters = [member.name for member in self._masters.live.values()]
        return calls.ClusterStatus(
            master=masters[0],
            masters=masters,
            servers=[member.name for member in view.servers.live.values()],
            ranges=len(ranges),
            waiting=sum(not view.is_served(range) and range.id not in context.problems for range in ranges),
            problems=sorted({str(problem) for problem in context.problems.values()}),
        )

    async def drain(self, call: calls.Drain) -> None:
        context, view = self.context, self.context.view
        await context.until(lambda: True)
        server = next((id for id, member in view.servers.live.items() if member.name == call.server), None)
        if server is None:
            names = ", ".join(member.name for member in view.servers.live.values())
            raise HypercellError(
                Code.RANGESERVER_NOT_FOUND, f"no range server is named '{call.server}'; there are {names}"
            )

        def is_empty() -> bool:
            if not view.servers.live.keys() - view.draining.children.keys() - {server}:
                raise HypercellError(
                    Code.INVALID_OPERATION, f"no other range server can take the ranges of {call.server}"
                )
            return all(range.record.owner != server and range.record.log != server for range in view.live_ranges())

        is_empty()
        with contextlib.suppress(Conflict):
            await context.incarnation.commit([Create(f"{records.DRAINING}/{server}")])
        view.draining.doubt()
        await context.until(lambda: True)
        self._balancer.wanted.set()
        await context.until(is_empty)

    async def _look(self) -> None:
        context = self.context
        context.looks_begun += 1
        await self._masters.reload()
        if next(iter(self._masters.live), None) != context.incarnation.id:
            return
        await context.view.refresh()
        if not self.active:
            self._take_office()
        context.looks_ended = context.looks_begun
        context.looked.set()
        context.looked.clear()
        self._removal.finish_drops()
        await self._assignment.step()

    def _take_office(self) -> None:
        logger.info("%s is the active master", self.context.incarnation.id)
        self.active, spawn = True, self.context.tasks.spawn
        spawn(repeat("balancing", self._balancer.step, self._balancer.wanted, balancer.ROUND_SECONDS))
        spawn(repeat("removing unused files", self._removal.step, self._removal.wanted, REMOVAL_SECONDS))
