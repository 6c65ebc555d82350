"""Opens ranges: replays what their last owner logged, and flushes that before anything is served."""

from __future__ import annotations

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.records import LogRecord
from hypercell.errors import Code, Unavailable
from rangeserver.flush import flush
from rangeserver.handover import under_layout
from rangeserver.host import Host
from rangeserver.log.reader import LogReader
from rangeserver.range import Range
from rangeserver.restamping import is_from_the_future, restamp

LEAST_SHARE = 0.125  # of the memory budget, which a replay may fill even on a server that is full


async def replay(host: Host, log: str, ranges: list[Range]) -> None:
    """Read one fenced log, once, for all the ranges that come from it."""
    stored = await host.incarnation.catalog.get(records.log_node(log), LogRecord)
    if stored is None or stored.record.ends is None:
        raise Unavailable(Code.BUSY, f"the log of {log} is not fenced yet")
    by_id, held = {range.id: range for range in ranges}, 0
    async for entry in LogReader(
        host.storage, log, stored.record.first_segment, stored.record.ends, stored.record.synced
    ).entries():
        range = by_id.get(entry.range)
        if range is None or entry.last_revision <= range.record.flushed_revision:
            continue
        if any(range.caches[-1].last_revision <= pin < entry.last_revision for pin in range.pins.values()):
            range.freeze()
        before = range.caches[-1].memory
        range.insert(entry.cells)
        range.retries.note(entry.writer, entry.number, entry.first_sent, entry.answer)
        held += range.caches[-1].memory - before
        if held > LEAST_SHARE * host.memory.budget and host.memory.is_full:
            # The record still names the old log, so after another crash the replay goes on from here.
            await flush(max(ranges, key=lambda each: each.cached_bytes))
            held = sum(cache.memory for each in ranges for cache in each.caches)
    host.reach("recovery.replayed")


async def take_over(range: Range) -> None:
    """After this, the range needs no log but ours, and follows the table's current schema."""
    # A pin may lie past all that the log held: at a write that failed, or that was never synced.
    last = max(range.record.flushed_revision, *(cache.last_revision for cache in range.caches))
    range.pins = {snapshot: min(pin, last) for snapshot, pin in range.pins.items()}
    await flush(range)
    range.host.reach("recovery.flushed")
    if is_from_the_future(range.host, range.record.highest_revision):
        await restamp(range)
    range.host.clock.observe(range.record.highest_revision)
    ours = range.host.incarnation.id
    await range.commit(lambda record: replace(under_layout(range, record, range.layout), log=ours))
    range.hold_writes_until_published()
