"""A merge keeps the effect of past ALTERs of TTL and MAX_VERSIONS, and rewrites no file that it need not."""

import pytest
from msgspec.structs import replace

from hypercell.model.schema import AccessGroup, Family, FamilyOptions, Schema
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine.compaction import Compactor
from hypercell_rangeserver.lifecycle import maintenance
from tests.merges.steps import ends_of, merge_all
from tests.support.local import LocalCluster, put, values

TWO_GROUPS = Schema((AccessGroup("one", (Family("f"),)), AccessGroup("two", (Family("g"),))))
EITHER_SIDE = pytest.mark.parametrize(("row", "other"), [(b"z", b"a"), (b"a", b"z")])


@pytest.fixture(autouse=True)
def _no_background_compactions(monkeypatch):
    monkeypatch.setattr(Compactor, "is_due", lambda *_, **__: False)
    monkeypatch.setattr(maintenance, "is_worth_purging", lambda *_: False)


async def flush_cells(table, row, family, *contents):
    for value in contents:
        await put(table, (row, family, b"", value))
    await table.compact(Compaction.MINOR)


async def limit_for_a_while(cluster, table, **limits):
    """What the limits kill stays in the files, and only the history of ALTERs says that it is dead."""
    for options in (FamilyOptions(**limits), FamilyOptions()):
        groups = (replace(g, families=(replace(g.families[0], options=options),)) for g in table.schema.groups)
        await cluster.client.alter_table("/t", replace(table.schema, groups=tuple(groups)))
        await table.refresh()
        await cluster.let_time_pass(20)


def paths_of(cluster):
    return {path for range in cluster.ranges() for path in range.tree.record.paths}


@EITHER_SIDE
@pytest.mark.parametrize(("limits", "survivors"), [({"ttl": 10}, []), ({"max_versions": 1}, [b"new"])])
async def test_dead_cells_stay_dead_if_only_the_other_range_needs_a_compaction(row, other, limits, survivors):
    async with LocalCluster() as cluster:
        table = await cluster.create(TWO_GROUPS)
        await flush_cells(table, row, b"f", b"old", b"new")
        await limit_for_a_while(cluster, table, **limits)
        await flush_cells(table, other, b"f", b"first")
        assert await cluster.split()
        assert await ends_of(table) == [b"a", None]
        await flush_cells(table, other, b"f", b"second")
        expected = sorted([(other, b"first"), (other, b"second"), *((row, value) for value in survivors)])
        assert sorted(await values(table)) == expected
        await merge_all(cluster)
        assert sorted(await values(table)) == expected


@EITHER_SIDE
@pytest.mark.parametrize("other_group", [[], [b"new"]], ids=["empty neighbour", "neighbour in another group"])
async def test_a_file_with_none_to_join_is_kept_with_its_own_history(row, other, other_group):
    async with LocalCluster() as cluster:
        table = await cluster.create(TWO_GROUPS, split_rows=[b"m"])
        await flush_cells(table, row, b"f", b"old", b"new")
        await flush_cells(table, other, b"g", *other_group * 2)
        await limit_for_a_while(cluster, table, max_versions=1)
        await table.compact(Compaction.MAJOR, other)  # which prunes the history of a group only if that has files
        left, right = cluster.ranges()
        assert left.tree.record.rules != right.tree.record.rules
        before = paths_of(cluster)
        await merge_all(cluster)
        assert paths_of(cluster) == before
        assert sorted(await values(table)) == sorted([(row, b"new"), *((other, value) for value in other_group)])
