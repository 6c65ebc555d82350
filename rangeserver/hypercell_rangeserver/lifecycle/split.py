"""Splits a range in two, in one transaction. Both halves refer to its files until they compact.

`maintenance` decides when: once a range is larger than `range.split_size`.
"""

from __future__ import annotations

from collections import Counter
from itertools import accumulate, dropwhile

from msgspec.structs import replace

from hypercell.catalog.connection import Stored
from hypercell.model.ranges import RangeRecord, StoreFile
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.feeder import Feeder
from hypercell_rangeserver.engine.store.loading import cached_block
from hypercell_rangeserver.lifecycle.flush import flush
from hypercell_rangeserver.lifecycle.handover import standstill
from hypercell_rangeserver.lifecycle.range import Range

Weights = dict[bytes, int]  # bytes of cells, keyed by a row at or near which they lie


async def split(range: Range, ids: tuple[str, str]) -> list[Range]:
    """Return the halves, which take the range's place; none if it has only one row."""
    tree = range.tree
    async with range.compactor.lock:
        await flush(range)
        middle = _middle_row(await _weigh_all(range))
        if middle is None:
            return []
        async with standstill(range), range.record_writer.lock:
            weights = await _weigh_all(range)
            whole = replace(tree.record, highest_revision=range.host.clock.now())
            halves = {
                ids[0]: replace(_half(whole, tree.start, middle, weights), ends_at_split=True),
                ids[1]: _half(whole, middle, tree.end, weights),
            }
            range.host.reach("split.flushed")
            await range.record_writer.split(halves)
            opened = [Range(range.host, tree.table, id, Stored(half, 0), tree.layout) for id, half in halves.items()]
            for each in opened:
                each.hold_writes_until_published()
            tree.close()
    return opened


async def _weigh_all(range: Range) -> dict[str, Weights]:
    stores = [store for of_group in range.tree.stores.values() for store in of_group]
    return {store.path: await _weigh(store, range.tree.start, range.tree.end) for store in stores}


async def _weigh(store: CellStore, start: bytes, end: bytes) -> Weights:
    """Estimate sizes by row: exactly for the first and last blocks, which are read, and from the index for others."""
    await store.load()
    blocks, weights = store.blocks_of(start, end), Counter[bytes]()
    for number in blocks:
        if number in (blocks[0], blocks[-1]):
            sizes = (await cached_block(Feeder(0), store, number)).row_sizes()
            weights.update({row: size for row, size in sizes.items() if start < row <= end})
        else:
            weights[store.index.last_row(number)] += store.extent(number).cell_bytes
    return weights


def _middle_row(weights: dict[str, Weights]) -> bytes | None:
    """Return the row that comes nearest to ending the first half, and is not the last."""
    total = Counter[bytes]()
    for of_store in weights.values():
        total.update(of_store)
    rows, size = sorted(total), total.total()
    candidates = zip(rows[:-1], accumulate(total[row] for row in rows), strict=False)
    return min(candidates, key=lambda candidate: abs(2 * candidate[1] - size), default=(None, 0))[0]


def _half(whole: RangeRecord, start: bytes, end: bytes, weights: dict[str, Weights]) -> RangeRecord:
    def share(file: StoreFile) -> StoreFile:
        size = sum(weight for row, weight in weights[file.path].items() if start < row <= end)
        return replace(file, cell_bytes=size, shared=file.shared or size < file.cell_bytes)

    def needed(files: tuple[StoreFile, ...]) -> tuple[StoreFile, ...]:
        from_first_cell = dropwhile(lambda file: not file.cell_bytes, map(share, files))
        return tuple(file for file in from_first_cell if file.cell_bytes or file.range_tombstone_bytes)

    files = {group: needed(of_group) for group, of_group in whole.files.items()}
    return replace(whole, start=start, end=end, files=files)
