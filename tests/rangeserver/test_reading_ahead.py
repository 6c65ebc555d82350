"""What a range server reads before it is asked to."""

import asyncio
import random

import pytest

from hypercell.model.limits import KIB
from hypercell.model.scanspec import ScanSpec
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine.store import loading
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.loading import RUN_BYTES
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.waiting import until


def stores_of(cluster):
    (range,) = cluster["rs1"].server.registry.all()
    return range.tree.stores["default"]


async def test_a_long_scan_reads_each_block_once_and_most_before_it_needs_them(monkeypatch):
    rng, reads, read = random.Random(0), [], CellStore.read

    def noted_read(store, offset, size):
        reads.append((offset, size, asyncio.current_task() in store.reading_ahead.values()))
        return read(store, offset, size)

    cells = [(b"%06d" % number, rng.randbytes(200)) for number in range(40_000)]
    async with LocalCluster(scan_page_size=64 * KIB) as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, *((row, b"f", b"", value) for row, value in cells))
        await table.compact(Compaction.MINOR)
        (store,) = stores_of(cluster)
        await store.load()
        monkeypatch.setattr(CellStore, "read", noted_read)
        assert await values(table, ScanSpec()) == cells
        await until(lambda: not store.reading_ahead)
    offsets, sizes, ahead = zip(*sorted(reads), strict=True)
    assert [*offsets[1:]] == [offset + size for offset, size in zip(offsets[:-1], sizes, strict=False)]
    start = ahead.index(True)  # once it has proved long, and has used up its first run
    assert offsets[start] < 2 * RUN_BYTES < offsets[-1] / 3
    assert all(ahead[start:])


@pytest.mark.parametrize("has_room", [True, False])
async def test_repeated_misses_of_single_rows_load_the_next_blocks_while_memory_is_spare(has_room, monkeypatch):
    monkeypatch.setattr(loading, "WARMING_AFTER_BYTES", 100 * KIB)
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, *((b"%03d" % number, b"f", b"", bytes(10 * KIB)) for number in range(100)))
        await table.compact(Compaction.MINOR)
        (store,) = stores_of(cluster)
        if not has_room:
            memory = cluster["rs1"].server.host.engine.memory
            memory.charge(indexes=memory.budget - 300 * KIB)
        await table.get_row(b"001")
        assert ([*store.blocks], store.reading_ahead) == ([0], {})
        await table.get_row(b"031")
        await until(lambda: not store.reading_ahead)
        second = store.index.find(b"031")
        assert sorted(store.blocks) == [0, *range(second, store.index.count if has_room else second + 1)]


async def test_a_new_file_has_its_index_loaded_only_where_the_old_ones_are_being_read():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        for row in b"a", b"b":
            await put(table, (row, b"f"))
            await table.compact(Compaction.MINOR)
        assert [store.loaded for store in stores_of(cluster)] == [False, False]
        await table.get_row(b"a")
        await put(table, (b"c", b"f"))
        await table.compact(Compaction.MINOR)
        assert [store.loaded for store in stores_of(cluster)] == [True, True, True]
        await table.compact(Compaction.MAJOR)
        (store,) = stores_of(cluster)
        assert store.loaded
        await cluster.client.drop_table("/t")
        await until(lambda: store.closed)


async def test_reads_that_wait_for_an_index_all_go_on_together():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, (b"a", b"f"))
        await table.compact(Compaction.MINOR)
        (store,) = stores_of(cluster)
        loads = [asyncio.ensure_future(store.load()) for _ in range(50)]
        await asyncio.wait(loads, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.sleep(0)
        assert all(load.done() for load in loads)
