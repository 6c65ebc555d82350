"""Statements over the native client, with no gateway."""

import contextlib

import pytest

from hypercell.cql.errors import InvalidRequest, WriteTimeout
from hypercell.cql.native import runner as runners
from hypercell.cql.native.runner import Runner
from hypercell.cql.plans import batch_log
from hypercell.cql.values import from_text, to_python
from hypercell.model.errors import Code, HypercellError
from tests.cql.oracle import REPLICATION
from tests.support.local import LocalCluster

BATCH = "BEGIN BATCH INSERT INTO t (p, c) VALUES (1, 1) INSERT INTO t (p, c) VALUES (2, 2) APPLY BATCH"


@contextlib.asynccontextmanager
async def two_runners():
    async with LocalCluster() as cluster:
        one, other = Runner(cluster.client, cluster.clock), Runner(cluster.client, cluster.clock)
        await one.run(f"CREATE KEYSPACE k WITH {REPLICATION}")
        await one.run("CREATE TABLE t (p int, c int, v int, PRIMARY KEY (p, c))", "k")
        yield cluster, one, other


def texts(*values):
    return lambda prepared: [from_text(marker.type, v) for marker, v in zip(prepared.markers, values, strict=True)]


def objects(rows):
    return [tuple(map(to_python, rows.columns.types, row)) for row in rows.values()]


async def test_pages_come_in_turn_and_a_sorted_in_comes_whole():
    async with two_runners() as (_, one, _):
        for c in range(5):
            await one.run("UPDATE t SET v = 0 WHERE p IN (1, 2) AND c = ?", "k", texts(str(c)))
        pages = [objects(page) async for page in one.pages("SELECT c FROM k.t WHERE p = 1", page_size=2)]
        assert pages == [[(0,), (1,)], [(2,), (3,)], [(4,)]]
        pages = [page.count async for page in one.pages("SELECT c FROM k.t WHERE p IN (1, 2) ORDER BY c", page_size=2)]
        assert pages == [10]


@pytest.mark.parametrize("value", ["7", "seven"])
async def test_a_cached_statement_follows_a_table_that_another_client_made_anew(value):
    async with two_runners() as (_, one, other):
        insert = "INSERT INTO k.t (p, c, v) VALUES (1, 1, ?)"
        await one.run(insert, bind=texts("1"))
        assert await one.prepare(insert) is await one.prepare(insert)
        await other.run("DROP TABLE k.t")
        await other.run("CREATE TABLE k.t (p int, c int, v text, PRIMARY KEY (p, c))")
        await one.run(insert, bind=texts(value))
        assert objects(await other.run("SELECT v FROM k.t")) == [(value,)]


async def test_columns_that_change_between_pages_are_an_error():
    async with two_runners() as (_, one, other):
        await one.run(BATCH, "k")
        pages = one.pages("SELECT * FROM k.t", page_size=1)
        await anext(pages)
        await other.run("ALTER TABLE k.t ADD a int")
        with pytest.raises(InvalidRequest, match="between two pages"):
            await anext(pages)


async def test_the_cache_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setattr(runners, "CACHED_CHARACTERS", 2 * (runners.OVERHEAD_CHARACTERS + 20))
    async with two_runners() as (_, one, _):
        p, c, again, _ = [await one.prepare(f"SELECT {name} FROM k.t") for name in "pcpv"]
        assert p is again is await one.prepare(p.text)
        assert c is not await one.prepare(c.text)


async def test_with_no_gateway_the_master_finishes_a_batch_whose_writer_died(monkeypatch):
    async def die(*_, **__):
        raise HypercellError(Code.REQUEST_TIMEOUT, "the test stopped the writer")

    async with two_runners() as (cluster, one, _):
        with monkeypatch.context() as patch, pytest.raises(WriteTimeout):  # noqa: PT012
            patch.setattr(batch_log, "_apply", die)
            await one.run(BATCH, "k")
        await cluster.let_time_pass(batch_log.REPLAY_AFTER_SECONDS + 1)
        await cluster.master.batches.replay()
        assert sorted(objects(await one.run("SELECT p FROM k.t"))) == [(1,), (2,)]
