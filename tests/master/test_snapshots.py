"""A snapshot shows what it should whatever happens after it, and its files stay exactly as long as they are needed."""

import asyncio

import pytest
from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.model.errors import Code
from hypercell.model.ranges import STORES
from hypercell.model.scanspec import ScanSpec
from hypercell.model.schema import FamilyOptions
from hypercell.model.units import SECOND
from hypercell_idl.master import DropTable
from hypercell_idl.rangeserver import Compaction, Durability, Write
from hypercell_idl.snapshots import CloneSnapshot, CreateSnapshot, SnapshotInfo
from hypercell_master import references
from hypercell_rangeserver.lifecycle.snapshot_pins import MAX_PINS
from tests.support.local import LocalCluster, has_no_snapshots, pack, put, scan, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import until

LATEST = schema_of(f={"max_versions": 1})


async def clone(cluster, snapshot, path="/clone"):
    await cluster.client.clone_snapshot(snapshot, path, replace=True)
    return await cluster.client.table(path)


async def without_flushes(cluster):
    """Keep the one range from flushing, until the lock that is returned is released."""
    (range,) = cluster.ranges()
    await range.flushing.acquire()
    return range.flushing


async def limit_versions(cluster, table, count):
    (group,) = table.schema.groups
    family = replace(group.families[0], options=FamilyOptions(max_versions=count))
    await cluster.client.alter_table(table.path, replace(table.schema, groups=(replace(group, families=(family,)),)))


async def test_a_restore_is_exact_after_overwrites_splits_compaction_and_removal():
    async with LocalCluster(servers=2, range_split_size=8000) as cluster:
        table = await cluster.create(LATEST, split_rows=[b"row020"])
        await put(table, *((b"row%03d" % n, b"f", b"", b"old%d" % n) for n in range(40)))
        await table.compact(Compaction.MINOR)
        cells, files = await scan(table), cluster.files(STORES)
        await cluster.client.create_snapshot("/s", "/t")
        assert cluster.files(STORES) == files

        await put(table, *((b"row%03d" % n, b"f", b"", b"new" * 40) for n in range(200)))
        await until(lambda: len(cluster.ranges()) > 3)
        await table.compact(Compaction.MAJOR)
        await until(cluster.has_no_leaks)
        assert files < cluster.files(STORES)
        assert not any(files & record.paths for record in await cluster.range_records())

        number = table.id
        assert await scan(await clone(cluster, "/s", "/t")) == cells
        assert table.id == number
        await until(lambda: cluster.files(STORES) == files)  # a compaction that was cut short removes its own file


@pytest.mark.parametrize("ending", ["flush", "power loss"])
async def test_a_snapshot_waits_for_no_flush_and_shows_no_later_write(ending):
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={"max_versions": 1}, n={"counter": True}))
        flushing, expected = await without_flushes(cluster), []
        for number in range(MAX_PINS + 1):
            await put(table, (b"k", b"f", b"", b"v%d" % number), (b"k", b"n", b"", b"1"))
            expected.append(await scan(table))
            if number < MAX_PINS:
                await cluster.client.create_snapshot(f"/s{number}", "/t")
        assert not cluster.files(STORES)
        last = asyncio.create_task(cluster.client.create_snapshot(f"/s{MAX_PINS}", "/t"))
        if ending == "flush":
            flushing.release()
        else:
            await cluster.crash_and_restart()
        await last
        assert [await scan(await clone(cluster, f"/s{number}")) for number in range(MAX_PINS + 1)] == expected
        assert await scan(table) == expected[-1]


@pytest.mark.parametrize("durability", [Durability.NO_SYNC, Durability.NO_LOG])
async def test_a_snapshot_makes_durable_the_writes_that_were_not(durability):
    async with LocalCluster() as cluster:
        cluster.rng.choice = lambda choices: choices[0]  # so that a power loss spares nothing unsynced
        table = await cluster.create(LATEST)
        if durability is Durability.NO_SYNC:
            await without_flushes(cluster)
        await table._queues[durability].submit(await pack(table, [(b"k", b"f", b"", b"v")]))
        cluster["rs1"].server._maintenance.flushes.at_once = 0
        await cluster.client.create_snapshot("/s", "/t")
        await cluster.crash_and_restart()
        assert await values(await clone(cluster, "/s")) == [(b"k", b"v")]


async def test_a_pin_at_a_write_that_the_log_refused_still_gives_a_part():
    async with LocalCluster() as cluster:
        table = await cluster.create(LATEST)
        await without_flushes(cluster)
        await put(table, (b"a", b"f", b"", b"kept"))
        cluster.fs.capacity = sum(cluster.fs.files().values())
        with fails_with(Code.STORAGE_FULL):
            await put(table, (b"b", b"f", b"", b"refused"))
        cluster.fs.capacity = None
        await cluster.client.create_snapshot("/s", "/t")
        await cluster.crash_and_restart()
        assert await values(await clone(cluster, "/s")) == [(b"a", b"kept")]


