from tests.support.local import put, schema_of
from tests.support.waiting import PATIENCE, until

PLAIN = schema_of(f={})


async def fill(table, rows, size=10):
    await put(table, *((b"row%02d" % number, b"f", b"", bytes(size)) for number in range(rows)))


async def ends_of(table):
    return [split.end for split in await table.splits()]


async def let_time_pass(cluster, seconds):
    """Return once every server has the new time, whatever heartbeat was on its way."""
    await cluster.settle()
    await cluster.let_time_pass(seconds)
    for _ in range(2):
        await cluster.master._heartbeats.exchange(PATIENCE)


async def ranges_after_a_turn(cluster):
    await cluster.master.context.until(lambda: True)
    await cluster.master.merger.step()
    await cluster.catalog.sync()
    return len(await cluster.range_records())


async def expect_ranges(cluster, count, after):
    """Let time pass, and have the master look for merges at least once."""

    async def has_so_many():
        return await ranges_after_a_turn(cluster) == count

    await let_time_pass(cluster, after)
    await until(has_so_many)


async def merge_all(cluster, left=1):
    async def is_done():
        await cluster.merge()
        await cluster.catalog.sync()
        return len(await cluster.range_records()) <= left

    await until(is_done)
