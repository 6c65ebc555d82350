"""Decides when a range is flushed, split or compacted and when the log is trimmed, and runs those jobs."""

from __future__ import annotations

import asyncio
import contextlib
import time
from weakref import WeakKeyDictionary

from hypercell.catalog import records
from hypercell.catalog.connection import Replace
from hypercell.catalog.editlog.reserve import publish_using_reserve
from hypercell.catalog.records import LogRecord
from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import RangeRecord
from hypercell.model.scanspec import MAX_TIME
from hypercell.model.units import SECOND
from hypercell_rangeserver.engine.read_view import warm
from hypercell_rangeserver.engine.tombstone_compaction import has_tombstones_to_flush, is_worth_purging, slows_reads
from hypercell_rangeserver.lifecycle.change_files import next_upkeep, tend
from hypercell_rangeserver.lifecycle.flush import flush
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.jobs import Jobs
from hypercell_rangeserver.lifecycle.purging import Purging
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.range_registry import RangeRegistry
from hypercell_rangeserver.lifecycle.throttle import Throttle

LEAST_PAUSE_SECONDS = 0.01  # between two passes over the ranges
PAUSE_PER_PASS = 10  # pause = this * the time of the last pass, so passes take under 10% of the time
IDLE_SECONDS = 60  # the longest time between passes, since files expire without any event
MAX_TROUBLES = 8  # failures that are reported by name
RETRY_SECONDS = 2
REGROWTH = 1.25  # a range that cannot split is tried again once it is this much larger
LASTING_FAILURES = (Code.BAD_FORMAT, Code.LIMIT_EXCEEDED)  # of a split: damage, and too many files for one transaction


