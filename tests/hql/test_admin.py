"""The statements that act on a whole cluster, each on one of its own."""

import asyncio
from collections import Counter

import pytest
from msgspec.structs import replace

from hypercell.bulk.files import ConfinedFiles
from hypercell.catalog import records
from hypercell.catalog.connection import Replace
from hypercell.hql.results import Lines, Scan
from hypercell.hql.session import Session
from hypercell.model.errors import Code, HypercellError
from hypercell_master import balancer
from tests.support.cluster import RealCluster
from tests.support.local import LocalCluster, put, values
from tests.support.waiting import eventually, until

SPLIT_TABLE = "CREATE TABLE t (f, n COUNTER) SPLIT AT ('c', 'f', 'i', 'l', 'o')"
ROWS = "INSERT INTO t VALUES " + ", ".join(f"('{row}', 'f', 'v')" for row in "adgjmp")


async def hql(cluster, *statements):
    """Return what the last statement gave."""
    for statement in statements:
        result = await Session(cluster.client, "/", ConfinedFiles("")).execute(statement.encode())
    if isinstance(result, Scan):
        return [cell[:4] async for page in result.scanner for cell in page.unpack()]
    return list(result.lines) if isinstance(result, Lines) else None


async def refusal(cluster, statement):
    with pytest.raises(HypercellError) as raised:
        await hql(cluster, statement)
    return raised.value.code


async def servers(cluster):
    return [split.server for split in await (await cluster.client.table("/t")).splits()]


@pytest.fixture
def no_regular_rounds(monkeypatch):
    """So that a range moves only when a statement asks for it."""

    async def step(self):
        pass

    monkeypatch.setattr(balancer.Balancer, "step", step)


async def test_balance_spreads_the_ranges_before_it_returns(no_regular_rounds):
    async with LocalCluster() as cluster:
        await hql(cluster, SPLIT_TABLE, ROWS, "BALANCE")
        await cluster.start("rs2", "rs3")
        assert await servers(cluster) == ["rs1"] * 6
        await hql(cluster, "BALANCE ALGORITHM = load")
        assert Counter(await servers(cluster)) == {"rs1": 2, "rs2": 2, "rs3": 2}
        assert len(await hql(cluster, "SELECT * FROM t")) == 6


async def test_balance_makes_the_moves_that_it_is_given_or_none(no_regular_rounds):
    async with LocalCluster() as cluster:
        await hql(cluster, SPLIT_TABLE, ROWS)
        await cluster.start("rs2")
        first = "BALANCE ('2'[..c], 'rs1', 'rs2'), "
        for second, code in [
            ("('9'[c..f], 'rs1', 'rs2')", Code.TABLE_NOT_FOUND),
            ("('2'[c..g], 'rs1', 'rs2')", Code.INVALID_ARGUMENT),
            ("('2'[c..f], 'rs2', 'rs1')", Code.INVALID_ARGUMENT),
            ("('2'[c..f], 'rs1', 'rs9')", Code.RANGESERVER_NOT_FOUND),
        ]:
            assert await refusal(cluster, first + second) is code
        assert await servers(cluster) == ["rs1"] * 6
        await hql(cluster, first + "('2'['f'..'i'], 'rs1', 'rs2'), ('2'[o..??], 'rs1', 'rs2') DURATION = 1")
        assert await servers(cluster) == ["rs2", "rs1", "rs2", "rs1", "rs1", "rs2"]
        plan = await hql(cluster, "EXPLAIN SELECT * FROM t WHERE 'd' < ROW < 'g'")
        assert plan[:2] == ["range\t['c'..'f']\trs1", "range\t['f'..'i']\trs2"]
        assert len(await hql(cluster, "SELECT * FROM t")) == 6


