"""Starts the deliveries and the builds for those ranges of a server whose tables have views."""

from __future__ import annotations

import time

from hypercell.client.cluster import Cluster
from hypercell.client.locator import Locator
from hypercell.model.schema import StoredView
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.jobs import Jobs
from hypercell_rangeserver.lifecycle.maintenance import MAX_TROUBLES, Maintenance
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.range_registry import RangeRegistry
from hypercell_rangeserver.serving.read_only import ReadOnly
from hypercell_rangeserver.serving.views.base_range import BaseRange
from hypercell_rangeserver.serving.views.delivery import Outbox

TROUBLE_SECONDS = 15  # longer than a failover takes


class Views:
    def __init__(self, host: Host, registry: RangeRegistry, maintenance: Maintenance, read_only: ReadOnly) -> None:
        self._cluster = Cluster(host.incarnation.catalog, host.settings)
        self._registry = registry
        self._maintenance = maintenance
        self._read_only = read_only
        self._bases: dict[Range, BaseRange] = {}
        self._locators: dict[str, Locator] = {}  # by the id of the view
        self._builds = Jobs(host, "build of a view", BaseRange.build, at_once=2, rest_seconds=5)

    def of(self, range: Range) -> BaseRange:
        if range not in self._bases:
            self._bases[range] = BaseRange(range, Outbox(range, self._locator), self._read_only)
        return self._bases[range]

    async def run(self) -> None:
        while True:
            await self._maintenance.pass_ended.wait()
            self._bases = {range: self.of(range) for range in self._registry.all() if range.tree.record.views}
            in_use = {view.id for range in self._bases for view in range.tree.layout.views}
            self._locators = {id: locator for id, locator in self._locators.items() if id in in_use}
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

    async def close(self) -> None:
        await self._cluster.leave()

    def _locator(self, view: StoredView) -> Locator:
        if view.id not in self._locators:
            self._locators[view.id] = Locator(self._cluster, f"/{view.table.keyspace}/{view.table.name}")
        return self._locators[view.id]
