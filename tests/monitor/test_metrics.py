"""The metrics match a load of known size, in each place that shows them."""

import asyncio
import re

import pytest

from hypercell.bulk.files import ConfinedFiles
from hypercell.hql.session import Session
from hypercell.model.scanspec import ScanSpec
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.metrics import requests as request_metrics
from tests.support.local import LocalCluster, put, scan, schema_of
from tests.support.monitor import monitor_of
from tests.support.waiting import until

ROWS = [b"row%05d" % number for number in range(2000)]
CELL_BYTES = 8 + 2 + 100


async def fill(table, rows=ROWS, batch=500):
    for start in range(0, len(rows), batch):
        await put(table, *((row, b"f", b"qq", b"v" * 100) for row in rows[start : start + batch]))


async def hsh_rows(cluster, statement):
    result = await Session(cluster.client, "/", ConfinedFiles("")).execute(statement)
    heads, *rows = (re.split(r" {2,}", line) for line in result.lines)
    return [dict(zip(heads, row, strict=True)) for row in rows]


async def test_a_known_load_shows_alike_everywhere():
    async with LocalCluster(scan_page_size=64_000) as cluster, monitor_of(cluster.hyperspace) as monitor:
        table, _ = await cluster.create(schema_of(f={})), await cluster.create(schema_of(f={}), "/idle")
        await fill(table)
        await table.compact(Compaction.MAJOR)
        for row in [*ROWS[:30], b"absent"]:
            await table.get_row(row)
        assert len(await scan(table)) == 2000
        counts = {"reads": 31, "scans": 1, "writes": 4, "cells_read": 2030, "cells_written": 2000}
        counts |= {"bytes_read": 2030 * CELL_BYTES, "bytes_written": 2000 * CELL_BYTES}
        disk = sum(file.size for record in await cluster.range_records() for file in record.files.get("default", ()))

        status = await monitor.status()
        idle, busy = status["tables"]
        assert (busy["counts"], status["servers"][0]["counts"], sum(idle["counts"].values())) == (counts, counts, 0)
        assert (busy["cells"], busy["average_key_bytes"], busy["average_value_bytes"]) == (2000, 10, 100)
        assert (busy["disk_bytes"], busy["compression"]) == (disk, pytest.approx(2000 * (32 + CELL_BYTES) / disk))
        assert (busy["memory_bytes"] > 2000 * CELL_BYTES, idle["memory_bytes"]) == (True, 0)
        assert busy["rates"]["cells_written"] > 0 == idle["rates"]["cells_written"]

        assert await monitor.metric("hypercell_table_written_cells_total", table="/t") == 2000
        assert await monitor.metric("hypercell_server_read_bytes_total", server="rs1") == counts["bytes_read"]
        for kind, calls in {"read": 31, "scan": 5, "write": 4}.items():
            assert await monitor.metric("hypercell_request_duration_seconds_count", kind=kind) == calls

        page = await monitor.page("/table", name="/t")
        assert (page.tiles["Cells"], page.tiles["Average key"], page.tiles["Average value"]) == (
            "2,000",
            "10 B",
            "100 B",
        )
        assert [row[1] for row in page.tables["counts"][1:6]] == ["2,000", "4", "2,030", "31", "1"]
        assert "CREATE TABLE t (" in page.text
        listed = (await monitor.page("/tables", sort="cells")).rows("tables")[0]
        (shown,) = await hsh_rows(cluster, b"SHOW TABLE STATS t")
        for head in ("Table", "Cells", "Disk", "Memory", "Compression", "Avg key", "Avg value", "Ranges"):
            assert listed[head] == shown[head.upper().replace(" ", "_")]
        assert [shown[head] for head in ("CELLS", "READS", "SCANS", "WRITES")] == ["2,000", "31", "1", "4"]
        assert [row["TABLE"] for row in await hsh_rows(cluster, b"show table stats")] == ["/idle", "/t"]
        (listed,), (shown,) = (
            (await monitor.page("/servers")).rows("servers"),
            await hsh_rows(cluster, b"SHOW SERVER STATS"),
        )
        for head in ("Server", "State", "Ranges", "Cache hits", "Bloom hits", "Log", "Backlog"):
            assert listed[head] == shown[head.upper().replace(" ", "_")]


