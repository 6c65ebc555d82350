"""A scan or a CQL statement is one line among the slow requests, with its whole text and its whole time."""

import asyncio
from itertools import count

import pytest

from hypercell.bulk.files import ConfinedFiles
from hypercell.cql import slow_statements
from hypercell.cql.native.runner import Runner
from hypercell.cql.syntax.lexer import without_constants
from hypercell.hql.session import Session
from hypercell_idl.metrics import SLOW_PER_MINUTE, SlowRequest
from hypercell_monitor.cluster_state import ClusterState
from hypercell_monitor.history import History
from hypercell_monitor.pages import Visit
from hypercell_monitor.slow_requests import Report, SlowRequests
from hypercell_rangeserver.metrics import requests
from tests.cqlbroker.rig import INSERT, SELECT, int32, local_gateway
from tests.support.local import LocalCluster, put, scan, schema_of
from tests.support.monitor import monitor_of
from tests.support.waiting import until

ALL = "scan from the start to the end"
SCANS = {
    "f:a FROM t": f"{ALL}, columns f:a",
    "f:^b, g FROM t": f"{ALL}, columns f:^b or g",
    "f FROM t WHERE f:a = '1'": f"{ALL}, columns f:a = '1'",
    "f FROM t WHERE f:a =~ /2/": f"{ALL}, columns f:a =~ '2'",
    "* FROM t WHERE 'a' < ROW < 'z' REVERSE": "scan from after 'a' to before 'z', REVERSE",
    "* FROM t WHERE 'a' <= ROW <= 'z' KEYS_ONLY": "scan from 'a' to 'z', KEYS_ONLY",
    "* FROM t WHERE TIMESTAMP >= '2020-01-02 03:04:05'": f"{ALL}, TIMESTAMP >= '2020-01-02 03:04:05 UTC'",
    f"f FROM t WHERE ROW = '{'é' * 200}1'": f"read row '{'é' * 48}…{'é' * 47}1', columns f",
    "* FROM t WHERE ROW = 'r' MAX_VERSIONS 2": "read row 'r', MAX_VERSIONS 2",
}


def tick_by(milliseconds, monkeypatch, *modules):
    """Each reading of the clock is so much later than the one before."""
    ticks = count(0, int(milliseconds * 1e6))
    for module in modules:
        monkeypatch.setattr(f"{module}.perf_counter_ns", lambda: next(ticks))


async def lines_of(monitor, **query):
    page = await monitor.page("/queries", **query)
    return page.rows("slowest") if "slowest" in page.tables else []


async def test_scans_that_differ_read_differently(monkeypatch):
    monkeypatch.setattr(requests, "SLOW_READ_NANOSECONDS", 0)
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace) as monitor:
        session = Session(cluster.client, "/", ConfinedFiles(""))
        await session.execute(b"CREATE TABLE t (f, g) SPLIT AT ('m')")
        for text in SCANS:
            assert [page async for page in (await session.execute(f"SELECT {text}".encode())).scanner] == []
        assert sorted(line["Request"] for line in await lines_of(monitor)) == sorted(SCANS.values())
        assert [line["Request"] for line in await lines_of(monitor, q="keys_only")] == [
            "scan from 'a' to 'z', KEYS_ONLY"
        ]


async def test_a_scan_of_many_quick_pages_on_two_servers_is_one_slow_scan(monkeypatch):
    async with LocalCluster(2, scan_page_size=4096) as cluster, monitor_of(cluster.hyperspace) as monitor:
        table = await cluster.create(schema_of(f={}), split_rows=[b"100"])
        await put(table, *((b"%03d" % number, b"f", b"", bytes(200)) for number in range(200)))
        await cluster.client.balance()
        tick_by(0.5, monkeypatch, "hypercell_rangeserver.serving.reads", requests.__name__)
        await scan(table)
        (line,) = await lines_of(monitor, load="reads")
        pages = await monitor.metric("hypercell_request_duration_seconds_count", kind="scan")
        assert (line["Request"], line["Server"], pages >= 10) == (ALL, "rs1, rs2", True)
        assert float(line["Took"].removesuffix(" ms")) == pages * 0.5

        monkeypatch.setattr(requests, "SLOW_READ_NANOSECONDS", 0)
        await Session(cluster.client, "/", ConfinedFiles("")).execute(b"SELECT COUNT(*) FROM t")  # in parallel parts
        assert len(await lines_of(monitor, load="reads")) == 2
        assert await monitor.metric("hypercell_table_scans_total") == 2


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("SELECT * FROM t WHERE a = ? AND b = :b LIMIT 5", "SELECT * FROM t WHERE a = ? AND b = :b LIMIT 5"),
        ("UPDATE u SET pw = 'it''s secret' /* secret */ WHERE\n id = -12.5", "UPDATE u SET pw = ? WHERE id = ?"),
        ('INSERT INTO u JSON $${"pw": 1}$$ -- secret\n', "INSERT INTO u JSON ?"),
        ('f(0xAB, True, 1h, 123e4567-e89b-12d3-a456-426614174000, {"A": 7})', 'f(?, ?, ?, ?, {"A": ?})'),
    ],
)
def test_no_constant_of_a_statement_is_reported(text, shown):
    assert "".join(without_constants(text)) == shown


