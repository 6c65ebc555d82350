"""A wrong clock is not followed, not spread and not kept quiet, and a cluster that did follow one has a way back."""

import time
from unittest import mock

import pytest
from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Replace
from hypercell.catalog.contents import ranges_below
from hypercell.hql.admin import judge
from hypercell.model.errors import Code
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, Schema
from hypercell.model.units import SECOND
from hypercell.runtime.clock import TOLERANCE, Clock, TrustedClock
from hypercell_idl.master import AcceptClock, ReadClocks
from hypercell_idl.rangeserver import ClusterTime, Compaction
from hypercell_master.timekeeper import MAX_GAP, PERSISTENCE
from tests.support.clock import START, FakeClock
from tests.support.local import LocalCluster, put, scan, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import until

DAY = 86400 * SECOND
YEAR = 365 * DAY
WEEKLY = schema_of(f={"ttl": 7 * 86400})
CELLS = [(b"a", b"v"), (b"z", b"v")]


async def weekly_table(cluster):
    table = await cluster.create(WEEKLY, split_rows=[b"m"])
    await put(table, *((row, b"f", b"", value) for row, value in CELLS))
    await cluster.let_time_pass(10)
    return table


async def complaints(cluster):
    await until(lambda: cluster.master and cluster.master.context.time)
    return (await cluster.client.status(thorough=True)).clock_faults


async def time_of(cluster):
    return (await cluster.client.cluster.call_master(ReadClocks())).time


async def accept(cluster):
    await cluster.client.cluster.call_master(AcceptClock(cluster["master1"].clock.wall_ns()))


async def accept_a_jump(cluster, jump):
    """Accept it before the master has voted on it. After a vote, older cells would have their TTLs extended by it."""
    await until(lambda: cluster.master.context.time)
    with mock.patch.object(cluster.master._timekeeper, "_weigh_votes"):
        cluster.clock.now += jump
        await accept(cluster)


async def stop_for(cluster, elapsed, wall_error=0, reboots=1):
    """Stop cleanly, and start again."""
    names = sorted(cluster.processes)
    for name in names:
        await cluster.stop(name)
    cluster.clock.advance(elapsed / SECOND)
    cluster.clock.boots += reboots
    cluster.clock.now += wall_error
    await cluster.start(*names)
    await until(lambda: cluster.master and cluster.master.context.time)


@pytest.mark.parametrize("error", [YEAR, 10 * DAY, -YEAR])
@pytest.mark.parametrize("wrong", [["rs1"], ["master1"], ["master1", "rs1", "rs2"]], ids="+".join)
async def test_a_jump_is_named_and_not_followed_even_through_restarts(wrong, error):
    async with LocalCluster(servers=2) as cluster:
        table, now = await weekly_table(cluster), cluster.clock.now - 5 * SECOND
        cluster.clock_errors |= dict.fromkeys(wrong, error)
        (complaint,) = await complaints(cluster)
        assert f"{abs(error) // DAY} d {'ahead of' if error > 0 else 'behind'} the cluster's time" in complaint
        assert (f"of {wrong[0]} " if len(wrong) == 1 else "--accept") in complaint
        assert complaint in judge(await cluster.client.status()).lines[0]
        for name in wrong:
            await cluster.restart(name)
            await until(lambda: complaints(cluster))
        await until(lambda: cluster.master.pulse._doubted_since or len(wrong) == 1)
        await cluster.master.pulse.beat()
        await stop_for(cluster, SECOND, reboots=0)
        await cluster.crash_and_restart()
        await put(table, (b"b", b"f", b"", b"v"), (b"y", b"f", b"", b"v"))
        await table.compact(Compaction.MAJOR)
        cluster.clock_errors.clear()
        assert await complaints(cluster) == []
        assert [abs(cell.timestamp - now) < 8 * SECOND for cell in await scan(table)] == [True] * 4


