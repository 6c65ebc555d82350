"""A failure reaches the callers that it concerns, all of them and no others."""

import asyncio

import pytest
from msgspec.structs import replace

from hypercell.model.errors import Code
from hypercell.model.scanspec import Match, Pattern, Predicate, RowInterval, ScanSpec
from hypercell_idl.rangeserver import Durability
from tests.support.local import LocalCluster, pack, put, schema_of, values
from tests.support.storage import fails_with

PLAIN = schema_of(f={})


async def test_a_flush_after_a_failed_sync_syncs_again():
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        mutator = table.mutator(Durability.NO_SYNC)
        await mutator.add(await pack(table, [(b"k", b"f", b"", b"v" * 50_000)]))
        cluster.fs.fail_next_sync("logs/")
        with fails_with(Code.STORAGE_FAILED):
            await mutator.flush()
        await mutator.flush()
        await cluster.crash_and_restart()
        assert await values(table) == [(b"k", b"v" * 50_000)]


async def test_a_range_that_cannot_be_opened_fails_only_the_writes_to_it():
    async with LocalCluster(servers=2) as cluster:
        table = await cluster.create(schema_of(n={"counter": True}), split_rows=[b"m"])
        await cluster.settle()
        server = (await table.splits())[0].server
        for _ in range(5):
            await put(table, (b"a", b"n", b"", b"1"))
        (log,) = cluster.files(f"logs/{cluster[server].incarnation.id}")
        cluster.fs.damage(log, 40)
        await cluster.kill(server)

        # These three travel in one batch.
        calls = [await pack(table, [(row, b"n", b"", b"1") for row in rows]) for rows in ([b"a"], [b"z"], [b"y", b"b"])]
        damaged, healthy, both = map(table.write, calls)
        for write in (damaged, both):
            with fails_with(Code.BAD_FORMAT, log):
                await write
        await healthy
        assert [cell.value for cell in (await table.get_row(b"z")).unpack()] == [b"1"]


async def test_a_scan_whose_client_is_closed_fails_and_does_not_seem_to_end():
    async with LocalCluster(scan_page_size=1) as cluster:
        table = await cluster.create(PLAIN)
        await put(table, *((b"%d" % number, b"f") for number in range(5)))
        client = await cluster.connect()
        scanner = (await client.table("/t")).scan(ScanSpec())
        await scanner.next_page()
        cluster.ranges()[0]._paused = True  # so that the page ahead is still on its way
        await client.close()
        with fails_with(Code.CANCELLED, "closed"):
            await scanner.next_page()


@pytest.mark.parametrize("indexed", [False, True])
async def test_a_scan_returns_each_row_once_though_an_index_comes_or_goes(indexed):
    async with LocalCluster(scan_page_size=1) as cluster:
        (group,) = PLAIN.groups
        family = replace(group.families[0], value_index=indexed)
        table = await cluster.create(replace(PLAIN, groups=(replace(group, families=(family,)),)))
        rows = [b"a", b"m", b"n", b"o", b"p", b"q"]
        await put(table, *((row, b"f", b"", b"v") for row in rows))
        spec = ScanSpec(
            row_intervals=(RowInterval(b"a", True, b"b", True), RowInterval(b"m", True, b"z", True)),
            predicates=(Predicate("f", None, Pattern(Match.EXACT, b"v")),),
        )
        scanner = table.scan(spec)
        pages = [await scanner.next_page() for _ in range(2)]
        (group,) = table.schema.groups
        family = replace(group.families[0], value_index=not indexed)
        await cluster.client.alter_table("/t", replace(table.schema, groups=(replace(group, families=(family,)),)))
        async with asyncio.timeout(60):
            pages += [page async for page in scanner]
        assert [cell.row for page in pages for cell in page.unpack()] == rows
