"""`check` finds each fault and no other, and `repair` carries out what docs/operations.md says about them."""

import asyncio

import pytest
from msgspec.structs import replace

from hypercell.backup.check import check, flaws_of_store
from hypercell.backup.repair import discard, replace_store
from hypercell.backup.repository import Repository
from hypercell.backup.stores import Stores
from hypercell.backup.take import take_backup
from hypercell.catalog import records
from hypercell.catalog.connection import Delete
from hypercell.model.errors import Code
from hypercell.model.schema import Family, Schema
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine.store import arrow, format, verify
from tests.support.local import LocalCluster, put, scan, schema_of, values
from tests.support.storage import fails_with, write_file
from tests.support.waiting import until

PLAIN = schema_of(f={})
FIRST_BLOCK = len(arrow.FILE_START)


async def faults(cluster):
    return {fault.cause: [*map(str, fault.rows)] for fault in (await check(cluster.client.cluster)).faults}


async def three_ranges(cluster):
    """Return the table, and the file of each range."""
    table = await cluster.create(PLAIN, split_rows=[b"a", b"b"])
    await put(table, *((row, b"f", b"", b"v") for row in (b"a", b"b", b"c")))
    await table.compact(Compaction.MINOR)
    return table, [min(record.paths) for record in sorted(await cluster.range_records(), key=lambda each: each.end)]


async def write_segments(cluster):
    """Return the table, which has the rows 0 to 8 in the log only, and the three segments that hold them."""
    table = await cluster.create(PLAIN)
    for number in range(9):
        await put(table, (b"%d" % number, b"f", b"", b"value%d" % number * 50))
    contents = {path: cluster.fs.contents(path) for path in cluster.files("logs")}
    return table, [
        next((p, data.find(b"value%d" % n)) for p, data in contents.items() if b"value%d" % n in data) for n in range(9)
    ]


async def test_each_damaged_or_missing_file_is_named_with_its_rows():
    async with LocalCluster(servers=2) as cluster:
        table, (first, second, third) = await three_ranges(cluster)
        await cluster.client.create_snapshot("/s", "/t")
        await scan(table)  # so that every block is cached
        await write_file(cluster["rs1"].storage, "tables/stranger", b"?")
        report = await check(cluster.client.cluster)
        assert (report.faults, report.unused) == ([], ["tables/stranger"])

        await table.compact(Compaction.MAJOR, b"c")
        cluster.fs.damage(first, FIRST_BLOCK + 20)
        await cluster["rs1"].storage.delete([second])
        cluster.fs.find(third).data.pop()
        assert await faults(cluster) == {
            f"the cell store {first} is damaged: the block at byte {FIRST_BLOCK} fails its checksum": [
                "table /t, rows up to 'a'",
                "snapshot /s, rows up to 'a'",
            ],
            f"the cell store {second} is damaged: it is missing": [
                "table /t, rows after 'a' up to 'b'",
                "snapshot /s, rows after 'a' up to 'b'",
            ],
            f"the cell store {third} is damaged: it is shorter than it was written": ["snapshot /s, rows after 'b'"],
        }


async def test_damage_anywhere_that_matters_in_a_cell_store_is_found(monkeypatch):
    monkeypatch.setattr(verify, "READ_BYTES", 1000)
    async with LocalCluster() as cluster:
        group = replace(schema_of({"blocksize": 100}).groups[0], families=(Family("f", value_index=True),))
        table = await cluster.create(Schema((group,)))
        await put(table, *((b"row%d" % number, b"f", b"", b"v" * 60) for number in range(6)))
        await table.compact(Compaction.MINOR)
        ((file,),) = cluster.ranges()[0].tree.record.files.values()
        in_header = 0, 8, 11, arrow.FILE_START.index(b"revision")
        for offset in (*in_header, *range(FIRST_BLOCK, file.size, len(arrow.END_OF_STREAM))):
            cluster.fs.damage(file.path, offset)
            assert await flaws_of_store(Stores(cluster.client.cluster), file), offset
            cluster.fs.damage(file.path, offset)
        assert not await flaws_of_store(Stores(cluster.client.cluster), file)


async def test_faults_in_the_catalog_are_named():
    async with LocalCluster() as cluster:
        await three_ranges(cluster)
        await cluster.client.create_snapshot("/s", "/t")
        (table,), (snapshot,) = [await cluster.catalog.children(node) for node in (records.TABLES, records.SNAPSHOTS)]
        await cluster.create(PLAIN, "/nameless")
        (nameless,) = {*await cluster.catalog.children(records.TABLES)} - {table}
        for node in (records.table_node(table), records.snapshot_node(snapshot)):
            await cluster.catalog.commit([Delete(f"{node}/{(await cluster.catalog.children(node))[0]}")])
        await cluster.catalog.commit([Delete(records.name_node("/nameless"))])
        gap = f"the ranges below the catalog node /tables/{table} do not cover their table exactly"
        assert {*await faults(cluster)} == {
            f"table /t: {gap}",
            f"snapshot /s: {gap}",
            f"the table {nameless} has no name",
        }


