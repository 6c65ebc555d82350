"""Merges two neighbouring ranges of one server, in one transaction. The master chooses them (`merger.py`).

Only idle ranges merge. Both go on serving while the files are written, and any write makes the merge give up. So the
result depends on nothing but two flushed records:

- A range first compacts each access group that has several files, a shared file (with other ranges' rows) or range
  tombstones. If both then have a file but their histories of ALTERs differ, each applies its own history by a
  compaction. Any other group is skipped.
- Where both have a file, the two are rewritten as one. So a group's files are still in the order of their revisions.
- The new range has a new id, so no log has an entry for it, and every cached location of the old ones is refused.
- It forgets all writers (see `retries.py`). A batch that has reached only one range is still applied to the
  other, and a repeat of an applied part is refused.
- Neither has changes left for a feed or a view. The record keeps the `since` of each, for cursors from before.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, closing

from msgspec.structs import replace

from hypercell.catalog.connection import Stored
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.merging import have_one_history, obstacle, origins_after_merge
from hypercell.model.ranges import Feed, Merged, RangeRecord, Retries, StoreFile
from hypercell.model.units import SECOND
from hypercell_rangeserver.engine.layout import Group, Layout
from hypercell_rangeserver.engine.store_writer import new_files, rewrite, sources_in_stores
from hypercell_rangeserver.engine.tree import LsmTree
from hypercell_rangeserver.lifecycle.flush import flush
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.record_writer import RecordWriter

BUSY_LOAD = 1.0  # small requests a second; a range with more is not idle
LEAST_BUSY_WORK = 100  # small requests, however short the time


def idle_sizes(ranges: Iterable[Range], seconds: float) -> dict[str, int]:
    """Return the size of each range that has been open here for so long, with no write and with few reads.

    A range with a damaged file is left out, since that file cannot be rewritten.
    """
    sizes = {}
    for range in ranges:
        tree, now = range.tree, range.host.clock.now()
        if range.work + tree.load > max(BUSY_LOAD * seconds, LEAST_BUSY_WORK):
            range.work, range.quiet_since = -tree.load, now
        has_changes = tree.layout.schema.feed_seconds and tree.cached_bytes  # which a flush would put in a change file
        is_idle = now - max(range.quiet_since, tree.last_written) >= seconds * SECOND
        if is_idle and not (has_changes or tree.is_damaged):
            sizes[range.id] = tree.cell_bytes
    return sizes


async def merge(left: Range, right: Range, id: str, idle_seconds: float) -> Range:
    """Return the range that takes their place. Raise Unavailable if either was written within `idle_seconds`."""
    host, table = left.host, left.tree.table
    if table != right.tree.table or left.tree.end != right.tree.start:
        raise HypercellError(Code.INVALID_ARGUMENT, f"the ranges {left.id} and {right.id} are not neighbours")
    pair = sorted((left, right), key=lambda range: range.id)  # the order in which everyone locks several ranges
    written_before = host.clock.now() - int(idle_seconds * SECOND)

    def may_go_on() -> None:
        for range in pair:
            range.compactor.require_wanted()
            if range.tree.last_written > written_before:
                raise Unavailable(Code.BUSY, f"the range {range.id} is being written")

    async with AsyncExitStack() as held:
        for range in pair:
            await held.enter_async_context(range.compactor.lock)  # which also keeps an ALTER out
            may_go_on()
            await flush(range)
        layout = left.tree.layout
        _require_no_obstacle(left, right)
        for group in layout.groups:
            await _compact_for_joining(left, right, group)
        host.reach("merge.compacted")
        may_go_on()
        before = left.tree.record, right.tree.record
        draft = _side_by_side(*before, layout, host.clock.now())
        tree = held.enter_context(closing(LsmTree(host.engine, table, draft, layout, id)))
        async with new_files(tree) as note_written:
            files = dict(draft.files)
            for group in (group for group in layout.groups if len(tree.stores[group.name]) > 1):
                async with left.compactor.holding_blocks(tree.stores[group.name], tree):
                    file = await _joined(tree, group, may_go_on)
                files[group.name] = (file,) if file else ()
                if file:
                    await note_written(group, file)
            host.reach("merge.written")
            for range in pair:
                await held.enter_async_context(range.flushing)
                await held.enter_async_context(range.pause())
            for range in pair:
                await held.enter_async_context(range.record_writer.lock)
            may_go_on()
            if (left.tree.record, right.tree.record) != before or any(r.tree.cached_bytes for r in pair):
                raise Unavailable(Code.BUSY, "the ranges changed while they were merged")
            retries = Retries(forgotten_until=max(range.retries.last_stamp for range in pair))
            record = replace(draft, files=files, retries=retries, highest_revision=host.clock.now())
            await RecordWriter.merge(left.record_writer, right.record_writer, id, record)
        merged = Range(host, table, id, Stored(record, 0), layout)
        merged.hold_writes_until_published()
        for range in pair:
            range.tree.close()
    return merged


def _require_no_obstacle(left: Range, right: Range) -> None:
    engine, schema = left.host.engine, left.tree.layout.schema
    now = engine.clock.now() - engine.lead_over_wall_clock()
    if cause := obstacle(left.tree.record, right.tree.record, schema, now, engine.time.credits):
        raise Unavailable(Code.BUSY, f"the ranges {left.id} and {right.id} cannot be merged, as {cause}")


async def _compact_for_joining(left: Range, right: Range, group: Group) -> None:
    """Leave each range with at most one file in the group, which is also read correctly under the other's rules."""
    skipped = []
    for range in (left, right):
        if _is_plain(range.tree.record.files.get(group.name, ())):
            skipped.append(range)
        else:
            await range.compactor.merge_all(group)
    # The histories are compared only now, because a compaction makes its range forget the rules that it has applied.
    if not have_one_history(left.tree.record, right.tree.record, left.tree.layout.schema, group.name):
        for range in skipped:
            if any(len(range.tree.record.rules[family]) > 1 for family in group.ids):
                await range.compactor.merge_all(group)


def _is_plain(files: tuple[StoreFile, ...]) -> bool:
    return len(files) < 2 and not any(file.shared or file.range_tombstone_bytes for file in files)


def _side_by_side(left: RangeRecord, right: RangeRecord, layout: Layout, now: int) -> RangeRecord:
    """Return the merged record, but with the files of both, of which each has at most one in a group."""
    schema, last = layout.schema, max(left.flushed_revision, right.flushed_revision)
    rules = {  # a group takes them from a range that has a file in it
        family: (left if left.files.get(group.name) else right).rules[family]
        for group in layout.groups
        for family in group.ids
    }
    origins = origins_after_merge(left, right, schema, now) if schema.feed_seconds else None
    return replace(
        right,
        start=left.start,
        flushed_revision=last,
        rules=rules,
        files={group: (*left.files.get(group, ()), *right.files.get(group, ())) for group in left.files | right.files},
        feed=right.feed and Feed(last),
        merged=Merged(now, last, origins) if origins else None,
        restamps=max(left.restamps, right.restamps),
        views=right.views and replace(right.views, applied=last),
    )


async def _joined(tree: LsmTree, group: Group, may_go_on: Callable[[], None]) -> StoreFile | None:
    stores = tree.stores[group.name]
    sources = sources_in_stores(tree, stores, complete_at=tree.engine.clock.now())._replace(
        first_revision=min(store.first_revision for store in stores),
        last_revision=max(store.last_revision for store in stores),
    )
    return await rewrite(tree, group, sources, may_go_on)
