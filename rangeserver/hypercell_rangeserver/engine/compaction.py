"""Merges an access group's files, and drops what has expired. `compaction_policy` chooses the files."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from hypercell.model.errors import Code, Unavailable
from hypercell.model.ranges import RangeRecord, StoreFile
from hypercell.model.scanspec import MAX_TIME
from hypercell.runtime.budget import SMALL_BYTES, Claim
from hypercell_rangeserver.engine.compaction_policy import (
    MAX_FILES_PER_MERGE,
    expired_files,
    file_to_index,
    files_to_merge,
    stale_since,
)
from hypercell_rangeserver.engine.layout import Group, rules_from
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store_writer import new_files, rewrite, sources_in_stores, survey
from hypercell_rangeserver.engine.tree import LsmTree

MERGED_BLOCKS_FACTOR = 2  # times memory.in_flight: the most that a merge of over two files may hold in large blocks
POLL_SECONDS = 0.1  # a merge that waits for memory checks this often whether it was interrupted

# Commits a change of the range's record, and applies it to the tree.
Commit = Callable[[Callable[[RangeRecord], RangeRecord]], Awaitable[None]]


class Compactor:
    """Runs the compactions of one tree, one at a time. `now` returns the moment at which the tree is read."""

    def __init__(self, tree: LsmTree, commit: Commit, now: Callable[[], int]) -> None:
        self.lock = asyncio.Lock()
        self._tree = tree
        self._commit = commit
        self._now = now
        self._interruptions = 0

    def is_due(self, min_files: int) -> bool:
        groups = self._tree.layout.groups
        return any(self._next_run(group, min_files) or self._expired(group, self._now()) for group in groups)

    def backlog(self, min_files: int) -> list[StoreFile]:
        """Return the files that the next compaction would merge."""
        runs = ((group, self._next_run(group, min_files)) for group in self._tree.layout.groups)
        return [file for group, run in runs if run for file in self._files(group)[run]]

    async def compact(self, min_files: int) -> None:
        """Drop expired files and run one merge, in each group where that is due."""
        async with self.lock:
            for group in self._tree.layout.groups:
                now = self._now()
                if expired := self._expired(group, now):
                    await self._replace(group, self._files(group)[:expired], None, now, False)
                if run := self._next_run(group, min_files):
                    await self.merge(group, run)

    async def compact_fully(self) -> None:
        """A major compaction: rewrite the files that each group has now as one, with only live cells in it."""
        async with self.lock:
            for group in self._tree.layout.groups:
                await self.merge_all(group)
            self._tree.dead_steps = 0

    def stale_since(self) -> int:
        """Return the time from which a group that can be purged may hold a dead value."""
        return min(map(self._stale_since, self._tree.layout.groups), default=MAX_TIME)

    async def purge(self, before: int) -> None:
        """Rewrite each group that may have held a dead value since `before`, unless a read finds none in it."""
        async with self.lock:
            for group in self._tree.layout.groups:
                if self._stale_since(group) <= before and not await self._confirm_clean(group):
                    await self.merge_all(group)

    async def merge_all(self, group: Group) -> None:
        """Hold `lock`."""
        left = len(self._files(group))
        while left > MAX_FILES_PER_MERGE:
            left += await self.merge(group, slice(0, MAX_FILES_PER_MERGE)) - MAX_FILES_PER_MERGE
        if left:
            await self.merge(group, slice(0, left))

    @asynccontextmanager
    async def suspended(self) -> AsyncIterator[None]:
        """Interrupt the running compaction, if any, and let none start."""
        self._interruptions += 1
        try:
            await self.lock.acquire()
        finally:
            self._interruptions -= 1
        try:
            yield
        finally:
            self.lock.release()

    async def merge(self, group: Group, run: slice) -> int:
        """Merge a run of files. Return how many replace it: 1, or 0 if no cell was left.

        A merge holds one block of each file, and a block may be one huge value. Merges of such blocks wait for memory,
        and one that would need too much merges each half first.
        """
        self._tree.require_open()
        stores = self._tree.stores[group.name][run]
        if await self._needs_too_much_memory(stores):
            middle = run.start + len(stores) // 2
            left = await self.merge(group, slice(middle, run.stop))  # first, so that the older files keep their places
            left += await self.merge(group, slice(run.start, middle)) if middle > run.start + 1 else 1
            return left and await self.merge(group, slice(run.start, run.start + left))
        async with self.holding_blocks(stores, self._tree):
            return await self._merge_at_once(group, run)

    @asynccontextmanager
    async def holding_blocks(self, stores: Sequence[CellStore], tree: LsmTree) -> AsyncIterator[None]:
        """Enter with the stores loaded, and with memory for a block of each, among those of the tree's rows."""
        size = await _large_blocks(stores, tree)
        with Claim(tree.engine.memory.merged_blocks) as claim:
            if not claim.try_hold(size):
                await self._wait_for_memory(claim, size)
            yield

    def require_wanted(self) -> None:
        self._tree.require_open()
        if self._interruptions:
            raise Unavailable(Code.BUSY, "the compaction gave way to a schema change")

    async def _needs_too_much_memory(self, stores: Sequence[CellStore]) -> bool:
        most = MERGED_BLOCKS_FACTOR * self._tree.engine.settings.memory_in_flight
        return len(stores) > 2 and await _large_blocks(stores, self._tree) > most

    def _stale_since(self, group: Group) -> int:
        tree = self._tree
        is_damaged = any(store.is_damaged_in(tree.start, tree.end) for store in tree.stores.get(group.name, ()))
        return MAX_TIME if is_damaged else stale_since(self._files(group))

    async def _confirm_clean(self, group: Group) -> bool:
        """If a major compaction would drop nothing, record until when that holds, and return True."""
        tree = self._tree
        tree.require_open()
        files, stores, horizon = self._files(group), tree.stores[group.name], self._horizon(())
        if len(files) > MAX_FILES_PER_MERGE or any(file.deletes or file.shared for file in files):
            return False
        if await self._needs_too_much_memory(stores):
            return False
        async with self.holding_blocks(stores, tree):
            live = await survey(tree, sources_in_stores(tree, stores, horizon), self.require_wanted)
        if (live.cells, live.cell_bytes) != (sum(each.cells for each in stores), sum(f.cell_bytes for f in files)):
            return False
        checked = tuple(replace(file, stale_at=live.stale_at) for file in files)

        def change(record: RangeRecord) -> RangeRecord:
            return replace(record, files=record.files | {group.name: checked + record.files[group.name][len(files) :]})

        await self._commit(change)
        return True

    def _horizon(self, newer: Sequence[StoreFile]) -> int:
        """Expiry applies only up to the next newer operation, which must see the cells that were live at its time."""
        next_revision = newer[0].first_revision if newer else self._tree.oldest_unflushed
        return min(next_revision - 1, self._now()) if next_revision else self._now()

    def _files(self, group: Group) -> tuple[StoreFile, ...]:
        return self._tree.record.files.get(group.name, ())

    def _expired(self, group: Group, now: int) -> int:
        return expired_files(self._files(group), group.families, now, self._tree.engine.credits_for_dropping())

    def _next_run(self, group: Group, min_files: int) -> slice | None:
        """Return the files to merge next. A damaged file cannot be merged, so only newer ones are considered."""
        tree = self._tree
        stores = enumerate(tree.stores.get(group.name, ()), 1)
        skipped = max((count for count, store in stores if store.is_damaged_in(tree.start, tree.end)), default=0)
        files = self._files(group)[skipped:]
        run = files_to_merge(files, min_files) or file_to_index(files, group.indexes)
        return slice(run.start + skipped, run.stop + skipped) if run else None

    async def _wait_for_memory(self, claim: Claim, size: int) -> None:
        granted = asyncio.Event()
        claim.hold_then(size, granted.set)
        while not granted.is_set():
            self.require_wanted()
            with suppress(TimeoutError):
                await asyncio.wait_for(granted.wait(), POLL_SECONDS)

    async def _merge_at_once(self, group: Group, run: slice) -> int:
        tree, files = self._tree, self._files(group)
        tree.require_open()
        inputs, horizon, complete = files[run], self._horizon(files[run.stop :]), run.start == 0
        sources = sources_in_stores(tree, tree.stores[group.name][run], horizon if complete else None)
        async with new_files(tree) as note_written:
            if output := await rewrite(tree, group, sources, self.require_wanted):
                output = output if complete else replace(output, stale_at=stale_since(inputs))
                await note_written(group, output)
            tree.engine.reach("compaction.written")
            await self._replace(group, inputs, output, horizon, complete)
        tree.engine.reach("compaction.committed")
        return 1 if output else 0

    async def _replace(
        self, group: Group, inputs: tuple[StoreFile, ...], output: StoreFile | None, now: int, complete: bool
    ) -> None:
        # A typed table keeps its rules: once a value expires, they say for how long it still hides late writes.
        forgets_rules = complete and not self._tree.layout.rows

        def change(record: RangeRecord) -> RangeRecord:
            files = record.files[group.name]
            at = files.index(inputs[0])
            files = (*files[:at], *filter(None, [output]), *files[at + len(inputs) :])
            return replace(
                record,
                files=record.files | {group.name: files},
                rules=rules_from(record.rules, group.ids, now) if forgets_rules else record.rules,
                highest_revision=max(record.highest_revision, now),
            )

        await self._commit(change)
        self._tree.engine.needs_maintenance.set()


async def _large_blocks(stores: Sequence[CellStore], tree: LsmTree) -> int:
    """Return the bytes of the largest block of each store, counting only those that are large."""
    for store in stores:
        await store.load()
    blocks = (store.largest_block(tree.start, tree.end) for store in stores)
    return sum(block for block in blocks if block > SMALL_BYTES)
