"""Moves a range's cell caches into cell stores."""

from __future__ import annotations

from bisect import bisect_left
from itertools import groupby, product

from msgspec.structs import replace

from hypercell.model.ranges import RangeRecord, StoreFile
from hypercell.model.units import SECOND
from hypercell_rangeserver.engine.store_writer import new_files, rewrite, sources_in_caches
from hypercell_rangeserver.engine.tree import Cache
from hypercell_rangeserver.lifecycle.change_files import flushing_changes
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.view_progress import with_progress

RETRY_MEMORY_FACTOR = 2  # a range remembers a writer for this * request.timeout


async def flush(range: Range) -> None:
    try:
        async with range.flushing:
            await flush_locked(range)
    finally:
        range.host.engine.needs_maintenance.set()  # maintenance skips a flushing range, and a pin may be waiting


async def flush_locked(range: Range) -> None:
    """Flush all access groups together; one transaction commits the files, the log position and the retry table.

    If the range records its changes, one of those files is a change file. After a failure the caches stay frozen, and
    the next flush includes them.
    """
    host = range.host
    range.tree.require_open()
    if not range.tree.cached_bytes:
        return
    async with host.log.between_commits:
        range.tree.require_open()
        caches, now = range.tree.freeze(), range.pending.now()
        range.changes.freeze()
        retries = range.retries.snapshot(int(RETRY_MEMORY_FACTOR * host.settings.request_timeout * SECOND))
    stretches, last = _between_pins(range, caches), caches[-1].last_revision
    added: dict[str, list[StoreFile]] = {}

    def with_files(record: RangeRecord) -> RangeRecord:
        files = record.files | {group: (*record.files.get(group, ()), *new) for group, new in added.items()}
        highest = max(record.highest_revision, now, last)
        feed = record.feed and with_changes(record.feed)
        record = with_progress(record, applied=range.changes.needed_after)
        return replace(record, files=files, flushed_revision=last, highest_revision=highest, retries=retries, feed=feed)

    async with new_files(range.tree) as note_written, flushing_changes(range, last) as finish_changes:
        for group, stretch in product(range.tree.layout.groups, stretches):
            end = stretch[-1].last_revision
            complete_at = None if range.tree.record.files.get(group.name) or group.name in added else end
            if file := await rewrite(range.tree, group, sources_in_caches(range.tree, group, stretch, complete_at)):
                await note_written(group, file)
                added.setdefault(group.name, []).append(file)
        with_changes = await finish_changes()
        host.reach("flush.written")
        await range.record_writer.commit(with_files)
    range.tree.drop_caches(len(caches))
    range.changes.forget_through(last)
    host.engine.needs_maintenance.set()
    host.reach("flush.committed")


def _between_pins(range: Range, caches: list[Cache]) -> list[list[Cache]]:
    """Group the caches so that no file holds revisions from both sides of a snapshot pin."""
    pins = sorted(range.record_writer.pins.values())
    return [list(stretch) for _, stretch in groupby(caches, lambda cache: bisect_left(pins, cache.first_revision))]
