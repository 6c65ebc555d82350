"""Reverse scans, at sizes that the model's histories do not reach."""

import random
from dataclasses import replace
from itertools import groupby

import pytest

from hypercell.model.cells import Flag
from hypercell.model.scanspec import Column, Match, Pattern, Predicate, RowInterval, ScanSpec
from hypercell.model.schema import AccessGroup, Family, GroupOptions, Schema
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine import reverse_scan
from tests.support.local import LocalCluster, put, scan
from tests.support.waiting import until

REVERSE = ScanSpec(reverse=True)
SCHEMA = Schema((AccessGroup("default", (Family("f"), Family("g", value_index=True)), GroupOptions(blocksize=2000)),))
ROWS = [b"%05d" % number for number in range(6000)]


def turned(cells):
    rows = [list(of_row) for _, of_row in groupby(cells, lambda cell: cell.row)]
    return [cell for of_row in reversed(rows) for cell in of_row]


async def scatter(table, rng, layers):
    """Put each row in one of several stores, or in the cache."""
    rows = rng.sample(ROWS, len(ROWS))
    for layer in range(layers):
        await table.compact(Compaction.MINOR)
        await put(table, *((row, family, b"", row[-2:]) for row in rows[layer::layers] for family in (b"f", b"g")))


@pytest.mark.parametrize("page_size", [3000, 10**6])
async def test_it_gives_the_rows_of_a_forward_scan_from_many_blocks_and_a_deep_cache(page_size):
    rng = random.Random(page_size)
    async with LocalCluster(scan_page_size=page_size, compaction_min_files=10) as cluster:
        table = await cluster.create(SCHEMA)
        await scatter(table, rng, 3)
        await put(table, *((row, b"", b"", b"", None, Flag.DELETE_ROW) for row in ROWS[2000:3500]))
        some_rows = tuple(RowInterval(row, True, row, True) for row in rng.sample(ROWS, 500))
        for spec in [
            ScanSpec(),
            ScanSpec(return_deletes=True),
            ScanSpec(row_regexp=b"^0000[1-3]|777$"),
            ScanSpec(row_intervals=(RowInterval(b"01000\0", True, b"04000\0x", False),), keys_only=True),
            ScanSpec(row_intervals=some_rows, scan_and_filter_rows=True),
            ScanSpec(columns=(Column("f"),), predicates=(Predicate("g", value=Pattern(Match.EXACT, b"42")),)),
        ]:
            expected = turned(await scan(table, spec))
            assert expected
            assert await scan(table, replace(spec, reverse=True)) == expected
            part = replace(spec, reverse=True, cell_offset=len(expected) // 3, cell_limit=len(expected) // 2)
            assert await scan(table, part) == expected[part.cell_offset :][: part.cell_limit]


async def test_the_last_row_costs_one_block_of_each_store_and_no_other_row(monkeypatch):
    async with LocalCluster(compaction_min_files=10) as cluster:
        table = await cluster.create(SCHEMA)
        await scatter(table, random.Random(1), 4)
        read_page, asked = reverse_scan.read_page, []
        monkeypatch.setattr(
            reverse_scan, "read_page", lambda at, call: asked.append(call.intervals) or read_page(at, call)
        )
        assert [cell.row for cell in await scan(table, replace(REVERSE, row_limit=1))] == [ROWS[-1]] * 2
        assert asked == [[((ROWS[-1], 0, b""), (ROWS[-1] + b"\0", 0, b""))]]
        assert [len(store.blocks) for store in cluster.ranges()[0].tree.stores["default"]] == [1, 1, 1]


async def test_pages_stay_bounded_where_small_rows_give_way_to_huge_ones():
    async with LocalCluster(scan_page_size=1000) as cluster:
        table = await cluster.create(SCHEMA)
        await put(table, *((row, b"f") for row in ROWS[:300]))
        await put(table, *((row, b"g", b"%04d" % n, bytes(100)) for row in ROWS[100:102] for n in range(1000)))
        await put(table, *((row, b"g", b"", bytes(900)) for row in ROWS[:50]))
        pages = [page async for page in table.scan(REVERSE)]
        assert [cell for page in pages for cell in page.unpack()] == turned(await scan(table))
        assert max(len(page.packed) for page in pages) < 17 * 1000
        limited = await scan(table, replace(REVERSE, row_offset=198, row_limit=2))
        assert [(row, len(list(cells))) for row, cells in groupby(cell.row for cell in limited)] == [
            (ROWS[101], 1001),
            (ROWS[100], 1001),
        ]


async def test_a_reverse_scan_gives_each_cell_once_through_splits_and_a_failover():
    async with LocalCluster(servers=2, scan_page_size=500, range_split_size=100_000) as cluster:
        table = await cluster.create(SCHEMA)
        await put(table, *((row, b"f") for row in ROWS[:600]), *((ROWS[300], b"f", row) for row in ROWS[:600]))
        spec = ScanSpec(columns=(Column("f"),))
        expected, scanner, found = turned(await scan(table, spec)), table.scan(replace(spec, reverse=True)), []

        async def read_until(count):
            while len(found) < count and (page := await scanner.next_page()):
                found.extend(page.unpack())

        await read_until(100)
        await put(table, *((row, b"g", b"", bytes(500)) for row in ROWS[:600]))
        await until(lambda: len(cluster.ranges()) >= 4)
        await read_until(400)  # which is inside the huge row
        await cluster.crash_and_restart()
        await read_until(10**6)
        assert found == expected


async def test_the_metadata_can_be_read_in_reverse():
    async with LocalCluster() as cluster:
        await cluster.create(SCHEMA, split_rows=[b"a", b"b", b"c"])
        metadata, spec = await cluster.client.table("/sys/METADATA"), ScanSpec(columns=(Column("StartRow"),))
        cells = await scan(metadata, replace(spec, reverse=True, row_offset=1, row_limit=2))
        assert [cell.value for cell in cells] == [b"b", b"a"]