async def test_a_table_is_not_dropped_while_it_owes_a_snapshot_its_cells():
    async with LocalCluster() as cluster:
        table = await cluster.create(LATEST)
        flushing = await without_flushes(cluster)
        await put(table, (b"k", b"f", b"", b"v"))
        await cluster.client.create_snapshot("/s", "/t")
        master = cluster["master1"].server
        with fails_with(Code.BUSY, "the snapshot /s waits for a flush of /t"):
            await master.snapshots.clone(CloneSnapshot("token", "/s", "/clone"))
        with fails_with(Code.BUSY, "the snapshot /s waits for a flush of /t"):
            await master.schemas.drop_table(DropTable("token", "/t"))
        flushing.release()
        await table.compact(Compaction.MINOR)
        await cluster.client.drop_table("/t")
        assert await values(await clone(cluster, "/s")) == [(b"k", b"v")]


async def test_an_alter_and_a_crash_take_no_column_from_a_snapshot_that_waits_for_a_flush():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}, g={}))
        await without_flushes(cluster)
        await put(table, (b"k", b"f", b"", b"kept"), (b"k", b"g", b"", b"dropped"))
        await cluster.client.create_snapshot("/s", "/t")
        (group,), turn = table.schema.groups, cluster["master1"].server.schemas.turn
        narrower = replace(table.schema, groups=(replace(group, families=group.families[:1]),))
        alter = asyncio.create_task(cluster.client.alter_table("/t", narrower))
        while not turn.locked():
            await asyncio.sleep(0)
        async with turn:
            await cluster.kill("rs1")
        await cluster.start("rs1")
        await alter
        assert await values(table) == [(b"k", b"kept")]
        assert await values(await clone(cluster, "/s")) == [(b"k", b"kept"), (b"k", b"dropped")]


async def test_the_flushes_of_many_ranges_do_not_each_wait_for_a_look_at_them_all():
    async with LocalCluster() as cluster:
        rows = [b"%02d" % number for number in range(20)]
        table, maintenance = await cluster.create(LATEST, split_rows=rows), cluster["rs1"].server._maintenance
        await put(table, *((row, b"f", b"", b"v") for row in rows))
        look, maintenance._schedule = maintenance._schedule, lambda ranges: None
        await cluster.client.create_snapshot("/s", "/t")
        look(cluster.ranges())
        await until(lambda: not any(range.record_writer.pins for range in cluster.ranges()), 10)


async def test_a_range_goes_on_when_the_snapshot_of_its_pin_is_dropped():
    async with LocalCluster() as cluster:
        table = await cluster.create(LATEST)
        flushing, (range,) = await without_flushes(cluster), cluster.ranges()
        await put(table, (b"k", b"f", b"", b"v"))
        await cluster.client.create_snapshot("/s", "/t")
        await cluster.client.drop_snapshot("/s")
        flushing.release()
        await table.compact(Compaction.MINOR)
        assert (range.tree.closed, range.tree.record.pins, await values(table)) == (False, {}, [(b"k", b"v")])
        assert await has_no_snapshots(cluster)


async def test_files_go_with_their_last_user_whichever_that_is():
    async with LocalCluster() as cluster:
        client = cluster.client
        for order in (["/t", "/s", "/renamed"], ["/renamed", "/t", "/s"], ["/s", "/renamed", "/t"]):
            await put(await cluster.create(LATEST), (b"k", b"f", b"", b"v"))
            await client.create_snapshot("/first", "/t")
            await limit_versions(cluster, await clone(cluster, "/first"), 5)
            await client.rename_table("/clone", "/renamed")
            await client.create_snapshot("/s", "/renamed")
            await client.drop_snapshot("/first")
            files = cluster.files(STORES)
            for path in order:
                await cluster["master1"].server._collector._sweep()
                assert cluster.files(STORES) == files != set()
                await (client.drop_snapshot if path == "/s" else client.drop_table)(path)
            assert not cluster.files(STORES)


async def test_the_sweep_spares_files_that_only_a_snapshot_or_a_clone_needs():
    async with LocalCluster() as cluster:
        for name in ("a", "b"):
            await put(await cluster.create(LATEST), (b"k", b"f", b"", name.encode()))
            await cluster.client.create_snapshot(f"/{name}", "/t")
            await cluster.client.drop_table("/t")
        table = await clone(cluster, "/a")
        await cluster.client.drop_snapshot("/a")
        await cluster.crash_and_restart()
        await cluster.settle()
        await cluster["master1"].server._collector._sweep()
        assert await values(table) + await values(await clone(cluster, "/b", "/b")) == [(b"k", b"a"), (b"k", b"b")]


async def test_a_reference_that_moves_from_a_snapshot_to_a_clone_during_a_reading_is_not_missed(monkeypatch):
    async with LocalCluster() as cluster:
        await put(await cluster.create(LATEST), (b"k", b"f", b"", b"v"))
        await cluster.client.create_snapshot("/s", "/t")
        await cluster.client.drop_table("/t")
        read_parts = references.read_parts

        async def too_late(*arguments):
            monkeypatch.undo()
            await clone(cluster, "/s")
            await cluster.client.drop_snapshot("/s")
            return await read_parts(*arguments)

        monkeypatch.setattr(references, "read_parts", too_late)
        with fails_with(Code.BUSY, "cloned while the catalog was read"):
            await cluster["master1"].server._collector._remove_unused(cluster.files(STORES))
        assert await values(await cluster.client.table("/clone")) == [(b"k", b"v")]


