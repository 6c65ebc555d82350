import asyncio
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from hypercell.model.cells import Flag
from hypercell.model.limits import MIB
from hypercell.model.scanspec import RowInterval, ScanSpec
from hypercell.model.schema import AccessGroup, Family
from hypercell.runtime.budget import Claim
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.encoder import StoreEncoder
from hypercell_rangeserver.engine.store.feeder import Run
from tests.support.local import LocalCluster, pack, put, schema_of, values
from tests.support.waiting import until

SMALL, LARGE = bytes(10_000), bytes(2_000_000)
HUGE_BYTES = 4 * MIB


@pytest.mark.parametrize("cell_limit", [1, 0])
async def test_a_small_value_is_read_without_its_large_neighbours(monkeypatch, cell_limit):
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of({"compressor": "none"}, f={}))
        await put(table, (b"a", b"f", b"", LARGE), (b"b", b"f", b"", SMALL), (b"c", b"f", b"", LARGE))
        await table.compact(Compaction.MINOR)
        sizes, read = [], CellStore.read
        monkeypatch.setattr(CellStore, "read", lambda store, at, size: sizes.append(size) or read(store, at, size))
        spec = ScanSpec(row_intervals=(RowInterval(b"b", True, b"b", True),), cell_limit=cell_limit)
        assert await values(table, spec) == [(b"b", SMALL)]
        assert len(SMALL) < sum(sizes) < 2 * len(SMALL)
        assert await values(table) == [(b"a", LARGE), (b"b", SMALL), (b"c", LARGE)]


async def table_of_huge_files(cluster, path, count):
    """Every file has a value of its own, and a version of one that they share. The last also deletes the first's."""
    table = await cluster.create(schema_of(f={"max_versions": 1}), path)
    for number in range(count):
        value = bytes([number]) * HUGE_BYTES
        await put(table, (b"%d" % number, b"f", b"", value), (b"shared", b"f", b"", value))
        if number == count - 1:
            await put(table, (b"0", b"", b"", b"", None, Flag.DELETE_ROW))
        await table.compact(Compaction.MINOR)
    return table


async def test_merges_of_huge_values_hold_few_blocks_however_many_files_and_tables(monkeypatch):
    async with LocalCluster(memory_in_flight=HUGE_BYTES, compaction_min_files=100) as cluster:
        tables = [await table_of_huge_files(cluster, f"/t{count}", count) for count in (3, 7)]
        decoded, peak, decode = [], 0, Run.decode

        def counted(run):
            nonlocal peak
            decoded.extend(blocks := decode(run))
            held = [block.memory for block in decoded if sys.getrefcount(block) > 3]  # the list's, and this line's two
            peak = max(peak, sum(held) // HUGE_BYTES)
            return blocks

        monkeypatch.setattr(Run, "decode", counted)
        with ThreadPoolExecutor(1) as thread:  # another might be slow to let go of a merge that it has finished
            monkeypatch.setattr("hypercell_rangeserver.engine.store_writer._COMPACTORS", thread)
            await asyncio.gather(*(table.compact(Compaction.MAJOR) for table in tables))
        assert peak == 2
        assert [len(range.tree.record.paths) for range in cluster.ranges()] == [1, 1]
        for table, count in zip(tables, (3, 7), strict=True):
            expected = [*((b"%d" % number, number) for number in range(1, count)), (b"shared", count - 1)]
            assert await values(table) == [(row, bytes([number]) * HUGE_BYTES) for row, number in expected]


async def test_a_merge_that_waits_for_memory_gives_way_to_an_alter():
    async with LocalCluster(memory_in_flight=HUGE_BYTES) as cluster:
        table, budget = (
            await table_of_huge_files(cluster, "/t", 2),
            cluster["rs1"].server.host.engine.memory.merged_blocks,
        )
        with Claim(budget) as other:
            await other.hold(2 * HUGE_BYTES)
            compacting = asyncio.ensure_future(table.compact(Compaction.MAJOR))
            await until(lambda: budget.waiting)
            groups = *table.schema.groups, AccessGroup("other", (Family("g"),))
            await cluster.client.alter_table("/t", replace(table.schema, groups=groups))
            await put(table, (b"k", b"g", b"", b"v"))
            assert not compacting.done()
        await compacting


@pytest.mark.parametrize("rows", [b"am", b"nz", b"mn", b"nm", b"nza"])
async def test_cells_for_one_range_are_not_copied(rows):
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}), split_rows=[b"m"])
        cells = await pack(table, [(bytes([row]), b"f", b"", SMALL) for row in rows])
        parts = [part for _, part in table.cut(cells)]
        sides = [[row for row in rows if row <= ord("m")], [row for row in rows if row > ord("m")]]
        assert [[cell.row[0] for cell in part.unpack()] for part in parts] == [side for side in sides if side]
        assert (parts[0].packed is cells.packed) == (not all(sides))


@pytest.mark.parametrize("compressor", ["none", "lz4"])
async def test_a_huge_value_goes_to_storage_in_pieces(monkeypatch, compressor):
    monkeypatch.setattr("hypercell_rangeserver.engine.store.encoder.PIECE_BYTES", HUGE_BYTES // 16)
    value = random.Random(1).randbytes(HUGE_BYTES)
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of({"compressor": compressor}, f={}))
        await put(table, (b"a", b"f", b"", SMALL), (b"b", b"f", b"q" * 60_000, value), (b"c", b"f", b"", SMALL))
        appended, take = [], StoreEncoder.take
        monkeypatch.setattr(StoreEncoder, "take", lambda self: (appended.append(len(p)) or p for p in take(self)))
        await table.compact(Compaction.MINOR)
        assert max(appended) == HUGE_BYTES // 16
        assert await values(table) == [(b"a", SMALL), (b"b", value), (b"c", SMALL)]
