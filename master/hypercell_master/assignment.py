"""Assigns ranges: fences the logs of dead servers, chooses owners, and has the owners open their ranges.

Each step is derived from the catalog alone, so a new master resumes wherever the last one stopped.
"""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Delete, Replace, in_transactions
from hypercell.catalog.records import LogRecord, PulseRecord, SyncedRecord
from hypercell.catalog.view import RangeState
from hypercell.model.errors import HypercellError, Unavailable, error_for
from hypercell.runtime.tasks import dismiss
from hypercell_idl.rangeserver import Fence, Reconcile
from hypercell_master.context import RETRY_SECONDS, Context
from hypercell_master.placement import Candidate, Placement

RECONCILE_SECONDS = 60  # then the call is retried; the server continues with the first
PROBLEM_RETRY_SECONDS = 2

logger = logging.getLogger(__name__)


class Assignment:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._view = context.view
        self._asked: set[tuple[str, str]] = set()  # (server, range) with a call under way
        self._fencing: set[str] = set()

    async def step(self) -> None:
        context, view = self._context, self._view
        for log, (record, version) in view.logs.children.items():
            if log not in view.servers.live and log not in self._fencing and not record.is_complete:
                self._fencing.add(log)
                context.tasks.spawn(self._fence(log, record, version))
        waiting = list(context.inventory.unserved())
        context.problems = {range.id: context.problems[range.id] for range in waiting if range.id in context.problems}
        if context.time is None:
            return
        self._tell_owners([range for range in waiting if range.record.owner in view.servers.live])
        orphans = [range for range in waiting if range.record.owner not in view.servers.live and self._is_free(range)]
        if orphans and view.servers.live:
            await self._assign(orphans)

    async def _fence(self, log: str, record: LogRecord, version: int) -> None:
        """Fence a log and record its lengths. One shorter than its synced end is retried, in case it is restored."""
        context, pause = self._context, 0.0
        try:
            lengths = await self._fence_in_storage(log)
            context.reach("failover.fenced")
            ends = {segment: end for segment, end in lengths.items() if segment >= record.first_segment and end}
            hint = await context.catalog.get(records.synced_node(log), SyncedRecord)
            pulse = await context.catalog.get(records.PULSE, PulseRecord)
            synced = max(hint.record.end, pulse.record.synced.get(log, (0, 0)) if pulse else (0, 0)) if hint else None
            fenced = replace(record, ends=ends, synced=synced or record.synced)
            if fenced != record:
                spent = [Delete(records.synced_node(log))] if hint else []
                await context.incarnation.commit([Replace(records.log_node(log), fenced, version), *spent])
                logger.info("fenced the log of %s", log)
                context.reach("failover.recorded")
            elif not fenced.is_complete:
                pause = PROBLEM_RETRY_SECONDS
        except HypercellError as error:
            if not isinstance(error, Unavailable):
                logger.error("cannot fence the log of %s: %s", log, error)
                context.problems |= {range.id: error for range in self._view.live_ranges() if range.record.log == log}
                context.changed.set()
            pause = RETRY_SECONDS if isinstance(error, Unavailable) else PROBLEM_RETRY_SECONDS
        await asyncio.sleep(pause)
        self._fencing.discard(log)
        self._view.logs.invalidate(log)

    async def _fence_in_storage(self, log: str) -> dict[int, int]:
        """If this master's own DFS broker fails, a range server whose broker works does it."""
        context = self._context
        own = context.tasks.start(context.storage.fence_log(log))
        own.add_done_callback(dismiss)
        while not own.done():
            fault, able = context.storage_health.fault, self._view.servers.live.keys() - context.without_storage
            if fault and not fault.is_full and able:
                own.cancel()
                return await self._view.servers.live[min(able)].channel.call(Fence(log), RECONCILE_SECONDS)
            await asyncio.wait([own], timeout=RETRY_SECONDS)
        return own.result()

    def _is_free(self, range: RangeState) -> bool:
        """Whether the range needs no log, or its log is fenced."""
        log = self._view.logs.children.get(range.record.log)
        return not range.record.log or (log is not None and log.record.ends is not None)

    async def _assign(self, orphans: list[RangeState]) -> None:
        context, by_id = self._context, {range.id: range for range in orphans}
        placement = Placement(self._neighbours({range.table for range in orphans}), context.open_servers())
        changes = []
        for candidate, owner in placement.place([context.candidate(range) for range in orphans]):
            table, id, record, version = by_id[candidate.id]
            changes.append(Replace(records.range_node(table, id), replace(record, owner=owner), version))
        try:
            for batch in in_transactions(changes):
                await context.incarnation.commit(batch)
                context.reach("failover.assigned")
        finally:
            for range in orphans:
                self._view.invalidate_range(range.table, range.id)

    def _neighbours(self, tables: set[str]) -> list[Candidate]:
        """Return the ranges of these tables and, for each owner, one candidate that sums up all its other ranges."""
        context, inventory = self._context, self._context.inventory
        own = [context.candidate(range) for table in tables for range in inventory.ranges_of(table)]
        counts, sizes = inventory.range_counts.copy(), inventory.range_bytes.copy()
        loads = defaultdict(float, context.server_loads)
        for range in own:
            counts[range.owner] -= 1
            sizes[range.owner] -= range.size
            loads[range.owner] -= range.load
        return own + [Candidate(id, "", id, sizes[id], max(loads[id], 0), False, n) for id, n in counts.items() if n]

    def _tell_owners(self, ranges: list[RangeState]) -> None:
        by_owner = defaultdict[str, dict[str, str]](dict)
        for range in ranges:
            if (range.record.owner, range.id) not in self._asked:
                self._asked.add((range.record.owner, range.id))
                by_owner[range.record.owner][range.id] = range.table
        for owner, tables_by_range in by_owner.items():
            self._context.tasks.spawn(self._tell(owner, tables_by_range))

    async def _tell(self, owner: str, tables_by_range: dict[str, str]) -> None:
        context, pause = self._context, 0.0
        try:
            for id, failure in (await reconcile(context, owner, tables_by_range)).items():
                if isinstance(failure, Unavailable):
                    pause = max(pause, RETRY_SECONDS)
                else:
                    context.problems[id], pause = failure, PROBLEM_RETRY_SECONDS
        except HypercellError:
            pause = RETRY_SECONDS
        finally:
            for id, table in tables_by_range.items():
                self._view.invalidate_range(table, id)
            await asyncio.sleep(pause)
            self._asked -= {(owner, id) for id in tables_by_range}
            context.changed.set()


async def reconcile(context: Context, owner: str, tables_by_range: dict[str, str]) -> dict[str, HypercellError]:
    """Have a server open, alter or close ranges as the catalog says. Return the failures, by range."""
    if (server := context.view.servers.live.get(owner)) is None:
        return {}
    failures = await server.channel.call(Reconcile(tables_by_range, context.require_time()), RECONCILE_SECONDS)
    return {id: error_for(code, cause) for id, (code, cause) in failures.items()}