@pytest.mark.parametrize("remote", [False, True])
async def test_there_is_no_false_alarm_under_load(remote):
    shape = {"range_split_size": 6000, "cellcache_flush_size": 800, "log_segment_size": 800, "compaction_min_files": 2}
    async with LocalCluster(servers=2, remote=remote, **shape) as cluster:
        table, client = await cluster.create(PLAIN), cluster.client

        async def churn():
            for number in range(3):
                for _ in range(30):
                    await put(table, (b"%d" % cluster.rng.randrange(1000), b"f", b"", cluster.rng.randbytes(150)))
                await client.create_snapshot("/s", "/t")
                await client.clone_snapshot("/s", "/clone", replace=True)
                await client.drop_snapshot("/s")
                if number == 1:
                    await cluster.kill("rs1")

        churning, reports = asyncio.create_task(churn()), []
        while not churning.done():
            reports.append(await check(client.cluster))
        await churning
        assert [report.faults for report in reports if report.faults] == []
        assert len({frozenset(report.checked.stores) for report in reports}) > 3


async def test_a_store_of_a_newer_release_is_named_and_not_given_up(monkeypatch):
    async with LocalCluster() as cluster:
        _, (path, *_) = await three_ranges(cluster)
        content = cluster.fs.find(path).data
        start = content.index(format.MAGIC)
        index = format.decode_tail(path, bytes(content[start:]))
        with monkeypatch.context() as patch:
            patch.setattr(format, "VERSION", format.VERSION + 1)
            content[start:] = format.encode_tail(index, content[start + len(format.encode_tail(index, b"")) :])
        (cause,) = await faults(cluster)
        assert cause.startswith(f"{path} has format version {format.VERSION + 1}")
        with fails_with(Code.SERIALIZATION_VERSION_MISMATCH, "upgrade Hypercell"):
            await discard(cluster.client.cluster, path)
        assert any(path in record.paths for record in await cluster.range_records())


async def test_a_damaged_store_is_replaced_from_a_backup(tmp_path):
    async with LocalCluster() as cluster:
        table, (path, *_) = await three_ranges(cluster)
        internal, repository = cluster.client.cluster, Repository(str(tmp_path))
        with fails_with(Code.NOTHING_TO_DO, "is sound"):
            await replace_store(internal, path, repository)
        cluster.fs.damage(path, -1)
        with fails_with(Code.FILE_NOT_FOUND, f"has {path}"):
            await replace_store(internal, path, repository)
        cluster.fs.damage(path, -1)
        await take_backup(internal, repository)
        cluster.fs.damage(path, -1)
        with fails_with(Code.BAD_FORMAT, path):
            await scan(table)
        await replace_store(internal, path, repository)
        assert (len(await scan(table)), await faults(cluster)) == (3, {})


async def test_a_damaged_store_is_given_up_and_a_sound_one_is_not():
    async with LocalCluster() as cluster:
        table, (first, second, _) = await three_ranges(cluster)
        with fails_with(Code.NOTHING_TO_DO, "is sound"):
            await discard(cluster.client.cluster, first)
        with fails_with(Code.FILE_NOT_FOUND, "nothing needs"):
            await discard(cluster.client.cluster, "cluster/marker")
        cluster.fs.damage(second, -1)
        assert [*map(str, await discard(cluster.client.cluster, second))] == ["table /t, rows after 'a' up to 'b'"]
        assert (await values(table), await faults(cluster)) == ([(b"a", b"v"), (b"c", b"v")], {})
        await until(cluster.has_no_leaks)


async def test_damage_to_a_live_log_costs_nothing_once_its_server_is_drained_and_restarted():
    async with LocalCluster(log_segment_size=1000) as cluster:
        table, places = await write_segments(cluster)
        for place in (places[0], places[4]):
            cluster.fs.damage(*place)
        found = await faults(cluster)
        assert [cause.split()[3] for cause in found] == [places[0][0], places[4][0]]
        assert [*found.values()] == [["table /t, all rows"]] * 2
        with fails_with(Code.INVALID_OPERATION, "hypercell drain rs1"):
            await discard(cluster.client.cluster, places[0][0])
        await cluster.start("rs2")
        await cluster.client.drain("rs1")
        await cluster.restart("rs1")
        assert (len(await scan(table)), await faults(cluster)) == (9, {})


async def test_a_snapshot_that_waits_for_a_flush_is_named_with_the_log_that_has_its_cells():
    async with LocalCluster(log_segment_size=1000) as cluster:
        _, places = await write_segments(cluster)
        await cluster.ranges()[0].flushing.acquire()
        await cluster.client.create_snapshot("/s", "/t")
        await cluster.kill("rs1")
        cluster.fs.damage(*places[4])
        await cluster.start("rs1")
        await cluster.settle()
        both = ["table /t, all rows", "snapshot /s, all rows"]
        assert [*(await faults(cluster)).values()] == [both]
        assert [*map(str, await discard(cluster.client.cluster, places[4][0]))] == both


@pytest.mark.parametrize("missing", [False, True], ids=["damaged", "missing"])
async def test_a_dead_servers_log_is_given_up_from_its_flaw_on(missing):
    async with LocalCluster(log_segment_size=1000) as cluster:
        table, places = await write_segments(cluster)
        path, offset = places[4]
        await cluster.kill("rs1")
        if missing:
            cluster.fs.mount().remove(path)
        else:
            cluster.fs.damage(path, offset)
        await cluster.start("rs1")
        await cluster.settle()
        with fails_with(Code.BAD_FORMAT, path):
            await scan(table)
        assert [cause.split()[3] for cause in await faults(cluster)] == [path]
        with fails_with(Code.NOTHING_TO_DO, "is sound"):
            await discard(cluster.client.cluster, places[0][0])
        await discard(cluster.client.cluster, path)
        await until(cluster.ranges)
        kept = [place[0] for place in places].index(path) if missing else 4
        assert [row for row, _ in await values(table)] == [b"%d" % number for number in range(kept)]
        assert await faults(cluster) == {}