async def test_statements_are_listed_however_they_were_run(monkeypatch):
    async def shown():
        return {line["Request"]: line["Table"] for line in await lines_of(monitor) if line["Server"] == "CQL"}

    async def are_all_listed():
        return (await shown()).keys() >= wanted

    for name in ("SLOW_READ_NANOSECONDS", "SLOW_WRITE_NANOSECONDS"):
        monkeypatch.setattr(slow_statements, name, 0)
    async with local_gateway() as (cluster, _, client), monitor_of(cluster.hyperspace) as monitor:
        insert, select = await client.prepared(INSERT), await client.prepared(SELECT)
        row = [int32(1), int32(1), b"secret"]
        await client.run("SELECT * FROM system.local")
        await client.run("UPDATE k.t SET v = 'secret' WHERE p = 1 AND c = 2")
        await client.call([client.execute(insert, row), client.execute(select, row[:1])] * 3)
        await client.ask(client.batch([(insert, row)] * 2))
        await client.ask(client.batch([(insert, row), ("DELETE FROM k.t WHERE p = 9;", [])]))
        await Runner(cluster.client).run("SELECT v FROM k.t WHERE v = 'secret' ALLOW FILTERING")
        wanted = {INSERT, SELECT, "UPDATE k.t SET v = ? WHERE p = ? AND c = ?", f"BEGIN BATCH {INSERT}; APPLY BATCH"}
        wanted.add(f"BEGIN BATCH {INSERT}; DELETE FROM k.t WHERE p = ?; APPLY BATCH")
        wanted.add("SELECT v FROM k.t WHERE v = ? ALLOW FILTERING")
        await until(are_all_listed)
        assert await shown() == dict.fromkeys(wanted, "/k/t")

        text = " ".join([(await monitor.page(route)).text for route in ("/", "/tables", "/servers")])
        assert ("Rows written" in text, "Cells" in text) == (True, False)
        await cluster.create(schema_of(f={}))
        assert "Cells and rows read / s" in (await monitor.page("/")).tiles


async def test_a_paged_query_is_one_scan_with_the_time_of_all_its_pages(monkeypatch):
    async def took():
        return [line["Took"] for line in await lines_of(monitor, load="reads")] == [f"{100 * len(pages)} ms"]

    monkeypatch.setattr(requests, "SLOW_READ_NANOSECONDS", 10**12)  # or a page that really is slow gets a line too
    async with local_gateway() as (cluster, _, client), monitor_of(cluster.hyperspace) as monitor:
        insert = await client.prepared(INSERT)
        await client.call([client.execute(insert, [int32(p), int32(1), b"v"]) for p in range(7)])
        runner, now = Runner(cluster.client), 10**18
        monkeypatch.setattr("hypercell.cql.session.perf_counter_ns", lambda: now - 100_000_000)
        monkeypatch.setattr(slow_statements, "perf_counter_ns", lambda: now)
        pages = [page async for page in runner.pages("SELECT * FROM k.t", page_size=2)]
        await until(took)
        assert (len(pages), await monitor.metric("hypercell_table_scans_total", table="/k/t")) == (4, 1)

        reports = []
        monkeypatch.setattr(runner.session.slow, "_report", lambda *report: reports.append(report))
        await asyncio.gather(*(runner.run(f"SELECT * FROM k.t WHERE p = {p}") for p in range(50)))
        assert len(reports) == SLOW_PER_MINUTE - 1


def test_a_batch_is_shown_only_to_those_who_may_read_all_its_tables():
    class Table(str):
        key = path = property(str)
        schema = schema_of(f={})

    slow = SlowRequests({"rs1-0000000001": Report([SlowRequest(0, 1, "a", True, "text", 0, True, ("b",))], 0)})
    cluster, history = ClusterState(0, tables=[Table("a"), Table("b")]), History(None)
    seen = [len(Visit(cluster, history, slow, {}, readable.__contains__).slowest()) for readable in ("a", "b", "ab")]
    history.close()
    assert seen == [0, 0, 1]
