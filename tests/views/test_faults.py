"""Views through outages, large deletions and builds."""

import asyncio

import pytest

from hypercell.client import typed_batches
from hypercell.cql.errors import CqlError, InvalidRequest
from hypercell.cql.native.runner import Runner
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import KIB
from hypercell.runtime.backoff import Backoff
from hypercell.typed.requests import Change, Write
from hypercell_rangeserver.lifecycle import range_registry
from hypercell_rangeserver.lifecycle.change_record import ChangeRecord
from hypercell_rangeserver.lifecycle.flush import flush
from hypercell_rangeserver.serving import write_admission
from hypercell_rangeserver.serving.views import base_range, delivery, steps
from tests.support.held_log import appends_held, in_order
from tests.support.waiting import until
from tests.typed.cluster import int32
from tests.typed.histories import mutation_of
from tests.views.cluster import BY_V, TABLE, ViewCluster, has_rows, with_view

WIDE = [(1, c, c % 7) for c in range(200)]


@pytest.fixture
def logged(monkeypatch):
    """The size of each entry that a table with views has logged."""
    sizes, add = [], ChangeRecord.add
    monkeypatch.setattr(ChangeRecord, "add", lambda self, entry: sizes.append(len(entry.cells)) or add(self, entry))
    return sizes


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(steps, "STEP_BYTES", 4 * KIB)


async def test_a_view_that_is_away_catches_up_through_a_flush_a_split_and_a_crash_of_its_table():
    async with with_view() as cluster:
        await cluster.insert(old := [(k, 0, 1) for k in range(8)])
        assert await cluster.rows("by_v") == old
        with cluster.away("by_v"):
            writing = asyncio.create_task(cluster.insert(new := [(k, 0, 2) for k in range(8)]))
            await until(lambda: has_rows(cluster, "t", new))
            assert await cluster["rs1"].server.registry.split(*cluster.ranges_of("t"))
            assert all(range.tree.record.change_files for range in cluster.ranges_of("t"))
            assert not writing.done()
            cluster.lose_power()
        await cluster.restart()
        await writing
        assert await cluster.rows("by_v") == new
        await until(lambda: not any(range.tree.record.change_files for range in cluster.ranges()))


async def test_a_write_that_gives_up_names_the_view_and_reaches_it_later(monkeypatch):
    async def run_out_of_time(backoff, error):
        if "is stored" in error.cause:
            backoff._timeout = 0
        await pause(backoff, error)

    pause = Backoff.pause
    monkeypatch.setattr(Backoff, "pause", run_out_of_time)
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 0.01)
    async with with_view() as cluster:
        with cluster.away("by_v"), pytest.raises(CqlError, match=r"is stored, but .* the view k\.by_v"):
            await cluster.cql("INSERT INTO t (k, c, v) VALUES (1, 1, 1)")
        await until(lambda: has_rows(cluster, "by_v", [(1, 1, 1)]))


async def test_a_view_that_is_away_can_be_dropped_and_its_writes_then_return():
    async with with_view() as cluster:
        with cluster.away("by_v"):
            writing = asyncio.create_task(cluster.insert([(1, 1, 1)]))
            await until(lambda: has_rows(cluster, "t", [(1, 1, 1)]))
            await cluster.run("DROP MATERIALIZED VIEW by_v")
            await writing
        [range] = cluster.ranges()
        assert range.tree.record.feed is range.tree.record.views is None
        await until(cluster.has_no_leaks)


async def test_writes_that_share_a_sync_see_each_other():
    async with with_view() as cluster:
        await cluster.insert([(1, 1, 0)])
        with appends_held(cluster):
            writes = (cluster.cql(f"UPDATE t SET v = {v} WHERE k = 1 AND c = 1 IF v = {v - 1}") for v in (1, 2, 3))
            tasks = await in_order(*cluster.ranges_of("t"), *writes, cluster.insert([(1, 1, 4)]))
        await asyncio.gather(*tasks)
        assert await cluster.rows("by_v") == [(1, 1, 4)]


async def test_writes_that_fill_the_memory_for_requests_do_not_starve_their_own_updates(monkeypatch):
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 1000)  # or turning the writes away would break a deadlock
    async with with_view(servers=2, memory_in_flight=1024 * KIB) as cluster:
        runners = [Runner(await cluster.connect(), cluster.clock) for _ in range(16)]
        insert, text = "INSERT INTO k.t (k, c, v, w) VALUES (?, 0, ?, ?)", b"w" * 200 * KIB
        await asyncio.gather(
            *(r.run(insert, bind=lambda _, k=k: [int32(k), int32(-k), text]) for k, r in enumerate(runners))
        )
        assert await cluster.rows("by_v") == [(k, 0, -k) for k in range(16)]


