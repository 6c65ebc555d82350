"""The ranges that this incarnation serves, reconciled with the catalog."""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from hypercell.catalog import records
from hypercell.catalog.records import TableRecord
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.ranges import RangeRecord
from hypercell_rangeserver.engine.layout import Layout
from hypercell_rangeserver.lifecycle.handover import alter
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.merge import merge
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.recovery import replay, take_over
from hypercell_rangeserver.lifecycle.split import split

RANGES_AT_ONCE = 8  # being opened or altered

logger = logging.getLogger(__name__)

Failures = dict[str, HypercellError]  # by range
Steps = dict[str, Callable[[], Awaitable[None]]]  # by range; not coroutines, since some may never be run


class RangeRegistry:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._ranges: dict[str, Range] = {}
        self._in_transition: set[str] = set()  # being opened, or coming out of a split or a merge
        self._unopenable: Failures = {}
        self._slots = asyncio.Semaphore(RANGES_AT_ONCE)

    def __getitem__(self, id: str) -> Range:
        range = self._ranges.get(id)
        if range is not None and not range.tree.closed:
            return range
        if failure := self._unopenable.get(id):
            raise HypercellError(failure.code, failure.cause)
        raise Unavailable(Code.NOT_SERVING, f"the range {id} is not on {self._host.incarnation.id}")

    def all(self) -> list[Range]:
        self._ranges = {id: range for id, range in self._ranges.items() if not range.tree.closed}
        return list(self._ranges.values())

    def close(self) -> None:
        for range in self.all():
            range.tree.close()

    async def split(self, range: Range) -> bool:
        ids = records.new_id(), records.new_id()
        with self._handling(ids):
            halves = await split(range, ids)
            self._ranges |= {half.id: half for half in halves}
        if halves:
            self._host.metrics.note_event("split", range.tree.table, [halves[0].tree.end])
            self._host.reach("split.committed")
        return bool(halves)

    async def merge(self, left: Range, right: Range, idle_seconds: float) -> None:
        with self._handling([id := records.new_id()]):
            merged = self._ranges[id] = await merge(left, right, id, idle_seconds)
        self._host.metrics.note_event("merge", merged.tree.table, [merged.tree.start, merged.tree.end])
        self._host.reach("merge.committed")

    async def reconcile(self, tables_by_range: dict[str, str]) -> Failures:
        failures: Failures = {
            id: Unavailable(Code.BUSY, "under way") for id in self._in_transition & tables_by_range.keys()
        }
        wanted = {id: table for id, table in tables_by_range.items() if id not in failures}
        with self._handling(wanted):
            await self._host.log_registration.make()
            await self._host.incarnation.catalog.sync()
            opening, steps = await self._compare(wanted)
            by_log = defaultdict[str, list[Range]](list)
            for range in opening:
                by_log[range.tree.record.log].append(range)
            try:
                await self._each(steps, failures)
                for log, ranges in sorted(by_log.items()):
                    await self._open(log, ranges, failures)
            finally:
                for range in opening:
                    if self._ranges.get(range.id) is not range:
                        range.tree.close()
        self._host.engine.needs_maintenance.set()
        return failures

    async def _compare(self, wanted: dict[str, str]) -> tuple[list[Range], Steps]:
        """Close what is no longer ours. Return the ranges to open, and the ALTERs to carry out."""
        host, catalog = self._host, self._host.incarnation.catalog
        tables = await catalog.get_each(records.TABLES, [*{*wanted.values()}], TableRecord)
        nodes = (catalog.get(records.range_node(table, id), RangeRecord) for id, table in wanted.items())
        opening, steps = [], Steps()
        for (id, table_id), stored in zip(wanted.items(), await asyncio.gather(*nodes), strict=True):
            table, held = tables.get(table_id), self._ranges.get(id)
            held = None if held is None or held.tree.closed else held
            if table is None or table.record.dropped:
                self._unopenable.pop(id, None)
                if held:
                    held.tree.close()
            elif held:
                if held.tree.layout.generation < table.record.schema.generation:
                    steps[id] = partial(alter, held, Layout.of(table.record.schema))
            elif stored and stored.record.owner == host.incarnation.id != stored.record.log:
                opening.append(Range(host, table_id, id, stored, Layout.of(table.record.schema)))
        return opening, steps

    async def _open(self, log: str, ranges: list[Range], failures: Failures) -> None:
        async def serve(range: Range) -> None:
            await take_over(range)
            self._ranges[range.id] = range

        try:
            if log:
                await replay(self._host, log, ranges)
            await self._each({range.id: partial(serve, range) for range in ranges}, failures)
        except HypercellError as error:
            failures |= dict.fromkeys((range.id for range in ranges), error)
        if log and (recovered := sum(range.id not in failures for range in ranges)):
            self._host.metrics.note_event("recovery", "", [], log, recovered)
        for range in ranges:
            self._unopenable.pop(range.id, None)
            if (failure := failures.get(range.id)) and not isinstance(failure, Unavailable):
                logger.error("cannot open the range %s: %s", range.id, failure)
                self._unopenable[range.id] = failure

    async def _each(self, steps: Steps, failures: Failures) -> None:
        async def attempt(id: str, step: Callable[[], Awaitable[None]]) -> None:
            async with self._slots:
                try:
                    await step()
                except HypercellError as error:
                    failures[id] = error

        await asyncio.gather(*(attempt(id, step) for id, step in steps.items()))

    @contextmanager
    def _handling(self, ids: Iterable[str]) -> Iterator[None]:
        self._in_transition.update(ids)
        try:
            yield
        finally:
            self._in_transition.difference_update(ids)
