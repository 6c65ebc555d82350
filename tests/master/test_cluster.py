"""The master at work: schema changes, growth, balance and takeover."""

import asyncio
from collections import Counter

import pytest
from msgspec.structs import replace

from hypercell.model.errors import Code
from hypercell.model.ranges import STORES
from hypercell.model.schema import Family, FamilyOptions
from hypercell_idl.rangeserver import Compaction
from hypercell_master import schemas
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.storage import fails_with, write_file
from tests.support.waiting import until

PLAIN = schema_of(f={})


async def spread(table):
    return Counter(split.server for split in await table.splits())


async def until_spread(table, condition):
    async def holds():
        servers = await spread(table)
        return "" not in servers and condition(servers)

    await until(holds)


async def alter(cluster, table, *families):
    await table.refresh()
    await cluster.client.alter_table(
        "/t", replace(table.schema, groups=(replace(table.schema.groups[0], families=families),))
    )


async def test_names_nest_and_are_numbered_within_their_namespace():
    async with LocalCluster() as cluster:
        client = cluster.client
        for path in ("/a", "/a/..", "/a/../é %2F"):
            await client.create_namespace(path)
        assert (await cluster.create(PLAIN, "/a/t")).id == "2/1"
        assert await client.listing("/a") == [("..", True), ("t", False)]
        assert await client.listing("a//../") == [("é %2F", True)]
        for call, code in [
            (client.create_namespace("/a"), Code.NAMESPACE_EXISTS),
            (client.create_namespace("/b/c"), Code.NAMESPACE_DOES_NOT_EXIST),
            (client.create_namespace("/a/t/c"), Code.NAMESPACE_DOES_NOT_EXIST),
            (client.create_namespace("/a/t"), Code.NAME_ALREADY_IN_USE),
            (client.create_namespace("/" + "n" * 1024), Code.LIMIT_EXCEEDED),
            (client.create_table("/a", PLAIN), Code.NAME_ALREADY_IN_USE),
            (client.create_table("/a/t", PLAIN), Code.MASTER_TABLE_EXISTS),
            (client.create_table("/^t", PLAIN), Code.SYNTAX_ERROR),
            (client.create_table("/u", PLAIN, [b"\xff\xff"]), Code.BAD_KEY),
            (client.drop_namespace("/a"), Code.HYPERSPACE_DIR_NOT_EMPTY),
            (client.drop_namespace("/a/t"), Code.BAD_NAMESPACE),
            (client.drop_namespace("/tmp"), Code.INVALID_OPERATION),
            (client.drop_table("/a"), Code.TABLE_NOT_FOUND),
            (client.table("/u"), Code.TABLE_NOT_FOUND),
        ]:
            with fails_with(code):
                await call


async def test_another_client_follows_a_table_that_is_dropped_and_made_again():
    async with LocalCluster() as cluster:
        await cluster.create(schema_of(gone={}, f={}))
        stale = await (await cluster.connect()).table("/t")
        await put(stale, (b"old", b"f"))
        await cluster.client.drop_table("/t")
        table = await cluster.create(PLAIN)
        with fails_with(Code.BAD_KEY, "gone"):
            await put(stale, (b"half", b"f"), (b"half", b"gone"))
        await put(stale, (b"new", b"f"))
        assert await values(table) == [(b"new", b"")]
        await cluster.client.drop_table("/t")
        for failing in (put(stale, (b"k", b"f")), values(stale), stale.get_row(b"k")):
            with fails_with(Code.TABLE_NOT_FOUND):
                await failing


async def test_a_drop_returns_while_slow_storage_still_deletes_the_files(monkeypatch):
    monkeypatch.setattr(schemas, "DELETING_SECONDS", 0)
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await put(table, (b"k", b"f"))
        await table.compact(Compaction.MINOR)
        storage, may_delete = cluster["master1"].storage, asyncio.Event()
        delete = storage.delete

        async def delete_slowly(paths):
            await may_delete.wait()
            await delete(paths)

        async def is_empty():
            return not await storage.list_files(STORES)

        monkeypatch.setattr(storage, "delete", delete_slowly)
        await cluster.client.drop_table("/t")
        with fails_with(Code.TABLE_NOT_FOUND):
            await put(table, (b"k", b"f"))
        assert not await is_empty()
        may_delete.set()
        await until(is_empty)


async def test_a_write_packed_before_its_family_was_dropped_and_added_again_is_not_lost():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(keep={}, f={}))
        stale = await (await cluster.connect()).table("/t")
        keep = table.schema.families[0]
        await alter(cluster, table, keep)
        await alter(cluster, table, keep, Family("f"))
        await put(stale, (b"k", b"f", b"", b"v"))
        assert await values(table) == [(b"k", b"v")]


