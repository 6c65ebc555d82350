"""The range server's part in taking a snapshot, which does not wait for a flush.

A range with nothing in its cell cache makes its part at once. Any other gets a *pin*: the last revision that the
snapshot shows. That is durable once the log is synced and the range's record has it. The next flush, here or after a
recovery, ends a file at the pin, and the transaction that commits that file also makes the part (`RecordWriter`).
"""

from __future__ import annotations

from contextlib import AsyncExitStack
from functools import partial

from hypercell.catalog import records
from hypercell.catalog.connection import Change, Check, Conflict, Create, in_transactions
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import KIB
from hypercell_idl.rangeserver import Pin
from hypercell_rangeserver.lifecycle.flush import flush
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.lifecycle.range_registry import Failures, RangeRegistry
from hypercell_rangeserver.lifecycle.record_writer import RecordWriter

# A flush commits a range's record, and a copy of it for each pin, in one transaction. Further pins wait for it.
MAX_PINS = 4
MAX_COPIES_BYTES = 384 * KIB


async def pin(host: Host, registry: RangeRegistry, call: Pin) -> Failures:
    failures: Failures = {}
    pinned: list[Range] = []
    parts: dict[str, tuple[Check, Create]] = {}  # by range
    async with host.log.between_commits:
        for id in call.ranges:
            try:
                range = registry[id]
                range.require_current(call.generation)
                if range.tree.cached_bytes:
                    _add_pin(range, call.snapshot)
                    pinned.append(range)
                else:
                    writer = range.record_writer
                    parts[id] = Check(writer.node, writer.version), writer.part(call.snapshot, range.tree.record)
            except HypercellError as error:
                failures[id] = error
    try:
        if pinned:
            await host.log.sync()
        for range in await _record_together(host, pinned):
            try:
                await _record_alone(range)
            except HypercellError as error:
                failures[range.id] = error
    finally:
        host.engine.needs_maintenance.set()
    return failures | await _commit_parts(host, parts)


def _add_pin(range: Range, snapshot: str) -> None:
    if snapshot in range.record_writer.pins:
        return
    room = min(MAX_PINS, MAX_COPIES_BYTES // len(records.encode(range.tree.record)))
    if not room:
        raise HypercellError(Code.LIMIT_EXCEEDED, f"the range {range.id} has too many files; COMPACT its table first")
    if len(range.record_writer.pins) >= room:
        raise Unavailable(Code.BUSY, f"the range {range.id} is flushing for earlier snapshots")
    range.record_writer.pins[snapshot] = range.tree.freeze()[-1].last_revision


async def _record_together(host: Host, ranges: list[Range]) -> list[Range]:
    """Add the pins to many records in one transaction. Return the ranges that need more than that."""
    async with AsyncExitStack() as locks:
        for range in sorted(ranges, key=lambda range: range.id):
            await locks.enter_async_context(range.record_writer.lock)
        simple = {range for range in ranges if _only_lacks_pins(range)}
        writers = [range.record_writer for range in ranges if range in simple]
        await RecordWriter.record_pins(writers, partial(host.reach, "snapshot.pins_recorded"))
    return [range for range in ranges if range not in simple]


def _only_lacks_pins(range: Range) -> bool:
    """Whether the log has all its cells, and no pin is due to become a part."""
    first_pin = min(range.record_writer.pins.values(), default=0)
    return not range.tree.closed and range.pending.last_unlogged <= range.tree.record.flushed_revision < first_pin


async def _record_alone(range: Range) -> None:
    if range.pending.last_unlogged > range.tree.record.flushed_revision:
        await flush(range)  # no recovery would bring these cells back
    await range.record_writer.commit(lambda record: record)


async def _commit_parts(host: Host, parts: dict[str, tuple[Check, Create]]) -> Failures:
    """Commit many parts in each transaction, each on condition that its range's record is unchanged."""
    failures: Failures = {}
    for batch in in_transactions([create for _, create in parts.values()]):
        ids = {_range_of(create) for create in batch}
        while ids:
            try:
                await host.incarnation.commit([change for id in ids for change in parts[id]])
                break
            except Conflict as conflict:
                if conflict.missing and isinstance(conflict.change, Create):
                    raise  # the snapshot was abandoned
                failures[_range_of(conflict.change)] = conflict
                ids -= failures.keys()
    return failures


def _range_of(change: Change) -> str:
    return change.node.rpartition("/")[2]
