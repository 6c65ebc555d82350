"""A merge changes no answer, whatever is under way. The model tests have merges too."""

import asyncio
import random
from contextlib import closing

import pytest
from msgspec.structs import replace

from hypercell.client.follower import Follower, bounds_of
from hypercell.client.locator import Locator
from hypercell.model.cells import Flag
from hypercell.model.errors import Code, Unavailable
from hypercell.model.scanspec import RowInterval, ScanSpec
from hypercell.model.schema import FamilyOptions
from hypercell_idl.rangeserver import Compaction, Increment, Write
from hypercell_master.merger import Merger
from hypercell_rangeserver.engine.compaction import Compactor
from hypercell_rangeserver.lifecycle import merge
from tests.feed.test_record import HOUR, KEEPING, numbers_in, read, stored_changes, write
from tests.merges.steps import PLAIN, ends_of, fill, let_time_pass, merge_all
from tests.support.local import LocalCluster, put, scan, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE, until
from tests.views.cluster import ViewCluster

COUNTERS = schema_of(n={"counter": True})


def in_row_order(cluster):
    return sorted(cluster.ranges(), key=lambda range: range.tree.end)


async def test_rows_that_a_shared_file_still_has_do_not_come_back(monkeypatch):
    monkeypatch.setattr(Compactor, "is_due", lambda *_, **__: False)
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await fill(table, 10)
        assert await cluster.split()
        await put(table, (b"row09", b"", b"", b"", None, Flag.DELETE_ROW))
        await table.compact(Compaction.MAJOR, b"row09")
        assert in_row_order(cluster)[0].tree.record.files["default"][0].shared
        await merge_all(cluster)
        assert [row for row, _ in await values(table)] == [b"row%02d" % number for number in range(9)]
        await until(cluster.has_no_leaks)


async def test_a_range_tombstone_from_before_a_split_hides_no_later_write_to_the_other_half(monkeypatch):
    monkeypatch.setattr(Compactor, "is_due", lambda *_, **__: False)
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await fill(table, 20)
        await table.compact(Compaction.MINOR)
        await table.delete_rows([RowInterval(b"row03", True, b"row04", True)])
        assert await cluster.split()
        await put(table, (b"row03", b"f", b"", b"again"))
        await table.compact(Compaction.MAJOR, b"row03")
        before = await scan(table)
        await merge_all(cluster)
        assert await scan(table) == before
        assert (b"row03", b"again") in await values(table)


async def test_each_range_keeps_the_effect_of_its_own_time_of_an_alter():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={"ttl": 10}), split_rows=[b"m"])
        await put(table, (b"a", b"f", b"", b"left"), (b"z", b"f", b"", b"right"))
        await alter_in_turn(cluster, 20, alter_ttl(cluster, table, 0))
        assert await values(table) == [(b"a", b"left")]
        await merge_all(cluster)
        assert await values(table) == [(b"a", b"left")]


def alter_ttl(cluster, table, ttl):
    [group] = table.schema.groups
    family = replace(group.families[0], options=FamilyOptions(ttl=ttl))
    return cluster.client.alter_table("/t", replace(table.schema, groups=(replace(group, families=(family,)),)))


async def alter_in_turn(cluster, seconds, alter):
    """The second range follows the ALTER this much later than the first."""
    first, second = in_row_order(cluster)
    generation = first.tree.layout.generation
    async with second.flushing:
        altering = asyncio.ensure_future(alter)
        await until(lambda: first.tree.layout.generation > generation)
        await cluster.let_time_pass(seconds)
    await altering


