"""Brings blocks into the block cache: when a read needs them, or just before a long scan will."""

from __future__ import annotations

import asyncio
from contextlib import nullcontext, suppress

from hypercell.model.errors import HypercellError
from hypercell.model.limits import KIB, MIB
from hypercell.runtime.budget import Claim
from hypercell.runtime.tasks import Tasks
from hypercell_rangeserver.engine.kernels.blockreader import Block
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.feeder import Feeder

RUN_BYTES = MIB  # of cells, for each store of a scan
INLINE_DECODING_BYTES = 256 * KIB  # of cells; more are decoded off the event loop
LOOK_AHEAD_BLOCKS = 8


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


def read_ahead(tasks: Tasks, store: CellStore, at: int) -> None:
    """If a long scan at block `at` will soon miss the cache, prefetch from the first missing block."""
    for number in range(at, min(at + LOOK_AHEAD_BLOCKS, store.index.count)):
        if number not in store.blocks:
            if number not in store.reading_ahead and not _is_large(store, number):
                store.reading_ahead[number] = tasks.start(_read_ahead(store, number))
            return


def _is_large(store: CellStore, number: int) -> bool:
    return store.extent(number).cell_bytes > RUN_BYTES


async def _read_ahead(store: CellStore, first: int) -> None:
    try:
        with suppress(HypercellError):  # a scan that needs these blocks gets the error itself
            await _read_run(Feeder(RUN_BYTES, is_bulk=True), store, first)
    finally:
        del store.reading_ahead[first]


async def _read_run(feeder: Feeder, store: CellStore, first: int) -> list[Block]:
    run = await feeder.fetch(store, first)
    blocks = run.decode() if run.cell_bytes <= INLINE_DECODING_BYTES else await asyncio.to_thread(run.decode)
    for number, block in enumerate(blocks, first):
        store.keep(number, block, feeder.is_bulk or len(blocks) > 1)
    return blocks
