import pytest

from hypercell.catalog import records
from hypercell.model.errors import Code, HypercellError
from tests.support.local import LocalCluster, put, schema_of, values


async def refusal(awaitable):
    with pytest.raises(HypercellError) as caught:
        await awaitable
    return caught.value.code


async def test_a_client_with_the_old_path_cached_cannot_reach_the_table():
    async with LocalCluster(servers=2) as cluster:
        old = await cluster.create(schema_of(f={}), split_rows=[b"m"])
        await put(old, (b"a", b"f", b"", b"1"), (b"z", b"f", b"", b"2"))
        stale = [await (await cluster.connect()).table("/t") for _ in range(3)]
        await cluster.client.rename_table("/t", "/tmp/u")
        assert await refusal(put(stale[0], (b"z", b"f", b"", b"3"))) is Code.TABLE_NOT_FOUND
        assert await refusal(stale[1].get_row(b"a")) is Code.TABLE_NOT_FOUND
        assert await refusal(values(stale[2])) is Code.TABLE_NOT_FOUND

        again = await cluster.create(schema_of(f={}))
        await put(old, (b"b", b"f", b"", b"4"))
        renamed = await cluster.client.table("/tmp/u")
        assert (renamed.id, again.id) == ("2", "3")
        assert await values(renamed) == [(b"a", b"1"), (b"z", b"2")]
        assert await values(again) == [(b"b", b"4")]


async def test_a_look_up_that_overlaps_the_rename_does_not_learn_the_new_generation():
    async with LocalCluster() as cluster:
        await cluster.create(schema_of(f={}))
        other = await cluster.connect()
        get = other._catalog.get

        async def rename_before_the_schema_is_read(node, *rest):
            if node.startswith(records.TABLES):
                other._catalog.get = get
                await cluster.client.rename_table("/t", "/u")
            return await get(node, *rest)

        other._catalog.get = rename_before_the_schema_is_read
        assert await refusal(other.table("/t")) is Code.TABLE_NOT_FOUND


async def test_a_rename_is_carried_out_once_when_its_master_dies():
    async with LocalCluster(masters=2) as cluster:
        await put(await cluster.create(schema_of(f={})), (b"a", b"f", b"", b"1"))
        cluster.fail_at = "schema.committed"
        await cluster.client.rename_table("/t", "/u")
        assert cluster.failed is cluster["master1"]
        assert await values(await cluster.client.table("/u")) == [(b"a", b"1")]
        assert not await cluster.client.table_exists("/t")
