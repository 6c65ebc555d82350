"""Moves a range's cell caches into cell stores."""

from __future__ import annotations

from msgspec.structs import replace

from hypercell.catalog.records import RangeRecord, StoreFile
from hypercell.clock import SECOND
from rangeserver.range import Range
from rangeserver.rewriting import Sources, new_files, rewrite

RETRY_MEMORY_FACTOR = 2  # a range remembers a writer for this many request timeouts


async def flush(range: Range) -> None:
    async with range.flushing:
        await flush_locked(range)


async def flush_locked(range: Range) -> None:
    """Flush all access groups together; one transaction commits the files, the log position and the retry table.

    After a failure the caches stay, frozen, and the next flush takes them along.
    """
    host = range.host
    range.require_open()
    if not range.cached_bytes:
        return
    async with host.log.between_commits:
        range.require_open()
        caches, now = range.freeze(), range.now
        retries = range.retries.snapshot(
            host.wall_ns(), int(RETRY_MEMORY_FACTOR * host.settings.request_timeout * SECOND)
        )
    first, last = caches[0].first_revision, caches[-1].last_revision
    added: dict[str, StoreFile] = {}

    def with_files(record: RangeRecord) -> RangeRecord:
        files = record.files | {group: (*record.files.get(group, ()), file) for group, file in added.items()}
        highest = max(record.highest_revision, now)
        return replace(record, files=files, flushed_revision=last, highest_revision=highest, retries=retries)

    async with new_files(range) as written:
        for group in range.layout.groups:
            cursors = [cursor for cache in caches if (cursor := cache.cursor(group.number))]
            complete_at = None if range.record.files.get(group.name) else last
            if cursors and (file := await rewrite(range, group, Sources(cursors, first, last, complete_at))):
                written.append(added.setdefault(group.name, file))
        host.reach("flush.written")
        await range.commit(with_files)
    range.drop_caches(len(caches))
    host.needs_upkeep.set()
    host.reach("flush.committed")
