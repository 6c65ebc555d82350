"""What a session does that the text cases cannot show."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from hypercell.bulk.files import ConfinedFiles
from hypercell.client.client import Client
from hypercell.hql.admin import judge
from hypercell.hql.session import Session
from hypercell.model.errors import Code, HypercellError
from hypercell_idl.master import ClusterStatus


@asynccontextmanager
async def session_on(cluster, namespace, directory="", **options):
    client = await Client.connect(cluster.hyperspace)
    try:
        yield Session(client, namespace, ConfinedFiles(str(directory)), **options)
    finally:
        await client.close()


async def rows(session, query=b"SELECT * FROM t"):
    return [cell.row async for page in (await session.execute(query)).scanner for cell in page.unpack()]


async def test_use_can_be_refused(cluster, namespace):
    async with session_on(cluster, namespace, allow_use=False) as session:
        with pytest.raises(HypercellError) as raised:
            await session.execute(b"USE '/'")
    assert (raised.value.code, session.namespace) == (Code.BAD_NAMESPACE, namespace)


@pytest.mark.parametrize("write", [b"INSERT INTO t VALUES ('r', 'f', 'v')", b"LOAD DATA INFILE 'a' INTO TABLE t"])
async def test_an_unflushed_write_waits_in_its_mutator(write, cluster, namespace, tmp_path):
    (tmp_path / "a").write_text("r\tf\tv\n")
    async with session_on(cluster, namespace, tmp_path) as session:
        await session.execute(b"CREATE TABLE t (f)")
        written = await session.execute(write, flush=False)
        assert await rows(session) == []
        await written.unflushed.flush()
        assert await rows(session) == [b"r"]


async def test_a_large_insert_is_all_or_nothing(cluster, namespace):
    insert = b"INSERT INTO t VALUES " + b",".join(b"('%05d', 'f', 'v')" % number for number in range(5000))
    async with session_on(cluster, namespace) as session:
        await session.execute(b"CREATE TABLE t (f)")
        with pytest.raises(HypercellError, match=f"column {len(insert) + 2}: unknown column family 'g'"):
            await session.execute(insert + b",('r', 'g', 'v')")
        assert await rows(session) == []
        assert (await session.execute(insert)).cells == 5000
        assert await rows(session) == [b"%05d" % number for number in range(5000)]


async def test_users_see_each_others_changes_and_lose_none(cluster, namespace):
    async with session_on(cluster, namespace) as one, session_on(cluster, namespace) as other:
        await one.execute(b"CREATE TABLE t (f)")
        await asyncio.gather(one.execute(b"ALTER TABLE t ADD (g)"), other.execute(b"ALTER TABLE t ADD (h)"))
        await one.execute(b"INSERT INTO t VALUES ('1', 'g', 'v'), ('2', 'h', 'v')")
        assert await rows(other, b"SELECT g, h FROM t") == [b"1", b"2"]


async def test_a_load_reports_its_progress_and_exports_the_same_cells(cluster, namespace, tmp_path):
    text = b"#row\tcolumn\tvalue\n" + b"".join(b"%06d\tf:q\t%b\n" % (number, b"\\n" * 50) for number in range(30_000))
    (tmp_path / "in").write_bytes(text)
    reports = []
    async with session_on(cluster, namespace, tmp_path) as session:
        await session.execute(b"CREATE TABLE t (f)")
        written = await session.execute(b"LOAD DATA INFILE 'in' INTO TABLE t", progress=lambda *r: reports.append(r))
        await session.execute(b"SELECT * FROM t INTO FILE 'out'")
    assert (written.cells, written.key_bytes, written.value_bytes) == (30_000, 7 * 30_000, 50 * 30_000)
    assert (reports[0], reports[-1]) == ((0, len(text)), (len(text), len(text)))
    assert reports == sorted(reports)
    assert len(set(reports)) > 4
    assert (tmp_path / "out").read_bytes() == text


@pytest.mark.parametrize(
    ("servers", "waiting", "problems", "line", "exit_status"),
    [
        (["rs1"], 1, [], "Hypertable WARNING - 1 of 3 ranges are not served yet", 1),
        (["rs1"], 1, ["a damaged log"], "Hypertable CRITICAL - a damaged log", 2),
        ([], 0, [], "Hypertable CRITICAL - no range server is running", 2),
    ],
)
def test_status_of_an_unwell_cluster(servers, waiting, problems, line, exit_status):
    verdict = judge(ClusterStatus("m1", True, ["m1"], servers, [], 3, waiting, problems, [], [], []))
    assert (verdict.lines, verdict.exit_status) == ((line,), exit_status)
