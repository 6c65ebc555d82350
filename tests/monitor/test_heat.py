"""Skewed load shows at the right keys, inside a single range."""

import asyncio
import random
import time
from types import SimpleNamespace

import pytest

from hypercell.model.scanspec import RowInterval, ScanSpec
from hypercell_idl.metrics import GetMetrics, RowSample
from hypercell_monitor.heatmap import BANDS, hottest_rows
from hypercell_monitor.points import Point
from hypercell_monitor.table_text import row_texts
from tests.support.local import LocalCluster, put, scan, schema_of
from tests.support.monitor import monitor_of
from tests.support.waiting import until

ROWS = [b"user%05d" % number for number in range(10_000)]
CELL_TABLE = SimpleNamespace(schema=schema_of(f={}))


async def shares(monitor, load):
    """Return each band's first row, with its share of what is drawn."""

    async def drawn():
        found = (await monitor.page("/heat", table="/t", load=load)).data["heat"]
        # The slot that has the end of the load is not drawn until it is a second old.
        return found and found[0]["times"][-1] + found[0]["step"] > recorded_by and found[0]

    await monitor.status()
    recorded_by = time.time()
    heat = await until(drawn)
    sums = [sum(band) for band in zip(*filter(None, heat["columns"]), strict=True)]
    return {start: each / sum(sums) for start, each in zip(heat["starts"], sums, strict=True)}


async def test_hot_keys_stand_out_and_an_even_load_does_not():
    rng = random.Random(1)
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace) as monitor:
        table = await cluster.create(schema_of(f={}))
        await put(table, *((row, b"f", b"", b"v") for row in ROWS))
        wanted = rng.choices(ROWS[7000:7200], k=1500) + rng.choices(ROWS, k=1000) + [ROWS[1234]] * 500
        rng.shuffle(wanted)
        await asyncio.gather(*map(table.get_row, wanted))

        written = await shares(monitor, "writes")
        assert (len(written), max(written.values()) < 2.5 / BANDS) == (BANDS, True)
        read = await shares(monitor, "reads")
        assert sum(share for start, share in read.items() if "user06600" < start < "user07200") > 0.45
        assert sum(share for start, share in read.items() if "user00800" < start <= "user01234") > 0.13
        assert all(share < 0.03 for start, share in read.items() if "user01234" < start <= "user06600")

        page = await monitor.page("/heat", table="/t", load="reads")
        hottest = page.rows("bands")[0]
        assert (hottest["From row"] < "user07200", hottest["Before row"] > "user07000") == (True, True)
        hottest = page.rows("rows")[0]
        assert (hottest["Row"], 12 < float(hottest["Share"].rstrip("%")) < 22) == ("user01234", True)


async def test_a_scan_warms_all_the_rows_that_it_passes():
    async with LocalCluster(scan_page_size=100_000) as cluster, monitor_of(cluster.hyperspace) as monitor:
        table = await cluster.create(schema_of(f={}))
        await put(table, *((row, b"f", b"", b"v") for row in ROWS))
        assert len(await scan(table, ScanSpec(row_limit=5000))) == 5000
        read = await shares(monitor, "reads")
        assert all(0.01 < share < 0.1 for start, share in read.items() if start < "user04600")
        assert not any(share for start, share in read.items() if start >= "user05000")


async def test_a_scan_that_finds_nothing_makes_no_row_hot():
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace) as monitor:
        table = await cluster.create(schema_of(f={}), split_rows=[ROWS[50]])
        await put(table, *((row, b"f", b"", b"v") for row in ROWS[:100]))
        for options in [{}, {"reverse": True}, {"row_intervals": (RowInterval(b"a", True, b"z"),)}] * 5:
            assert await scan(table, ScanSpec(value_regexp=b"absent", **options)) == []
        assert not {"rows", "rows-in-window"} & (await monitor.page("/heat", table="/t")).tables.keys()


def test_a_bulk_load_does_not_hide_what_is_hot_now():
    points = [Point(5, written=RowSample(ROWS[:256], 10**7)), Point(5, read=RowSample([b"a", b"b", b"c"] * 80, 600))]
    third = pytest.approx(1 / 6)
    assert hottest_rows(CELL_TABLE, points, "all", evenly=True) == [("a", third), ("b", third), ("c", third)]
    assert hottest_rows(CELL_TABLE, points, "all", evenly=False) == []


@pytest.mark.parametrize("length", [150, 300, 1000])
async def test_long_keys_are_shown_where_they_differ(length):
    rows = [b"start" + b"x" * length + end for end in (b"/one", b"/two", b"/six")]
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace) as monitor:
        table = await cluster.create(schema_of(f={}), split_rows=sorted(rows))
        await put(table, *((row, b"f", b"", b"v") for row in rows * 5))
        hot = [line["Row"] for line in (await monitor.page("/heat", table="/t")).rows("rows")]
        ends = [line["Up to row"] for line in (await monitor.page("/table", name="/t")).rows("ranges")[:-1]]
        for texts in (hot, ends):
            assert sorted(text[-4:] for text in texts) == ["/one", "/six", "/two"]
            assert all(text.startswith("startx") and "…" in text and len(text) < 70 for text in texts)


def test_keys_that_differ_in_two_places_all_look_different_and_stay_text():
    rows = [f"x{'é' * 100}{a}{'é' * 100}{b}{'é' * 100}".encode() for a in "ab" for b in "12"]
    texts = {*row_texts(CELL_TABLE, rows).values()}
    assert (len(texts), any("\\" in text for text in texts)) == (4, False)


async def test_each_of_two_monitors_sees_all_the_load():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))

        def cells_for(monitor):
            heat = cluster["rs1"].server.get_metrics(GetMetrics(monitor)).heat
            return sum(each.written.cells for _, each in heat)

        assert (cells_for("first"), cells_for("second")) == (0, 0)
        await put(table, *((row, b"f", b"", b"v") for row in ROWS[:30]))
        assert cells_for("first") == 30
        await put(table, *((row, b"f", b"", b"v") for row in ROWS[:5]))
        assert [cells_for(name) for name in ("", "second", "first", "second")] == [0, 35, 5, 0]
