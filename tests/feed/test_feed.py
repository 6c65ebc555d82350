"""What a consumer sees: where it starts and ends, the cursors that fail, and the forms of a change."""

import asyncio
import json
from decimal import Decimal
from pathlib import Path

import pytest

from hypercell.api.connection import ClientConnection
from hypercell.api.database import AsyncDatabase
from hypercell.bulk import changes as bulk_changes
from hypercell.bulk.changes import records_of
from hypercell.cli.changes import json_lines
from hypercell.client.feed import Feed
from hypercell.model.cursor import Copying, Cursor, Span
from hypercell.model.errors import Code
from hypercell.model.ranges import END_ROW, STORES
from hypercell_master import holds, row_holds
from hypercell_rangeserver.engine import present_cells
from tests.feed.mirrors import FeedOf
from tests.support.local import has_no_snapshots
from tests.support.storage import fails_with
from tests.support.waiting import until
from tests.typed.cluster import TypedCluster

GOLDEN = Path(__file__).with_name("golden")


class FeedCluster(TypedCluster):
    """With the cell table `/k/c`, which keeps its changes."""

    async def __aenter__(self):
        await super().__aenter__()
        self.db = AsyncDatabase(ClientConnection(self.client), "/k")
        await self.db.execute("CREATE TABLE c (f, g, n COUNTER) KEEP CHANGES 1 DAY SPLIT AT ('m')")
        self.cells, self.typed = await self.db.table("c"), FeedOf(self.client, "/k/t")
        return self

    async def cql(self, *statements):
        for statement in statements:
            await self.db.cql(statement)

    async def lines(self, path):
        feed, lines = await Feed.open(self.client.cluster, path, None, "oldest", follow=False), []
        while delivery := await feed.next():
            lines += [line for records in records_of(delivery) for line in json_lines(records, with_cursors=False)]
        return [{key: value for key, value in json.loads(line).items() if key != "revision"} for line in lines]


async def listed(changes):
    return [change async for change in changes]


async def rows_in(changes):
    return [change.row async for change in changes]


async def test_a_feed_starts_at_the_oldest_change_or_now_or_with_the_rows():
    async with FeedCluster() as cluster:
        table = cluster.cells
        for value in "12":
            await table.put("a", {"f": value})
            await table.increment("a", "n", 5)
        await table.put("b", {"f": "gone"})
        await table.delete("b")
        oldest, now, rows = [await table.changes(start=start, follow=True) for start in ("oldest", "now", "rows")]
        await table.put("a", {"f": "3"})

        async def first(count, changes):
            async with changes:
                return [((change := await anext(changes)).kind, change.value) for _ in range(count)]

        history = [("put", b"1"), ("add", b"5"), ("put", b"2"), ("add", b"5"), ("put", b"gone"), ("delete_row", None)]
        assert await first(7, oldest) == [*history, ("put", b"3")]
        assert await first(1, now) == [("put", b"3")]
        assert await first(4, rows) == [("put", b"1"), ("put", b"2"), ("set", b"10"), ("put", b"3")]
        assert await listed(rows) == await listed(table.changes(after=rows.cursor)) == []


async def test_without_follow_it_ends_with_the_writes_that_came_before_it():
    async with FeedCluster() as cluster:
        await cluster.cells.put("a", {"f": "1"})
        changes = await cluster.cells.changes()
        await cluster.cells.put("z", {"f": "2"})
        assert await rows_in(changes) == [b"a"]
        assert await rows_in(cluster.cells.changes(after=changes.cursor)) == [b"z"]


async def test_closing_a_feed_ends_a_wait_and_leaves_no_task():
    async with FeedCluster() as cluster:
        changes = await cluster.cells.changes(follow=True)
        waiting = asyncio.create_task(listed(changes))
        await until(lambda: all(range.changes._next_change for range in cluster.ranges()))
        await changes.aclose()
        assert await waiting == []
        await until(lambda: not changes._feed._follower._tasks)


@pytest.mark.parametrize("start", ["oldest", "rows"])
async def test_the_cursor_of_each_typed_change_goes_on_with_the_next(start, monkeypatch):
    monkeypatch.setattr(bulk_changes, "RECORDS_BYTES", 300)
    monkeypatch.setattr(present_cells, "BLOCK_BYTES", 100)
    async with FeedCluster(scan_page_size=150) as cluster:
        inserts = " ".join(f"INSERT INTO t (k, c, s) VALUES ({c % 2}, {c}, {{1, 2}});" for c in range(8))
        await cluster.cql("CREATE TABLE t (k int, c int, s set<int>, PRIMARY KEY (k, c)) WITH cdc = true")
        view = "SELECT k, c FROM t WHERE k IS NOT NULL AND c IS NOT NULL PRIMARY KEY (c, k)"
        await cluster.cql(f"CREATE MATERIALIZED VIEW v AS {view}")  # its updates are in the same log entries
        await cluster.cql(f"BEGIN UNLOGGED BATCH {inserts} APPLY BATCH")
        changes = await listed(cluster.typed.changes(start=start))
        assert {change.row.c for change in changes} == {*range(8)}
        for done, change in enumerate(changes, 1):
            rest = await listed(cluster.typed.changes(after=change.cursor))
            assert rest == changes[done:]
            assert not rest or await listed(cluster.typed.changes(after=rest[0].cursor)) == rest[1:]


