"""Gets every range served: fences the dead, finds owners, and tells the owners what the catalog says.

Each step is worked out from the catalog alone, so a new master carries on wherever the last one stopped.
"""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Replace, in_transactions
from hypercell.catalog.records import LogRecord
from hypercell.catalog.view import RangeState
from hypercell.errors import HypercellError, Unavailable, error_for
from idl.rangeserver import Reconcile
from master.context import RETRY_SECONDS, Context
from master.placement import Scale

RECONCILE_SECONDS = 60  # then the call is made again; the server goes on with the first
PROBLEM_RETRY_SECONDS = 2

logger = logging.getLogger(__name__)


class Assignment:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._view = context.view
        self._asked: set[tuple[str, str]] = set()  # (server, range) with a call under way
        self._fencing: set[str] = set()

    async def step(self) -> None:
        view = self._view
        for log, (record, version) in view.logs.children.items():
            if record.ends is None and log not in view.servers.live and log not in self._fencing:
                self._fencing.add(log)
                self._context.tasks.spawn(self._fence(log, record, version))
        ranges = list(view.live_ranges())
        waiting = [range for range in ranges if not view.is_served(range)]
        problems = self._context.problems
        self._context.problems = {range.id: problems[range.id] for range in waiting if range.id in problems}
        self._tell_owners([range for range in waiting if range.record.owner in view.servers.live])
        orphans = [range for range in waiting if range.record.owner not in view.servers.live and self._is_free(range)]
        if orphans and view.servers.live:
            await self._assign(orphans, ranges)

    async def _fence(self, log: str, record: LogRecord, version: int) -> None:
        context = self._context
        try:
            lengths = await context.storage.fence_log(log)
            context.reach("failover.fenced")
            ends = {segment: end for segment, end in lengths.items() if segment >= record.first_segment and end}
            await context.incarnation.commit([Replace(records.log_node(log), replace(record, ends=ends), version)])
            logger.info("fenced the log of %s", log)
            context.reach("failover.recorded")
        except HypercellError as error:
            if not isinstance(error, Unavailable):
                logger.error("cannot fence the log of %s: %s", log, error)
                context.problems |= {range.id: error for range in self._view.live_ranges() if range.record.log == log}
                context.changed.set()
            await asyncio.sleep(RETRY_SECONDS if isinstance(error, Unavailable) else PROBLEM_RETRY_SECONDS)
        finally:
            self._fencing.discard(log)
            self._view.logs.doubt(log)

    def _is_free(self, range: RangeState) -> bool:
        """Whether nothing more can be added to the log that it needs."""
        log = self._view.logs.children.get(range.record.log)
        return not range.record.log or (log is not None and log.record.ends is not None)

    async def _assign(self, orphans: list[RangeState], ranges: list[RangeState]) -> None:
        context, by_id = self._context, {range.id: range for range in orphans}
        scale = Scale([context.candidate(range) for range in ranges], self._view.open_servers())
        changes = []
        for candidate, owner in scale.place([context.candidate(range) for range in orphans]):
            table, id, record, version = by_id[candidate.id]
            changes.append(Replace(records.range_node(table, id), replace(record, owner=owner), version))
        try:
            for batch in in_transactions(changes):
                await context.incarnation.commit(batch)
                context.reach("failover.assigned")
        finally:
            for range in orphans:
                self._view.ranges[range.table].doubt(range.id)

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
                if table in self._view.ranges:
                    self._view.ranges[table].doubt(id)
            await asyncio.sleep(pause)
            self._asked -= {(owner, id) for id in tables_by_range}
            context.changed.set()


async def reconcile(context: Context, owner: str, tables_by_range: dict[str, str]) -> dict[str, HypercellError]:
    """Have a server bring ranges into line with the catalog, and return where that failed."""
    server = context.view.servers.live.get(owner)
    failures = await server.channel.call(Reconcile(tables_by_range), RECONCILE_SECONDS) if server else {}
    return {id: error_for(code, cause) for id, (code, cause) in failures.items()}
