"""What becomes of views when their table is altered, replaced, copied or repaired."""

import pytest

from hypercell.backup.check import check
from hypercell.backup.repair import discard
from hypercell.backup.repository import Repository
from hypercell.backup.restore import restore_all
from hypercell.backup.take import take_backup
from hypercell.cql.errors import AlreadyExists
from hypercell.cql.native.runner import Runner
from hypercell.model.errors import HypercellError
from hypercell.model.units import SECOND
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.lifecycle.flush import flush
from tests.support.waiting import until
from tests.typed.test_lifecycle import YEAR, accept_clock
from tests.views.cluster import BY_V, TABLE, ViewCluster, has_rows, with_view

BY_C = "CREATE MATERIALIZED VIEW by_c AS SELECT k, c, v FROM t WHERE k IS NOT NULL AND c > 0 PRIMARY KEY (c, k)"
ROWS = [(k, 1, k % 3) for k in range(10)]


async def names_in(cluster):
    return sorted((await cluster.runner.schema()).tables["k"])


async def test_a_restored_table_keeps_the_views_that_it_has_now_and_a_clone_has_none():
    async with with_view(servers=2) as cluster:
        await cluster.insert(ROWS)
        await cluster.client.create_snapshot("/k/s", "/k/t")
        await cluster.run("ALTER TABLE t ADD later int", BY_C)
        await cluster.insert([(0, 1, 9), (20, 2, 9)])
        await cluster.client.clone_snapshot("/k/s", "/k/t", replace=True)
        await cluster.client.clone_snapshot("/k/s", "/k/clone")
        await cluster.until_built("by_v", "by_c")
        await cluster.cql("DELETE FROM clone WHERE k = 1")
        await cluster.cql("DELETE FROM t WHERE k = 0")
        assert await cluster.rows("by_v") == await cluster.rows("by_c") == ROWS[1:]
        assert "later" not in (await cluster.cql("SELECT * FROM by_v")).columns.names
        assert await names_in(cluster) == ["by_c", "by_v", "clone", "t"]
        await until(cluster.has_no_leaks)


async def test_a_view_has_no_snapshots_and_stops_a_restore_that_lacks_its_column():
    async with with_view() as cluster:
        await cluster.client.create_snapshot("/k/s", "/k/t")
        await cluster.run("ALTER TABLE t ADD later int", BY_C.replace("c, v FROM", "c, later FROM"))
        with pytest.raises(HypercellError, match="lacks the column 'later' that the view by_c has"):
            await cluster.client.clone_snapshot("/k/s", "/k/t", replace=True)
        with pytest.raises(HypercellError, match="is a materialized view, and cannot have snapshots"):
            await cluster.client.create_snapshot("/k/of_view", "/k/by_v")
        with pytest.raises(HypercellError, match="is a materialized view, and cannot be replaced"):
            await cluster.client.clone_snapshot("/k/s", "/k/by_v", replace=True)
        with pytest.raises(AlreadyExists):
            await cluster.run(TABLE.replace("TABLE t", "TABLE by_v"))


async def test_a_backup_copies_no_view_and_a_restore_builds_them(tmp_path):
    repository = Repository(str(tmp_path))
    async with with_view() as cluster:
        await cluster.run(BY_C)
        await cluster.insert(ROWS)
        taken = await take_backup(cluster.client.cluster, repository)
    assert [*taken.manifest.tables] == ["/k/t"]
    async with ViewCluster() as cluster:
        await cluster.run("DROP KEYSPACE k")
        await restore_all(cluster.client.cluster, repository, taken.id)
        await cluster.until_built("by_v", "by_c")
        await cluster.insert(more := [(20, 2, 9)])
        assert await cluster.rows("by_v") == await cluster.rows("by_c") == ROWS + more
        numbers = [(await cluster.master.schemas.name(f"/k/{name}")).record.number for name in await names_in(cluster)]
        assert len({*numbers}) == 3


async def test_a_client_that_has_read_a_view_sees_it_truncated_by_another():
    async with with_view(servers=2) as cluster:
        await cluster.insert(ROWS)
        assert await cluster.rows("by_v") == ROWS
        await Runner(await cluster.connect()).run("TRUNCATE k.t")
        assert await cluster.rows("by_v") == []
        await cluster.insert(ROWS[:1])
        assert await cluster.rows("by_v") == ROWS[:1]


async def test_a_dropped_column_that_comes_back_with_old_values_brings_them_to_the_views():
    async with ViewCluster() as cluster:
        await cluster.run(TABLE)
        await cluster.cql(f"INSERT INTO t (k, c, v, w) VALUES (1, 1, 1, 'late') USING TIMESTAMP {2**62}")
        await cluster.run("ALTER TABLE t DROP w", BY_V, "ALTER TABLE t ADD w text")
        await cluster.until_built("by_v")
        assert await cluster.select("SELECT w, writetime(w) FROM by_v") == [("late", 2**62)]


@pytest.mark.parametrize("timestamp", [-(2**63) + 1, -1, 0, 2**63 - 1])
async def test_a_view_gives_any_write_time_back(timestamp):
    async with with_view() as cluster:
        await cluster.cql(f"INSERT INTO t (k, c, v, w) VALUES (1, 1, 1, '') USING TIMESTAMP {timestamp} AND TTL 9")
        assert await cluster.select("SELECT w, writetime(w), ttl(w) FROM by_v") == [("", timestamp, 9)]


@pytest.mark.parametrize("damaged", ["t", "by_v"])
async def test_a_view_is_built_anew_after_a_file_of_it_or_of_its_table_is_discarded(damaged):
    async with with_view() as cluster:
        await cluster.insert(ROWS)
        await cluster.compact(Compaction.MINOR)
        await cluster.insert(more := [(20, 2, 9)])
        [[store]] = (range.tree.stores["default"] for range in cluster.ranges_of(damaged))
        await store.load()
        cluster.fs.damage(store.path, store.extent(0).offset + 100)
        await discard(cluster.client.cluster, store.path)
        await until(lambda: has_rows(cluster, "by_v", more if damaged == "t" else ROWS + more))
        assert (await check(cluster.client.cluster)).faults == []


async def test_a_view_keeps_no_row_that_its_table_loses_with_a_log():
    async with with_view(log_segment_size=1000) as cluster:
        for row in ROWS:
            await cluster.insert([row])
        await flush(*cluster.ranges_of("by_v"))
        await cluster.kill("rs1")
        cluster.fs.mount().remove(segment := sorted(cluster.files("logs"))[2])
        await cluster.start("rs1")
        await cluster.settle()
        await discard(cluster.client.cluster, segment)
        await until(lambda: cluster.ranges_of("t"))
        await cluster.until_built("by_v")
        assert 0 < len(kept := await cluster.rows("t")) < len(ROWS)
        assert await cluster.rows("by_v") == kept


async def test_a_view_follows_its_table_back_from_the_future():
    async with with_view() as cluster:
        cluster.clock.now += YEAR
        await accept_clock(cluster)
        await cluster.insert(ROWS)
        cluster.clock.now -= YEAR - 60 * SECOND
        await accept_clock(cluster)
        await until(lambda: any(range.tree.record.restamps for range in cluster.ranges_of("t")))
        await cluster.cql("DELETE FROM t WHERE k = 0")
        await until(lambda: has_rows(cluster, "by_v", ROWS[1:]))