@pytest.mark.parametrize("statement", ["TRUNCATE t", "RESTORE TABLE t FROM SNAPSHOT s"])
async def test_a_cursor_from_before_a_truncate_or_a_restore_is_an_error(statement):
    async with FeedCluster() as cluster:
        await cluster.cql("CREATE TABLE t (k int PRIMARY KEY) WITH cdc = true", "INSERT INTO t (k) VALUES (1)")
        await cluster.db.execute("CREATE SNAPSHOT s FROM TABLE t")
        following = await cluster.typed.changes(follow=True)
        cursor = (await anext(following)).cursor
        await (cluster.db.cql if statement == "TRUNCATE t" else cluster.db.execute)(statement)
        for changes in (following, following, cluster.typed.changes(after=cursor)):
            with fails_with(Code.CURSOR_EXPIRED, "before /k/t was truncated, restored"):
                await anext(changes)
        await cluster.cql("INSERT INTO t (k) VALUES (2)")
        assert await rows_in(cluster.typed.changes()) == [(2,)]


async def test_a_delete_of_rows_is_cut_at_later_splits_and_a_truncate_starts_the_feed_again():
    async with FeedCluster() as cluster:
        table = cluster.cells
        cursor = (await table.changes(start="now")).cursor
        await table.delete_rows(start="a")
        for row in ("b", "bb", "x", "xx"):
            await table.put(row, {"f": "1"})
        while len(cluster.ranges()) < 4:
            await cluster.split()
        deletes = [(each.row, each.stop) async for each in table.changes(after=cursor) if each.kind == "delete_rows"]
        assert sorted(deletes) == [(b"a", b"b\0"), (b"b\0", b"m\0"), (b"m\0", b"x\0"), (b"x\0", None)]
        await table.truncate()
        await table.put("new", {"f": "1"})
        assert await rows_in(table.changes()) == [b"new"]
        with fails_with(Code.CURSOR_EXPIRED, "was truncated"):
            await table.changes(after=cursor)


async def test_turning_the_feed_off_removes_its_files_and_voids_its_cursors():
    async with FeedCluster() as cluster:
        await cluster.cells.put("a", {"f": "1"})
        [change] = await listed(cluster.cells.changes())
        await cluster.db.execute("ALTER TABLE c ADD (h)")
        assert "KEEP CHANGES 1 DAY;" in (await cluster.db.execute("SHOW CREATE TABLE c")).lines[-1]
        assert any(path.endswith(".changes") for path in cluster.files(STORES))
        await cluster.db.execute("ALTER TABLE c KEEP CHANGES 0")
        await until(lambda: not any(path.endswith(".changes") for path in cluster.files(STORES)))
        with fails_with(Code.INVALID_OPERATION, "turn that on with ALTER TABLE ... KEEP CHANGES"):
            await cluster.cells.changes()
        await cluster.cells.put("a", {"f": "unseen"})
        await cluster.db.execute("ALTER TABLE c KEEP CHANGES 36 HOURS")
        await cluster.cells.put("b", {"f": "2"})
        assert await rows_in(cluster.cells.changes()) == [b"b"]
        with fails_with(Code.CURSOR_EXPIRED, "no longer has"):
            await listed(cluster.cells.changes(after=change.cursor))
        for amount, cause in {"7": "needs a unit", "0.5 SECONDS": "whole number", "1e9 DAYS": "at most"}.items():
            with fails_with(Code.HQL_PARSE_ERROR, cause):
                await cluster.db.execute(f"ALTER TABLE c KEEP CHANGES {amount}")


async def test_a_typed_table_keeps_its_changes_for_as_long_as_it_says():
    async with FeedCluster() as cluster:
        await cluster.cql("CREATE TABLE t (k int PRIMARY KEY) WITH cdc = true AND cdc_retention_seconds = 60")
        for key in (1, 2):
            await cluster.let_time_pass(61)
            await cluster.cql(f"INSERT INTO t (k) VALUES ({key})")
        assert await rows_in(cluster.typed.changes()) == [(2,)]
        [table] = await listed(await cluster.db.cql("DESCRIBE TABLE t"))
        assert table.create_statement.endswith("AND cdc_retention_seconds = 60;")
        [table] = await listed(await cluster.db.cql("SELECT * FROM system_schema.tables WHERE keyspace_name = 'k'"))
        assert table.cdc is True


