import pytest

from hypercell.scanspec import RowInterval, ScanSpec
from idl.rangeserver import Compaction
from rangeserver.store.cellstore import CellStore
from tests.support.local import LocalCluster, put, schema_of, values

SMALL, LARGE = bytes(10_000), bytes(2_000_000)


@pytest.mark.parametrize("cell_limit", [1, 0])
async def test_a_small_value_is_read_without_its_large_neighbours(monkeypatch, cell_limit):
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of({"compressor": "none"}, f={}))
        await put(table, (b"a", b"f", b"", LARGE), (b"b", b"f", b"", SMALL), (b"c", b"f", b"", LARGE))
        await table.compact(Compaction.MINOR)
        sizes, read = [], CellStore.read
        monkeypatch.setattr(CellStore, "read", lambda store, at, size: sizes.append(size) or read(store, at, size))
        spec = ScanSpec(row_intervals=(RowInterval(b"b", True, b"b", True),), cell_limit=cell_limit)
        assert await values(table, spec) == [(b"b", SMALL)]
        assert len(SMALL) < sum(sizes) < 2 * len(SMALL)
        assert await values(table) == [(b"a", LARGE), (b"b", SMALL), (b"c", LARGE)]