async def test_a_large_deletion_is_logged_in_small_entries_and_spares_later_timestamps(small_steps, logged):
    async with with_view() as cluster:
        await cluster.insert(WIDE, "USING TIMESTAMP 1")
        await cluster.cql("UPDATE t USING TIMESTAMP 1 SET w = 'gone' WHERE k = 1 AND c = 77")
        await cluster.insert([(1, 77, 3)], "USING TIMESTAMP 9")
        await flush(*cluster.ranges_of("t"))
        logged.clear()
        await cluster.cql(
            "BEGIN BATCH DELETE FROM t USING TIMESTAMP 5 WHERE k = 1"
            " INSERT INTO t (k, c, v) VALUES (1, 5, 100) USING TIMESTAMP 6 APPLY BATCH"
        )
        assert await cluster.select("SELECT c, v, w FROM by_v WHERE v IN (3, 100)") == [(77, 3, None), (5, 100, None)]
        assert await cluster.rows("by_v") == await cluster.rows("t") == [(1, 5, 100), (1, 77, 3)]
        assert len(logged) > 10
        assert max(logged) < 4 * KIB


async def test_a_large_deletion_is_atomic_and_holds_up_only_its_own_partition(small_steps, monkeypatch):
    async def held_step(*arguments):
        await may_sweep.wait()
        return await steps.take_step(*arguments)

    may_sweep = asyncio.Event()
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 1000)  # or the sweep would give up, and let the late write in
    async with with_view() as cluster:
        await cluster.until_built("by_v")
        await cluster.insert(WIDE)
        monkeypatch.setattr(base_range, "take_step", held_step)
        [range] = cluster.ranges_of("t")
        deleting = asyncio.create_task(cluster.cql("DELETE FROM t WHERE k = 1"))
        await until(lambda: range.tree.record.views.swept)
        with cluster.away("by_v"):
            may_sweep.set()
            late = asyncio.create_task(cluster.insert([(1, 0, 9)]))
            other = asyncio.create_task(
                Runner(await cluster.connect()).run("INSERT INTO k.t (k, c, v) VALUES (2, 0, 0)")
            )
            await until(lambda: has_rows(cluster, "t", [*WIDE, (2, 0, 0)]))
        await asyncio.gather(deleting, late, other)
        assert await cluster.rows("by_v") == await cluster.rows("t") == [(1, 0, 9), (2, 0, 0)]


async def test_the_rows_of_a_deletion_that_was_cut_short_and_given_up_come_back(small_steps):
    async with with_view() as cluster:
        await cluster.insert(WIDE)
        client = await cluster.connect()
        cluster.fail_at = "view.rows_swept"
        deleting = asyncio.create_task(Runner(client).run("DELETE FROM k.t WHERE k = 1"))
        await until(lambda: cluster.failed)
        await client.close()
        await asyncio.gather(deleting, return_exceptions=True)
        await cluster.restart("rs1")
        await cluster.until_caught_up()
        assert await cluster.rows("by_v") == await cluster.rows("t") == WIDE


@pytest.mark.parametrize("point", ["view.rows_sent", "view.delivered"])
async def test_a_build_goes_on_after_a_crash_and_beside_writes(point, small_steps, monkeypatch):
    monkeypatch.setattr(base_range, "STINT_SECONDS", 0)
    async with ViewCluster() as cluster:
        await cluster.run(TABLE)
        await cluster.insert([*WIDE, *((k, 0, k) for k in range(2, 40))])
        async with cluster.failing_at(point) as died:
            creating = asyncio.create_task(cluster.run(BY_V))
            await died.wait()
        for c in range(0, 200, 40):
            await cluster.cql(f"UPDATE t SET w = 'w' WHERE k = 1 AND c = {c + 1}")
            assert await cluster.select(f"SELECT w FROM by_v WHERE v = {(c + 1) % 7} AND k = 1 AND c = {c + 1}") == [
                ("w",)
            ]
            await cluster.cql(f"DELETE FROM t WHERE k = 1 AND c > {c + 5} AND c < {c + 35}")
        await creating
        await cluster.until_built("by_v")
        assert await cluster.rows("by_v") == await cluster.rows("t")


