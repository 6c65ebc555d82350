"""The master outlives odd states of the catalog without harming files or itself."""

import pytest

from hypercell.catalog import records
from hypercell.model.errors import Fenced
from hypercell.model.ranges import STORES
from hypercell_idl.rangeserver import Compaction
from tests.support.local import LocalCluster, put, schema_of, wipe


async def test_a_catalog_that_is_emptied_under_a_master_costs_no_file():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, (b"k", b"f"))
        await table.compact(Compaction.MINOR)
        master, files = cluster["master1"].server, cluster.files(STORES) | cluster.files("logs")
        # As between two heartbeats: no one has noticed yet.
        for process in cluster.processes.values():
            await process.incarnation._tasks.close()
        await master.context.tasks.close()
        for node in (records.MASTERS, records.SERVERS, records.LOGS, records.TABLES):
            await wipe(cluster.catalog, node)
        with pytest.raises(Fenced):
            await master._collector._sweep()
        assert cluster.files(STORES) | cluster.files("logs") == files


async def test_reading_a_node_again_adds_no_watch():
    async with LocalCluster() as cluster:
        await cluster.create(schema_of(f={}))
        context = cluster["master1"].server.context
        (table,) = context.view.tables.children
        for _ in range(5):
            context.view.tables.invalidate(table)
            await context.until(lambda: True)
        assert len(context.catalog._kazoo._data_watchers[context.catalog.root + records.table_node(table)]) == 1
