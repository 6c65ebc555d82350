"""One incarnation of a master: it stands by until it is the oldest, and then runs the cluster."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from hypercell.catalog import records
from hypercell.catalog.clean_shutdowns import record_clean_shutdown
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.members import Members
from hypercell.catalog.membership import Environment
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.storage.health import SLOW_SECONDS
from hypercell_idl import master as calls
from hypercell_master import balancer, heartbeats, pulse
from hypercell_master.access import Access
from hypercell_master.admin import Admin
from hypercell_master.assignment import Assignment
from hypercell_master.auto_snapshots import AutoSnapshots
from hypercell_master.balancer import Balancer
from hypercell_master.batches import Batches
from hypercell_master.context import RETRY_SECONDS, Context, repeat
from hypercell_master.files import Files
from hypercell_master.garbage_collection import GarbageCollector
from hypercell_master.health import Health
from hypercell_master.heartbeats import Heartbeats
from hypercell_master.holds import Holds
from hypercell_master.keyspaces import Keyspaces
from hypercell_master.merger import Merger
from hypercell_master.pulse import Pulse
from hypercell_master.row_holds import RowHolds
from hypercell_master.schemas import Schemas
from hypercell_master.snapshots import Snapshots
from hypercell_master.timekeeper import Timekeeper

IDLE_SECONDS = 30  # watches report every change, so this is only a safety net
COLLECTION_SECONDS = 1
EXPIRY_SECONDS = 2
FAREWELL_SECONDS = 0.5

logger = logging.getLogger(__name__)


class Master:
    def __init__(self, env: Environment, incarnation: Incarnation) -> None:
        self.context = context = Context(env, incarnation)
        self.schemas = Schemas(context)
        self.keyspaces = Keyspaces(context, self.schemas)
        self.snapshots = Snapshots(context, self.schemas, self.keyspaces.place)
        self.holds = Holds(context, self.schemas, self.snapshots)
        self.batches = Batches(context)
        self.row_holds = RowHolds(context, self.schemas, self.holds)
        self.files = Files(context)
        self.active = False
        self._assignment = Assignment(context)
        self._balancer = Balancer(context)
        self.merger = Merger(context, self._balancer)
        self.admin = Admin(context, self._balancer)
        self.access = Access(context, self.schemas, self.admin.tell_all)
        self._collector = GarbageCollector(context)
        self._masters = Members(context.catalog, records.MASTERS, context.changed.set)
        self._heartbeats = Heartbeats(context)
        self._timekeeper = Timekeeper(context, self._heartbeats)
        self.pulse = Pulse(context, self._timekeeper)
        self.health = Health(context, self._masters, self._heartbeats, self._timekeeper, self.pulse)
        self.auto_snapshots = AutoSnapshots(context, self.schemas, self.snapshots, self.health.is_storage_full)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        context = self.context
        context.tasks.spawn(repeat("looking after the ranges", self._refresh_and_assign, context.changed, IDLE_SECONDS))
        context.tasks.spawn(context.publisher.run())
        context.tasks.spawn(context.publisher.watch_for_rivals())
        context.tasks.spawn(context.storage_health.watch(context.incarnation.id, context.catalog.session_timeout))
        # Each step runs even if the one before fails or is cancelled.
        async with contextlib.AsyncExitStack() as at_exit:
            at_exit.callback(context.view.servers.close)
            at_exit.push_async_callback(self.batches.close)
            at_exit.push_async_callback(context.tasks.close)
            at_exit.push_async_callback(context.incarnation.close)
            at_exit.push_async_callback(self._note_clean_stop)
            yield

    async def _note_clean_stop(self) -> None:
        """So that the monitor does not show a planned stop as a failover."""
        if self.context.incarnation.holds_lease():
            with contextlib.suppress(HypercellError, TimeoutError):
                async with asyncio.timeout(FAREWELL_SECONDS):
                    await record_clean_shutdown(self.context.incarnation)
                    await self.context.publisher.publish()

    def require_active(self) -> None:
        if not self.active:
            raise Unavailable(Code.NOT_SERVING, "this master is standing by")

    async def clock(self, call: calls.ReadClocks | calls.AcceptClock) -> calls.ClockReport:
        """Range servers that were ahead leave and rejoin, and their ranges are restamped as they open again."""
        await self._heartbeats.exchange(SLOW_SECONDS)
        before = self._timekeeper.report()
        if isinstance(call, calls.AcceptClock):
            self._timekeeper.accept(call.seen)
            await self.pulse.beat()
            await self.context.until(lambda: True)
            while not self._heartbeats.all_have(self.context.require_time()):
                await self._heartbeats.exchange(SLOW_SECONDS)
                await asyncio.sleep(RETRY_SECONDS)
        return before

    async def _refresh_and_assign(self) -> None:
        context = self.context
        context.refreshes_begun += 1
        await self._masters.reload()
        if next(iter(self._masters.live), None) != context.incarnation.id:
            return
        servers = [*context.view.servers.live]
        await context.view.refresh()
        context.inventory.recount()
        if not self.active:
            self._become_active()
        if servers != [*context.view.servers.live]:
            self._heartbeats.wanted.set()
        context.refreshes_ended = context.refreshes_begun
        context.refreshed.set()
        context.refreshed.clear()
        if context.has_claim:
            context.replicas.step()
            self._collector.finish_drops()
            await self._assignment.step()

    async def _exchange_heartbeats(self) -> None:
        await self._heartbeats.exchange(heartbeats.ROUND_SECONDS)
        self._heartbeats.follow_storage(has_standby=len(self._masters.live) > 1)
        await self._timekeeper.step()
        self.pulse.wanted.set()

    def _become_active(self) -> None:
        logger.info("%s is the active master", self.context.incarnation.id)
        self.active, spawn = True, self.context.tasks.spawn
        spawn(repeat("the pulse", self.pulse.step, self.pulse.wanted, pulse.SHORTEST_SECONDS))
        spawn(
            repeat(
                "keeping up the edit log", self.pulse.maintain, self.pulse.maintenance_wanted, pulse.MAINTENANCE_SECONDS
            )
        )
        spawn(repeat("heartbeats", self._exchange_heartbeats, self._heartbeats.wanted, heartbeats.ROUND_SECONDS))
        spawn(repeat("balancing", self._balancer.step, self._balancer.wanted, balancer.ROUND_SECONDS))
        spawn(repeat("merging ranges", self.merger.step, asyncio.Event(), self.merger.round_seconds))
        spawn(repeat("removing unused files", self._collector.step, self._collector.wanted, COLLECTION_SECONDS))
        spawn(repeat("letting holds lapse", self.holds.step, self.holds.wanted, COLLECTION_SECONDS))
        spawn(repeat("replaying logged batches", self.batches.replay, asyncio.Event(), IDLE_SECONDS))
        spawn(repeat("expiring snapshots", self.auto_snapshots.drop_expired, asyncio.Event(), EXPIRY_SECONDS))
        spawn(repeat("rebuilding views", self.keyspaces.views.rebuild_spoiled, asyncio.Event(), COLLECTION_SECONDS))
        spawn(repeat("dropping keyspaces", self.keyspaces.finish_drops, asyncio.Event(), IDLE_SECONDS))
