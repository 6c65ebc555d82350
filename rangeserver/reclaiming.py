"""When to rewrite a range to be rid of deleted and expired cells. Merges by size do that only while writes go on.

There are two reasons: reads have spent about as much on stepping over such cells as a rewrite would cost, or the
range has gone quiet with such cells in it.
"""

from __future__ import annotations

from hypercell.catalog.records import StoreFile
from hypercell.clock import SECOND
from rangeserver.compaction import compact_fully
from rangeserver.flush import flush
from rangeserver.range import Range

LEAST_DEAD_STEPS = 1_000_000
BYTES_PER_STEP = 64  # rewriting this much costs about as much as a step of a scan
QUIET = 60 * SECOND  # without a write, for a range that is all deletes; ten times that if a tenth is, and so on
LONGEST_QUIET = 86_400 * SECOND  # one delete may hide any number of cells
ALTERED_SHARE = 0.1  # what a new TTL or MAX_VERSIONS is taken to hide


def note_dead_steps(range: Range, steps: int) -> None:
    range.dead_steps += steps
    if slows_reads(range):
        range.host.needs_upkeep.set()


def slows_reads(range: Range) -> bool:
    return range.dead_steps > LEAST_DEAD_STEPS and range.dead_steps * BYTES_PER_STEP > range.cell_bytes


def wants_reclaiming(range: Range) -> bool:
    if any(store.is_damaged_in(range.start, range.end) for stores in range.stores.values() for store in stores):
        return False
    if slows_reads(range):
        return True
    files = [file for group in range.layout.groups for file in range.record.files.get(group.name, ())]
    now, altered_at = range.now, _last_alter(range)
    quiet = now - max(altered_at, range.record.flushed_revision, *(cache.last_revision for cache in range.caches))
    if quiet < QUIET or not range.cell_bytes:
        return False
    if 2 * _stale_bytes(range, files, now) >= range.cell_bytes:
        return True
    share = max(_share_of_deletes(range, files), ALTERED_SHARE if altered_at else 0)
    return share > 0 and quiet >= min(QUIET / share, LONGEST_QUIET)


async def reclaim(range: Range) -> None:
    await flush(range)
    await compact_fully(range)


def _last_alter(range: Range) -> int:
    """Return when the rules last changed for cells that have not been rewritten since; 0 if there are none."""
    families = [family for group in range.layout.groups if range.stores.get(group.name) for family in group.ids]
    histories = [range.record.rules.get(family, ()) for family in families]
    return max((history[-1][0] for history in histories if len(history) > 1), default=0)


def _share_of_deletes(range: Range, files: list[StoreFile]) -> float:
    deletes = sum(file.deletes for file in files) + sum(cache.deletes for cache in range.caches)
    cells = sum(file.contents.cells for file in files if file.contents) + sum(cache.cells for cache in range.caches)
    return deletes / max(cells, 1)


def _stale_bytes(range: Range, files: list[StoreFile], now: int) -> int:
    """Return the size of the files, and the caches, of which half or more may have expired."""
    ttls = [family.options.ttl for group in range.layout.groups for family in group.families if family.options.ttl]
    caches = [cache for cache in range.caches if ttls and cache.last_revision + min(ttls) * SECOND < now]
    return sum(file.cell_bytes for file in files if 0 < file.half_expired_at <= now) + sum(c.size for c in caches)