async def test_offload_empties_servers_but_never_all():
    async with LocalCluster(servers=3) as cluster:
        await hql(cluster, SPLIT_TABLE, ROWS)
        assert await refusal(cluster, "BALANCE ALGORITHM = 'offload rs1,rs2,rs3'") is Code.INVALID_OPERATION
        assert await refusal(cluster, "BALANCE ALGORITHM = 'offload rs1,rs9'") is Code.RANGESERVER_NOT_FOUND
        assert "rs1" in await servers(cluster)
        await hql(cluster, "BALANCE ALGORITHM = 'offload rs1, rs2'")
        assert await servers(cluster) == ["rs3"] * 6
        assert await refusal(cluster, "BALANCE ('2'[..c], 'rs3', 'rs1')") is Code.INVALID_OPERATION
        assert len(await hql(cluster, "SELECT * FROM t")) == 6


async def test_read_only_holds_on_every_server_at_once_and_through_a_crash():
    async with LocalCluster(servers=2) as cluster:
        await hql(cluster, SPLIT_TABLE, ROWS)
        table, acknowledged = await cluster.client.table("/t"), Counter()

        async def count(row):
            while True:
                await put(table, (row, b"n", b"", b"+1"))
                acknowledged[row] += 1

        counting = asyncio.gather(*(count(bytes([row])) for row in b"adgjmp"), return_exceptions=True)
        await until(lambda: len(acknowledged) == 6)
        await hql(cluster, "SET READONLY = true")
        frozen = await values(table)
        assert {error.code for error in await counting} == {Code.RANGESERVER_SERVER_IN_READONLY_MODE}
        assert await values(table) == frozen
        assert {row: int(n) for row, _, _, n in await hql(cluster, "SELECT n FROM t")} == acknowledged

        await cluster.crash_and_restart()
        for row in "adgjmp":
            refused = await refusal(cluster, f"DELETE * FROM t WHERE ROW = '{row}'")
            assert refused is Code.RANGESERVER_SERVER_IN_READONLY_MODE
        assert await values(table) == frozen
        await hql(cluster, "SET readonly = FALSE", ROWS)
        assert len(await values(table)) == len(frozen) + 6


async def test_writes_that_share_a_batch_each_get_the_answer_of_their_own_server(no_regular_rounds):
    async with LocalCluster(servers=2) as cluster:
        await hql(cluster, SPLIT_TABLE)
        table, rows = await cluster.client.table("/t"), [b"c", b"f", b"i", b"l", b"o", b"z"]
        cluster["rs1"].server._read_only.in_force = True
        writes = (put(table, (row, b"f", b"", b"v")) for row in rows)
        refused = [bool(error) for error in await asyncio.gather(*writes, return_exceptions=True)]
        assert refused == [server == "rs1" for server in await servers(cluster)]
        assert [row for row, _ in await values(table)] == [row for row, no in zip(rows, refused, strict=True) if not no]
        assert 0 < sum(refused) < 6


async def test_servers_follow_read_only_even_if_no_master_tells_them():
    async with LocalCluster() as cluster:
        for wanted in (True, False):
            record, version = await cluster.catalog.get(records.CLUSTER, records.ClusterRecord)
            await cluster.catalog.commit([Replace(records.CLUSTER, replace(record, read_only=wanted), version)])
            await until(lambda wanted=wanted: cluster["rs1"].server._read_only.in_force == wanted)


async def test_compact_ranges_takes_the_tables_of_the_kinds_that_it_names():
    async with LocalCluster() as cluster:
        for table in ("t", "sys/t", "tmp/t"):
            await hql(cluster, f"CREATE TABLE '{table}' (f)", f"INSERT INTO '{table}' VALUES ('r', 'f', 'v')")
        for kinds, flushed in [("ROOT | METADATA", []), ("SYSTEM", [b"0/1"]), ("ALL", [b"0/1", b"1/0", b"2"])]:
            files = await hql(cluster, f"COMPACT TYPE = MINOR RANGES {kinds}", "SELECT Files FROM 'sys/METADATA'")
            assert [row.partition(b":")[0] for row, *_ in files] == flushed


