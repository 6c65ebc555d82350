"""Work that keeps failing tells those who wait for it why, and leaves nothing behind."""

from msgspec.structs import replace

from hypercell.model.errors import Code
from hypercell.model.limits import MIB
from hypercell.model.schema import Family
from hypercell_rangeserver.engine.store.encoder import StoreEncoder
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import until

PLAIN = schema_of(f={})


async def test_an_alter_that_a_full_disk_holds_up_is_named_and_ends_by_itself():
    async with LocalCluster(request_timeout=20) as cluster:
        table = await cluster.create(PLAIN)
        await put(table, (b"k", b"f"))
        cluster.fs.capacity = 0
        (group,) = table.schema.groups
        wider = replace(table.schema, groups=(replace(group, families=(*group.families, Family("g"))),))
        with fails_with(Code.STORAGE_FULL):
            await cluster.client.alter_table("/t", wider)
        await table.refresh()
        with fails_with(Code.STORAGE_FULL, "ALTER"):
            await put(table, (b"k", b"g"))

        cluster.fs.capacity = None
        await until(lambda: cluster.ranges()[0].tree.layout.generation == table.schema.generation)
        assert await values(table) == [(b"k", b"")]


async def test_a_flush_that_fails_unexpectedly_is_named_and_leaks_no_file(monkeypatch):
    def run_out(*_):
        raise MemoryError

    async with LocalCluster(memory_budget=MIB, request_timeout=20) as cluster:
        table = await cluster.create(PLAIN)
        with monkeypatch.context() as patch:
            patch.setattr(StoreEncoder, "finish", run_out)
            await put(table, (b"a", b"f", b"", bytes(MIB)))
            with fails_with(Code.FAILED_EXPECTATION, "MemoryError"):
                await put(table, (b"b", b"f"))
        await until(lambda: not cluster.ranges()[0].tree.cached_bytes)
        await until(cluster.has_no_leaks)
