"""A logged batch is applied whole or not at all, at whichever write its gateway stops."""

import asyncio
import contextlib

import msgspec
import pytest

from hypercell.backup import concurrency
from hypercell.backup.repository import Repository
from hypercell.backup.restore import restore_all
from hypercell.backup.take import take_backup
from hypercell.catalog.records import BATCH_LOG_PATH
from hypercell.cql import schema_calls
from hypercell.cql.errors import InvalidRequest, WriteTimeout
from hypercell.cql.followed_schema import FollowedSchema
from hypercell.cql.options import Options
from hypercell.cql.plans import batch_log
from hypercell.cql.plans.batch_log import REPLAY_AFTER_SECONDS
from hypercell.cql.plans.layouts import layout_of
from hypercell.cql.results import Void, unpack_rows
from hypercell.cql.session import Session
from hypercell.cql.values import to_python
from hypercell.model.errors import Code, HypercellError
from hypercell.typed.kernels.write_template import WriteTemplate
from hypercell.typed.requests import Action, Assignment, Change, Query, Read, Selector, Write
from hypercell_idl.backup import BATCH_PAUSE_SECONDS
from hypercell_idl.rangeserver import Compaction
from hypercell_master.holds import Holds
from hypercell_rangeserver.lifecycle import retries
from tests.cql.oracle import REPLICATION
from tests.support.local import LocalCluster
from tests.support.waiting import until

BATCH = """
    BEGIN BATCH
        UPDATE a SET l = l + [3], v = 1 WHERE k = 1
        DELETE l[0] FROM a WHERE k = 2
        UPDATE b USING TTL 100 SET l = [0] + l WHERE k = 1
    APPLY BATCH
"""
BEFORE = {"a": {1: (1, 2), 2: (1, 2)}, "b": {1: (1, 2), 2: (1, 2)}}
AFTER = {"a": {1: (1, 2, 3), 2: (2,)}, "b": {1: (0, 1, 2), 2: (1, 2)}}


class Gateway:
    """A `Backend` whose schema changes only when it asks, and whose writes fail once `writes_left` have been made."""

    def __init__(self, cluster):
        self.cluster, self.writes_left, native = cluster, 10**9, cluster.client.cluster
        self._followed = FollowedSchema(native.catalog, native.sync_catalog, native.tasks)

    @property
    def schema(self):
        return self._followed.schema

    def require(self, right, keyspace):
        pass

    def now(self):
        return self.cluster.clock.wall_ns()

    async def refresh_schema(self):
        await self._followed.reload()

    async def change_schema(self, *arguments):
        await schema_calls.change_schema(self.cluster.client.cluster, *arguments)
        await self.refresh_schema()
        return Void()

    async def truncate(self, table):
        return await schema_calls.truncate(self.cluster.client.cluster, table)

    def rows(self, table, path=None):
        return Rows(self, self.cluster.client.typed_table(table, path))

    async def batch_log(self):
        await schema_calls.create_batch_log(self.cluster.client.cluster, batch_log.TABLE)
        return self.rows(batch_log.TABLE, BATCH_LOG_PATH)

    async def write_whole(self, *arguments):
        await batch_log.write_whole(self, *arguments)

    async def run(self, text):
        self.cluster.clock.advance()
        session = Session(self)
        return await session.execute(await session.prepare(text, "k"), Options())

    async def lists(self, names="ab"):
        found = {}
        for name in names:
            rows = await self.run(f"SELECT k, l FROM {name}")
            found[name] = dict(map(to_python, rows.columns.types, row) for row in rows.values())
        return found

    async def stored(self):
        page = await (await self.batch_log()).read(Read(Query((Selector(2),))))
        return sum(entry is not None for (entry,) in unpack_rows(page.rows, 1))

    async def replay(self, after=REPLAY_AFTER_SECONDS):
        """Return how many batches it took out of the log."""
        await self.cluster.let_time_pass(after)
        before = await self.stored()
        await batch_log.replay(self)
        return before - await self.stored()


class Rows:
    def __init__(self, gateway, rows):
        self._gateway, self._rows = gateway, rows

    def __getattr__(self, name):
        if name.startswith("write"):
            self._gateway.writes_left -= 1
            if self._gateway.writes_left < 0:
                raise HypercellError(Code.REQUEST_TIMEOUT, "the test stopped the gateway")
        return getattr(self._rows, name)


