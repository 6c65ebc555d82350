"""One incarnation of a master: it stands by until it is the oldest, and then runs the cluster."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import AsyncIterator

from hypercell.catalog import records
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.members import Members
from hypercell.catalog.membership import Environment
from hypercell.errors import Code, Unavailable
from idl import master as calls
from master import balancer
from master.admin import Admin
from master.assignment import Assignment
from master.balancer import Balancer
from master.context import Context, repeat
from master.files import Files
from master.holds import Holds
from master.removal import Removal
from master.schemas import Schemas
from master.snapshots import Snapshots

IDLE_SECONDS = 30  # watches tell of every change, so this is only a second line
REMOVAL_SECONDS = 1

logger = logging.getLogger(__name__)


class Master:
    def __init__(self, env: Environment, incarnation: Incarnation) -> None:
        self.context = context = Context(env, incarnation)
        self.schemas = Schemas(context, env.clock)
        self.snapshots = Snapshots(context, self.schemas, env.clock)
        self.holds = Holds(context, self.schemas, self.snapshots, env.clock)
        self.files = Files(context)
        self.active = False
        self._assignment = Assignment(context)
        self._balancer = Balancer(context)
        self.admin = Admin(context, self._balancer)
        self._removal = Removal(context)
        self._masters = Members(context.catalog, records.MASTERS, context.changed.set)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        context = self.context
        context.tasks.spawn(repeat("looking after the ranges", self._look, context.changed, IDLE_SECONDS))
        async with contextlib.AsyncExitStack() as at_exit:  # each step is taken even if the one before is cut short
            at_exit.callback(context.view.servers.close)
            at_exit.push_async_callback(context.tasks.close)
            at_exit.push_async_callback(context.incarnation.close)
            yield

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
        spawn(repeat("letting holds lapse", self.holds.step, self.holds.wanted, REMOVAL_SECONDS))