async def test_a_snapshot_that_an_alter_overtakes_is_taken_again():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, (b"k", b"f", b"", b"1", 1), (b"k", b"f", b"", b"2", 2))
        snapshots = cluster["master1"].server.snapshots

        async def pin_and_alter(*arguments):
            del snapshots._pin_all
            await snapshots._pin_all(*arguments)
            await limit_versions(cluster, table, 1)

        snapshots._pin_all = pin_and_alter
        await cluster.client.create_snapshot("/s", "/t")
        copy = await clone(cluster, "/s")
        assert (copy.schema.families, await values(copy)) == (table.schema.families, [(b"k", b"2")])
        await cluster.client.drop_snapshot("/s")
        await until(lambda: has_no_snapshots(cluster))


async def test_what_a_lower_limit_hid_stays_hidden_and_new_writes_win_on_a_clock_that_is_behind():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await cluster.let_time_pass(3600)
        for value in (b"1", b"2"):
            await put(table, (b"k", b"f", b"", value))
        await limit_versions(cluster, table, 1)
        await limit_versions(cluster, table, 5)
        await cluster.client.create_snapshot("/s", "/t")
        await cluster.client.drop_table("/t")
        cluster.clock.now -= 3600 * SECOND
        await cluster.crash_and_restart()
        copy = await clone(cluster, "/s")
        await put(copy, (b"k", b"f", b"", b"3"))
        assert await values(copy) == [(b"k", b"3"), (b"k", b"2")]


async def test_a_client_that_has_the_table_cached_meets_the_restored_one():
    async with LocalCluster() as cluster:
        await cluster.create(LATEST)
        reader, writer = [await (await cluster.connect()).table("/t") for _ in range(2)]
        await put(writer, (b"a", b"f", b"", b"old"))
        await cluster.client.create_snapshot("/s", "/t")
        await put(writer, (b"a", b"f", b"", b"mistake"))
        restored = await clone(cluster, "/s", "/t")
        assert [cell.value for cell in (await reader.get_row(b"a")).unpack()] == [b"old"]
        await put(writer, (b"b", b"f", b"", b"new"))
        assert await values(restored) == [(b"a", b"old"), (b"b", b"new")]


@pytest.mark.parametrize("reverse", [False, True])
async def test_a_scan_that_a_restore_overtakes_fails_and_mixes_nothing(reverse):
    async with LocalCluster(scan_page_size=1) as cluster:
        table = await cluster.create(LATEST)
        await put(table, *((b"%d" % number, b"f", b"", b"v") for number in range(9)))
        await cluster.client.create_snapshot("/s", "/t")
        scanner = (await (await cluster.connect()).table("/t")).scan(ScanSpec(reverse=reverse))
        assert await scanner.next_page()
        await clone(cluster, "/s", "/t")
        with fails_with(Code.TABLE_NOT_FOUND, "under the scan"):
            [page async for page in scanner]


async def test_an_increment_that_is_sent_again_after_a_restore_counts_once():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(n={"counter": True}))

        async def send():
            await table.refresh()
            (place,), cells = table._locator.view.locations, await pack(table, [(b"k", b"n", b"", b"1")])
            call = Write(place.range, table.schema.generation, 7, 1, cluster.clock.now, Durability.SYNC, cells.packed)
            await table._locator.call(place, call, 60)

        await send()
        await cluster.client.create_snapshot("/s", "/t")
        await clone(cluster, "/s", "/t")
        await cluster.settle()
        await send()
        assert await values(table) == [(b"k", b"1")]


async def test_a_request_that_is_sent_again_does_nothing_more():
    async with LocalCluster() as cluster:
        table, call_master = await cluster.create(LATEST), cluster.client.cluster.call_master
        for value in (b"first", b"second"):
            await call_master(CreateSnapshot("one", "/s", "/t"))
            await call_master(CloneSnapshot("two", "/s", "/t", replace=True))
            await put(table, (value, b"f", b"", b""))
        assert await values(table) == [(b"first", b""), (b"second", b"")]
        assert await cluster.client.snapshots("/") == [SnapshotInfo("s", "/t", cluster.clock.now)]
        assert await cluster.client.snapshots("/tmp") == []


async def test_a_table_whose_ranges_outgrow_one_transaction():
    async with LocalCluster() as cluster:
        rows = [b"%03d" % number + cluster.rng.randbytes(5000).hex().encode() for number in range(50)]
        table = await cluster.create(LATEST, split_rows=rows)
        await put(table, (rows[7], b"f", b"", b"v"))
        await cluster.client.create_snapshot("/s", "/t")
        copy = await clone(cluster, "/s")
        assert sum(len(records.encode(part)) for part in await cluster.range_records(records.SNAPSHOTS)) > 2**20
        assert ([split.end for split in await copy.splits()], await values(copy)) == ([*rows, None], [(rows[7], b"v")])
