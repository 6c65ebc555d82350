"""What the master knows of the cluster's health."""

from __future__ import annotations

import asyncio
from collections import defaultdict

from hypercell.catalog import records
from hypercell.catalog.members import Members
from hypercell_idl.master import ClusterStatus, GetStatus
from hypercell_idl.rangeserver import StorageFault
from hypercell_master.context import Context
from hypercell_master.heartbeats import Heartbeats
from hypercell_master.pulse import SHORTEST_SECONDS, Pulse
from hypercell_master.timekeeper import Timekeeper


class Health:
    def __init__(
        self, context: Context, masters: Members, heartbeats: Heartbeats, timekeeper: Timekeeper, pulse: Pulse
    ) -> None:
        self._context = context
        self._masters = masters
        self._heartbeats = heartbeats
        self._timekeeper = timekeeper
        self._pulse = pulse

    async def status(self, call: GetStatus) -> ClusterStatus:
        context, servers = self._context, self._context.view.servers
        await context.until(lambda: True)
        tests = [context.tasks.start(self._heartbeats.exchange(call.seconds))]
        if call.tests_storage and self._pulse.age > SHORTEST_SECONDS / 10:
            tests.append(self._pulse.beat.request())
        await asyncio.wait(tests, timeout=call.seconds)
        masters, reports = [*self._masters.live.values()], self._heartbeats.reports.values()
        return ClusterStatus(
            master=records.name_of(context.incarnation.id),
            is_in_charge=context.has_claim and context.has_time,
            masters=[member.name for member in masters],
            servers=[member.name for member in servers.live.values()],
            origins=[member.origin for member in (*masters, *servers.live.values())],
            ranges=context.inventory.range_counts.total(),
            waiting=sum(range.id not in context.problems for range in context.inventory.unserved()),
            problems=sorted({str(problem) for problem in context.problems.values()}),
            storage_faults=self._storage_faults(),
            clock_faults=self._timekeeper.complaints(),
            troubles=[f"{name} does not answer" for name in self._heartbeats.silent()]
            + [f"{report.name}: {trouble}" for report in reports for trouble in report.vitals.troubles],
        )

    def is_storage_full(self) -> bool:
        vitals = [report.vitals for report in self._heartbeats.reports.values()]
        faults = (*(each.storage for each in vitals), self._context.storage_health.fault)
        return any(each.lacks_room for each in vitals) or any(fault and fault.is_full for fault in faults)

    def _storage_faults(self) -> list[str]:
        """Return one sentence for each kind of fault, however many processes have it."""
        faults = {report.name: report.vitals.storage for report in self._heartbeats.reports.values()}
        faults[records.name_of(self._context.incarnation.id)] = self._context.storage_health.fault
        by_kind = defaultdict[bool, list[tuple[str, StorageFault]]](list)
        for name, fault in faults.items():
            if fault:
                by_kind[fault.is_full].append((name, fault))
        return [
            f"the storage {'is full' if is_full else 'fails'} for {', '.join(dict(found))}: {found[0][1].cause}"
            for is_full, found in sorted(by_kind.items())
        ]
