"""Which ranges the master merges by itself."""

import errno

import pytest
from msgspec.structs import replace

from hypercell.model.merging import MAX_ORIGINS, obstacle, origins_after_merge
from hypercell.model.ranges import Feed, Merged, Origin, RangeRecord, RowSpan, ViewProgress
from hypercell.model.scanspec import RowInterval
from hypercell.model.units import SECOND
from hypercell_idl.rangeserver import Compaction
from hypercell_master.merger import Merger
from hypercell_rangeserver.engine.store.arrow import FILE_START
from hypercell_rangeserver.lifecycle import merge
from tests.merges.steps import PLAIN, ends_of, expect_ranges, fill, let_time_pass, ranges_after_a_turn
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.waiting import until
from tests.typed.cluster import PAIRS, TypedCluster

IDLE, DAY = 1201, 86_400


@pytest.fixture(autouse=True)
def _no_turn_but_the_tests(monkeypatch):
    monkeypatch.setattr("hypercell_master.merger.LONGEST_ROUND_SECONDS", 10**6)


async def test_a_time_series_with_a_ttl_keeps_no_empty_ranges_under_default_settings(monkeypatch):
    monkeypatch.setattr("hypercell_rangeserver.lifecycle.maintenance.IDLE_SECONDS", 0.01)
    async with LocalCluster(servers=2) as cluster:
        table = await cluster.create(schema_of(f={"ttl": 3600}))
        await fill(table, 40)
        while len(await ends_of(table)) < 6:
            await cluster.split()
        await cluster.client.balance()
        assert len({split.server for split in await table.splits()}) == 2
        await cluster.let_time_pass(3601)
        await until(lambda: not cluster.files("tables"))

        async def is_one_range():
            await let_time_pass(cluster, IDLE)
            return await ranges_after_a_turn(cluster) == 1

        await until(is_one_range)
        await put(table, (b"today", b"f", b"", b"kept"))
        assert await values(table) == [(b"today", b"kept")]
        await until(cluster.has_no_leaks)


async def test_ranges_wait_after_a_split_and_while_they_are_written_or_much_read(monkeypatch):
    monkeypatch.setattr(merge, "BUSY_LOAD", 0)
    monkeypatch.setattr(merge, "LEAST_BUSY_WORK", 20)
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await fill(table, 10)
        await cluster.let_time_pass(IDLE)
        assert await cluster.split()
        await expect_ranges(cluster, 2, after=IDLE / 2)
        await put(table, (b"row00", b"f"))
        await expect_ranges(cluster, 2, after=IDLE / 2 + 1)
        for _ in range(25):
            await table.get_row(b"row09")
        await expect_ranges(cluster, 2, after=IDLE)
        await expect_ranges(cluster, 1, after=IDLE)
        assert len(await values(table)) == 11
        assert [event.kind for event in cluster["rs1"].server.host.metrics.events] == ["split", "merge"]


async def test_ranges_merge_only_once_they_are_a_quarter_of_the_split_size():
    async with LocalCluster(range_split_size=40_000) as cluster:
        table = await cluster.create(PLAIN)
        await fill(table, 12, size=1000)
        assert await cluster.split()
        await expect_ranges(cluster, 2, after=IDLE)
        await table.delete_rows([RowInterval(b"row00", True, b"row04", True)])
        await table.compact(Compaction.MAJOR)
        await expect_ranges(cluster, 1, after=IDLE)


async def test_a_boundary_from_split_at_stays_until_both_sides_were_used_and_have_been_empty_for_a_week():
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN, split_rows=[b"jan", b"kept", b"later", b"may"])
        await expect_ranges(cluster, 5, after=8 * DAY)
        await put(table, *((row, b"f") for row in (b"a", b"k", b"l")))
        await table.delete_rows([RowInterval(b"a", True, b"k", True)])
        await table.compact(Compaction.MAJOR)
        await expect_ranges(cluster, 5, after=6 * DAY)
        await expect_ranges(cluster, 4, after=2 * DAY)
        await expect_ranges(cluster, 4, after=8 * DAY)
        assert await ends_of(table) == [b"kept", b"later", b"may", None]