class Maintenance:
    def __init__(self, host: Host, registry: RangeRegistry) -> None:
        self.pass_ended = asyncio.Event()  # set, and cleared at once, after each pass
        self.flushes = Jobs(host, "flush", flush, at_once=4, rest_seconds=0.5)
        self.throttle = Throttle(host.settings.compaction_min_files)
        self._splits = Jobs(host, "split", self._split, at_once=2, rest_seconds=5)
        self._compactions = Jobs(host, "compaction", self._compact, at_once=2, rest_seconds=5)
        self._warmings = Jobs(host, "read of an IN_MEMORY group", self._warm, at_once=1, rest_seconds=5)
        self._trims = Jobs(host, "trim of the log", self._trim_log, at_once=1, rest_seconds=1)
        self._upkeep = Jobs(host, "merge or expiry of change files", tend, at_once=2, rest_seconds=5)
        self._purging = Purging(host)
        self._idle_seconds = self._longest_wait  # until the next pass, if nothing asks for one
        self._host = host
        self._registry = registry
        # Each range's catalog record as of the last pass that found no work for it.
        self._settled: WeakKeyDictionary[Range, RangeRecord] = WeakKeyDictionary()
        self._warmed: WeakKeyDictionary[Range, RangeRecord] = WeakKeyDictionary()
        self._unsplittable: WeakKeyDictionary[Range, int] = WeakKeyDictionary()  # the size at which a split last failed
        self._first_segment = 1  # in storage
        self._recorded_segment = 1  # in the catalog
        self._needed_segment = 1

    @property
    def _longest_wait(self) -> float:
        return min(IDLE_SECONDS, self._purging.pass_seconds)

    async def run(self) -> None:
        needed, next_full_pass = self._host.engine.needs_maintenance, 0.0
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._idle_seconds):
                    await needed.wait()
            needed.clear()
            started = time.monotonic()
            ranges = self._registry.all()
            if started > next_full_pass:
                self._settled.clear()
                self._purging.schedule_stores(ranges)
                self._purging.forget_sampled_rows()
                next_full_pass = started + self._longest_wait
            self._purging.schedule_log()
            self._schedule(ranges)
            self._schedule_upkeep(ranges)
            self.pass_ended.set()
            self.pass_ended.clear()
            await asyncio.sleep(max(LEAST_PAUSE_SECONDS, PAUSE_PER_PASS * (time.monotonic() - started)))

    async def retry_what_failed(self) -> None:
        while True:
            await asyncio.sleep(RETRY_SECONDS)
            await self._host.engine.retry_what_failed()

    def troubles(self) -> list[str]:
        kinds = (self.flushes, self._splits, self._compactions, self._trims, self._upkeep, self._purging.compactions)
        failures = {f"a {jobs.kind} failed: {error}" for jobs in kinds for error in jobs.failures.values()}
        stalled = ["writes wait for a flush"] * self._host.is_full
        return [*sorted(failures)[:MAX_TROUBLES], *stalled, *self._host.engine.stores.troubles()[:MAX_TROUBLES]]

    def lacks_room(self) -> bool:
        failures = (*self.flushes.failures.values(), *self._compactions.failures.values())
        return any(error.code is Code.STORAGE_FULL for error in failures)

    def failure_of_all_flushes(self) -> HypercellError | None:
        """Return why memory cannot be freed, if most of it is held by ranges whose flushes fail."""
        failures, memory = self.flushes.failures, self._host.engine.memory
        is_stuck = 2 * sum(range.memory for range in failures) >= memory.cells
        return next(iter(failures.values()), None) if is_stuck or not memory.is_full else None

    def _schedule(self, ranges: list[Range]) -> None:
        host, settings = self._host, self._host.settings
        dirty = sorted(
            (r for r in ranges if r.tree.cached_bytes), key=lambda r: -r.tree.cached_bytes - r.changes.memory
        )
        self.flushes.forget_all_but({*dirty})
        for jobs in (self._splits, self._compactions, self._warmings):
            if jobs.failures:
                jobs.forget_all_but({range for range in ranges if self._settled.get(range) is not range.tree.record})
        behind = sorted(filter(self._is_behind, dirty), key=_most_files, reverse=True)
        self.throttle.follow(_most_files(behind[0]) if behind else 0)
        for range in behind:
            self._compactions.start(range)
        crowded = {range for range in behind if _most_files(range) >= self.throttle.crowded}
        flushable = [range for range in self._to_flush(dirty) if range not in crowded]  # if memory fills, writers wait
        self.flushes.start_in_turn(flushable)  # queued, since passes may be rare and a snapshot flushes every range
        oldest_unflushed = min((range.tree.oldest_unflushed or MAX_TIME for range in dirty), default=MAX_TIME)
        self._needed_segment = host.log.segments.release(oldest_unflushed)
        if self._needed_segment > self._first_segment:
            self._trims.start(host.incarnation.id)
        for range in ranges:
            if slows_reads(range.tree):
                self._settled.pop(range, None)
            if self._settled.get(range) is range.tree.record and not range.tree.cached_bytes:
                continue
            if range.tree.cell_bytes > max(settings.range_split_size, REGROWTH * self._unsplittable.get(range, 0)):
                self._splits.start(range)
            elif self._settled.get(range) is range.tree.record:
                continue
            elif range.compactor.is_due(settings.compaction_min_files) or _is_worth_purging(range):
                self._compactions.start(range)
            elif self._warmed.get(range) is not range.tree.record and _is_in_memory(range):
                self._warmings.start(range)
            else:
                self._settled[range] = range.tree.record

    def _schedule_upkeep(self, ranges: list[Range]) -> None:
        waits = {range: next_upkeep(range) / SECOND for range in ranges if range.tree.record.feed}
        due = [range for range, wait in waits.items() if wait <= 0]
        self._upkeep.forget_all_but({*due})
        self._upkeep.start_in_turn(due)
        self._idle_seconds = min([self._longest_wait, *(wait for wait in waits.values() if wait > 0)])

    def _to_flush(self, dirty: list[Range]) -> list[Range]:
        """Choose the ranges to flush. `dirty` is sorted largest first."""
        host, flush_size = self._host, self._host.settings.cellcache_flush_size
        chosen = [range for range in dirty if range.tree.caches[-1].size >= flush_size or len(range.tree.caches) > 1]
        chosen += [range for range in dirty if range.changes.memory >= 2 * flush_size]  # a cache may merge its writes
        deleting = (range for range in dirty if range.tree.cached_tombstones)
        chosen += [range for range in deleting if has_tombstones_to_flush(range.tree, range.pending.now())]
        if host.engine.memory.wants_flush:
            chosen += dirty[: self.flushes.at_once if host.engine.memory.is_full else 1]
        if host.log_is_long or self._log_wastes_a_full_disk(dirty):
            pinned_until = host.log.segments.oldest_last_revision
            chosen += [range for range in dirty if (range.tree.oldest_unflushed or 0) <= pinned_until]
        due_through = max(host.log.lost_until, self._purging.flush_through)
        chosen += [range for range in dirty if (range.tree.oldest_unflushed or 0) <= due_through]
        return [range for range in chosen if not range.flushing.locked()]

    def _log_wastes_a_full_disk(self, dirty: list[Range]) -> bool:
        """After a DROP, a few unflushed cells of other tables can pin the log that filled the disk."""
        fault, unflushed = self._host.storage_health.fault, sum(range.tree.cached_bytes for range in dirty)
        return fault is not None and fault.is_full and 2 * unflushed < self._host.log.segments.size

    def _is_behind(self, range: Range) -> bool:
        """Whether it has too many files, and a compaction can be expected to reduce them."""
        if _most_files(range) <= self.throttle.behind or range in self._compactions.failures:
            return False
        return range.compactor.is_due(self._host.settings.compaction_min_files)

    async def _split(self, range: Range) -> None:
        try:
            if not await self._registry.split(range):
                self._unsplittable[range] = range.tree.cell_bytes
        except HypercellError as error:
            if error.code in LASTING_FAILURES:  # a range that is due to split does not compact
                self._unsplittable[range] = range.tree.cell_bytes
            raise

    async def _compact(self, range: Range) -> None:
        """Try a purge even if the merge failed, since the disk may have room for one and not the other."""
        try:
            await range.compactor.compact(self._host.settings.compaction_min_files)
        except HypercellError as error:
            if error.code not in (Code.STORAGE_FULL, Code.STORAGE_FAILED) or not _is_worth_purging(range):
                raise
        if _is_worth_purging(range):
            await purge(range)

    async def _warm(self, range: Range) -> None:
        self._warmed[range] = range.tree.record
        await warm(range.tree)

    async def _trim_log(self, log: str) -> None:
        """Update the catalog first, so that a replay can tell a trimmed segment from a lost one."""
        host, first_segment = self._host, self._needed_segment
        if first_segment > self._recorded_segment:
            await host.incarnation.commit([Replace(records.log_node(log), LogRecord(first_segment), -1)])
            self._recorded_segment = first_segment
        host.reach("trim.recorded")
        await publish_using_reserve(host.publisher, host.engine.storage)
        await host.engine.storage.trim_log(log, first_segment)
        self._first_segment = first_segment


async def purge(range: Range) -> None:
    await flush(range)
    await range.compactor.compact_fully()


def _is_worth_purging(range: Range) -> bool:
    return is_worth_purging(range.tree, range.pending.now())


def _most_files(range: Range) -> int:
    return max(map(len, range.tree.stores.values()), default=0)


def _is_in_memory(range: Range) -> bool:
    return any(group.format.in_memory for group in range.tree.layout.groups)
