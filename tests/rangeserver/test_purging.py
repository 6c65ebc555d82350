"""A dead value leaves every byte of storage within `purge.delay`, and clean files are left alone."""

import pytest
from msgspec.structs import replace

from hypercell.model.cells import Flag
from hypercell.model.scanspec import RowInterval
from hypercell.model.schema import FamilyOptions
from hypercell.runtime.settings import Settings
from hypercell_idl.rangeserver import Compaction, Durability
from hypercell_rangeserver.engine import tombstone_compaction
from hypercell_rangeserver.lifecycle import maintenance
from tests.support.local import LocalCluster, pack, put, schema_of, values
from tests.support.waiting import until
from tests.views.cluster import ViewCluster

DELAY = Settings.purge_delay
SECRET = "Zq7-wK2x~Jf9"  # which LZ4 stores as it is
CELLS = schema_of({"compressor": "none"}, f={}, last={"max_versions": 1}, brief={"ttl": 3600}, other={})


@pytest.fixture(autouse=True)
def _only_the_bound(monkeypatch):
    """No other reason to compact applies, as in a huge range that is never idle."""
    monkeypatch.setattr(maintenance, "IDLE_SECONDS", 0.01)
    monkeypatch.setattr(maintenance, "is_worth_purging", lambda *_: False)
    monkeypatch.setattr(tombstone_compaction, "QUIET", 10**30)


def holders(cluster, text=SECRET):
    return {path.partition("/")[0] for path in cluster.fs.files() if text.encode() in cluster.fs.contents(path)}


async def until_purged(cluster, after):
    await cluster.let_time_pass(after)
    await until(lambda: not holders(cluster))


async def alter(cluster, table, name, **changes):
    [group] = table.schema.groups
    families = tuple(replace(each, **changes) if each.name == name else each for each in group.families)
    await cluster.client.alter_table("/t", replace(table.schema, groups=(replace(group, families=families),)))


DEATHS = {
    "delete": (b"f", lambda _, table: put(table, (b"row", b"", b"", b"", None, Flag.DELETE_ROW))),
    "range delete": (b"f", lambda _, table: table.delete_rows([RowInterval(b"r", True, b"s", True)])),
    "overwrite": (b"last", lambda _, table: put(table, (b"row", b"last", b"", b"new"))),
    "expiry": (b"brief", lambda cluster, _: cluster.let_time_pass(3601)),
    "new TTL": (b"f", lambda cluster, table: alter(cluster, table, "f", options=FamilyOptions(ttl=1))),
    "dropped family": (b"f", lambda cluster, table: alter(cluster, table, "f", deleted=True)),
}


@pytest.mark.parametrize("death", DEATHS)
async def test_a_dead_cell_leaves_the_log_the_stores_and_the_index(death):
    async with LocalCluster(remote=death == "delete") as cluster:
        table, (family, kill) = await cluster.create(CELLS), DEATHS[death]
        await alter(cluster, table, family.decode(), value_index=True)
        await put(table, (b"row", family, b"", SECRET.encode()), *((b"%d" % n, b"other") for n in range(9)))
        await table.compact(Compaction.MAJOR)
        await kill(cluster, table)
        assert holders(cluster) == {"logs", "tables"}
        await until_purged(cluster, after=DELAY * 3 / 4)
        assert len(await values(table)) == 9 + (death == "overwrite")


@pytest.mark.parametrize(
    ("using", "death"),
    [
        ("", "DELETE FROM t WHERE k = 0"),
        ("", "UPDATE t SET v = 'new' WHERE k = 0"),
        ("", "ALTER TABLE t DROP v"),
        ("USING TTL 5", ""),
    ],
)
async def test_a_dead_value_of_a_typed_table_leaves_whatever_its_grace(using, death):
    async with ViewCluster() as cluster:
        await cluster.run("CREATE TABLE t (k int PRIMARY KEY, v text, w int) WITH gc_grace_seconds = 99999999")
        await cluster.cql("INSERT INTO t (k, w) VALUES (0, 0)")
        await cluster.cql(f"UPDATE t {using} SET v = '{SECRET}' WHERE k = 0")
        await cluster.compact()
        await cluster.let_time_pass(5)
        if death:
            await cluster.cql(death)
        assert holders(cluster) == {"logs", "tables"}
        await until_purged(cluster, after=DELAY * 3 / 4)