async def test_changes_follow_the_schema_as_it_is_now():
    async with FeedCluster() as cluster:
        await cluster.cells.put("a", {"f:x": "1", "g": "2"})
        await cluster.cql("CREATE TABLE t (k int PRIMARY KEY, a int, b int) WITH cdc = true")
        await cluster.cql("UPDATE t SET a = 1, b = 2 WHERE k = 1", "UPDATE t SET b = 3 WHERE k = 1")
        await cluster.let_time_pass(1)
        await cluster.db.execute("ALTER TABLE c DROP (g) RENAME COLUMN FAMILY (f, h)")
        await cluster.cql("ALTER TABLE t DROP b", "ALTER TABLE t ADD b int")
        assert [change.column async for change in cluster.cells.changes()] == ["h:x"]
        assert [change.values async for change in cluster.typed.changes()] == [{"a": 1}]


async def test_the_snapshot_of_the_present_rows_is_shared_and_lapses(monkeypatch):
    monkeypatch.setattr(row_holds, "MAX_HOLDS", 2)
    async with FeedCluster() as cluster:
        await cluster.cells.put("a", {"f": "1"})
        cursors = [(await cluster.cells.changes(start="rows")).cursor for _ in range(3)]
        assert len({Cursor.parse(cursor).copying.snapshot for cursor in cursors}) == 2
        await cluster.restart("master1")
        assert await rows_in(cluster.cells.changes(after=cursors[0])) == [b"a"]
        cluster.master.holds._lease_ends.clear()
        monkeypatch.setattr(holds, "FEED_LEASE_SECONDS", -1)
        cluster.master.holds.wanted.set()
        await until(lambda: has_no_snapshots(cluster))
        with fails_with(Code.CURSOR_EXPIRED, "snapshot has lapsed"):
            await listed(cluster.cells.changes(after=cursors[0]))


async def test_every_form_has_the_same_typed_changes():
    async with FeedCluster() as cluster:
        await cluster.cql(
            """CREATE TABLE t (k text, c decimal, d int, s int STATIC, x double, m map<int, text>, l list<int>,
            PRIMARY KEY (k, c, d)) WITH cdc = true""",
            "INSERT INTO t (k, c, d, s, x, m) VALUES ('é', 1.50, 2, 3, NaN, {1: 'a'}) USING TIMESTAMP 10",
            "UPDATE t USING TIMESTAMP 11 SET x = null, m = m - {1} WHERE k = 'é' AND c = 1.5 AND d = 2",
            "DELETE FROM t USING TIMESTAMP 12 WHERE k = 'é' AND c > 1",
            "DELETE FROM t USING TIMESTAMP 13 WHERE k = 'é'",
        )
        row, partition = {"k": "é", "c": 1.5, "d": 2}, {"k": "é"}
        written = {"values": {"s": 3, "m": {"1": "a"}, "x": "NaN"}, "replaced": ["m"]}
        assert await cluster.lines("/k/t") == [
            {"kind": "insert", "row": row, **written, "timestamp": 10},
            {"kind": "update", "row": row, "deleted": ["x"], "removed": {"m": [1]}, "timestamp": 11},
            {"kind": "delete_range", "row": partition, "start": {"c": 1}, "start_inclusive": False, "timestamp": 12},
            {"kind": "delete_partition", "row": partition, "timestamp": 13},
        ]
        insert, update, delete, _ = await listed(cluster.typed.changes())
        assert (str(insert.row.c), insert.values["m"], update.removed) == ("1.50", {1: "a"}, {"m": [1]})
        assert (delete.row, delete.start, delete.end) == (("é", None, None), (Decimal(1),), None)
        [batch] = await listed(cluster.typed.change_batches())
        records = batch.records.to_pylist()
        assert [record["kind"] for record in records] == ["insert", "update", "delete_range", "delete_partition"]
        assert (records[0]["row"], records[0]["values"]["m"]) == ({"k": "é", "c": "1.50", "d": 2}, [(1, "a")])
        assert (records[2]["start"], records[1]["deleted"]) == ({"c": "1", "d": None}, ["x"])
        assert await listed(cluster.typed.change_batches(after=batch.cursor)) == []


async def test_bytes_that_are_not_text_stay_whole_in_json():
    async with FeedCluster() as cluster:
        await cluster.cells.put("a\n", {"f:q": b"\xff\x00"}, timestamp=10**18)
        await cluster.cells.delete("a\n", "f")
        assert await cluster.lines("/k/c") == [
            {"kind": "put", "row": "a\n", "column": "f:q", "value": {"base64": "/wA="}, "timestamp": 10**18},
            {"kind": "delete_family", "row": "a\n", "column": "f"},
        ]


def test_a_cursor_that_was_stored_is_read_and_a_damaged_one_is_refused():
    text = (GOLDEN / "v1.cursor").read_text().strip()
    spans = Span(b"m", 1_800_000_000_000_000_001, 1, 2), Span(END_ROW, 7)
    cursor = Cursor("0123456789abcdef", spans, Copying("fedcba9876543210", b"c", 3))
    assert (Cursor.parse(text), str(cursor)) == (cursor, text)
    unordered = str(Cursor("0123456789abcdef", spans[::-1]))
    for bad in [*(text[:size] for size in range(len(text))), text.swapcase(), "é", unordered]:
        with fails_with(Code.INVALID_ARGUMENT, "is not a cursor"):
            Cursor.parse(bad)
