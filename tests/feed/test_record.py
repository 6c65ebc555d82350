"""A range's record of its changes, as the client's follower sees it."""

import random
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from hypercell.backup.check import check
from hypercell.backup.repair import discard
from hypercell.client.follower import Follower, bounds_of
from hypercell.model.cells import Cells
from hypercell.model.errors import Code
from hypercell.model.ranges import CHANGE_FILE, STORES, ChangeFile
from hypercell_idl.rangeserver import Compaction, Durability
from hypercell_rangeserver.changes import buffer, format
from hypercell_rangeserver.lifecycle import change_files
from tests.faults.test_clocks import YEAR, accept
from tests.rangeserver.quiet_log import until_log_is_quiet
from tests.support.held_log import appends_held, in_order
from tests.support.local import LocalCluster, pack, put, schema_of
from tests.support.storage import fails_with
from tests.support.waiting import until

HOUR = 3600
KEEPING = replace(schema_of(f={}), keep_changes=HOUR)
GOLDEN = Path(__file__).with_name("golden") / "v1.changes"


async def write(table, *numbers):
    await put(table, *((b"row%03d" % (number % 50), b"f", b"", b"%d" % number) for number in numbers))


def numbers_in(batch):
    return [int(cell.value) for cell in Cells(batch.cells, batch.view.families).unpack()]


async def read(table, cursor=None):
    """Return the numbers that were written after a cursor, and the cursor after them."""
    oldest, latest = await bounds_of(table._locator)
    numbers = []
    with closing(Follower(table._locator, cursor or oldest, latest)) as follower:
        while batch := await follower.next():
            numbers += numbers_in(batch)
        return numbers, follower.cursor


def stored_changes(cluster):
    return sorted(path for path in cluster.files(STORES) if path.endswith(CHANGE_FILE))


async def test_changes_come_from_files_and_then_from_memory_and_outlast_a_crash():
    async with LocalCluster() as cluster:
        table = await cluster.create(KEEPING)
        await write(table, 1, 2)
        _, cursor = await read(table)
        await write(table, 3)
        await table.compact(Compaction.MINOR)
        await write(table, 4)
        assert (await read(table))[0] == [1, 2, 3, 4]
        await cluster.crash_and_restart()
        assert (await read(table, cursor))[0] == [3, 4]
        assert cluster["rs1"].server.host.engine.memory.cells == 0