async def test_the_key_of_a_deleted_row_leaves_the_table_and_its_view_after_the_grace():
    async with ViewCluster() as cluster:
        await cluster.run(
            "CREATE TABLE t (k text PRIMARY KEY, v int) WITH gc_grace_seconds = 9999999",
            "CREATE MATERIALIZED VIEW w AS SELECT * FROM t WHERE k IS NOT NULL AND v IS NOT NULL PRIMARY KEY (v, k)",
        )
        await cluster.cql(f"INSERT INTO t (k, v) VALUES ('{SECRET}', 1)")
        await cluster.cql(f"DELETE FROM t WHERE k = '{SECRET}'")
        await cluster.compact()
        await cluster.let_time_pass(DELAY)
        await until(lambda: holders(cluster) == {"tables"})
        await until_purged(cluster, after=9999999)


@pytest.mark.parametrize("durability", [Durability.SYNC, Durability.NO_SYNC])
async def test_an_idle_range_does_not_keep_a_dropped_table_in_the_log(durability):
    async with LocalCluster(purge_delay=80_000) as cluster:
        idle, dropped = await cluster.create(CELLS), await cluster.create(CELLS, "/dropped")
        await put(idle, (b"row", b"f", b"", b"1"))
        await dropped._queues[durability].submit(await pack(dropped, [(b"row", b"f", b"", SECRET.encode())]))
        await cluster.client.drop_table("/dropped")
        assert holders(cluster) == {"logs"}
        await until_purged(cluster, after=10_000)
        await put(idle, (b"row", b"f", b"", b"2"))
        assert not holders(cluster)
        await cluster.crash_and_restart()
        assert await values(idle) == [(b"row", b"2"), (b"row", b"1")]


async def test_a_value_that_is_deleted_after_a_split_leaves_the_shared_file():
    async with LocalCluster() as cluster:
        table = await cluster.create(CELLS)
        await put(table, (b"a", b"f", b"", SECRET.encode()), (b"b", b"f"), (b"z", b"f", b"", bytes(100)))
        assert await cluster.split()
        await put(table, (b"a", b"", b"", b"", None, Flag.DELETE_ROW))
        await until_purged(cluster, after=DELAY * 3 / 4)


async def test_the_metrics_forget_the_keys_that_they_sampled():
    async with LocalCluster() as cluster:
        await put(await cluster.create(CELLS), (b"row", b"f"))
        [meter] = cluster["rs1"].server.host.metrics.tables.values()
        await until(lambda: meter.landmarks.rows() == [b"row"])
        await cluster.let_time_pass(DELAY / 8)
        await until(lambda: not meter.landmarks.rows())


async def test_compact_and_a_restart_purge_at_once():
    async with LocalCluster() as cluster:
        table = await cluster.create(CELLS)
        await put(table, (b"row", b"f", b"", SECRET.encode()))
        await table.compact(Compaction.MINOR)
        await put(table, (b"row", b"", b"", b"", None, Flag.DELETE_ROW))
        await table.compact(Compaction.MAJOR)
        await cluster.restart("rs1")
        await until_purged(cluster, after=0)


async def test_clean_files_are_read_once_and_never_rewritten_until_one_has_a_dead_value():
    async with ViewCluster() as cluster:
        table = await cluster.create(CELLS)
        await cluster.run("CREATE TABLE t (k int PRIMARY KEY, v text)")
        for number in range(3):
            await put(table, (b"%d" % number, b"last", b"", SECRET.encode()[: 4 + 8 * (number == 2)]))
            await cluster.cql(f"INSERT INTO t (k, v) VALUES ({number}, 'text')")
            await cluster.compact(Compaction.MINOR)
        files = cluster.files("tables")
        await cluster.let_time_pass(DELAY)
        await until(lambda: all(range.compactor.stale_since() > 2**62 for range in cluster.ranges()))
        await until(lambda: holders(cluster) == {"tables"})
        assert cluster.files("tables") == files
        assert len(files) == 6
        await put(table, (b"2", b"last", b"", b"new"))
        await until_purged(cluster, after=DELAY * 3 / 4)
        assert len(cluster.files("tables") & files) == 3
