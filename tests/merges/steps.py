from tests.support.local import put, schema_of
from tests.support.waiting import until

PLAIN = schema_of(f={})


async def fill(table, rows, size=10):
    await put(table, *((b"row%02d" % number, b"f", b"", bytes(size)) for number in range(rows)))


async def ends_of(table):
    return [split.end for split in await table.splits()]


async def look_for_merges(cluster, after):
    """Let time pass, have the master take one turn, and return how many ranges there are then."""
    await cluster.settle()
    await cluster.let_time_pass(after)
    await cluster.master.context.until(lambda: True)
    await cluster.master.merger.step()
    await cluster.catalog.sync()
    return len(await cluster.range_records())


async def merge_all(cluster, left=1):
    async def is_done():
        await cluster.merge()
        await cluster.catalog.sync()
        return len(await cluster.range_records()) <= left

    await until(is_done)