async def test_older_changes_are_compressed_in_memory_and_are_read_and_flushed_all_the_same(monkeypatch):
    monkeypatch.setattr(format, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(buffer, "PLAIN_BYTES", 2000)
    monkeypatch.setattr(buffer, "SLAB_OVERHEAD_BYTES", 0)
    async with LocalCluster() as cluster:
        table, cursors = await cluster.create(KEEPING), []
        [range_] = cluster.ranges()

        async def write_forty(first):
            for number in range(first, first + 40):
                await put(table, (b"row" * 200, b"f", b"", b"%d" % number))
                cursors.append((await bounds_of(table._locator))[1])
            await until(lambda: not range_.changes._is_encoding)

        async def check_cursors():
            for number in range(0, len(cursors), 7):
                assert (await read(table, cursors[number]))[0] == [*range(number + 1, len(cursors))]

        await write_forty(0)
        assert range_.changes.memory < 40 * 600 / 2
        cluster.fs.fail_next_sync(f"{STORES}/")
        with fails_with(Code.STORAGE_FAILED):
            await table.compact(Compaction.MINOR)
        await write_forty(40)
        await check_cursors()
        await table.compact(Compaction.MINOR)
        assert range_.host.engine.memory.cells == 0
        await cluster.crash_and_restart()
        await check_cursors()


async def test_a_follower_gets_each_write_once_and_in_order_through_splits_and_moves():
    async with LocalCluster(servers=2, range_split_size=1500, cellcache_flush_size=700) as cluster:
        table, found = await cluster.create(KEEPING), []
        with closing(Follower(table._locator, (await bounds_of(table._locator))[0])) as follower:
            for number in range(0, 300, 3):
                await write(table, number, number + 1, number + 2)
                if number == 150:
                    await cluster.restart("rs1")
                if number == 240:  # the writes that are left reach every row
                    await until(lambda: len(cluster.ranges()) > 2)
                if number % 30 == 0:
                    found += numbers_in(await follower.next())
            while len(found) < 300:
                found += numbers_in(await follower.next())
        assert sorted(found, key=lambda n: n % 50) == sorted(range(300), key=lambda n: n % 50)
        assert len(follower.cursor.spans) > 2


async def test_a_write_is_shown_only_once_it_is_synced_and_a_refused_one_never():
    async with LocalCluster() as cluster:
        table = await cluster.create(KEEPING)
        await write(table, 1)
        await table.compact(Compaction.MINOR)
        await until_log_is_quiet(cluster)
        with appends_held(cluster):
            [writing] = await in_order(cluster.ranges()[0], write(table, 2))
            await until(lambda: cluster.ranges()[0].tree.cached_bytes)
            assert (await read(table))[0] == [1]
            cluster.fs.fail_next_sync("logs/")
        with fails_with(Code.STORAGE_FAILED):
            await writing
        await table.compact(Compaction.MINOR)
        await write(table, 3)
        assert (await read(table))[0] == [1, 3]


@pytest.mark.parametrize("durability", [Durability.NO_SYNC, Durability.NO_LOG])
async def test_every_write_is_logged_and_synced(durability):
    async with LocalCluster() as cluster:
        table = await cluster.create(KEEPING)
        await table._queues[durability].submit(await pack(table, [(b"row", b"f", b"", b"7")]))
        await cluster.crash_and_restart()
        assert (await read(table))[0] == [7]


async def test_a_table_without_a_feed_keeps_nothing():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await write(table, 1)
        assert cluster.ranges()[0].changes.memory == 0
        await table.compact(Compaction.MINOR)
        assert stored_changes(cluster) == []
        with fails_with(Code.INVALID_OPERATION, "does not keep its changes"):
            await read(table)


async def test_old_files_are_removed_and_only_a_cursor_that_needs_them_fails():
    async with LocalCluster() as cluster:
        table = await cluster.create(KEEPING)
        _, before = await read(table)
        await write(table, 1)
        _, after = await read(table)
        await table.compact(Compaction.MINOR)
        await cluster.let_time_pass(2 * HOUR)
        await write(table, 2)
        await table.compact(Compaction.MINOR)
        await until(lambda: len(stored_changes(cluster)) == 1)
        assert (await read(table))[0] == (await read(table, after))[0] == [2]
        with fails_with(Code.CURSOR_EXPIRED, "no longer has the changes"):
            await read(table, before)


async def test_a_cursor_from_before_the_clock_was_set_back_is_refused_and_not_left_to_miss_writes():
    async with LocalCluster() as cluster:
        table = await cluster.create(KEEPING)
        cluster.clock.now += YEAR
        await accept(cluster)
        await write(table, 1)
        _, cursor = await read(table)
        cluster.clock.now -= YEAR
        await accept(cluster)
        await write(table, 2)
        assert (await read(table))[0] == [2]
        with fails_with(Code.CURSOR_EXPIRED, "time was set back"):
            await read(table, cursor)


async def test_ranges_that_are_away_hold_up_no_others(monkeypatch):
    monkeypatch.setattr("hypercell.client.follower.PAGES_AT_ONCE", 1)
    async with LocalCluster() as cluster:
        table = await cluster.create(KEEPING, split_rows=[b"a", b"b"])
        await write(table, 1)
        oldest, _ = await bounds_of(table._locator)
        first, second, _ = sorted(cluster.ranges(), key=lambda range: range.tree.end)
        async with first.pause(), second.pause():
            with closing(Follower(table._locator, oldest)) as follower:
                assert numbers_in(await follower.next()) == [1]


@pytest.mark.parametrize("number", [1, 2], ids=["change file", "cell store"])
async def test_a_flush_that_fails_in_either_file_loses_no_change_and_leaks_no_file(number):
    async with LocalCluster() as cluster:
        table = await cluster.create(KEEPING)
        await write(table, 1)
        [range] = cluster.ranges()
        cluster.fs.fail_next_sync(f"{STORES}/{range.tree.table}/{range.host.incarnation.id}.{number}.")
        with fails_with(Code.STORAGE_FAILED):
            await table.compact(Compaction.MINOR)
        await write(table, 2)
        await table.compact(Compaction.MINOR)
        assert (await read(table))[0] == [1, 2]
        await until(cluster.has_no_leaks)


async def test_many_small_files_are_merged(monkeypatch):
    monkeypatch.setattr(change_files, "MAX_FILES", 9)
    async with LocalCluster() as cluster:
        table = await cluster.create(KEEPING)
        for number in range(20):
            await write(table, number)
            await table.compact(Compaction.MINOR)
        await until(lambda: len(stored_changes(cluster)) <= 9)
        assert (await read(table))[0] == [*range(20)]


def test_merges_rewrite_each_byte_only_a_few_times():
    rng, files, flushed, rewritten = random.Random(0), [], 0, 0
    for number in range(5000):
        files.append(ChangeFile(f"{number}", size := rng.randint(50, 150), 0, number))
        flushed += size
        if len(files) > change_files.MAX_FILES:
            at = files.index((inputs := change_files.best_merge(files))[0])
            merged = replace(inputs[-1], size=sum(file.size for file in inputs), level=inputs[0].level + 1)
            files[at : at + len(inputs)] = [merged]
            rewritten += merged.size
    assert rewritten < 3 * flushed
    assert max(file.size for file in files) < flushed / 7  # a file expires whole


async def test_damage_is_an_error_that_names_the_file_and_discarding_it_leaves_no_silent_gap():
    async with LocalCluster() as cluster:
        table = await cluster.create(KEEPING)
        _, cursor = await read(table)
        for number in range(3):
            await write(table, number)
            await table.compact(Compaction.MINOR)
        report = await check(cluster.client.cluster)
        assert (len(report.checked.change_files), report.faults, report.unused) == (3, [], [])
        path = cluster.ranges()[0].tree.record.change_files[1].path
        cluster.fs.damage(path, 3)
        with fails_with(Code.BAD_FORMAT, f"the change file {path} is damaged"):
            await read(table)
        assert [path in fault.cause for fault in (await check(cluster.client.cluster)).faults] == [True]
        await discard(cluster.client.cluster, path)
        assert (await read(table))[0] == [2]
        with fails_with(Code.CURSOR_EXPIRED):
            await read(table, cursor)


def test_the_golden_file_is_read_and_any_flipped_bit_is_found():
    def cells_of(data):
        index_offset = len(data) - 2 * 32 - 16
        blocks = format.decode_index("f", data[index_offset:], index_offset)
        return [(format.decode_block("f", b, data[b.offset : b.offset + b.size]), b.last_revision) for b in blocks]

    data = GOLDEN.read_bytes()
    assert cells_of(data) == [(b"first " * 20, 7), (b"second", 2**62)]
    for at in range(len(data)):
        with fails_with(Code.BAD_FORMAT, "the change file f is damaged"):
            cells_of(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