async def test_a_suspend_and_a_holiday_just_work():
    async with LocalCluster() as cluster:
        table = await weekly_table(cluster)
        await cluster.let_time_pass(3 * 86400)
        assert (await values(table), await complaints(cluster)) == (CELLS, [])
        await stop_for(cluster, MAX_GAP - DAY)
        assert (await values(table), await complaints(cluster)) == ([], [])
        assert await time_of(cluster) == cluster.clock.now


async def test_small_steps_are_followed_but_do_not_add_up_quickly():
    async with LocalCluster() as cluster:
        await weekly_table(cluster)
        cluster.clock.now += TOLERANCE
        assert await time_of(cluster) == cluster.clock.now
        cluster.clock.now += TOLERANCE
        assert await time_of(cluster) < cluster.clock.now


@pytest.mark.parametrize("error", [YEAR, -50 * YEAR])
async def test_a_wrong_clock_at_boot_destroys_nothing_and_the_right_one_is_taken_up(error):
    async with LocalCluster() as cluster:
        table = await weekly_table(cluster)
        await stop_for(cluster, DAY, wall_error=error)
        await put(table, (b"b", b"f", b"", b"v"))
        await table.compact(Compaction.MAJOR)
        assert len(await complaints(cluster)) == 1
        cluster.clock.now -= error

        async def is_right():
            return await time_of(cluster) == cluster.clock.now

        await until(is_right)
        assert (len(await values(table)), await complaints(cluster)) == (3, [])


async def test_a_year_switched_off_needs_an_operator():
    async with LocalCluster() as cluster:
        table = await weekly_table(cluster)
        await stop_for(cluster, YEAR)
        assert await values(table) == CELLS
        assert "hypercell clock --accept" in (await complaints(cluster))[0]
        await cluster.let_time_pass(86400)
        await put(table, (b"new", b"f", b"", b"v"))
        await accept(cluster)
        await table.compact(Compaction.MAJOR)
        await stop_for(cluster, 6 * DAY)
        assert (await values(table), await complaints(cluster)) == ([(b"new", b"v")], [])
        await cluster.let_time_pass(86400)
        assert await values(table) == []


def on_three_machines():
    cluster = LocalCluster(servers=2)
    cluster.machines |= {"master1": "one", "rs1": "two", "rs2": "three"}
    return cluster


async def test_a_year_switched_off_is_believed_if_machines_agree():
    async with on_three_machines() as cluster:
        table = await weekly_table(cluster)
        await stop_for(cluster, YEAR)
        assert (await values(table), await complaints(cluster)) == ([], [])


async def test_a_master_that_boots_with_a_wrong_clock_is_outvoted():
    async with on_three_machines() as cluster:
        table = await weekly_table(cluster)
        await until(lambda: cluster.master._timekeeper.machines == 3)
        await cluster.let_time_pass(1)
        cluster.clock_errors["master1"] = 10 * DAY
        await stop_for(cluster, DAY)
        assert await values(table) == CELLS
        assert await complaints(cluster) == [
            "the clock of master1 is 10 d ahead of the cluster's time, and is not followed"
        ]


async def test_machines_that_agree_on_a_later_time_are_followed_only_once_that_has_lasted():
    async with on_three_machines() as cluster:
        table = await weekly_table(cluster)
        cluster.clock.now += 10 * DAY
        await until(lambda: cluster.master._timekeeper._outvoted_since)
        await cluster.let_time_pass(PERSISTENCE / SECOND - 10)
        await cluster.master._exchange_heartbeats()
        assert await values(table) == CELLS
        await cluster.let_time_pass(10)
        await cluster.master._exchange_heartbeats()
        assert (await complaints(cluster), await values(table)) == ([], [])


MIXED = Schema(
    (
        AccessGroup(
            "default",
            (
                Family("f", FamilyOptions(ttl=7 * 86400)),
                Family("n", FamilyOptions(counter=True)),
                Family("old", FamilyOptions(time_order_desc=True)),
            ),
        ),
        AccessGroup("other", (Family("plan", value_index=True),)),
    )
)


