"""Opens ranges: replays what their last owner logged, and flushes that before anything is served."""

from __future__ import annotations

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.records import LogRecord
from hypercell.model.errors import Code, Unavailable
from hypercell_rangeserver.engine.kernels.view_cells import known_applied
from hypercell_rangeserver.lifecycle.flush import flush
from hypercell_rangeserver.lifecycle.handover import under_layout
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.restamping import is_from_the_future, restamp
from hypercell_rangeserver.log.reader import LogReader

LEAST_SHARE = 0.125  # of the memory budget, which a replay may fill even on a server that is full


async def replay(host: Host, log: str, ranges: list[Range]) -> None:
    """Read one fenced log, once, for all the ranges that come from it."""
    stored = await host.incarnation.catalog.get(records.log_node(log), LogRecord)
    if stored is None or stored.record.ends is None:
        raise Unavailable(Code.BUSY, f"the log of {log} is not fenced yet")
    by_id, held = {range.id: range for range in ranges}, 0
    reader = LogReader(host.engine.storage, log, stored.record.first_segment, stored.record.ends, stored.record.synced)
    async for entry in reader.entries():
        range = by_id.get(entry.range)
        if range is None or entry.last_revision <= range.tree.record.flushed_revision:
            continue
        tree, pins = range.tree, range.record_writer.pins.values()
        if any(tree.caches[-1].last_revision <= pin < entry.last_revision for pin in pins):
            tree.freeze()
        before = range.memory
        tree.insert(entry.cells)
        if tree.record.feed:
            range.changes.add(entry)
        if tree.record.views:
            range.changes.needed_after = max(range.changes.needed_after, known_applied(entry.cells))
        range.retries.note(entry.writer, entry.number, entry.first_sent, entry.answer)
        held += range.memory - before
        if held > LEAST_SHARE * host.engine.memory.budget and host.engine.memory.is_full:
            # The record still names the old log, so after another crash the replay goes on from here.
            await flush(max(ranges, key=lambda each: each.tree.cached_bytes + each.changes.memory))
            held = sum(each.memory for each in ranges)
    host.reach("recovery.replayed")


async def take_over(range: Range) -> None:
    """After this, the range needs no log but ours, and follows the table's current schema."""
    # A pin may lie past all that the log held: at a write that failed, or that was never synced.
    last = range.tree.last_written
    range.record_writer.pins = {snapshot: min(pin, last) for snapshot, pin in range.record_writer.pins.items()}
    await flush(range)
    range.host.reach("recovery.flushed")
    if is_from_the_future(range.host, range.tree.record.highest_revision):
        await restamp(range)
    range.host.clock.observe(range.tree.record.highest_revision)
    ours = range.host.incarnation.id
    await range.record_writer.commit(lambda record: replace(under_layout(range, record, range.tree.layout), log=ours))
    range.changes.follow_views()
    range.hold_writes_until_published()