async def test_typed_ranges_with_different_times_of_a_new_grace_merge_once_that_no_longer_matters():
    async with ViewCluster() as cluster:
        await cluster.run("CREATE TABLE t (k int, c int, v int, PRIMARY KEY (k, c)) WITH gc_grace_seconds = 10")
        await cluster.insert([(k, 0, k) for k in range(8)], "USING TIMESTAMP 1")
        assert await cluster.split()
        for k in range(8):
            await cluster.cql(f"DELETE FROM t USING TIMESTAMP 5 WHERE k = {k} AND c = 1")
        await alter_in_turn(cluster, 20, cluster.run("ALTER TABLE t WITH gc_grace_seconds = 1000"))
        assert not await cluster.merge()
        await cluster.insert([(k, 1, k) for k in range(8)], "USING TIMESTAMP 2")
        before = await cluster.rows("t")
        assert 8 < len(before) < 16  # the tombstones of the second range had lapsed
        await cluster.let_time_pass(1003)
        await merge_all(cluster)
        assert await cluster.rows("t") == before


def intercepting(monkeypatch, kind, decide):
    """`decide` gets the location of each such call, and gives None, "refuse", "lose the call" or "lose the reply".

    Return a list that gets the reply of each call that is left alone.
    """
    call, replies = Locator.call, []

    async def disturbed(fate, *arguments):
        if fate == "lose the reply":
            await call(*arguments)
        raise Unavailable(Code.BUSY if fate == "refuse" else Code.COMM_BROKEN_CONNECTION, fate)

    def maybe(locator, place, request, timeout):
        if isinstance(request, kind) and (fate := decide(place)):
            return asyncio.ensure_future(disturbed(fate, locator, place, request, timeout))
        reply = call(locator, place, request, PATIENCE)
        replies.extend([reply] * isinstance(request, kind))
        return reply

    monkeypatch.setattr(Locator, "call", maybe)
    return replies


@pytest.mark.parametrize("left", [None, "refuse", "lose the call", "lose the reply"])
@pytest.mark.parametrize("right", ["refuse", "lose the call"])
async def test_a_batch_that_reached_at_most_one_range_is_applied_once_or_is_in_doubt(left, right, monkeypatch):
    async with LocalCluster() as cluster:
        table, seen = await cluster.create(COUNTERS, split_rows=[b"m"]), set()
        first, second = in_row_order(cluster)
        second.retries._offset += 10**12  # so that its stamps are the later ones
        fates = {first.id: left, second.id: right}
        replies = intercepting(monkeypatch, Write, lambda place: seen.add(place.range) or fates.get(place.range))
        writing = asyncio.ensure_future(put(table, (b"a", b"n", b"", b"1"), (b"z", b"n", b"", b"1")))
        await until(lambda: len(seen) == 2 and (left in ("refuse", "lose the call") or first.retries.last_stamp))
        await asyncio.gather(*replies)
        await merge_all(cluster)
        if left == "lose the reply":
            with fails_with(Code.WRITE_IN_DOUBT, "no answer"):
                await writing
            assert await values(table) == [(b"a", b"1")]
        else:
            await writing
            assert await values(table) == [(b"a", b"1"), (b"z", b"1")]


async def test_an_increment_whose_answer_is_lost_is_not_applied_again_after_a_merge(monkeypatch):
    async with LocalCluster() as cluster:
        table = await cluster.create(COUNTERS, split_rows=[b"m"])
        first, _ = in_row_order(cluster)
        intercepting(monkeypatch, Increment, lambda place: place.range == first.id and "lose the reply")
        adding = asyncio.ensure_future(table.increment(b"a", b"n", b"", 5))
        await until(lambda: first.retries.last_stamp)
        await merge_all(cluster)
        with fails_with(Code.WRITE_IN_DOUBT, "no answer"):
            await adding
        assert await table.increment(b"a", b"n", b"", 1) == 6


async def test_a_write_during_a_merge_is_served_and_makes_it_give_up(monkeypatch):
    async with LocalCluster() as cluster:
        table, joined = await cluster.create(PLAIN, split_rows=[b"row04"]), merge._joined
        await fill(table, 10)

        async def joined_and_written(*arguments):
            file = await joined(*arguments)
            await put(table, (b"late", b"f"))
            return file

        monkeypatch.setattr(merge, "_joined", joined_and_written)
        assert not await cluster.merge()
        assert len(await values(table)) == 11
        await until(cluster.has_no_leaks)


