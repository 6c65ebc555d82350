"""Merges an access group's files, and drops what has expired. `compaction_policy` chooses the files."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from hypercell.model.errors import Code, Unavailable
from hypercell.model.ranges import RangeRecord, StoreFile
from hypercell.runtime.budget import SMALL_BYTES, Claim
from hypercell_rangeserver.engine.compaction_policy import (
    MAX_FILES_PER_MERGE,
    expired_files,
    file_to_index,
    files_to_merge,
)
from hypercell_rangeserver.engine.layout import Group, rules_from
from hypercell_rangeserver.engine.store_writer import new_files, rewrite, sources_in_stores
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
                left = len(self._files(group))
                while left > MAX_FILES_PER_MERGE:
                    left += await self.merge(group, slice(0, MAX_FILES_PER_MERGE)) - MAX_FILES_PER_MERGE
                if left:
                    await self.merge(group, slice(0, left))
            self._tree.dead_steps = 0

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
        tree = self._tree
        tree.require_open()
        stores = tree.stores[group.name][run]
        for store in stores:
            await store.load()
        blocks = (store.largest_block(tree.start, tree.end) for store in stores)
        size = sum(block for block in blocks if block > SMALL_BYTES)
        if len(stores) > 2 and size > MERGED_BLOCKS_FACTOR * tree.engine.settings.memory_in_flight:
            middle = run.start + len(stores) // 2
            left = await self.merge(group, slice(middle, run.stop))  # first, so that the older files keep their places
            left += await self.merge(group, slice(run.start, middle)) if middle > run.start + 1 else 1
            return left and await self.merge(group, slice(run.start, run.start + left))
        with Claim(tree.engine.memory.merged_blocks) as claim:
            if not claim.try_hold(size):
                await self._wait_for_memory(claim, size)
            return await self._merge_at_once(group, run)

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

    def _require_wanted(self) -> None:
        self._tree.require_open()
        if self._interruptions:
            raise Unavailable(Code.BUSY, "the compaction gave way to a schema change")

    async def _wait_for_memory(self, claim: Claim, size: int) -> None:
        granted = asyncio.Event()
        claim.hold_then(size, granted.set)
        while not granted.is_set():
            self._require_wanted()
            with suppress(TimeoutError):
                await asyncio.wait_for(granted.wait(), POLL_SECONDS)

    async def _merge_at_once(self, group: Group, run: slice) -> int:
        tree, files = self._tree, self._files(group)
        tree.require_open()
        inputs, newer = files[run], files[run.stop :]
        # Apply expiry only up to the next newer operation, which must see the cells that were live when it was written.
        next_revision = newer[0].first_revision if newer else tree.oldest_unflushed
        horizon = min(next_revision - 1, self._now()) if next_revision else self._now()
        complete = run.start == 0
        sources = sources_in_stores(tree, tree.stores[group.name][run], horizon if complete else None)
        async with new_files(tree) as note_written:
            if output := await rewrite(tree, group, sources, self._require_wanted):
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