@pytest.mark.parametrize("fail_at", [None, "restamp.written", "restamp.committed"])
async def test_a_cluster_that_followed_a_wrong_clock_has_a_way_back(fail_at):
    async with LocalCluster(servers=2) as cluster:
        table, booked = await cluster.create(MIXED, split_rows=[b"m"]), cluster.clock.now + 100 * DAY
        await put(table, (b"a", b"f", b"", b"before"), (b"a", b"n", b"", b"5"), (b"z", b"f", b"", b"deleted"))
        await table.compact(Compaction.MINOR)
        await accept_a_jump(cluster, YEAR)
        for value in (b"first", b"second"):
            await put(table, (b"z", b"plan", b"", value), (b"z", b"old", b"", value), (b"a", b"n", b"", b"1"))
        await put(table, (b"z", b"plan", b"booked", b"v", booked), (b"z", b"f", b"", b"", None, 2))
        await cluster.client.create_snapshot("/s", "/t")
        assert (b"a", b"before") not in await values(table)

        cluster.clock.now -= YEAR - 60 * SECOND
        assert "behind the cluster's time" in (await complaints(cluster))[0]
        cluster.fail_at = fail_at
        await accept(cluster)
        if fail_at:
            await until(lambda: cluster.failed)
            await cluster.restart(cluster.failed.name)
        await cluster.client.clone_snapshot("/s", "/clone")
        for each in (table, await cluster.client.table("/clone")):
            cluster.clock.advance()
            await put(each, (b"z", b"plan", b"", b"third"), (b"a", b"n", b"", b"1"), (b"b", b"f", b"", b"after"))
            cells = await scan(each)
            assert [cell.value for cell in cells] == [
                *(b"before", b"8", b"after"),
                *(b"first", b"second", b"third", b"second", b"first", b"v"),
            ]
            assert [cell.timestamp for cell in cells if cell.timestamp > cluster.clock.now + SECOND] == [booked]
        await stop_for(cluster, 8 * DAY)
        assert await complaints(cluster) == []
        assert {b"before", b"after"}.isdisjoint(value for _, value in await values(table))


@pytest.mark.parametrize("dated_by", ["an earlier way back", "its writer"])
async def test_the_way_back_keeps_the_order_of_versions_that_the_clock_did_not_all_date(dated_by):
    async with LocalCluster() as cluster:
        table, columns = await cluster.create(MIXED), [(b"a", b"old", b""), (b"a", b"plan", b"")]
        await accept_a_jump(cluster, YEAR)
        own = [cluster.clock.now - DAY] * (dated_by == "its writer")
        await put(table, *((*column, b"first", *own) for column in columns))
        if not own:
            await accept_a_jump(cluster, YEAR)
            await put(table, (b"b", b"plan", b"", b"v"))
            cluster.clock.now -= YEAR - DAY
            await accept(cluster)
        await put(table, *((*column, b"second") for column in columns))
        before = await values(table)
        assert [value for _, value in before[:4]] == [b"first", b"second", b"second", b"first"]
        cluster.clock.now -= YEAR
        await accept(cluster)
        await put(table, (b"a", b"plan", b"", b"third"))
        assert await values(table) == [*before[:2], (b"a", b"third"), *before[2:]]


async def test_a_crash_after_a_restamp_does_not_replay_the_log_again():
    async with LocalCluster() as cluster:
        table = await cluster.create(MIXED)
        await accept_a_jump(cluster, YEAR)
        await put(table, (b"a", b"n", b"", b"5"))
        await cluster.kill("rs1")
        cluster.clock.now -= YEAR
        await accept(cluster)
        cluster.fail_at = "restamp.committed"
        await cluster.start("rs1")
        await until(lambda: cluster.failed)
        await cluster.restart("rs1")
        assert await values(table) == [(b"a", b"5")]


