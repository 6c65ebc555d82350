"""A damaged store stays where it is, and the rest of its range is still looked after.

Otherwise files pile up until the range's record outgrows the catalog, and then no flush can trim the log.
"""

import pytest

from hypercell.schema import AccessGroup, Family, Schema
from idl.rangeserver import Compaction
from rangeserver.store.arrow import FILE_START
from tests.support.local import LocalCluster, put, until

TWO_GROUPS = Schema((AccessGroup("a", (Family("f"),)), AccessGroup("b", (Family("g"),))))


@pytest.mark.parametrize("split_size", [10**9, 10_000], ids=["small", "due to split"])
async def test_files_do_not_pile_up_behind_a_damaged_one(split_size):
    async with LocalCluster(range_split_size=split_size) as cluster:
        table = await cluster.create(TWO_GROUPS)
        await put(table, (b"k", b"f", b"", bytes(9000)))
        await table.compact(Compaction.MINOR)
        (range_,) = cluster.ranges()
        (damaged,) = range_.record.files["a"]
        cluster.fs.damage(damaged.path, len(FILE_START) + 10)
        async with range_.compacting:
            for number in range(12):
                await put(table, *((b"%d" % number, family, b"", bytes(1000)) for family in (b"f", b"g")))
                await table.compact(Compaction.MINOR)
        await until(lambda: all(len(files) <= 4 for files in range_.record.files.values()))
        assert range_.record.files["a"][0] == damaged
