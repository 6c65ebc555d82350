"""Brings blocks into the block cache: when a read needs them, or just before one is likely to."""

from __future__ import annotations

import asyncio
from contextlib import nullcontext, suppress

from hypercell.model.errors import HypercellError
from hypercell.model.limits import KIB, MIB
from hypercell.runtime.budget import Claim
from hypercell.runtime.tasks import Tasks
from hypercell_rangeserver.engine.blockcache import BlockCache
from hypercell_rangeserver.engine.kernels.blockreader import Block
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.feeder import Feeder, Run

RUN_BYTES = MIB  # of cells, for each store of a scan
INLINE_DECODING_BYTES = 256 * KIB  # of cells; more are decoded off the event loop
LOOK_AHEAD_BLOCKS = 16
WARMING_AFTER_BYTES = 2 * MIB  # of cells in the blocks that short reads have missed in a store
WARMING_RUNS = 2  # at once, for each store


async def cached_block(feeder: Feeder, store: CellStore, number: int) -> Block:
    """Return a block from the block cache, or read it into there."""
    return (await blocks_from(feeder, store, number))[0]


async def blocks_from(feeder: Feeder, store: CellStore, first: int) -> list[Block]:
    """Return a block, and any that were read with it."""
    if under_way := store.reading_ahead.get(first):
        await asyncio.wait([under_way])
    if block := store.blocks.get(first):
        return [block]
    if not _is_large(store, first):
        return await _read_run(feeder, store, first)
    feeder.large[store] = store.extent(first).cell_bytes
    with nullcontext(feeder.claim) if feeder.claim else Claim(store.large_blocks) as claim:
        await claim.hold(sum(feeder.large.values()))
        return [block] if (block := store.blocks.get(first)) else await _read_run(feeder, store, first)


def note_miss(tasks: Tasks, cache: BlockCache, store: CellStore, number: int) -> None:
    """A short read has missed a block. If many do, and memory is spare, load the next blocks on other threads.

    After a flush or a compaction, each block would otherwise cost one request a read, its decoding and fresh pages.
    """
    store.missed_bytes += store.extent(number).cell_bytes
    if store.missed_bytes > WARMING_AFTER_BYTES and cache.is_half_empty and len(store.reading_ahead) < WARMING_RUNS:
        read_ahead(tasks, store, number + 1, is_bulk=False)


def read_ahead(tasks: Tasks, store: CellStore, at: int, is_bulk: bool = True) -> None:
    """If one of the blocks from `at` on is not in the cache, prefetch from the first such."""
    for number in range(at, min(at + LOOK_AHEAD_BLOCKS, store.index.count)):
        if number not in store.blocks:
            if number not in store.reading_ahead and not _is_large(store, number):
                store.reading_ahead[number] = tasks.start(_read_ahead(store, number, is_bulk))
            return


def _is_large(store: CellStore, number: int) -> bool:
    return store.extent(number).cell_bytes > RUN_BYTES


async def _read_ahead(store: CellStore, first: int, is_bulk: bool) -> None:
    try:
        with suppress(HypercellError):  # a scan that needs these blocks gets the error itself
            await _keep(await Feeder(RUN_BYTES, is_bulk=True).fetch(store, first), is_bulk)
    finally:
        del store.reading_ahead[first]


async def _read_run(feeder: Feeder, store: CellStore, first: int) -> list[Block]:
    run = await feeder.fetch(store, first)
    return await _keep(run, feeder.is_bulk or len(run.extents) > 1)


async def _keep(run: Run, is_bulk: bool) -> list[Block]:
    blocks = run.decode() if run.cell_bytes <= INLINE_DECODING_BYTES else await asyncio.to_thread(run.decode)
    for number, block in enumerate(blocks, run.first):
        run.store.keep(number, block, is_bulk)
    return blocks