@contextlib.asynccontextmanager
async def two_gateways(**settings):
    async with LocalCluster(**settings) as cluster:
        one, other = Gateway(cluster), Gateway(cluster)
        await one.run(f"CREATE KEYSPACE k WITH {REPLICATION}")
        for name in "ab":
            await one.run(f"CREATE TABLE {name} (k int PRIMARY KEY, v int, l list<int>)")
            await one.run(f"UPDATE {name} SET l = [1, 2] WHERE k IN (1, 2)")
        yield one, other


async def stop_after(gateway, writes):
    gateway.writes_left = writes
    with pytest.raises(WriteTimeout) as raised:
        await gateway.run(BATCH)
    assert raised.value.write_type == ("BATCH" if writes else "BATCH_LOG")


@pytest.mark.parametrize("writes", [0, 1, 2])
async def test_another_gateway_finishes_a_batch_that_was_stored(writes):
    async with two_gateways() as (one, other):
        await stop_after(one, writes)
        assert await other.replay(after=0) == 0  # it may still be under way
        assert await other.replay() == bool(writes)
        assert await other.lists() == (AFTER if writes else BEFORE)
        assert await other.replay() == 0


async def test_a_replay_of_what_was_applied_changes_nothing():
    async with two_gateways() as (one, other):
        one.writes_left = 3  # all but the removal from the log
        await one.run(BATCH)
        await other.run("UPDATE a SET v = 2 WHERE k = 1")
        await other.cluster.let_time_pass(10)
        await asyncio.gather(batch_log.replay(other), batch_log.replay(other))
        assert await other.stored() == 0
        assert await other.lists() == AFTER
        assert (await other.run("SELECT v FROM a WHERE k = 1")).values() == [[(2).to_bytes(4)]]
        await other.cluster.let_time_pass(91)
        assert await other.lists("b") == {"b": BEFORE["b"]}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (["ALTER TABLE b DROP v"], AFTER["b"]),
        (["TRUNCATE b"], {}),
        (["DROP TABLE b", "CREATE TABLE b (k int PRIMARY KEY, v int, l list<int>)"], {}),
    ],
)
async def test_a_replay_follows_an_alter_but_never_brings_rows_back(changes, expected):
    async with two_gateways() as (one, other):
        await stop_after(one, 1)
        for change in changes:
            await other.run(change)
        assert await other.replay() == 1
        assert await other.lists() == {"a": AFTER["a"], "b": expected}


@pytest.mark.parametrize("kind", ["", "UNLOGGED"])
async def test_a_batch_is_applied_once_by_a_gateway_that_has_missed_an_alter(kind):
    async with two_gateways() as (one, other):
        await other.run("ALTER TABLE b ADD w int")
        await one.run(BATCH.replace("BEGIN", f"BEGIN {kind}"))
        assert await other.lists() == AFTER


async def test_an_index_that_is_out_of_bounds_refuses_the_whole_batch():
    async with two_gateways() as (one, _):
        with pytest.raises(InvalidRequest, match="out of bounds"):
            await one.run(BATCH.replace("l[0]", "l[2]"))
        assert await one.replay() == 0
        assert await one.lists() == BEFORE


# UPDATE b SET l = [0] + l WHERE k = 1, with a timestamp in 2030, as version 1 of the log stored it.
STORED_MUTATION = bytes.fromhex(
    "200000000f000000000000002a00000001d2496b00000000000000000000000063a15359816b89a0a741404040404822"
    "01000000000000040000000600000000c012390ac0060000003ef1ee275e1a03028143300400000000"
)


async def store(gateway, id, entry):
    values = Assignment(2, Action.SET, entry), Assignment(3, Action.SET, bytes(8))
    write = Write(Change.INSERT, (bytes([id]) * 16,), (), values, timestamp=0)
    await (await gateway.batch_log()).write(WriteTemplate(layout_of(batch_log.TABLE), write).bind())


async def part_for_b(gateway, mutation=STORED_MUTATION):
    ticket = await gateway.rows(gateway.schema.tables["k"]["b"]).ticket(mutation)
    return ["k", "b", [ticket.storage_id, ticket.writer, 1, ticket.first_sent], mutation]


async def test_an_entry_of_version_1_is_replayed_and_one_of_a_later_version_is_kept(caplog):
    async with two_gateways() as (one, _):
        for version in (1, 99):
            await store(one, version, msgspec.msgpack.encode([version, [await part_for_b(one)]]))
        assert await one.replay() == 1
        assert await one.lists("b") == {"b": AFTER["b"]}
        caplog.clear()
        assert await one.replay() == 0
        assert "it has version 99" in caplog.text


