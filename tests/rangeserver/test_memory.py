"""What a range server holds for reads does not follow their number."""

import asyncio
import gc
import weakref

import pytest
from msgspec.structs import replace

from hypercell.model.limits import KIB, MIB
from hypercell.model.scanspec import ScanSpec
from hypercell.model.schema import AccessGroup, Family
from hypercell.runtime.budget import Budget, Claim
from hypercell_idl.rangeserver import Compaction, Page
from hypercell_rangeserver.engine.kernels.cellcache import CellCache
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.lifecycle import pending_writes
from tests.support.budgets import peak_of
from tests.support.local import LocalCluster, pack, put, schema_of, values
from tests.support.waiting import PATIENCE, until


async def test_large_blocks_are_loaded_a_few_at_a_time(monkeypatch):
    rows, value = [b"%02d" % number for number in range(12)], bytes(3 * MIB)
    async with LocalCluster(memory_in_flight=4 * MIB) as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, *((row, b"f", b"", value) for row in rows))
        await table.compact(Compaction.MINOR)
        await table.get_row(b"no such row")
        blocks, read, reads, may_read = (
            cluster["rs1"].server.host.engine.memory.large_blocks,
            CellStore.read,
            [],
            asyncio.Event(),
        )

        async def slow_read(store, offset, size):
            reads.append(offset)
            await may_read.wait()
            return await read(store, offset, size)

        monkeypatch.setattr(CellStore, "read", slow_read)
        found = asyncio.gather(*map(table.get_row, rows[1:]))
        await until(lambda: blocks.waiting >= len(rows) - 3)
        assert len(reads) == 2
        may_read.set()
        assert all(cells.unpack()[0].value == value for cells in await found)
        await until(lambda: blocks.held == 0)


async def test_pages_are_made_a_few_at_a_time(monkeypatch):
    async with LocalCluster(memory_in_flight=MIB, scan_page_size=128 * KIB) as cluster:
        table = await cluster.create(schema_of({"blocksize": 1000}, f={}))
        await put(table, *((b"%04d" % number, b"f", b"", bytes(200)) for number in range(2000)))
        await table.compact(Compaction.MINOR)
        peak = peak_of(monkeypatch, cluster["rs1"].server.host.engine.memory.pages)
        assert [len(found) for found in await asyncio.gather(*(values(table) for _ in range(20)))] == [2000] * 20
        assert peak() == 3 * 128 * KIB  # a quarter of the budget, and the overdraft


async def test_a_huge_page_travels_only_once_its_caller_has_room(monkeypatch):
    monkeypatch.setattr("hypercell.client.scanner.UNANNOUNCED_BYTES", MIB)
    monkeypatch.setattr("hypercell.runtime.backoff.FIRST_ATTEMPT_SECONDS", PATIENCE)  # a retry would be counted too
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, (b"k", b"f", b"", bytes(3 * MIB)))
        call, replies = table._locator.call, []
        monkeypatch.setattr(table._locator, "call", lambda *given: replies.append(call(*given)) or replies[-1])
        budget = Budget(KIB)
        with Claim(budget) as other:
            await other.hold(3 * MIB)
            reading = asyncio.ensure_future(table.scan(ScanSpec()).next_page(Claim(budget)))
            await until(lambda: budget.waiting)
        assert (await reading).unpack()[0].value == bytes(3 * MIB)
        pages = [page for reply in replies if isinstance(page := reply.result(), Page)]
        assert [len(page.cells) // MIB for page in pages] == [0, 3]


async def test_the_layouts_of_old_schemas_are_freed():
    async with LocalCluster() as cluster:
        table, layouts = await cluster.create(schema_of(f={}), split_rows=[b"m"]), weakref.WeakSet()
        for number in range(10):
            groups = *table.schema.groups, AccessGroup(f"g{number}", (Family(f"f{number}"),))
            await cluster.client.alter_table("/t", replace(table.schema, groups=groups))
            layouts.update(range.tree.layout for range in cluster.ranges())
        gc.collect()
        assert len(layouts) == 1


@pytest.mark.parametrize("bulk", [False, True])
async def test_changes_that_wait_for_the_log_are_sorted_once_however_many_follow(monkeypatch, bulk):
    class CountedCache:
        def __init__(self, groups):
            self.cache = CellCache(groups)
            self.cursor = self.cache.cursor

        def insert(self, cells):
            sorted_sizes.append(len(cells))
            self.cache.insert(cells)

    sorted_sizes = []
    monkeypatch.setattr(pending_writes, "CellCache", CountedCache)
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(n={"counter": True}))
        await table.increment(b"k", b"n", b"", 0)
        (held,) = cluster.ranges()
        async with held.host.log.between_commits:
            write = table.write(
                await pack(table, [(b"k", b"n", b"", b"100"), *[(b"o", b"n", b"", b"1")] * 1000 * bulk])
            )
            await until(lambda: held.pending.queue)
            totals = asyncio.gather(*(table.increment(b"k", b"n", b"") for _ in range(60)))
            await until(lambda: len(held.pending.queue) == 61)
        await write
        assert sorted(await totals) == list(range(101, 161))
        assert max(sorted_sizes) < pending_writes.BULK_BYTES if bulk else sum(sorted_sizes) == 60 * sorted_sizes[0]
        assert held.pending._by_writer == {}
