"""Bounds the time for which a deleted, overwritten or expired value stays in this server's log and cell stores.

With D = `purge.delay`: a write is flushed, and its segment of the log trimmed, once it is D/8 old. A group's files are
rewritten 3D/4 after they may first have held a dead value (`StoreFile.stale_at`), unless they turn out to hold none.
That leaves D/8 for the work, and D/8 for the DFS brokers' caches to drop the blocks of the deleted files.
"""

from __future__ import annotations

from hypercell.model.units import SECOND
from hypercell_rangeserver.lifecycle.flush import flush
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.jobs import Jobs
from hypercell_rangeserver.lifecycle.range import Range

LOG_SHARE = 1 / 8
STORE_SHARE = 3 / 4
SAMPLE_SHARE = 1 / 8  # for which the metrics keep a row's key; the monitor's history has the rest
PASS_SHARE = 1 / 32  # the longest time between two looks at the ranges


class Purging:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._delay = host.settings.purge_delay
        self.pass_seconds = PASS_SHARE * self._delay
        self.compactions = Jobs(host, "purge of deleted data", self._purge, at_once=1, rest_seconds=60)
        self._segment_ends = Jobs(host, "switch of the log's segment", self._end_segment, at_once=1, rest_seconds=5)
        self._sample_period = self._period()
        self._ended_through = 0  # the revisions up to this one are in segments that were ended for their age

    @property
    def flush_through(self) -> int:
        """A range that has unflushed writes up to this revision is to be flushed."""
        return max(self._ended_through, self._ago(LOG_SHARE))

    def schedule_log(self) -> None:
        if 0 < self._host.log.segments.first_revision <= self._ago(LOG_SHARE):
            self._segment_ends.start(self._host.incarnation.id)

    def schedule_stores(self, ranges: list[Range]) -> None:
        before = self._ago(STORE_SHARE)
        due = {range: since for range in ranges if (since := range.compactor.stale_since()) <= before}
        self.compactions.forget_all_but(due)
        self.compactions.start_in_turn(sorted(due, key=due.__getitem__))

    def forget_sampled_rows(self) -> None:
        if (period := self._period()) != self._sample_period:
            self._sample_period = period
            for meter in self._host.metrics.tables.values():
                meter.landmarks.clear()

    def _period(self) -> int:
        return self._host.engine.time.now() // int(SAMPLE_SHARE * self._delay * SECOND)

    def _ago(self, share: float) -> int:
        """Not by the clock of revisions: if that is read before the master has sent the time, it keeps a wrong one."""
        return self._host.engine.time.now() - int(share * self._delay * SECOND)

    async def _purge(self, range: Range) -> None:
        await flush(range)  # a compaction drops only what was dead before the first unflushed write
        await range.compactor.purge(self._ago(STORE_SHARE))

    async def _end_segment(self, _: str) -> None:
        """The sync comes first, since a new segment repeats the writes that are not synced."""
        log = self._host.log
        synced = log.segments.last_revision
        await log.sync()
        async with log.between_commits:
            log.segments.end(synced)
            self._ended_through = log.segments.last_revision
