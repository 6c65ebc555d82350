"""The changes for which a range must pause: a new schema, and a new owner."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from hypercell.model.errors import HypercellError, Unavailable
from hypercell.model.limits import KIB
from hypercell.model.ranges import Feed, RangeRecord
from hypercell_rangeserver.engine.layout import Layout, rules_after_alter
from hypercell_rangeserver.engine.tombstone_compaction import due_after_alter, stale_from
from hypercell_rangeserver.lifecycle.flush import flush_locked
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.view_progress import with_views_of

QUICK_FLUSH_BYTES = 256 * KIB  # more than this is flushed before the pause, so that the pause is short


@asynccontextmanager
async def standstill(range: Range) -> AsyncIterator[None]:
    """Enter with the range paused and wholly flushed."""
    async with range.flushing:
        if range.tree.cached_bytes > QUICK_FLUSH_BYTES:
            await flush_locked(range)
        async with range.pause():
            await flush_locked(range)
            yield


def under_layout(range: Range, record: RangeRecord, layout: Layout) -> RangeRecord:
    """An ALTER is an operation of the range like any other, with a revision of its own. The range is flushed."""
    if record.generation == layout.generation:
        return record
    revision = range.host.clock.now() + 1
    range.host.clock.observe(revision)
    if layout.schema.change_retention is None:
        record = replace(record, feed=None)
    elif record.feed is None:
        record = replace(record, feed=Feed(revision), flushed_revision=revision)
    if layout.schema.typed:
        record = due_after_alter(record, range.tree.layout.schema, layout.schema, revision)
    rules = rules_after_alter(record.rules, layout.schema, revision)
    if any(rules.get(family, ())[-1:] != history[-1:] for family, history in record.rules.items()):
        record = stale_from(record, revision)
    return replace(
        with_views_of(layout.schema, record),
        generation=layout.generation,
        rules=rules,
        files={group.name: record.files[group.name] for group in layout.groups if group.name in record.files},
        highest_revision=revision,
    )


async def alter(range: Range, layout: Layout) -> None:
    try:
        async with range.compactor.suspended(), standstill(range):
            if layout.generation > range.tree.layout.generation:
                range.host.reach("alter.flushed")
                await range.record_writer.commit(lambda record: under_layout(range, record, layout))
                range.tree.change_layout(layout)
                range.changes.follow_views()
                range.hold_writes_until_published()
    except HypercellError as error:
        range.alter_failure = None if isinstance(error, Unavailable) else error
        raise
    range.alter_failure = None


async def move(range: Range, target: str) -> None:
    """Give the range to another incarnation or, with no `target`, back to the master."""
    async with standstill(range):
        range.host.reach("move.flushed")
        now = range.host.clock.now
        await range.record_writer.commit(lambda record: replace(record, owner=target, log="", highest_revision=now()))
        range.tree.close()
    range.host.metrics.note_event("move", range.tree.table, [range.tree.start, range.tree.end], target)
    range.host.reach("move.committed")
