"""One incarnation of a range server: the calls of idl/rangeserver.py."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from time import perf_counter_ns
from typing import Any

from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.membership import Environment
from hypercell.catalog.partings import record_parting
from hypercell.errors import Code, HypercellError, Unavailable
from hypercell.kernels.retention import Retention
from hypercell.kernels.scan import Scan
from hypercell.limits import MIB
from hypercell.positions import after_row, whole_row
from hypercell.tasks import outcome_of
from idl import rangeserver as calls
from idl.figures import GetFigures, ServerFigures
from idl.rangeserver import Compaction
from rangeserver.admission import admitted_page
from rangeserver.atomic import Held, change_row
from rangeserver.compaction import compact, compact_fully, wants_compaction
from rangeserver.figures import figures_of
from rangeserver.flush import flush
from rangeserver.handover import move
from rangeserver.holdings import Failures, Holdings
from rangeserver.host import Host
from rangeserver.inspection import Inspection
from rangeserver.lookup import read_page
from rangeserver.metering import page_read, row_read
from rangeserver.middle import middle_row
from rangeserver.pinning import pin
from rangeserver.range import Range
from rangeserver.reading import Snapshot
from rangeserver.readonly import ReadOnly
from rangeserver.restamping import is_from_the_future
from rangeserver.reverse import ReverseScan
from rangeserver.upkeep import Upkeep
from rangeserver.writing import begin_write, earlier_outcome

MAX_STALLED_BYTES = 32 * MIB  # of writes that wait here for a flush; further ones wait at their clients
PARTING_SECONDS = 10  # for flushing at a clean stop; what is left is recovered from the log

logger = logging.getLogger(__name__)


class RangeServer:
    def __init__(self, env: Environment, incarnation: Incarnation) -> None:
        self.host = Host(env, incarnation)
        self.holdings = Holdings(self.host)
        self.inspection = Inspection(self.host, self.holdings)
        self._upkeep = Upkeep(self.host, self.holdings)
        self._read_only = ReadOnly(incarnation.catalog, self.host.tasks)
        self._dismissed = env.dismissed
        self._machine = env.clock.machine
        self._stalled_bytes = 0
        self._is_leaving = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        host = self.host
        host.tasks.spawn(host.publisher.run())
        host.tasks.spawn(host.publisher.watch_for_rivals())
        host.tasks.spawn(host.storage_health.watch(host.incarnation.id, host.incarnation.catalog.session_timeout))
        host.tasks.spawn(host.log.run())
        host.tasks.spawn(host.log.retry_while_failing())
        host.tasks.spawn(self._upkeep.run())
        host.tasks.spawn(self._upkeep.retry_what_failed())
        async with contextlib.AsyncExitStack() as at_exit:  # each step is taken even if the one before is cut short
            at_exit.callback(self.holdings.close)
            at_exit.push_async_callback(host.tasks.close)
            at_exit.push_async_callback(host.incarnation.close)
            at_exit.push_async_callback(self._give_ranges_back)
            await self._read_only.reload()
            host.tasks.spawn(self._read_only.follow())
            yield

    def write(self, call: calls.Write) -> object:
        range = self.holdings[call.range]
        if (outcome := earlier_outcome(range, call)) is not None:
            return outcome
        self._require_writable(range, call.generation)
        if range.writable_after > self.host.publisher.published:
            return self.host.tasks.start(self._once_published(partial(self.write, call)))
        if self.host.is_full or self._upkeep.throttle.delay(len(call.cells)):
            return self.host.tasks.start(self._when_there_is_room(len(call.cells), partial(self.write, call)))
        return begin_write(range, call).done

    def change_row(self, call: calls.RowChange, held: Held | None = None) -> object:
        range, held = self.holdings[call.range], held or {}
        if (outcome := earlier_outcome(range, call)) is not None:
            return outcome
        self._require_writable(range, call.generation)
        start_over = partial(self.change_row, call, held)
        if range.writable_after > self.host.publisher.published:
            return self.host.tasks.start(self._once_published(start_over))
        if self.host.is_full:
            size = len(call.cells) + len(call.expected or b"") if isinstance(call, calls.CheckAndPut) else 0
            return self.host.tasks.start(self._when_there_is_room(size, start_over))
        return change_row(range, call, held, start_over)

    def sync_log(self, call: calls.SyncLog) -> object:
        if call.ticket != self.host.incarnation.id:
            raise HypercellError(Code.WRITE_IN_DOUBT, f"the server {call.ticket} ended before it had synced its log")
        return self.host.log.sync()

    def get_row(self, call: calls.GetRow) -> object:
        range, began = self.holdings[call.range], perf_counter_ns()
        range.require_serving(call.generation)
        if not range.start < call.row <= range.end:
            raise Unavailable(Code.NOT_SERVING, "the row is not in this range")
        cells = Snapshot(range).read(range.layout.latest_versions, [whole_row(call.row)], None, Scan.whole_cells)
        return row_read(range, call.row, began, cells)

    def scan_page(self, call: calls.ScanPage) -> object:
        return admitted_page(self.host, call, self._read_page)

    def _read_page(self, call: calls.ScanPage) -> Any:
        range, began = self.holdings[call.range], perf_counter_ns()
        range.require_serving(call.generation)
        if any(start[0] <= range.start or end > after_row(range.end) for start, end in call.intervals):
            raise Unavailable(Code.NOT_SERVING, "the interval is not in this range")
        if call.filter.reverse and call.intervals:
            return page_read(range, call, began, ReverseScan(Snapshot(range), call).page())
        return page_read(range, call, began, read_page(Snapshot(range), call))

    def middle_row(self, call: calls.MiddleRow) -> object:
        return self.host.tasks.start(middle_row(Snapshot(self.holdings[call.range]), call))

    def compact(self, call: calls.Compact) -> object:
        return self.host.tasks.start(self._compact(call))

    def reconcile(self, call: calls.Reconcile) -> object:
        if (known := self.host.time.reading) is None or known.era != call.time.era:
            self._follow(call.time)
        self._require_staying()
        return self.host.tasks.start(_as_reply(self.holdings.reconcile(call.ranges)))

    def heartbeat(self, call: calls.Heartbeat) -> calls.Vitals:
        time, storage = self.host.time, self.host.storage_health
        if call.time:
            self._follow(call.time)
        self._require_staying()
        if call.wants_write:
            storage.probe_with_write()
        clocks = time.wall_ns(), time.reading, self.host.clock.now() if time.reading else 0
        return calls.Vitals(
            self._machine(), *clocks, storage.fault, storage.seconds_since_write, self._upkeep.troubles()
        )

    def step_down(self, call: calls.StepDown) -> None:
        if fault := self.host.storage_health.fault:
            self.host.incarnation.end(f"it cannot reach the storage: {fault.cause}")

    def fence(self, call: calls.Fence) -> object:
        return self.host.tasks.start(self.host.storage.fence_log(call.log))

    def pin(self, call: calls.Pin) -> object:
        return self.host.tasks.start(_as_reply(pin(self.host, self.holdings, call)))

    def move(self, call: calls.Move) -> object:
        return self.host.tasks.start(move(self.holdings[call.range], call.target))

    def take_load(self, call: calls.TakeLoad) -> dict[str, float]:
        loads = {}
        for range in self.holdings.all():
            if range.load:
                loads[range.id], range.load = range.load, 0
        return loads

    def get_figures(self, call: GetFigures) -> ServerFigures:
        return figures_of(self.host, self.holdings.all(), self._upkeep.troubles(), call.take_heat)

    def reload_read_only(self, call: calls.ReloadReadOnly) -> object:
        return self.host.tasks.start(self._reload_read_only())

    def stop(self, call: calls.Stop) -> None:
        self._dismissed.set()

    def _require_writable(self, range: Range, generation: int) -> None:
        range.require_serving(generation)
        if self._read_only.in_force:
            raise HypercellError(Code.RANGESERVER_SERVER_IN_READONLY_MODE, "SET READONLY = false allows writes again")

    def _require_staying(self) -> None:
        if self._is_leaving:
            raise Unavailable(Code.NOT_SERVING, "the range server is rejoining, to follow the new time")

    def _follow(self, time: calls.ClusterTime) -> None:
        """Revisions never go back within an incarnation. So when an operator sets the time back, a new one begins."""
        host, credits = self.host, self.host.time.credits
        host.time.follow(time)
        if host.time.credits != credits:
            for range in self.holdings.all():
                range.retention = Retention(range.record.rules, host.time.credits)
        if is_from_the_future(host, host.clock.now()) and not self._is_leaving:
            self._is_leaving = True
            leaving = host.tasks.start(self._give_ranges_back())
            leaving.add_done_callback(lambda _: host.incarnation.end("the cluster's time was set back"))

    async def _once_published(self, write: Callable[[], object]) -> object:
        await self.host.publisher.publish()
        return await outcome_of(write())

    async def _reload_read_only(self) -> None:
        await self._read_only.reload()
        if under_way := [range.unsettled[-1].done for range in self.holdings.all() if range.unsettled]:
            await asyncio.wait(under_way)

    async def _when_there_is_room(self, size: int, write: Callable[[], object]) -> object:
        if self._stalled_bytes > MAX_STALLED_BYTES:
            raise Unavailable(Code.BUSY, "the range server is flushing")
        self._stalled_bytes += size
        try:
            await asyncio.sleep(self._upkeep.throttle.delay(size))
            while self.host.is_full:
                if failure := self._upkeep.failure_of_all_flushes():
                    raise HypercellError(failure.code, f"memory is full, and a flush failed: {failure.cause}")
                self.host.needs_upkeep.set()
                await self._upkeep.looked.wait()
        finally:
            self._stalled_bytes -= size
        outcome = write()
        del write  # with the frame, which may be huge
        return await outcome_of(outcome)

    async def _compact(self, call: calls.Compact) -> None:
        range = self.holdings[call.range]
        await flush(range)
        if call.kind is Compaction.MAJOR:
            await compact_fully(range)
        while call.kind is Compaction.MERGING and wants_compaction(range, min_files=2):
            await compact(range, min_files=2)
        await self.host.publisher.publish()  # cells that were never logged are durable only now

    async def _give_ranges_back(self) -> None:
        try:
            async with asyncio.timeout(PARTING_SECONDS):
                for range in self.holdings.all():
                    if not self.host.incarnation.holds_lease():
                        return
                    with contextlib.suppress(Unavailable):
                        await move(range, "")
                if self.host.incarnation.holds_lease() and self.host.log_registration.is_made:
                    if not self.holdings.all():
                        await self.host.log.sync()
                        await record_parting(self.host.incarnation)
                    await self.host.publisher.publish()
        except (HypercellError, TimeoutError) as error:
            logger.warning("stopping with writes that only the log holds: %r", error)


async def _as_reply(work: Awaitable[Failures]) -> dict[str, tuple[int, str]]:
    return {id: (failure.code.value, failure.cause) for id, failure in (await work).items()}
