"""The pulse, a catalog edit that the active master makes every few seconds; and checkpoints of the edit log.

The pulse records the cluster's time, and how far each log is synced. Publishing it tests storage, and makes any copy of
the catalog stale within seconds. The first pulse is the master's claim on the storage.
"""

from __future__ import annotations

import asyncio
import logging

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Create, Replace
from hypercell.catalog.editlog.checkpoint import take_checkpoint
from hypercell.catalog.editlog.files import last_checkpoint, replay
from hypercell.catalog.editlog.reserve import refill_reserve
from hypercell.catalog.editlog.staleness import read_head
from hypercell.catalog.identity import backup_identity
from hypercell.catalog.records import LogPosition, PulseRecord, SyncedRecord
from hypercell.model.errors import Code, Corrupt, HypercellError
from hypercell.runtime.tasks import SharedRun
from hypercell_idl.backup import CheckEditLog
from hypercell_master.context import Context
from hypercell_master.timekeeper import Timekeeper

SHORTEST_SECONDS = 1  # between pulses while logs grow
LONGEST_SECONDS = 5  # between pulses; or a third of the session timeout, if that is less
MAINTENANCE_SECONDS = 30
LEAST_VERSIONS = 512  # between checkpoints; in a large catalog, one for every NODES_PER_VERSION
NODES_PER_VERSION = 8

logger = logging.getLogger(__name__)


class Pulse:
    def __init__(self, context: Context, timekeeper: Timekeeper) -> None:
        self.wanted = asyncio.Event()
        self.maintenance_wanted = asyncio.Event()
        self.beat = SharedRun(self._beat, context.tasks)
        self._checkpoint = SharedRun(self._take_checkpoint, context.tasks)
        self._context = context
        self._catalog = context.catalog
        self._timekeeper = timekeeper
        self._interval = min(LONGEST_SECONDS, context.catalog.session_timeout / 3)
        self._beaten_at = 0.0
        self._doubted_since: int | None = None  # as last recorded
        self._synced: dict[str, LogPosition] = {}
        self._versions_per_checkpoint = LEAST_VERSIONS

    @property
    def age(self) -> float:
        return self._context.clock.monotonic() - self._beaten_at

    @property
    def _is_due(self) -> bool:
        time = self._context.time
        has_news = time is not None and time.doubted_since != self._doubted_since
        return has_news or self.age >= self._interval

    async def step(self) -> None:
        if not self._context.has_claim:
            await self._claim()
        elif self._is_due or (self.age >= SHORTEST_SECONDS and await self._read_synced() != self._synced):
            await self.beat()

    async def maintain(self) -> None:
        storage = self._context.storage
        if self._context.has_claim and self._context.storage_health.fault is None:
            head, checkpoint = await read_head(self._catalog), await last_checkpoint(storage)
            if checkpoint is None or head.record.version - checkpoint >= self._versions_per_checkpoint:
                await self._checkpoint()
            await refill_reserve(storage)

    async def identity(self) -> str:
        return await backup_identity((await read_head(self._catalog)).record.cluster, self._context.storage)

    async def check(self, call: CheckEditLog) -> list[str]:
        """Replay the edit log. Damage is repaired at once, with a new checkpoint of the live catalog."""
        try:
            await replay(self._context.storage)
        except Corrupt as damage:
            await self.beat()  # so that the new checkpoint has a version of its own
            await self._checkpoint()
            return [f"{damage.cause}; a new checkpoint has taken its place, and nothing is lost"]
        return []

    async def _claim(self) -> None:
        context = self._context
        try:
            await self.beat()
            await self.identity()  # this stores the identity, before anyone can copy the cluster
        except HypercellError as error:
            if error.code is not Code.STORAGE_FULL:
                raise
            await context.publisher.require_current()  # reads still work, and so do the drops that free space
        context.has_claim = True
        context.changed.set()
        self.maintenance_wanted.set()

    async def _beat(self) -> None:
        """While one pulse waits to be published, no other is added."""
        context, clock = self._context, self._context.clock
        self._beaten_at = clock.monotonic()
        if context.publisher.is_behind:
            await context.publisher.publish()
        stored = await self._catalog.get(records.PULSE, PulseRecord)
        self._synced = await self._read_synced()
        pulse = stored.record if stored else PulseRecord()
        synced = {log: max(end, pulse.synced.get(log, end)) for log, end in self._synced.items()}
        if time := context.time:
            pulse = PulseRecord(time, clock.boot(), clock.boot_ns(), self._timekeeper.machines)
            self._doubted_since = time.doubted_since
        pulse = replace(pulse, synced=synced)
        change = Replace(records.PULSE, pulse, -1) if stored else Create(records.PULSE, pulse)
        await context.incarnation.commit([change])
        await context.publisher.publish()

    async def _read_synced(self) -> dict[str, LogPosition]:
        found = await self._catalog.get_each(records.SYNCED, await self._catalog.children(records.SYNCED), SyncedRecord)
        return {log: record.end for log, (record, _) in found.items()}

    async def _take_checkpoint(self) -> None:
        context = self._context
        version, nodes = await take_checkpoint(self._catalog, context.storage, context.publisher)
        self._versions_per_checkpoint = max(LEAST_VERSIONS, nodes // NODES_PER_VERSION)
        logger.info("stored a checkpoint of the catalog's %d nodes, at version %d", nodes, version)
