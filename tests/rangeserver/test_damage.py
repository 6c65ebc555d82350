"""A damaged store stays where it is, and the rest of its range is still looked after.

Otherwise files pile up until the range's record outgrows the catalog, and then no flush can trim the log.
"""

import pytest

from hypercell.model.errors import Code
from hypercell.model.scanspec import RowInterval, ScanSpec
from hypercell.model.schema import AccessGroup, Family, Schema
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine.store.arrow import FILE_START
from tests.support.local import LocalCluster, put, scan, schema_of
from tests.support.storage import fails_with
from tests.support.waiting import until

TWO_GROUPS = Schema((AccessGroup("a", (Family("f"),)), AccessGroup("b", (Family("g"),))))


@pytest.mark.parametrize("split_size", [10**9, 10_000], ids=["small", "due to split"])
async def test_files_do_not_pile_up_behind_a_damaged_one(split_size):
    async with LocalCluster(range_split_size=split_size) as cluster:
        table = await cluster.create(TWO_GROUPS)
        await put(table, (b"k", b"f", b"", bytes(9000)))
        await table.compact(Compaction.MINOR)
        (range_,) = cluster.ranges()
        (damaged,) = range_.tree.record.files["a"]
        cluster.fs.damage(damaged.path, len(FILE_START) + 10)
        async with range_.compactor.lock:
            for number in range(12):
                await put(table, *((b"%d" % number, family, b"", bytes(1000)) for family in (b"f", b"g")))
                await table.compact(Compaction.MINOR)
        await until(lambda: all(len(files) <= 4 for files in range_.tree.record.files.values()))
        assert range_.tree.record.files["a"][0] == damaged


async def one_store(cluster, compressor="lz4"):
    """Return a table of the rows 000 to 199, its range, and its store, of which no block is cached."""
    table = await cluster.create(schema_of({"blocksize": 1000, "compressor": compressor}, f={}))
    await put(table, *((b"%03d" % number, b"f", b"", b"value" * 20) for number in range(200)))
    await table.compact(Compaction.MINOR)
    (range_,) = cluster.ranges()
    (store,) = range_.tree.stores["default"]
    await store.load()
    return table, range_, store


@pytest.mark.parametrize("compressor", ["none", "lz4", "zstd"])
async def test_a_scan_does_not_fail_on_a_block_that_it_only_reads_ahead(compressor):
    async with LocalCluster() as cluster:
        table, _, store = await one_store(cluster, compressor)
        bad, last_sound_row = store.extent(13), store.index.last_row(12)
        cluster.fs.damage(store.path, bad.offset + 20)
        before = ScanSpec(row_intervals=(RowInterval(b"000", True, last_sound_row, False),))
        assert len(await scan(table, before)) == int(last_sound_row)
        with fails_with(Code.BAD_FORMAT, f"the block at byte {bad.offset} fails its checksum"):
            await scan(table)


@pytest.mark.parametrize("sound", [0, 1], ids=["lower", "upper"])
async def test_the_sound_half_of_a_split_leaves_a_damaged_store(sound):
    async with LocalCluster() as cluster:
        _, range_, store = await one_store(cluster)
        cluster.fs.damage(store.path, store.extent(2 if sound else store.index.count - 3).offset + 20)
        await cluster["rs1"].server.registry.split(range_)
        halves = sorted(cluster.ranges(), key=lambda half: half.tree.end)
        async with halves[sound].compactor.lock:  # so that the other half meets the damage first
            await until(lambda: store.damaged)
        await until(lambda: store.path not in halves[sound].tree.record.paths, 10)
        assert store.path in halves[1 - sound].tree.record.paths
        assert not halves[1 - sound].compactor.is_due(4)