async def test_the_progress_of_a_build_is_shown(small_steps, monkeypatch):
    monkeypatch.setattr(base_range, "STINT_SECONDS", 0)
    builds, stints = "SELECT last_token FROM system.view_builds_in_progress", asyncio.Semaphore(2)
    status = "SELECT status FROM system_distributed.view_build_status WHERE keyspace_name = 'k' AND view_name = 'by_v'"

    async def rationed(self, *arguments):
        await stints.acquire()
        return await build(self, *arguments)

    build = base_range.BaseRange._send_rows
    monkeypatch.setattr(base_range.BaseRange, "_send_rows", rationed)
    async with ViewCluster() as cluster:
        await cluster.run(TABLE)
        await cluster.insert([(k, 0, k) for k in range(40)])
        creating = asyncio.create_task(cluster.run(BY_V))
        await until(lambda: stints.locked() and stints._waiters)
        [(reached,)] = await cluster.select(builds)
        done = await cluster.select(f"SELECT k, c, v FROM t WHERE token(k) < {reached}")
        assert {*done} <= {*await cluster.rows("by_v")}
        assert 0 < len(done) < 40
        assert (await cluster.built_views(), await cluster.select(status)) == (set(), [("STARTED",)])
        monkeypatch.undo()
        stints.release()
        await creating
        await cluster.until_built("by_v")
        assert (await cluster.select(builds), await cluster.select(status)) == ([], [("SUCCESS",)])
        assert len(await cluster.rows("by_v")) == 40


async def test_a_write_to_one_element_sends_only_that(logged):
    async with with_view() as cluster:
        await cluster.cql(f"INSERT INTO t (k, c, v, e) VALUES (1, 1, 1, {set(range(1000))})")
        await cluster.cql("UPDATE t SET e = e + {-1}, e = e - {500} WHERE k = 1 AND c = 1")
        assert logged[-1] < 500
        await cluster.cql("UPDATE t SET v = 2 WHERE k = 1 AND c = 1")
        assert [(v, {*e}) for v, e in await cluster.select("SELECT v, e FROM by_v")] == [
            (2, {*range(-1, 1000)} - {500})
        ]


async def test_a_value_that_is_too_long_for_a_key_is_refused_and_a_build_leaves_it_out():
    by_w = BY_V.replace("by_v", "by_w").replace("v IS", "w IS").replace("(v,", "(w,")
    insert, long = "INSERT INTO t (k, c, v, w) VALUES (?, 0, 0, ?)", b"w" * 64 * KIB
    async with with_view() as cluster:
        await cluster.cql(insert, int32(1), long)
        await cluster.run(by_w)
        await cluster.until_built("by_w")
        refused, _ = await asyncio.gather(
            cluster.cql(insert, int32(2), long), cluster.cql(insert, int32(3), long[1:]), return_exceptions=True
        )
        assert isinstance(refused, InvalidRequest)
        assert "a key of the view by_w would be longer" in refused.cause
        assert await cluster.rows("t") == await cluster.rows("by_v") == [(1, 0, 0), (3, 0, 0)]
        assert await cluster.rows("by_w") == [(3, 0, 0)]
        await cluster.cql(insert, int32(1), b"short")
        assert await cluster.rows("by_w") == [(1, 0, 0), (3, 0, 0)]


async def test_a_logged_batch_with_a_key_that_is_too_long_for_a_view_is_refused_whole(monkeypatch):
    by_w = BY_V.replace("by_v", "by_w").replace("v IS", "w IS").replace("(v,", "(w,")
    batch = "BEGIN BATCH INSERT INTO u (k) VALUES (1) INSERT INTO t (k, c, v, w) VALUES (1, 0, 0, ?) APPLY BATCH"
    async with ViewCluster() as cluster:
        await cluster.run(TABLE, by_w, "CREATE TABLE u (k int PRIMARY KEY)")
        with pytest.raises(InvalidRequest, match="a key of the view by_w would be longer"):
            await cluster.cql(batch, b"w" * 64 * KIB)
        assert await cluster.select("SELECT k FROM u") == await cluster.rows("t") == []
        await cluster.cql(batch, b"w" * 63 * KIB)
        assert (await cluster.select("SELECT k FROM u"), await cluster.rows("by_w")) == ([(1,)], [(1, 0, 0)])
        monkeypatch.setattr(typed_batches, "LEAST_CHECKED_BYTES", 2**62)  # as if the view were made after the check
        with pytest.raises(InvalidRequest, match="a part of the batch was refused, and others may be applied"):
            await cluster.cql(batch, b"x" * 64 * KIB)