async def test_truncate_keeps_the_splits_for_a_week():
    async with LocalCluster(snapshot_auto_ttl=0) as cluster:
        table = await cluster.create(PLAIN)
        await fill(table, 10)
        assert await cluster.split()
        await cluster.client.truncate_table("/t")
        await expect_ranges(cluster, 2, after=6 * DAY)
        await expect_ranges(cluster, 1, after=2 * DAY)


async def test_a_typed_table_keeps_a_range_for_each_server_that_it_began_with():
    async with TypedCluster(servers=2) as cluster:
        await cluster.create_typed(PAIRS)
        await expect_ranges(cluster, 2, after=8 * DAY)


@pytest.fixture
def attempts(monkeypatch):
    """The end row of the left range, for each merge that the master has tried."""
    ends, real = [], Merger.merge

    def noting(merger, left, right, idle_seconds):
        ends.append(left.record.end)
        return real(merger, left, right, idle_seconds)

    monkeypatch.setattr(Merger, "merge", noting)
    return ends


async def three_ranges(cluster):
    """Return a table whose ranges have a file each, and its two boundaries."""
    table = await cluster.create(PLAIN)
    await fill(table, 40)
    while len(await ends_of(table)) < 3:
        await cluster.split()
    await table.compact(Compaction.MAJOR)
    return table, *(await ends_of(table))[:2]


async def test_a_range_with_a_damaged_file_is_left_out_and_its_neighbour_merges_with_another(attempts):
    async with LocalCluster() as cluster:
        table, first, _ = await three_ranges(cluster)
        [damaged] = (range for range in cluster.ranges() if range.tree.end == first)
        [store] = damaged.tree.stores["default"]
        cluster.fs.damage(store.path, len(FILE_START) + 10)
        await expect_ranges(cluster, 2, after=IDLE)
        assert await ends_of(table) == [first, None]
        attempts.clear()
        await expect_ranges(cluster, 2, after=3 * DAY)
        assert attempts == []


async def test_a_merge_that_keeps_failing_is_tried_ever_more_rarely_and_holds_up_no_other_pair(attempts):
    async with LocalCluster() as cluster:
        table, first, second = await three_ranges(cluster)

        async def fails_after(seconds):
            cluster.fs.fail_next_write("tables", errno.ENOSPC)
            await let_time_pass(cluster, seconds)
            count = len(attempts)

            async def has_tried():
                assert await ranges_after_a_turn(cluster) == 3
                return len(attempts) > count

            await until(has_tried)

        for seconds in (IDLE, 0, IDLE):
            await fails_after(seconds)
        assert attempts == [first] * 3
        await expect_ranges(cluster, 2, after=IDLE)  # the first pair now waits twice as long
        assert attempts[3:] == [second]
        await expect_ranges(cluster, 1, after=IDLE)
        assert len(await values(table)) == 40


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"spoiled_views": ("v",)}, "a view has to be built anew after a repair or a restamp"),
        ({"views": ViewProgress(0, {"v": RowSpan()})}, "a view is being built"),
        ({"views": ViewProgress(0, {"v": None}, RowSpan())}, "a large deletion is being applied to their views"),
        ({"views": ViewProgress(0, {"v": None})}, ""),
    ],
)
def test_each_state_of_a_view_that_holds_up_a_merge_is_named(state, cause):
    assert obstacle(RangeRecord(b"", b"m"), RangeRecord(b"m", b"z", **state), PLAIN, 0, ()) == cause


@pytest.mark.parametrize(("age", "count"), [(3599, None), (3601, 2)])
def test_the_origins_of_earlier_merges_are_forgotten_only_when_there_are_many_and_after_the_retention(age, count):
    schema, now = replace(PLAIN, keep_changes=3600), 10**6 * SECOND

    def merged_from(prefix, count):
        origins = tuple(Origin(prefix + bytes([n]), prefix + bytes([n + 1]), n) for n in range(count))
        merged = Merged(now - age * SECOND, 99, origins)
        return RangeRecord(origins[0].start, origins[-1].end, feed=Feed(99), merged=merged)

    left = merged_from(b"a", MAX_ORIGINS - 1)
    assert len(origins_after_merge(left, merged_from(b"b", 1), schema, now)) == MAX_ORIGINS
    right = replace(merged_from(b"b", 2), start=left.end)
    origins = origins_after_merge(left, right, schema, now)
    assert (origins and [each.since for each in origins]) == (count and [99] * count)
    assert bool(obstacle(left, right, schema, now, ())) == (count is None)
