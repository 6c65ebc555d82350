"""The cluster's time, for timestamps, expiry and `now()`. A process's own clock must not expire or hide a write."""

from __future__ import annotations

import asyncio
import contextlib

from hypercell.client.cluster import Cluster
from hypercell.model.errors import HypercellError
from hypercell.model.units import SECOND
from hypercell.runtime.backoff import LONGEST_PAUSE_SECONDS
from hypercell.runtime.clock import Clock, TrustedClock
from hypercell_idl.master import ReadClocks
from hypercell_idl.rangeserver import ClusterTime

ASK_EVERY_SECONDS = 5
PATIENCE_SECONDS = 2  # a later answer is too stale to use


class ClusterClock:
    """Until a master has answered, it goes on from the wall clock as that was at the start."""

    def __init__(self, cluster: Cluster, clock: Clock) -> None:
        self._cluster, self._clock, self._time = cluster, clock, TrustedClock(clock)
        self._is_set = False
        self.now = self._time.now

    async def ask(self) -> None:
        asked_at = self._clock.boot_ns()
        with contextlib.suppress(HypercellError, TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                report = await self._cluster.call_master(ReadClocks())
            if self._clock.boot_ns() - asked_at <= PATIENCE_SECONDS * SECOND:
                self._time.set(ClusterTime(report.time))
                self._is_set = True

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(ASK_EVERY_SECONDS if self._is_set else LONGEST_PAUSE_SECONDS)
            await self.ask()
