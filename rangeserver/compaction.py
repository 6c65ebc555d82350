"""Merges an access group's files, and drops what has expired."""

from __future__ import annotations

from msgspec.structs import replace

from hypercell.catalog.records import RangeRecord, StoreFile
from hypercell.kernels.merge import Cursor
from rangeserver.layout import Group, rules_from
from rangeserver.range import Range
from rangeserver.rewriting import Sources, new_files, rewrite
from rangeserver.tiering import MAX_FILES_PER_MERGE, expired_files, file_to_index, files_to_merge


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
    """Return how many files took the place of the run: one, or none."""
    range.require_open()
    files, stores = _files(range, group), range.stores[group.name][run]
    inputs, newer = files[run], files[run.stop :]
    # Expiry may be applied only up to the next operation, which has to find the cells as they were then.
    next_revision = newer[0].first_revision if newer else range.oldest_unflushed
    horizon = min(next_revision - 1, range.now) if next_revision else range.now
    complete = run.start == 0
    for store in stores:
        await store.load()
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
