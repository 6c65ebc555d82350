"""One incarnation of a range server: the calls of hypercell_idl/rangeserver.py."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable

from hypercell.catalog.clean_shutdowns import record_clean_shutdown
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.membership import Environment
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell_idl import rangeserver as calls
from hypercell_idl.metrics import GetMetrics, ServerMetrics
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.lifecycle.flush import flush
from hypercell_rangeserver.lifecycle.handover import move
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.maintenance import Maintenance
from hypercell_rangeserver.lifecycle.merge import idle_sizes
from hypercell_rangeserver.lifecycle.range_registry import Failures, RangeRegistry
from hypercell_rangeserver.lifecycle.restamping import is_from_the_future
from hypercell_rangeserver.lifecycle.snapshot_pins import pin
from hypercell_rangeserver.replicas.registry import ReplicaRegistry
from hypercell_rangeserver.serving.held_rows import HeldRows
from hypercell_rangeserver.serving.metrics_report import metrics_of
from hypercell_rangeserver.serving.read_only import ReadOnly
from hypercell_rangeserver.serving.reads import Reads
from hypercell_rangeserver.serving.subscriptions import Subscriptions
from hypercell_rangeserver.serving.verification import Verifier
from hypercell_rangeserver.serving.views.upkeep import Views
from hypercell_rangeserver.serving.views.view_ranges import ViewRanges
from hypercell_rangeserver.serving.write_admission import WriteAdmission

SHUTDOWN_SECONDS = 10  # for flushing at a clean stop; what is left is recovered from the log

logger = logging.getLogger(__name__)


class RangeServer:
    def __init__(self, env: Environment, incarnation: Incarnation) -> None:
        self.host = Host(env, incarnation)
        self.registry = RangeRegistry(self.host)
        self.replicas = ReplicaRegistry(self.host, env.clock.monotonic)
        self.subscriptions = Subscriptions()
        self.verifier = Verifier(self.host, self.registry)
        self._maintenance = Maintenance(self.host, self.registry)
        self._read_only = ReadOnly(incarnation.catalog, self.host.tasks)
        self.reads = Reads(self.host, self.registry)
        self.held_rows = HeldRows(self.host)
        self._view_ranges = ViewRanges(self.host, lambda call: self.writes.update_view(call))
        self._views = Views(self.host, self.registry, self._maintenance, self._read_only, self._view_ranges)
        self.writes: WriteAdmission = WriteAdmission(
            self.host, self.registry, self._maintenance, self._read_only, self._views
        )
        self._dismissed = env.dismissed
        self._machine = env.clock.machine
        self._is_leaving = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        host = self.host
        host.tasks.spawn(host.publisher.run())
        host.tasks.spawn(host.publisher.watch_for_rivals())
        host.tasks.spawn(host.storage_health.watch(host.incarnation.id, host.incarnation.catalog.session_timeout))
        host.tasks.spawn(host.log.run())
        host.tasks.spawn(host.log.retry_while_failing())
        host.tasks.spawn(self._views.run())
        host.tasks.spawn(self._maintenance.run())
        host.tasks.spawn(self._maintenance.retry_what_failed())
        # Each step runs even if the one before fails or is cancelled.
        async with contextlib.AsyncExitStack() as at_exit:
            at_exit.callback(self.registry.close)
            at_exit.callback(self.replicas.close)
            at_exit.push_async_callback(self._view_ranges.close)
            at_exit.push_async_callback(host.tasks.close)
            at_exit.push_async_callback(host.incarnation.close)
            at_exit.push_async_callback(self._give_ranges_back)
            await self._read_only.reload()
            host.tasks.spawn(self._read_only.follow())
            yield

    def reconcile(self, call: calls.Reconcile) -> object:
        if (known := self.host.engine.time.reading) is None or known.era != call.time.era:
            self._follow(call.time)
        self._require_staying()
        return self.host.tasks.start(_as_reply(self.registry.reconcile(call.ranges)))

    def heartbeat(self, call: calls.Heartbeat) -> calls.Vitals:
        time, storage = self.host.engine.time, self.host.storage_health
        if call.time:
            self._follow(call.time)
        self._require_staying()
        if call.wants_write:
            storage.probe_with_write()
        clocks = time.wall_ns(), time.reading, self.host.clock.now() if time.reading else 0
        troubles = self._troubles(), self._maintenance.lacks_room()
        return calls.Vitals(self._machine(), *clocks, storage.fault, storage.seconds_since_write, *troubles)

    def step_down(self, call: calls.StepDown) -> None:
        if fault := self.host.storage_health.fault:
            self.host.incarnation.end(f"it cannot reach the storage: {fault.cause}")

    def fence(self, call: calls.Fence) -> object:
        return self.host.tasks.start(self.host.engine.storage.fence_log(call.log))

    def pin(self, call: calls.Pin) -> object:
        return self.host.tasks.start(_as_reply(pin(self.host, self.registry, call)))

    def move(self, call: calls.Move) -> object:
        return self.host.tasks.start(move(self.registry[call.range], call.target))

    def list_idle(self, call: calls.ListIdle) -> dict[str, int]:
        return idle_sizes(self.registry.all(), call.seconds)

    def merge(self, call: calls.Merge) -> object:
        left, right = self.registry[call.left], self.registry[call.right]
        return self.host.tasks.start(self.registry.merge(left, right, call.idle_seconds))

    def take_load(self, call: calls.TakeLoad) -> dict[str, float]:
        loads = {}
        for range in self.registry.all():
            if range.tree.load:
                range.work += range.tree.load
                loads[range.id], range.tree.load = range.tree.load, 0
        return loads

    def get_metrics(self, call: GetMetrics) -> ServerMetrics:
        return metrics_of(self.host, self.registry.all(), self.replicas, self._troubles(), call.heat_for)

    def stop(self, call: calls.Stop) -> None:
        self._dismissed.set()

    def _troubles(self) -> list[str]:
        return self._maintenance.troubles() + self._views.troubles()

    def _require_staying(self) -> None:
        if self._is_leaving:
            raise Unavailable(Code.NOT_SERVING, "the range server is rejoining, to follow the new time")

    def _follow(self, time: calls.ClusterTime) -> None:
        """Adopt the master's time. Revisions never decrease within an incarnation, so a step back starts a new one."""
        host, credits = self.host, self.host.engine.time.credits
        host.engine.time.follow(time)
        if host.engine.time.credits != credits:
            for tree in (*(range.tree for range in self.registry.all()), *self.replicas.trees()):
                tree.follow(tree.record)
        if is_from_the_future(host, host.clock.now()) and not self._is_leaving:
            self._is_leaving = True
            leaving = host.tasks.start(self._give_ranges_back())
            leaving.add_done_callback(lambda _: host.incarnation.end("the cluster's time was set back"))

    async def compact(self, call: calls.Compact) -> None:
        range = self.registry[call.range]
        await flush(range)
        if call.kind is Compaction.MAJOR:
            await range.compactor.compact_fully()
        while call.kind is Compaction.MERGING and range.compactor.is_due(min_files=2):
            await range.compactor.compact(min_files=2)
        await self.host.publisher.publish()  # cells that were never logged are durable only now

    async def _give_ranges_back(self) -> None:
        try:
            async with asyncio.timeout(SHUTDOWN_SECONDS):
                for range in self.registry.all():
                    if not self.host.incarnation.holds_lease():
                        return
                    with contextlib.suppress(Unavailable):
                        await move(range, "")
                if self.host.incarnation.holds_lease() and self.host.log_registration.is_made:
                    if not self.registry.all():
                        await self.host.log.sync()
                        await record_clean_shutdown(self.host.incarnation)
                    await self.host.publisher.publish()
        except (HypercellError, TimeoutError) as error:
            logger.warning("stopping with writes that only the log holds: %r", error)


async def _as_reply(work: Awaitable[Failures]) -> dict[str, tuple[int, str]]:
    return {id: (failure.code.value, failure.cause) for id, failure in (await work).items()}
