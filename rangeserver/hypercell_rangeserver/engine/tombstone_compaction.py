"""When to run a major compaction only to purge deleted and expired cells. Merges by size happen only under writes.

There are three reasons: reads have spent about as much on skipping such cells as the compaction would cost; range
tombstones hide much of the range, or are very many; or the range is idle and has such cells. Whatever these leave is
purged within `purge.delay` (see lifecycle/purging.py).
"""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from hypercell.model.limits import KIB, MIB
from hypercell.model.ranges import RangeRecord, StoreFile
from hypercell.model.schema import Schema
from hypercell.model.units import SECOND
from hypercell_rangeserver.engine.layout import graces_of
from hypercell_rangeserver.engine.tree import LsmTree

LEAST_DEAD_STEPS = 1_000_000  # scan steps over dead cells; fewer never trigger a compaction
BYTES_PER_STEP = 64  # rewriting this much costs about as much as a step of a scan
QUIET = 60 * SECOND  # a range must be idle for this / the fraction of its operations that are deletes
LONGEST_QUIET = 86_400 * SECOND  # one delete may hide any number of cells
ALTERED_SHARE = 0.1  # the fraction of cells assumed to be dead after a change of TTL or MAX_VERSIONS
HIDDEN_SHARE = 1 / 3  # of a range's bytes: once range tombstones hide this much, a busy range is compacted too
CACHED_TOMBSTONE_BYTES = 64 * KIB  # of range tombstones; more are flushed, since adding one copies the others
STORED_TOMBSTONE_BYTES = MIB  # a range with more than this, and more than the next fraction of its bytes, is compacted
TOMBSTONE_SHARE = 1 / 64


def note_dead_steps(tree: LsmTree, steps: int) -> None:
    tree.dead_steps += steps
    if slows_reads(tree):
        tree.engine.needs_maintenance.set()


def slows_reads(tree: LsmTree) -> bool:
    return tree.dead_steps > LEAST_DEAD_STEPS and tree.dead_steps * BYTES_PER_STEP > tree.cell_bytes


def has_tombstones_to_flush(tree: LsmTree, now: int) -> bool:
    """What a range tombstone hides is measured, and then purged, only once the tombstone is in a file."""
    cached = tree.cached_tombstones.items()
    return any(each.size > CACHED_TOMBSTONE_BYTES or now - cache.first_revision > QUIET for cache, each in cached)


def is_worth_purging(tree: LsmTree, now: int) -> bool:
    if tree.is_damaged:
        return False
    if slows_reads(tree):
        return True
    files = [file for group in tree.layout.groups for file in tree.record.files.get(group.name, ())]
    hidden = sum(file.hidden_bytes for file in files)
    if tombstone_bytes := sum(file.range_tombstone_bytes for file in files):
        are_many = tombstone_bytes > max(STORED_TOMBSTONE_BYTES, TOMBSTONE_SHARE * tree.cell_bytes)
        if are_many or hidden >= HIDDEN_SHARE * tree.cell_bytes:
            return True
    altered_at = _last_alter(tree)
    quiet = now - max(altered_at, tree.last_written)
    if quiet < QUIET or not tree.cell_bytes:
        return False
    if 2 * _stale_bytes(tree, files, now) >= tree.cell_bytes:
        return True
    share = max(_share_of_deletes(tree, files), hidden / tree.cell_bytes, ALTERED_SHARE if altered_at else 0)
    return share > 0 and quiet >= min(QUIET / share, LONGEST_QUIET)


def due_after_alter(record: RangeRecord, old: Schema, new: Schema, revision: int) -> RangeRecord:
    """Bring forward the time at which a typed table's files are worth rewriting, if an ALTER lets more of them go.

    `old` is the schema that the record follows, unless the range is only now being opened.
    """
    assert old.typed, "a table never changes its kind"
    assert new.typed
    if old.generation == record.generation:
        drops_column = old.typed.dropped != new.typed.dropped
    else:
        drops_column = any(column.dropped_at > record.generation // 1000 for column in new.typed.dropped)
    shortened = (graces_of(record.rules, new)[-1][1] - new.typed.options.gc_grace_seconds) * SECOND

    def due(file: StoreFile) -> StoreFile:
        if drops_column:
            return replace(file, half_expired_at=revision)
        if shortened > 0 and file.half_expired_at > revision:
            return replace(file, half_expired_at=max(file.half_expired_at - shortened, revision))
        return file

    record = _with_each_file(record, due)
    return stale_from(record, revision) if drops_column else record


def stale_from(record: RangeRecord, revision: int) -> RangeRecord:
    """Note an ALTER that may have made cells dead: it drops a family or a column, or changes how long cells last."""
    return _with_each_file(record, lambda file: replace(file, stale_at=min(file.stale_at, revision)))


def _with_each_file(record: RangeRecord, change: Callable[[StoreFile], StoreFile]) -> RangeRecord:
    return replace(record, files={group: tuple(map(change, files)) for group, files in record.files.items()})


def _last_alter(tree: LsmTree) -> int:
    """Return when the rules last changed for cells that have not been rewritten since; 0 if there are none."""
    if tree.layout.rows:  # whose rules stay after a rewrite; see `due_after_alter`
        return 0
    families = [family for group in tree.layout.groups if tree.stores.get(group.name) for family in group.ids]
    histories = [tree.record.rules.get(family, ()) for family in families]
    return max((history[-1][0] for history in histories if len(history) > 1), default=0)


def _share_of_deletes(tree: LsmTree, files: list[StoreFile]) -> float:
    deletes = sum(file.deletes for file in files) + sum(cache.deletes for cache in tree.caches)
    cells = sum(file.contents.cells for file in files if file.contents) + sum(cache.cells for cache in tree.caches)
    return deletes / max(cells, 1)


def _stale_bytes(tree: LsmTree, files: list[StoreFile], now: int) -> int:
    """Return the size of the files and caches in which half or more of the cells may have expired."""
    if tree.layout.rows:  # a rewrite keeps what has not expired by the wall clock too, and would be due again at once
        now -= tree.engine.lead_over_wall_clock()
    ttls = [family.options.ttl for group in tree.layout.groups for family in group.families if family.options.ttl]
    caches = [cache for cache in tree.caches if ttls and cache.last_revision + min(ttls) * SECOND < now]
    return sum(file.cell_bytes for file in files if 0 < file.half_expired_at <= now) + sum(c.size for c in caches)