async def test_a_range_of_a_view_refuses_a_clients_write():
    async with with_view() as cluster:
        rows = await cluster.open("by_v")
        with pytest.raises(HypercellError, match="a materialized view cannot be written"):
            await rows.write(mutation_of(rows.table, Write(Change.INSERT, (int32(1),), (int32(1), int32(1)))))


async def test_updates_that_arrive_and_expire_during_an_alter_are_not_asked_for_again(monkeypatch):
    async def unreadable(*_):
        raise HypercellError(Code.CURSOR_EXPIRED, "the changes are gone")

    async with with_view() as cluster:
        [range] = cluster.ranges_of("t")
        committing = range.record_writer.lock
        with cluster.away("by_v"):
            writing = asyncio.create_task(cluster.insert([(1, 1, 1)]))
            await until(lambda: has_rows(cluster, "t", [(1, 1, 1)]))
            await flush(range)
            await committing.acquire()
            altering = asyncio.create_task(cluster.run("ALTER TABLE t ADD later int"))
            await until(lambda: committing._waiters)
        await writing
        await until(lambda: len(committing._waiters) == 2)  # the ALTER, and then the expiry of the change file
        with monkeypatch.context() as patch:
            patch.setattr(range.changes, "read", unreadable)  # as it is once the expiry is committed
            committing.release()
            await altering
            await until(lambda: not range.tree.record.change_files)
            assert range.changes.needed_after >= range.changes.feed.since
        await cluster.insert([(2, 2, 2)])
        assert await cluster.rows("by_v") == [(1, 1, 1), (2, 2, 2)]


async def test_a_change_file_is_removed_though_its_last_write_had_nothing_for_the_views():
    async with with_view() as cluster:
        [range], other = cluster.ranges_of("t"), Runner(await cluster.connect())
        with cluster.away("by_v"):
            first = asyncio.create_task(cluster.insert([(1, 1, 1)]))
            await until(lambda: has_rows(cluster, "t", [(1, 1, 1)]))
            last = asyncio.create_task(other.run("INSERT INTO k.t (k, c) VALUES (2, 2)"))
            await until(lambda: has_rows(cluster, "t", [(1, 1, 1), (2, 2, None)]))
            await flush(range)
            assert range.tree.record.change_files
        await asyncio.gather(first, last)
        await until(lambda: not range.tree.record.change_files)


async def test_a_build_logs_its_step_only_once_while_the_view_is_away(logged, monkeypatch):
    def refuse(*_):
        raise Unavailable(Code.BUSY, "it is away")

    attempts, build = [], base_range.BaseRange.build
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(base_range.BaseRange, "build", lambda self: attempts.append(self) or build(self))
    async with ViewCluster() as cluster:
        await cluster.run(TABLE)
        await cluster.insert(WIDE)
        with monkeypatch.context() as away:
            away.setattr(write_admission, "apply_updates", refuse)
            creating = asyncio.create_task(cluster.run(BY_V))
            await until(lambda: len(attempts) >= 3)
            assert len(logged) == 1
        await creating
        await cluster.until_built("by_v")
        assert await cluster.rows("by_v") == WIDE


async def test_a_view_keeps_the_values_of_columns_that_only_its_table_knows_so_far(monkeypatch):
    async def late(range, layout):
        if layout.is_view:
            await may_alter.wait()
        await alter(range, layout)

    may_alter, alter = asyncio.Event(), range_registry.alter
    monkeypatch.setattr(range_registry, "alter", late)
    async with with_view() as cluster:
        [base], [view] = cluster.ranges_of("t"), cluster.ranges_of("by_v")
        altering = asyncio.create_task(cluster.run("ALTER TABLE t ADD (n int, m map<decimal, int>)"))
        await until(lambda: "m" in base.tree.layout.schema.typed.by_name)
        await cluster.runner.schema()
        await cluster.cql("INSERT INTO t (k, c, v, n, m) VALUES (1, 1, 1, 2, {3.0: 4, 5: 6})")
        await flush(view)
        await cluster.cql("UPDATE t SET m = m - {5} WHERE k = 1 AND c = 1")
        await flush(view)
        await view.compactor.compact_fully()
        may_alter.set()
        await altering
        query = "SELECT n, toJson(m) FROM "
        assert await cluster.select(query + "by_v") == await cluster.select(query + "t") == [(2, '{"3.0": 4}')]
