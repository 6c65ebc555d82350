"""The engine opens a range's files and answers reads with no catalog, lease or network."""

from hypercell.model.cells import Cells
from hypercell.model.positions import after_row
from hypercell.model.ranges import END_ROW
from hypercell.runtime.clock import TrustedClock
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine.context import Engine
from hypercell_rangeserver.engine.layout import Layout
from hypercell_rangeserver.engine.read_view import ReadView
from hypercell_rangeserver.engine.tree import LsmTree
from tests.support.local import LocalCluster, put, schema_of
from tests.support.storage import DirectStorage


async def test_the_files_of_a_stopped_cluster_are_read_and_left_as_they_are():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        for value in (b"old", b"new"):
            await put(table, (b"a", b"f", b"", value), (value, b"f", b"q", b"v"))
            await table.compact(Compaction.MINOR)
        (range_,) = cluster.ranges()
        record, schema = range_.tree.record, range_.tree.layout.schema
    files = cluster.fs.files()

    engine = Engine(DirectStorage.over(cluster.fs), cluster.settings, TrustedClock(cluster.clock))
    tree = LsmTree(engine, "any", record, Layout.of(schema))
    everything = [(after_row(b""), after_row(END_ROW))]
    page = await ReadView(tree, record.highest_revision).page(tree.layout.latest_versions, everything)
    tree.close()

    cells = Cells(page.cells, tree.layout.families).unpack()
    assert [(cell.row, cell.value) for cell in cells] == [(b"a", b"new"), (b"new", b"v"), (b"old", b"v")]
    assert (cluster.fs.files(), engine.memory.indexes) == (files, 0)
