"""Merges an access group's files, and drops what has expired."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from hypercell.catalog.records import RangeRecord, StoreFile
from hypercell.kernels.merge import Cursor
from hypercell.rpc.budget import SMALL_BYTES, Claim
from rangeserver.layout import Group, rules_from
from rangeserver.range import Range
from rangeserver.rewriting import Sources, new_files, require_wanted, rewrite
from rangeserver.tiering import MAX_FILES_PER_MERGE, expired_files, file_to_index, files_to_merge

MERGED_BLOCKS_FACTOR = 2  # of memory.in_flight: the large blocks that a merge of over two files may hold
LOOK_SECONDS = 0.1  # a merge that waits for memory looks this often whether it has to give way


def wants_compaction(range: Range, min_files: int) -> bool:
    return any(_next_run(range, group, min_files) or _expired(range, group, range.now) for group in range.layout.groups)


def backlog(range: Range, min_files: int) -> list[StoreFile]:
    """Return the files that the next compaction would merge."""
    runs = ((group, _next_run(range, group, min_files)) for group in range.layout.groups)
    return [file for group, run in runs if run for file in _files(range, group)[run]]


async def compact(range: Range, min_files: int) -> None:
    """Do one step in each group where it is worth it."""
    async with range.compacting:
        for group in range.layout.groups:
            now = range.now
            if expired := _expired(range, group, now):
                await _replace(range, group, _files(range, group)[:expired], None, now, False)
            if run := _next_run(range, group, min_files):
                await merge(range, group, run)


async def compact_fully(range: Range) -> None:
    """Rewrite the files that each group has now as one, with nothing in it but live cells."""
    async with range.compacting:
        for group in range.layout.groups:
            left = len(_files(range, group))
            while left > MAX_FILES_PER_MERGE:
                left += await merge(range, group, slice(0, MAX_FILES_PER_MERGE)) - MAX_FILES_PER_MERGE
            if left:
                await merge(range, group, slice(0, left))
        range.dead_steps = 0


def _files(range: Range, group: Group) -> tuple[StoreFile, ...]:
    return range.record.files.get(group.name, ())


def _expired(range: Range, group: Group, now: int) -> int:
    return expired_files(_files(range, group), group.families, now, range.host.credits_for_dropping())


def _next_run(range: Range, group: Group, min_files: int) -> slice | None:
    """A damaged file cannot be merged, so only those after it are."""
    stores = range.stores.get(group.name, ())
    skipped = max((at + 1 for at, store in enumerate(stores) if store.is_damaged_in(range.start, range.end)), default=0)
    files = _files(range, group)[skipped:]
    run = files_to_merge(files, min_files) or file_to_index(files, group.indexes)
    return slice(run.start + skipped, run.stop + skipped) if run else None


async def merge(range: Range, group: Group, run: slice) -> int:
    """Return how many files took the place of the run: one, or none.

    A merge holds a block of each file, and a block may be one huge value. So such merges take turns, and go by halves.
    """
    range.require_open()
    stores = range.stores[group.name][run]
    for store in stores:
        await store.load()
    blocks = (store.largest_block(range.start, range.end) for store in stores)
    size = sum(block for block in blocks if block > SMALL_BYTES)
    if len(stores) > 2 and size > MERGED_BLOCKS_FACTOR * range.host.settings.memory_in_flight:
        middle = run.start + len(stores) // 2
        left = await merge(range, group, slice(middle, run.stop))  # first, so that the older files keep their places
        left += await merge(range, group, slice(run.start, middle)) if middle > run.start + 1 else 1
        return left and await merge(range, group, slice(run.start, run.start + left))
    with Claim(range.host.memory.merged_blocks) as claim:
        if not claim.try_hold(size):
            await _wait_for_room(range, claim, size)
        return await _merge_at_once(range, group, run)


async def _wait_for_room(range: Range, claim: Claim, size: int) -> None:
    granted = asyncio.Event()
    claim.hold_then(size, granted.set)
    while not granted.is_set():
        require_wanted(range, is_compaction=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(granted.wait(), LOOK_SECONDS)


async def _merge_at_once(range: Range, group: Group, run: slice) -> int:
    range.require_open()
    files, stores = _files(range, group), range.stores[group.name][run]
    inputs, newer = files[run], files[run.stop :]
    # Expiry may be applied only up to the next operation, which has to find the cells as they were then.
    next_revision = newer[0].first_revision if newer else range.oldest_unflushed
    horizon = min(next_revision - 1, range.now) if next_revision else range.now
    complete = run.start == 0
    cursors: list[Cursor] = [store.cursor(counted=False, is_bulk=True) for store in stores]
    sources = Sources(cursors, inputs[0].first_revision, inputs[-1].last_revision, horizon if complete else None)
    async with new_files(range) as note_written:
        if output := await rewrite(range, group, sources, is_compaction=True):
            await note_written(group, output)
        range.host.reach("compaction.written")
        await _replace(range, group, inputs, output, horizon, complete)
    range.host.reach("compaction.committed")
    return 1 if output else 0


async def _replace(
    range: Range, group: Group, inputs: tuple[StoreFile, ...], output: StoreFile | None, now: int, complete: bool
) -> None:
    def change(record: RangeRecord) -> RangeRecord:
        files = record.files[group.name]
        at = files.index(inputs[0])
        files = (*files[:at], *filter(None, [output]), *files[at + len(inputs) :])
        return replace(
            record,
            files=record.files | {group.name: files},
            rules=rules_from(record.rules, group.ids, now) if complete else record.rules,
            highest_revision=max(record.highest_revision, now),
        )

    await range.commit(change)
    range.host.needs_upkeep.set()