async def test_metrics_hold_through_splits_moves_and_a_crash():
    async with LocalCluster(2, range_split_size=100_000) as cluster, monitor_of(cluster.hyperspace) as monitor:

        async def metrics():
            (found,) = (await monitor.status())["tables"]
            return found

        async def settled():
            found = await metrics()
            return found["ranges"] >= 3 and found["cells"] == 2000 and found["average_value_bytes"] == 100

        async def tells(pattern):
            return re.search(pattern, (await monitor.page("/events")).text)

        await fill(await cluster.create(schema_of(f={})))
        await until(settled)
        await cluster.client.balance()
        await until(lambda: tells(r"/t: rs\d split a range after 'row\d+'"))
        await until(lambda: tells(r"/t: rs\d handed the rows .* to rs\d"))
        assert (await metrics())["counts"]["cells_written"] == 2000

        await cluster.kill("rs1")
        await until(lambda: tells(r"rs2 recovered \d+ ranges? from the log of rs1"))
        await until(settled)
        assert await tells("rs1 left the cluster")
        assert (await monitor.page("/heat", table="/t", load="writes")).data["heat"]


async def test_a_file_that_two_ranges_share_counts_once(monkeypatch):
    monkeypatch.setattr("hypercell_rangeserver.engine.compaction.Compactor.is_due", lambda *_: False)
    async with LocalCluster() as cluster:
        await fill(await cluster.create(schema_of(f={})))
        (range,) = cluster.ranges()
        assert await cluster["rs1"].server.registry.split(range)
        survey = await cluster.client.survey()
        (table,), (file,) = survey.tables, survey.tables[0].ranges[0].files
        assert (len(table.ranges), table.stored.files, table.stored.disk_bytes) == (2, 1, file.size)
        assert (table.contents.cells, sum(range.cells for range in table.ranges)) == (2000, 2000)
        gauges = survey.servers[0].metrics.gauges
        assert (gauges.backlog_files, gauges.backlog) == (2, 2000 * (32 + CELL_BYTES))


async def test_hit_rates_count_reads_and_not_compactions():
    async with LocalCluster() as cluster:

        async def lookups():
            return (await cluster.client.survey()).servers[0].metrics.lookups

        table = await cluster.create(schema_of(f={}))
        await fill(table, ROWS[:100])
        await table.compact(Compaction.MINOR)
        for row in ROWS[:10]:
            await table.get_row(row)
        for row in ROWS[:40]:
            await table.get_row(row + b"-absent")
        before = await lookups()
        passed = 50 - before.bloom_skips
        assert (before.bloom_checks, before.block_misses, before.block_hits) == (50, 1, passed - 1)
        assert 10 <= passed <= 13
        await table.compact(Compaction.MAJOR)
        assert await lookups() == before


@pytest.mark.parametrize(
    "spec",
    [ScanSpec(reverse=True), ScanSpec(keys_only=True), ScanSpec(cell_offset=700), ScanSpec(return_deletes=True)],
    ids=["reverse", "keys only", "offset", "deletes"],
)
async def test_the_cells_of_any_scan_are_counted(spec):
    async with LocalCluster(scan_page_size=20_000) as cluster:
        table = await cluster.create(schema_of(f={}))
        await fill(table)
        await put(table, *((row, b"f", b"qq", b"", 2**62, 2) for row in ROWS[::50]))
        cells = await scan(table, spec)
        assert (await cluster.client.survey()).tables[0].counts.cells_read == len(cells) > 1000


