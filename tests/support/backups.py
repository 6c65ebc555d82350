"""Small tables to back up, and what tests ask about them."""

from hypercell_idl.rangeserver import Compaction
from tests.support.local import put, schema_of, values

PLAIN = schema_of(f={})


async def add_files(cluster, *rows, path="/t"):
    """Flush one cell store for each row."""
    table = await (
        cluster.client.table(path) if await cluster.client.table_exists(path) else cluster.create(PLAIN, path)
    )
    for row in rows:
        await put(table, (row, b"f", b"", row * 50))
        await table.compact(Compaction.MINOR)
    return table


async def rows_of(cluster, path="/t"):
    return [row for row, _ in await values(await cluster.client.table(path))]


def stored(folder):
    return sorted(folder.glob("stores/*/*"))
