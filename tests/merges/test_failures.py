"""A failure at each point of a merge loses nothing, and leaks no file."""

from itertools import product

import pytest

from tests.faults.test_failpoints import FAILURES, IS_THOROUGH, LEDGER, POINTS, events_of
from tests.merges.steps import merge_all
from tests.support.local import LocalCluster, put
from tests.support.waiting import until

MERGE_POINTS = [point for point in POINTS if point.startswith("merge.")]
CASES = [*(product(MERGE_POINTS, FAILURES) if IS_THOROUGH else zip(MERGE_POINTS, FAILURES, strict=False))]


@pytest.mark.long
@pytest.mark.parametrize(("point", "failure"), CASES)
async def test_a_failure_at_a_point_of_a_merge_loses_nothing_and_leaks_nothing(point, failure):
    async with LocalCluster(servers=2, seed=POINTS.index(point)) as cluster:
        table, events = await cluster.create(LEDGER, split_rows=[b"row4"]), []

        async def write(name):
            for row in (b"row%d" % number for number in range(8)):
                await put(table, (row, b"event", name, name), (row, b"n", b"", b"1"))
                events.append((row, name))

        async def has_failed():
            await cluster.merge()
            return cluster.failed

        await write(b"before")
        cluster.fail_at = point
        if failure != "process-dies":
            cluster.on_failure = cluster.lose_power
        await until(has_failed)
        if failure == "catalog-is-lost":
            await cluster.lose_catalog_and_recover()
        else:
            await cluster.restart(*(name for name, each in cluster.processes.items() if each.is_dead))
        await write(b"between")
        await merge_all(cluster)
        await write(b"after")
        await cluster.lose_catalog_and_recover()
        assert await events_of(table) == sorted(events)
        await until(cluster.has_no_leaks)