async def test_slow_requests_are_described_and_hostile_text_stays_text(monkeypatch):
    monkeypatch.setattr(request_metrics, "SLOW_READ_NANOSECONDS", 0)
    monkeypatch.setattr(request_metrics, "SLOW_WRITE_NANOSECONDS", 0)
    path, row, shown = "/<script>&'\"?#%.", b"<img src=x>'\"\xff\x01\xc3\xa9", "<img src=x>'\"\\xff\\x01é"
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace) as monitor:
        table = await cluster.create(schema_of(f={}, **{"<blink>": {}}), path, [row])
        await put(table, (row, b"f", b"", b"v"))
        await asyncio.gather(*(table.get_row(row) for _ in range(3)))
        await scan(table, ScanSpec(value_regexp=b"<marquee>", row_limit=7))
        slowest = (await monitor.page("/queries")).rows("slowest")
        assert {each["Table"] for each in slowest} == {path}
        assert {
            f"write {32 + len(row) + 1} bytes to row '{shown}'",
            f"read row '{shown}'",
            "scan from the start to the end, VALUE REGEXP '<marquee>', LIMIT 7",
        } <= {each["Request"] for each in slowest}
        assert len((await monitor.page("/queries", load="writes")).rows("slowest")) == 1

        assert (await monitor.page("/table", name=path)).rows("ranges")[0]["Up to row"] == shown
        for route, name in [("/", ""), ("/tables", ""), ("/table", path), ("/server", "rs1"), ("/heat", "")]:
            html = await monitor.get(route, name=name)
            assert not re.search("<script>|<img src=x|<blink|<marquee", html)
            assert path in (await monitor.page(route, name=name)).text
        assert await monitor.metric("hypercell_table_cells", table=path) == 1
        assert "there is no table /<b>" in (await monitor.page("/table", 404, name="<b>")).text.lower()

        cluster.clock.advance(16 * 60)
        assert "No slow requests" in (await monitor.page("/queries")).text


async def test_a_table_is_shown_at_once_under_its_name_of_the_moment():
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace) as monitor:

        async def listed():
            return [(table["path"], table["cells"]) for table in (await monitor.status())["tables"]]

        assert "no tables yet" in (await monitor.page("/tables")).text
        await fill(await cluster.create(schema_of(f={})), ROWS[:5])
        assert await listed() == [("/t", 5)]
        await cluster.client.rename_table("/t", "/tmp/u")
        assert await listed() == [("/tmp/u", 5)]
        await cluster.client.drop_table("/tmp/u")
        assert await listed() == []


async def test_a_long_list_of_ranges_comes_in_pages(monkeypatch):
    monkeypatch.setattr("hypercell_monitor.pages.RANGES_PER_PAGE", 2)
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace) as monitor:
        await cluster.create(schema_of(f={}), split_rows=[b"a", b"b"])
        assert 'href="/table?name=/t&amp;page=2"' in await monitor.get("/table", name="/t")
        (last,) = (await monitor.page("/table", name="/t", page="2")).rows("ranges")
        assert (last["After row"], last["Up to row"]) == ("b", "end")
        await monitor.get("/table", 400, name="/t", page="3")


async def test_a_slow_scan_says_whether_it_used_an_index(monkeypatch):
    monkeypatch.setattr(request_metrics, "SLOW_READ_NANOSECONDS", 0)
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace) as monitor:
        session = Session(cluster.client, "/", ConfinedFiles(""))
        for name, index, how in ("plain", "", "with no index"), ("indexed", ", INDEX f", "by index"):
            await session.execute(f"CREATE TABLE {name} (f{index})".encode())
            query = await session.execute(f"SELECT * FROM {name} WHERE f:a = '1' AND f:b = '2'".encode())
            assert [page async for page in query.scanner] == []
            slowest = {each["Table"]: each["Request"] for each in (await monitor.page("/queries")).rows("slowest")}
            assert slowest[f"/{name}"] == f"scan from the start to the end, WHERE f:a = '1' AND f:b = '2', {how}"