@pytest.mark.parametrize("reverse", [False, True])
async def test_a_scan_gives_each_cell_once_while_its_ranges_merge(reverse):
    async with LocalCluster(scan_page_size=1) as cluster:
        table = await cluster.create(PLAIN, split_rows=[b"row%02d" % number for number in range(4, 40, 8)])
        await fill(table, 40)
        other, rows = await (await cluster.connect()).table("/t"), []
        async for page in other.scan(ScanSpec(reverse=reverse)):
            rows += [cell.row for cell in page.unpack()]
            await merge_all(cluster, left=max(1, 6 - len(rows) // 5))
        assert rows == sorted((b"row%02d" % number for number in range(40)), reverse=reverse)
        assert await ends_of(table) == [None]


async def test_a_snapshot_starts_again_if_a_range_that_has_a_part_merges_with_one_that_has_none(monkeypatch):
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN, split_rows=[b"row04"])
        await fill(table, 10)
        await table.compact(Compaction.MINOR)
        _, second = in_row_order(cluster)
        monkeypatch.setattr(Merger, "_is_being_snapshotted", lambda *_: False)
        monkeypatch.setattr(second, "require_current", refuse)
        taking = asyncio.ensure_future(cluster.client.create_snapshot("/s", "/t"))
        await until(lambda: cluster.range_records("/snapshots"))
        await merge_all(cluster)
        await taking
        await cluster.client.clone_snapshot("/s", "/clone")
        assert await scan(await cluster.client.table("/clone")) == await scan(table)


def refuse(*_):
    raise Unavailable(Code.BUSY, "the test refuses")


async def expire_changes(cluster, table):
    await table.compact(Compaction.MINOR)
    await let_time_pass(cluster, 2 * HOUR)
    for range in cluster.ranges():
        range.host.engine.needs_maintenance.set()
    await until(lambda: not stored_changes(cluster))


async def test_a_merge_waits_for_the_feed_and_refuses_just_the_cursors_that_had_expired():
    async with LocalCluster() as cluster:
        table = await cluster.create(KEEPING, split_rows=[b"row010", b"row020"])
        await write(table, 1, 11, 21)
        _, behind = await read(table)
        await write(table, 2)
        await write(table, 22)
        _, current = await read(table)
        assert not await cluster.merge()
        await expire_changes(cluster, table)
        await merge_all(cluster)
        await write(table, 3, 13, 23)
        assert await cluster.split()
        assert sorted((await read(table, current))[0]) == sorted((await read(table))[0]) == [3, 13, 23]
        with fails_with(Code.CURSOR_EXPIRED, "no longer has the changes"):
            await read(table, replace(current, spans=(behind.spans[0], *current.spans[1:])))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
async def test_a_live_follower_and_a_stored_cursor_get_each_change_once_through_splits_and_merges(seed):
    async with LocalCluster(servers=1 + seed, seed=seed) as cluster:
        table, rng, live, stored, written = await cluster.create(KEEPING), random.Random(seed), [], [], []
        cursor = (await bounds_of(table._locator))[0]
        with closing(Follower(table._locator, cursor)) as follower:
            for round in range(3):
                written += (numbers := rng.sample(range(100 * round, 100 * round + 100), 12))
                await write(table, *numbers)
                for _ in range(2):
                    await cluster.split()
                found, cursor = await read(table, cursor)
                stored += found
                while len(live) < len(written) or any(
                    mine.revision < theirs.revision
                    for start, theirs in cursor.within(b"", b"\xff\xff")
                    for _, mine in follower.cursor.within(start, theirs.end)
                ):
                    live += numbers_in(await follower.next())
                await expire_changes(cluster, table)
                await merge_all(cluster, left=rng.choice([1, 2]))
        assert sorted(live) == sorted(stored) == sorted(written)


async def test_the_bounds_of_a_feed_cover_the_rows_that_merged_while_they_were_asked_for():
    async with LocalCluster() as cluster:
        table = await cluster.create(KEEPING, split_rows=[b"m"])
        await merge_all(cluster)
        assert [span.end for span in (await bounds_of(table._locator))[1].spans] == [b"m", b"\xff\xff"]