async def test_what_can_never_be_applied_is_given_up_and_the_rest_is_applied(caplog):
    async with two_gateways() as (one, _):
        parts = [await part_for_b(one, STORED_MUTATION[:-6] + b"\xff" * 6), await part_for_b(one)]
        await store(one, 1, msgspec.msgpack.encode([1, parts]))
        await store(one, 2, b"damaged")
        assert await one.replay() == 2
        assert await one.lists("b") == {"b": AFTER["b"]}
        assert caplog.text.count("given up") == 2


async def test_a_replay_undoes_no_delete_whose_tombstone_is_gone():
    async with two_gateways() as (one, other):
        await one.run("ALTER TABLE a WITH gc_grace_seconds = 0")
        await stop_after(one, 2)  # so only `a` has its part
        await other.run("DELETE FROM a WHERE k = 1")
        await other.cluster.let_time_pass(2)
        await (await other.cluster.client.any_table("/k/a")).compact(Compaction.MAJOR)
        await other.cluster.crash_and_restart()
        assert await other.replay() == 1
        assert await other.lists() == {"a": {2: (2,)}, "b": AFTER["b"]}


async def test_a_range_that_has_forgotten_a_batch_gets_it_again_only_while_tombstones_last(monkeypatch, caplog):
    async with two_gateways() as (one, other):
        await one.run("ALTER TABLE a WITH gc_grace_seconds = 0")
        await stop_after(one, 2)
        await other.run("DELETE FROM a WHERE k = 1")
        await other.run("UPDATE b SET v = 0 WHERE k = 1")
        monkeypatch.setattr(retries, "MAX_WRITERS", 0)
        for name in "ab":
            await (await other.cluster.client.any_table(f"/k/{name}")).compact(Compaction.MINOR)
        assert await other.replay() == 1
        assert await other.lists() == {"a": {2: (2,)}, "b": AFTER["b"]}
        assert "is given up for k.a" in caplog.text


async def test_a_batch_whose_range_is_away_holds_up_no_other():
    async with two_gateways() as (one, other), asyncio.TaskGroup() as tasks:
        await stop_after(one, 1)
        [away] = [range for range in one.cluster.ranges() if range.tree.layout.schema.typed.name == "a"]
        replays = batch_log.Replays(other, tasks)
        await one.cluster.let_time_pass(batch_log.REPLAY_AFTER_SECONDS)

        async def has(count):
            return await other.stored() == count

        async with away.pause():
            await replays.start_overdue()
            await store(other, 1, msgspec.msgpack.encode([1, [await part_for_b(other)]]))
            await replays.start_overdue()
            await until(lambda: has(1))
        await until(lambda: has(0))
        assert (await other.lists("a"))["a"] == AFTER["a"]


async def test_a_backup_has_each_batch_whole_or_not_at_all(tmp_path, monkeypatch):
    """One batch is half applied when it begins, and another comes between the snapshots of the two tables."""
    repository, hold_table, later = Repository(str(tmp_path)), Holds.hold_table, []

    async def hold_then_write(holds, call):
        hold = await hold_table(holds, call)
        if not later:
            batch = "BEGIN BATCH DELETE FROM a WHERE k = 2 DELETE FROM b WHERE k = 2 APPLY BATCH"
            later.append(asyncio.ensure_future(other.run(batch)))
            await until(lambda: later[0].done() or len(polls) > 1)
        return hold

    polls, is_paused = [], batch_log._is_paused
    monkeypatch.setattr(concurrency, "AT_ONCE", 1)
    monkeypatch.setattr(Holds, "hold_table", hold_then_write)
    async with two_gateways() as (one, other):
        await stop_after(one, 2)
        monkeypatch.setattr(batch_log, "_is_paused", lambda batches: polls.append(1) or is_paused(batches))
        taken = await take_backup(one.cluster.client.cluster, repository)
        await later[0]
        assert await other.lists() == {name: {1: AFTER[name][1]} for name in "ab"}
    async with LocalCluster() as cluster:
        await restore_all(cluster.client.cluster, repository, taken.id)
        assert await Gateway(cluster).lists() == AFTER


async def test_a_pause_that_is_not_renewed_lapses_for_good():
    async with two_gateways() as (one, _):
        pause = batch_log.Pause(one, b"id")
        assert await pause.begin()
        assert await pause.renew()
        await one.cluster.let_time_pass(BATCH_PAUSE_SECONDS + 1)
        await one.run(BATCH)
        assert not await pause.renew()
        assert not await pause.end()