async def test_raising_a_limit_brings_nothing_back_and_a_major_compaction_forgets_the_old_one():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={"max_versions": 1, "ttl": 10}))
        await put(table, (b"expired", b"f"))
        await table.compact(Compaction.MINOR)
        cluster.clock.advance(11)
        for value in (b"1", b"2"):
            await put(table, (b"k", b"f", b"", value))
            await table.compact(Compaction.MINOR)
        await alter(cluster, table, replace(table.schema.families[0], options=FamilyOptions()))
        await put(table, (b"k", b"f", b"", b"3"))
        assert await values(table) == [(b"k", b"3"), (b"k", b"2")]
        await table.compact(Compaction.MAJOR)
        assert await values(table) == [(b"k", b"3"), (b"k", b"2")]
        assert [len(history) for history in cluster.ranges()[0].tree.record.rules.values()] == [1]


async def test_a_table_can_be_created_already_split():
    async with LocalCluster(servers=3) as cluster:
        table = await cluster.create(PLAIN, split_rows=[b"%d" % number for number in (5, 1, 2, 3, 4, 4)])
        assert [split.end for split in await table.splits()] == [b"1", b"2", b"3", b"4", b"5", None]
        assert sorted((await spread(table)).values()) == [2, 2, 2]


async def test_a_growing_table_splits_and_spreads_and_a_new_server_gets_its_share(monkeypatch):
    monkeypatch.setattr("hypercell_master.balancer.REST_SECONDS", 0)
    async with LocalCluster(servers=2, range_split_size=20_000) as cluster:
        table, rows = await cluster.create(PLAIN), [b"%05d" % (number * 7919 % 2000) for number in range(2000)]
        for at in range(0, len(rows), 50):
            await put(table, *((row, b"f", b"", bytes(50)) for row in rows[at : at + 50]))
        await until_spread(table, lambda servers: len(servers) == 2 and min(servers.values()) >= 3)
        await cluster.start("rs3")
        await until_spread(table, lambda servers: servers["rs3"] >= 2)
        assert [row for row, _ in await values(table)] == sorted(rows)
        await until(cluster.has_no_leaks)


async def test_ranges_that_are_hot_together_are_parted():
    async with LocalCluster(servers=2) as cluster:
        table = await cluster.create(PLAIN, split_rows=[b"a", b"b", b"c", b"d", b"e"])
        splits = await table.splits()
        hot = [split.end for split in splits[:-1] if split.server == splits[-1].server]

        async def read_and_look():
            await asyncio.gather(*(table.get_row(row) for row in hot * 50))
            return len({split.server for split in await table.splits() if split.end in hot} - {""}) == 2

        assert len(hot) == 2
        await until(read_and_look)


async def test_a_drained_server_stays_empty_until_it_restarts(monkeypatch):
    monkeypatch.setattr("hypercell_master.balancer.REST_SECONDS", 0)
    async with LocalCluster(servers=2) as cluster:
        table = await cluster.create(PLAIN, split_rows=[b"a", b"b", b"c"])
        await cluster.client.drain("rs1")
        assert await spread(await cluster.create(PLAIN, "/u", [b"a"])) == {"rs2": 2}
        await until_spread(table, lambda servers: servers == {"rs2": 4})
        with fails_with(Code.INVALID_OPERATION, "no other range server"):
            await cluster.client.drain("rs2")
        with fails_with(Code.RANGESERVER_NOT_FOUND, "rs9"):
            await cluster.client.drain("rs9")
        await cluster.restart("rs1")
        await until_spread(table, lambda servers: servers["rs1"])


async def test_reads_and_writes_go_on_with_no_master_and_a_standby_takes_over():
    async with LocalCluster(masters=2) as cluster:
        await cluster.create(PLAIN)
        assert (await cluster.client.status()).master == "master1"
        await cluster.kill("master1")
        assert (await cluster.client.status()).master == "master2"
        await cluster.kill("master2")
        table = await (await cluster.connect()).table("/t")
        await put(table, (b"k", b"f"))
        await table.compact(Compaction.MAJOR)
        assert await values(table) == [(b"k", b"")]


@pytest.mark.parametrize("path", ["tables/notes.txt", "tables/0123456789abcdef/backup.arrow", "elsewhere/file"])
async def test_files_that_are_not_ours_are_never_removed(path):
    async with LocalCluster() as cluster:
        orphan = "tables/0123456789abcdef/rs9-0000000099.1.arrow"
        for each in (path, orphan):
            await write_file(cluster["rs1"].storage, each, b"data")
        await cluster.restart()
        await until(lambda: orphan not in cluster.fs.files())
        assert path in cluster.fs.files()


async def test_a_write_that_overlaps_the_renaming_of_its_family_is_stored_whole(monkeypatch):
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN, split_rows=[b"m"])
        writing = await (await cluster.connect()).table("/t")
        send, renamed = writing._locator.call, asyncio.Event()

        async def send_late(*call):
            await renamed.wait()
            return await send(*call)

        def hold_the_second_range(place, *rest):
            return asyncio.ensure_future(send_late(place, *rest)) if place.start else send(place, *rest)

        monkeypatch.setattr(writing._locator, "call", hold_the_second_range)
        write = asyncio.ensure_future(put(writing, (b"a", b"f", b"", b"1"), (b"z", b"f", b"", b"2")))
        await until(lambda: values(table))
        await alter(cluster, table, replace(table.schema.families[0], name="g"))
        renamed.set()
        await write
        assert await values(table) == [(b"a", b"1"), (b"z", b"2")]
