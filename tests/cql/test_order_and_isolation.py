"""A client's later write wins whatever the clocks say, and a SELECT reads one table whatever replaces it."""

import contextlib

import pytest

from hypercell.client.locator import Locator
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.native.runner import Runner
from hypercell.cql.options import Options
from hypercell.model.units import SECOND
from hypercell_idl.typed_rows import ReadRows
from tests.cql.test_runner import objects
from tests.support.clock import ProcessClock
from tests.typed.cluster import TypedCluster

KEYS = range(6)
EVERY_KEY = f"k IN ({', '.join(map(str, KEYS))})"


@contextlib.asynccontextmanager
async def two_ranges():
    async with TypedCluster(servers=2) as cluster:
        await cluster.run("CREATE TABLE t (k int PRIMARY KEY, v int, l list<int>)")
        yield cluster, Runner(cluster.client, ProcessClock(cluster.clock, "machine", cluster.clock_errors, "gateway"))


@pytest.mark.parametrize("errors", [{"gateway": 3}, {"gateway": -3}, {"rs1": 2, "rs2": -2}, {"rs1": -2, "rs2": 2}])
async def test_writes_to_one_partition_and_to_several_take_effect_in_their_order(errors):
    async with two_ranges() as (cluster, runner):
        cluster.clock_errors.update({name: seconds * SECOND for name, seconds in errors.items()})
        each = [f"UPDATE t SET v = {{0}}, l = l + [{{0}}] WHERE k = {k}" for k in KEYS]
        several = [f"BEGIN {kind} BATCH {' '.join(each)} APPLY BATCH" for kind in ("", "UNLOGGED")]
        several.append(f"UPDATE t SET v = {{0}}, l = l + [{{0}}] WHERE {EVERY_KEY}")
        steps = [step for statement in several for step in (each, [statement])] + [each]
        for number, statements in enumerate(steps):
            for statement in statements:
                await runner.run(statement.format(number), "k")
            found = objects(await runner.run("SELECT v, l, writetime(v) FROM k.t"))
            assert [row[:2] for row in found] == [(number, tuple(range(number + 1)))] * len(KEYS)
            assert statements is each or len({row[2] for row in found}) == 1


async def restorable(cluster, runner):
    """Return a function that changes every `v` from 2 to 1."""
    await runner.run(f"UPDATE k.t SET v = 1 WHERE {EVERY_KEY}")
    await cluster.client.create_snapshot("/k/s", "/k/t")
    await runner.run(f"UPDATE k.t SET v = 2 WHERE {EVERY_KEY}")
    return lambda: cluster.client.clone_snapshot("/k/s", "/k/t", replace=True)


@pytest.mark.parametrize(("selector", "expected"), [("v", [1] * 6), ("sum(v)", [6]), ("sum(v + v)", [12])])
async def test_a_select_that_a_restore_overtakes_starts_again(selector, expected, monkeypatch):
    async with two_ranges() as (cluster, runner):
        restore, call, reads = await restorable(cluster, runner), Locator.call, []

        async def after_restore(*arguments):
            await reads[0]
            await restore()
            return await call(*arguments)

        def call_late(locator, place, message, timeout):
            if not isinstance(message, ReadRows):
                return call(locator, place, message, timeout)
            reads.append((after_restore if len(reads) == 1 else call)(locator, place, message, timeout))
            return reads[-1]

        monkeypatch.setattr(Locator, "call", call_late)
        assert objects(await runner.run(f"SELECT {selector} FROM k.t")) == [(value,) for value in expected]


async def test_no_page_follows_one_from_before_a_restore():
    async with two_ranges() as (cluster, runner):
        restore, select = await restorable(cluster, runner), await runner.prepare("SELECT v FROM k.t")
        first = await runner.session.execute(select, Options(page_size=2))
        await restore()
        with pytest.raises(InvalidRequest, match="restored since the last page"):
            await runner.session.execute(select, Options(page_size=2, paging_state=first.paging_state))