async def test_metadata_shows_the_catalog():
    async with LocalCluster() as cluster:
        assert await hql(cluster, "SELECT * FROM 'sys/METADATA'") == []
        await hql(cluster, "CREATE TABLE t (f) SPLIT AT ('m')", ROWS, "COMPACT TABLE t 'a'", "CREATE TABLE 'tmp/u' (f)")
        (flushed,) = [record for record in await cluster.range_records() if record.paths]
        assert await hql(cluster, "SELECT * FROM 'sys/METADATA' WHERE ROW = '2:m'") == [
            (b"2:m", b"StartRow", b"", b""),
            (b"2:m", b"Location", b"", b"rs1"),
            (b"2:m", b"Files", b"default", flushed.paths.pop().encode()),
            (b"2:m", b"Size", b"", b"%d" % flushed.cell_bytes),
            (b"2:m", b"Path", b"", b"/t"),
        ]
        await hql(cluster, "RENAME TABLE t TO 'tmp/v'")
        for query, expected in [
            ("Path FROM {}", [(b"1/0:\xff\xff", b"/tmp/u"), (b"2:m", b"/tmp/v"), (b"2:\xff\xff", b"/tmp/v")]),
            ("StartRow FROM {} WHERE ROW =^ '2:' OFFSET 1", [(b"2:\xff\xff", b"m")]),
            ("Path FROM {} WHERE Path =~ /v$/ LIMIT 1", [(b"2:m", b"/tmp/v")]),
            ("* FROM {} WHERE CELL = '2:m', 'Location' KEYS_ONLY", [(b"2:m", b"")]),
        ]:
            cells = await hql(cluster, "SELECT " + query.format("'sys/METADATA'"))
            assert [(row, value) for row, _, _, value in cells] == expected
        metadata = await cluster.client.table("/sys/METADATA")
        assert (metadata.id, await cluster.client.listing("/sys")) == ("0/0", [("METADATA", False)])
        assert len((await metadata.get_row(b"2:m")).unpack()) == 5
        await hql(cluster, "DROP TABLE 'tmp/v'")
        assert (await metadata.get_row(b"2:m")).unpack() == []


async def test_metadata_cannot_be_changed():
    async with LocalCluster() as cluster:
        for statement in [
            "INSERT INTO 'sys/METADATA' VALUES ('r', 'Location', 'rs9')",
            "DELETE * FROM 'sys/METADATA' WHERE ROW = 'r'",
            "ALTER TABLE 'sys/METADATA' ADD (f)",
            "RENAME TABLE 'sys/METADATA' TO t",
            "DROP TABLE IF EXISTS 'sys/METADATA'",
        ]:
            assert await refusal(cluster, statement) is Code.INVALID_OPERATION
        assert await refusal(cluster, "CREATE TABLE 'sys/METADATA' (f)") is Code.MASTER_TABLE_EXISTS


@pytest.mark.long
def test_a_stopped_server_hands_its_ranges_over_and_is_not_restarted(tmp_path):
    with RealCluster(tmp_path, "--range-servers", "2") as cluster:
        done = cluster.hsh(f"{SPLIT_TABLE}; {ROWS}; STOP rs1; SELECT Location FROM 'sys/METADATA'; STOP rs1;")
        *locations, error, _, _ = done.stdout.splitlines()
        assert [line.split(b"\t")[2] for line in locations] == [b"rs2"] * 6
        assert b"RangeServer not found (line 1, column 6: no range server is named 'rs1'; there are rs2)" in error
        done = cluster.hsh("SELECT * FROM t KEYS_ONLY; STOP rs2; STATUS;")
        assert done.stdout == b"a\nd\ng\nj\nm\np\nHypertable CRITICAL - no range server is running\n"

        # The supervisor restarts a process as soon as it sees it go. Either may be the last to exit.
        log = tmp_path / "logs" / "supervisor.log"
        eventually(lambda: all(f"{name} was ended by STOP" in log.read_text() for name in ("rs1", "rs2")))
        assert "restarted" not in log.read_text()
        assert (cluster.process("rs1")["pid"], cluster.process("rs2")["pid"]) == (None, None)
        cluster.down()
        cluster.up()
        assert cluster.hsh("SELECT * FROM t KEYS_ONLY;").stdout == b"a\nd\ng\nj\nm\np\n"