async def test_a_restart_in_the_middle_of_the_way_back_goes_on_with_it_on_a_server_whose_clock_is_still_wrong():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await accept_a_jump(cluster, YEAR)
        await put(table, (b"a", b"f", b"", b"v"))
        await cluster.stop("rs1")
        cluster.clock.now -= YEAR
        await accept(cluster)
        await cluster.stop("master1")
        cluster.clock.boots += 1
        cluster.clock_errors["rs1"] = YEAR
        await cluster.start("master1", "rs1")
        await put(table, (b"b", b"f", b"", b"v"))
        assert [abs(cell.timestamp - cluster.clock.now) < SECOND for cell in await scan(table)] == [True, True]


async def test_nothing_is_destroyed_that_the_machines_own_clock_has_not_expired():
    async with LocalCluster() as cluster:
        table = await weekly_table(cluster)
        await accept_a_jump(cluster, YEAR)
        cluster.clock.now -= YEAR
        await table.compact(Compaction.MAJOR)
        assert await values(table) == []
        await accept(cluster)
        assert await values(table) == CELLS


async def test_a_snapshot_from_the_future_does_not_take_a_server_there():
    async with LocalCluster() as cluster:
        await put(await cluster.create(schema_of(f={})), (b"k", b"f", b"", b"v"))
        await cluster.client.create_snapshot("/s", "/t")
        await cluster.client.clone_snapshot("/s", "/t", replace=True)
        (snapshot,) = await cluster.catalog.children(records.SNAPSHOTS)
        for id, (part, _) in (await ranges_below(cluster.catalog, node := records.snapshot_node(snapshot))).items():
            await cluster.catalog.commit([Replace(f"{node}/{id}", replace(part, highest_revision=START + YEAR), -1)])
        with fails_with(Code.RANGESERVER_CLOCK_SKEW, "hypercell clock --accept"):
            await cluster.client.clone_snapshot("/s", "/clone")
        await accept(cluster)
        await cluster.client.clone_snapshot("/s", "/clone")
        await put(clone := await cluster.client.table("/clone"), (b"new", b"f", b"", b"v"))
        assert [abs(cell.timestamp - START) < SECOND for cell in await scan(clone)] == [True, True]


async def test_a_master_that_most_machines_contradict_is_not_accepted():
    async with on_three_machines() as cluster:
        table = await weekly_table(cluster)
        cluster.clock_errors["master1"] = YEAR
        with fails_with(Code.RANGESERVER_CLOCK_SKEW, "most machines disagree"):
            await accept(cluster)
        with fails_with(Code.RANGESERVER_CLOCK_SKEW, "no longer shows the time that you saw"):
            await cluster.client.cluster.call_master(AcceptClock(cluster.clock.now))
        assert await values(table) == CELLS


async def test_one_plausible_clock_does_not_beat_two_that_are_behind():
    async with on_three_machines() as cluster:
        table = await weekly_table(cluster)
        await stop_for(cluster, DAY, wall_error=-YEAR)
        cluster.clock_errors["rs1"] = YEAR + 10 * DAY
        await cluster.master._exchange_heartbeats()
        assert await values(table) == CELLS


def test_a_process_whose_clocks_run_fast_keeps_to_the_masters_time_but_not_to_one_late_heartbeat():
    machine = FakeClock()
    clock = TrustedClock(machine)
    clock.follow(ClusterTime(START))
    machine.advance(100)
    clock.follow(ClusterTime(START + SECOND))
    assert clock.now() == machine.now
    clock.follow(ClusterTime(START + 2 * SECOND))
    assert clock.now() == START + 2 * SECOND


def test_leases_run_on_the_clock_that_counts_a_suspend(monkeypatch):
    monkeypatch.setattr("time.clock_gettime", lambda clock: clock)
    assert Clock().monotonic() == time.CLOCK_BOOTTIME
