"""Writes one new cell store from sources that are adjacent in age: the step that flushes and compactions share."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from typing import NamedTuple, cast

from hypercell.model.errors import Code, Fenced, HypercellError
from hypercell.model.group_format import GroupFormat
from hypercell.model.limits import MIB
from hypercell.model.ranges import StoreFile
from hypercell.model.schema import GroupOptions
from hypercell.runtime.allocator import return_free_memory
from hypercell.storage.interface import FileWriter
from hypercell_idl.metrics import Contents
from hypercell_rangeserver.engine.kernels.blockbuilder import BlockBuilder
from hypercell_rangeserver.engine.kernels.blockreader import StoreCursor
from hypercell_rangeserver.engine.kernels.merge import Cursor
from hypercell_rangeserver.engine.kernels.retention import Retention
from hypercell_rangeserver.engine.kernels.rewrite import Rewrite
from hypercell_rangeserver.engine.kernels.row_cache import RowCache
from hypercell_rangeserver.engine.kernels.row_merge import RowSource
from hypercell_rangeserver.engine.kernels.row_rewrite import RowRewrite
from hypercell_rangeserver.engine.kernels.row_store import StoreSource
from hypercell_rangeserver.engine.layout import Group, rules_between
from hypercell_rangeserver.engine.range_tombstones import Mask, RangeTombstones, size_of, united
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.encoder import StoreEncoder
from hypercell_rangeserver.engine.store.feeder import Feeder, Run
from hypercell_rangeserver.engine.tree import Cache, LsmTree, masks_for

READ_AHEAD_BYTES = 8 * MIB  # of cells, for all sources together
STEP_BYTES = 2 * MIB  # of cells: the kernel's unit of work, and the largest read of one source
WRITE_BYTES = MIB  # an append blocks the event loop while it is copied, so keep each about this small
TRIM_BYTES = 4 * MIB  # after writing a larger file, free memory goes back to the system
COMPACTION_NICENESS = 8  # Linux applies it per thread, so requests get the CPU first
SURVEY_FORMAT = GroupFormat.of(GroupOptions(compressor="none", bloom_filter="none"))  # the cheapest to build

_COMPACTORS = ThreadPoolExecutor(thread_name_prefix="compaction", initializer=os.nice, initargs=(COMPACTION_NICENESS,))
_Hungry = StoreCursor | StoreSource | None


class Sources(NamedTuple):
    cursors: Sequence[Cursor | RowSource]  # the second kind, for a typed table
    first_revision: int
    last_revision: int
    # Set if these include the group's oldest data: a time >= last_revision, and before any newer operation.
    complete_at: int | None
    restamps: bool = False  # a typed table's rows, to `complete_at`; see `RowRewrite`
    range_tombstones: Sequence[RangeTombstones] = ()  # their own, which the cursors already apply


def sources_in_caches(tree: LsmTree, group: Group, caches: Sequence[Cache], complete_at: int | None) -> Sources:
    cursors = [cache.source() if isinstance(cache, RowCache) else cache.cursor(group.number) for cache in caches]
    masks = masks_for((), caches, tree.cached_tombstones)
    return _masked(tree, cursors, masks, caches[0].first_revision, complete_at)


def sources_in_stores(tree: LsmTree, stores: Sequence[CellStore], complete_at: int | None) -> Sources:
    """They must be loaded."""
    masks = masks_for(stores, (), {})
    return _masked(tree, cursors_of_stores(tree, stores), masks, stores[0].first_revision, complete_at)


def _masked(
    tree: LsmTree, cursors: Sequence[Cursor | RowSource | None], masks: list[Mask], first: int, complete_at: int | None
) -> Sources:
    pairs = zip(cursors, masks, strict=True)
    masked = [mask.over(each, tree.end) if isinstance(each, Cursor) else each for each, mask in pairs if each]
    return Sources(masked, first, masks[-1].newest, complete_at, range_tombstones=masks[0].layers)


def cursors_of_stores(tree: LsmTree, stores: Sequence[CellStore]) -> list[Cursor | RowSource]:
    """They must be loaded."""
    open = CellStore.row_source if tree.layout.rows else CellStore.cursor
    return [open(store, counted=False, is_bulk=True) for store in stores]


def _kernel(tree: LsmTree, sources: Sources, out: BlockBuilder) -> Rewrite | RowRewrite:
    cursors, first, last, complete_at, restamps, _ = sources
    now, is_complete = complete_at or last, complete_at is not None
    if layout := tree.layout.rows:
        now -= 0 if restamps else tree.engine.lead_over_wall_clock()  # as in `Engine.credits_for_dropping`
        row_sources = cast("list[RowSource]", cursors)
        return RowRewrite(layout, tree.lifetimes, row_sources, now, is_complete, tree.start, tree.end, out, restamps)
    rules = tree.record.rules if is_complete else rules_between(tree.record.rules, first, last)
    retention = Retention(rules, tree.engine.credits_for_dropping())
    return Rewrite(cast("list[Cursor]", cursors), retention, now, is_complete, tree.start, tree.end, out)


async def rewrite(
    tree: LsmTree, group: Group, sources: Sources, may_go_on: Callable[[], None] | None = None
) -> StoreFile | None:
    """Return the new file, durable but not yet committed; None if nothing was left to keep.

    A compaction passes `may_go_on`, which raises to stop it. It also runs at a lower priority than a flush.
    """
    deleted_rows, hidden_bytes = await _kept_tombstones(tree, group, sources)
    if not (sources.cursors or deleted_rows):
        return None
    encoder = StoreEncoder(group.format, tree.layout.new_terms() or group.indexes)
    feeder = _feeder_for(sources)
    kernel = _kernel(tree, sources, out := encoder.builder)
    runs: list[Run] = []  # the one that was just read; it is freed as soon as it is decoded

    def work(hungry: _Hungry) -> _Hungry:
        """Run on a worker thread until there is something to read or to write."""
        if hungry:
            hungry.feed(*runs.pop().decode())
        while True:
            hungry = kernel.run(STEP_BYTES)
            encoder.collect()
            if hungry or kernel.finished or encoder.ready_bytes >= WRITE_BYTES:
                return hungry

    threads = _COMPACTORS if may_go_on else None  # writers may be waiting for a flush
    path = tree.engine.new_store_path(tree.table)
    file: FileWriter | None = None
    hungry: _Hungry = None
    try:
        while not kernel.finished:
            (may_go_on or tree.require_open)()
            if hungry:
                runs.append(await feeder.fetch(hungry.store, hungry.needs))
            hungry = await asyncio.get_running_loop().run_in_executor(threads, work, hungry)
            if encoder.ready_bytes >= (1 if kernel.finished else WRITE_BYTES):
                file = file or await tree.engine.storage.create(path)
                for piece in encoder.take():
                    await file.append(piece)
        if file is None and not deleted_rows:
            return None
        file = file or await tree.engine.storage.create(path)
        ending = encoder.finish(deleted_rows)
        while piece := await asyncio.to_thread(next, ending, b""):
            await file.append(piece)
        await file.finish()
    except Exception as error:
        if file:
            await file.abort()
        if not (isinstance(error, HypercellError) and error.code is Code.ALREADY_EXISTS):  # another's file
            await tree.engine.discard([path])  # a file may exist though the reply to `create` was lost
        raise
    finally:
        encoder.close()
    if encoder.size > TRIM_BYTES:
        await asyncio.to_thread(return_free_memory)
    times = out.least_timestamp, out.greatest_timestamp
    sizes = encoder.size, encoder.index_offset, out.cell_bytes
    contents = Contents(out.cells, out.key_bytes, out.value_bytes)
    decay = kernel.deletes + len(deleted_rows) // 2, kernel.half_expired_at, size_of(deleted_rows), hidden_bytes
    revisions = sources.first_revision, sources.last_revision
    stale_at = sources.first_revision if sources.complete_at is None else _stale_at(kernel, sources.complete_at)
    return StoreFile(path, *sizes, *revisions, *times, False, group.indexes, contents, *decay, stale_at)


class Survey(NamedTuple):
    """What a file would hold."""

    cells: int
    cell_bytes: int
    stale_at: int


async def survey(tree: LsmTree, sources: Sources, may_go_on: Callable[[], None]) -> Survey:
    """Read the sources as a complete `rewrite` would, but write nothing."""
    assert sources.complete_at is not None
    feeder, hungry = _feeder_for(sources), cast("_Hungry", None)
    with closing(StoreEncoder(SURVEY_FORMAT, ())) as encoder:
        kernel = _kernel(tree, sources, out := encoder.builder)

        def work(hungry: _Hungry, run: Run | None) -> _Hungry:
            if hungry and run:
                hungry.feed(*run.decode())
            hungry = kernel.run(STEP_BYTES)
            out.take()
            return hungry

        while not kernel.finished:
            may_go_on()
            run = await feeder.fetch(hungry.store, hungry.needs) if hungry else None
            hungry = await asyncio.get_running_loop().run_in_executor(_COMPACTORS, work, hungry, run)
    return Survey(out.cells, out.cell_bytes, _stale_at(kernel, sources.complete_at))


def _stale_at(kernel: Rewrite | RowRewrite, complete_at: int) -> int:
    """While the wall clock is behind, an expired cell may be kept. It must not make the new file due at once."""
    return max(kernel.first_expired_at, complete_at)


def _feeder_for(sources: Sources) -> Feeder:
    return Feeder(min(STEP_BYTES, READ_AHEAD_BYTES // max(len(sources.cursors), 1)), is_bulk=True)


async def _kept_tombstones(tree: LsmTree, group: Group, sources: Sources) -> tuple[list[bytes], int]:
    """Return the edges of the range tombstones that older files still need, and about how many bytes they hide."""
    if not sources.range_tombstones or sources.complete_at is not None:
        return [], 0
    pairs = zip(tree.stores[group.name], tree.record.files.get(group.name, ()), strict=False)
    older = {store: file.cell_bytes for store, file in pairs if file.last_revision < sources.first_revision}
    for store in older:
        with suppress(HypercellError):  # an estimate is no reason to fail a flush
            await store.load()

    def work() -> tuple[list[bytes], int]:
        edges, hidden = united(sources.range_tombstones, tree.start + b"\0", tree.end + b"\0"), 0
        for store, size in older.items():
            if store.loaded and (blocks := len(store.blocks_of(tree.start, tree.end))):
                places = [*map(store.index.find, edges)]
                hidden += size * (sum(places[1::2]) - sum(places[::2])) // blocks
        return edges, hidden

    return await asyncio.to_thread(work)


@asynccontextmanager
async def new_files(tree: LsmTree) -> AsyncIterator[Callable[[Group, StoreFile], Awaitable[None]]]:
    """Yield a callback for each new file. If the commit certainly failed, those files are deleted.

    If a group is being read, the callback preloads the new file's index, so that reads do not stall on it.
    """
    files: list[StoreFile] = []
    opened: list[CellStore] = []

    async def note(group: Group, file: StoreFile) -> None:
        files.append(file)
        if any(store.blocks for store in tree.stores.get(group.name, ())):
            opened.append(tree.engine.stores.acquire(file, group.format.in_memory))
            with suppress(HypercellError):  # then the reads try again
                await opened[-1].load()

    try:
        yield note
    except Fenced:
        raise  # the transaction may have worked; the master removes what a dead incarnation left over
    except HypercellError:
        if unused := [file.path for file in files if file.path not in tree.record.paths]:
            await tree.engine.discard(unused)
        raise
    finally:
        for store in opened:
            tree.engine.stores.release(store)
