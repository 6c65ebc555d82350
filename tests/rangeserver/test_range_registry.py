import asyncio
import gc
import warnings

from hypercell_rangeserver.lifecycle import range_registry
from tests.support.local import LocalCluster, schema_of
from tests.support.waiting import until


async def test_a_server_that_ends_while_it_opens_ranges_abandons_no_coroutine(monkeypatch):
    opening = []

    async def take_over_slowly(range):
        opening.append(range.id)
        await asyncio.Event().wait()

    async with LocalCluster() as cluster:
        await cluster.create(
            schema_of(f={}), split_rows=[b"%02d" % n for n in range(2 * range_registry.RANGES_AT_ONCE)]
        )
        await cluster.settle()
        await cluster.stop("rs1")
        monkeypatch.setattr(range_registry, "take_over", take_over_slowly)
        gc.collect()  # what earlier tests have left must not warn below
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            await cluster.start("rs2")
            await until(lambda: len(opening) == range_registry.RANGES_AT_ONCE)
            await cluster.kill("rs2")
            gc.collect()
    assert [warning for warning in caught if "never awaited" in str(warning.message)] == []
