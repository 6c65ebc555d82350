"""Starts the deliveries and the builds for those ranges of a server whose tables have views."""

from __future__ import annotations

import time

from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.jobs import Jobs
from hypercell_rangeserver.lifecycle.maintenance import MAX_TROUBLES, Maintenance
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.range_registry import RangeRegistry
from hypercell_rangeserver.serving.read_only import ReadOnly
from hypercell_rangeserver.serving.views.base_range import BaseRange
from hypercell_rangeserver.serving.views.delivery import Outbox
from hypercell_rangeserver.serving.views.view_ranges import ViewRanges

TROUBLE_SECONDS = 15  # longer than a failover takes


class Views:
    def __init__(
        self,
        host: Host,
        registry: RangeRegistry,
        maintenance: Maintenance,
        read_only: ReadOnly,
        view_ranges: ViewRanges,
    ) -> None:
        self._registry = registry
        self._maintenance = maintenance
        self._read_only = read_only
        self._view_ranges = view_ranges
        self._bases: dict[Range, BaseRange] = {}
        self._builds = Jobs(host, "build of a view", BaseRange.build, at_once=2, rest_seconds=5)

    def of(self, range: Range) -> BaseRange:
        if range not in self._bases:
            self._bases[range] = BaseRange(range, Outbox(range, self._view_ranges), self._read_only)
        return self._bases[range]

    async def run(self) -> None:
        while True:
            await self._maintenance.pass_ended.wait()
            self._bases = {range: self.of(range) for range in self._registry.all() if range.tree.record.views}
            self._view_ranges.forget_all_but({view.id for range in self._bases for view in range.tree.layout.views})
            for base in self._bases.values():
                base.outbox.start()
            unbuilt = [base for base in self._bases.values() if base.has_rows_to_send]
            self._builds.forget_all_but(unbuilt)
            self._builds.start_in_turn(unbuilt)

    def troubles(self) -> list[str]:
        outboxes, long_ago = (base.outbox for base in self._bases.values()), time.monotonic() - TROUBLE_SECONDS
        failures = {
            f"writes wait, as {each.failure.cause}" for each in outboxes if each.failure and each.moved_at < long_ago
        }
        failures |= {f"a build of a view failed: {error}" for error in self._builds.failures.values()}
        return sorted(failures)[:MAX_TROUBLES]
