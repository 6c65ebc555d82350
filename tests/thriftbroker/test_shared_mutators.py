import asyncio
from functools import partial

from hypercell.client.buffers import Buffers
from hypercell.model.limits import MIB
from hypercell.model.scanspec import ScanSpec
from hypercell.runtime.budget import Budget, Claim
from hypercell.runtime.tasks import Tasks
from hypercell_thriftbroker.api.mutators import MutatorHandle
from hypercell_thriftbroker.api.shared_mutators import SharedMutator
from hypercell_thriftbroker.handles import MAX_SHARED_HANDLES, Handle, SharedHandles
from hypercell_thriftbroker.intake import Intake
from hypercell_thriftbroker.kernels.thrift_decode import Form, SentCells
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.thrift import Entry, client_on, encoded, fails, idl, stored
from tests.support.waiting import eventually, until

FIRST, SECOND, THIRD = ENTRIES = [Entry(b"r%d" % n, b"a", b"q", b"v%d" % n, n) for n in range(3)]


def test_one_mutator_serves_every_client_that_names_it_and_outlives_them(client, dial, namespace, ns):
    spec = idl.MutateSpec("app", 0, 0)
    for source, entry in [("127.0.0.5", FIRST), ("127.0.0.6", SECOND)]:
        visitor = client_on(dial(source))
        visitor.offer_cells(visitor.namespace_open(namespace), "t", spec, encoded("", [entry]))
        visitor.close()
    for other in (idl.MutateSpec("other", 0, 0), idl.MutateSpec("app", 10**9, 0), idl.MutateSpec("app", 0, 1)):
        client.offer_cells(ns, "t", other, encoded("", [THIRD]))
    assert stored(client, ns) == []
    client.shared_mutator_refresh(ns, "t", spec)
    assert stored(client, ns) == [FIRST, SECOND]


def test_the_timer_flushes_and_an_unknown_family_is_an_error_even_by_default(client, ns):
    entries = encoded("", [FIRST, Entry(b"r", b"nope"), SECOND])
    with fails(9, "unknown column family 'nope'; the cells of known families were taken"):
        client.offer_cells(ns, "t", idl.MutateSpec(flush_interval=10), entries)
    eventually(lambda: stored(client, ns) == [FIRST, SECOND])
    with fails(9, "nope"):
        client.offer_cells(ns, "t", idl.MutateSpec(flags=0), entries)


def test_a_table_that_is_dropped_and_made_again(client, ns):
    spec = idl.MutateSpec("app", 0)
    client.offer_cells(ns, "t", spec, [])
    client.table_drop(ns, "t")
    with fails(22):
        client.offer_cells(ns, "t", spec, encoded("", [FIRST]))
    client.hql_query(ns, "CREATE TABLE t (fresh, a)")
    entries = [SECOND, THIRD._replace(family=b"fresh")]
    for entry in entries:
        client.offer_cells(ns, "t", spec, encoded("", [entry]))
    client.shared_mutator_refresh(ns, "t", spec)
    assert stored(client, ns) == entries


class Counted(Handle):
    releases = 0

    async def release(self):
        self.releases += 1


async def test_past_the_bound_the_least_recently_used_is_released():
    shared = SharedHandles(Tasks())
    handles = [shared.get(key, Counted) for key in range(MAX_SHARED_HANDLES)]
    assert shared.get(0, Counted) is handles[0]
    shared.get("one more", Counted)
    await asyncio.sleep(0)
    assert [key for key, handle in enumerate(handles) if handle.releases] == [1]
    await shared.release()
    assert {handle.releases for handle in handles} == {1}


def shared_mutator(table, flush_millis):
    tasks = Tasks()
    return SharedMutator(table, 0, partial(MutatorHandle.of, table, 0, flush_millis, tasks, Buffers(MIB)), tasks)


def sent(row, value):
    cell = b"".join(len(text).to_bytes(4, "big") + text for text in (row, b"f", b"", value))
    return Intake(SentCells(Form.ARRAY, b"\x0b\0\0\0\4" + cell), Claim(Budget(MIB)), Budget(MIB))


async def test_a_stuck_range_holds_up_only_the_clients_that_write_to_it():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}), split_rows=[b"m"])
        await cluster.settle()
        mutator, (stuck,) = shared_mutator(table, 1), (range for range in cluster.ranges() if range.tree.start)

        async def is_stored(value):
            return [cell.value for cell in (await table.get_row(b"a")).unpack()] == [value]

        async with stuck.pause():
            await mutator.add(sent(b"z", b"late"))
            for value in (b"1", b"2", b"3"):
                await mutator.add(sent(b"a", value))
                await until(partial(is_stored, value))
        await mutator.release()
        assert await values(table, ScanSpec(versions=1)) == [(b"a", b"3"), (b"z", b"late")]


async def test_the_cells_of_a_row_keep_their_order_through_a_split():
    async with LocalCluster(range_split_size=10_000) as cluster:
        table = await cluster.create(schema_of(f={}))
        mutator = shared_mutator(table, 0)
        await mutator.add(sent(b"a", b"first"))
        await put(table, (b"x", b"f", b"", bytes(6000)), (b"y", b"f", b"", bytes(6000)))
        await until(lambda: len(cluster.ranges()) == 2)
        await table.refresh()
        await mutator.add(sent(b"a", b"second"))
        assert (await values(table))[0] == (b"a", b"first")
        await mutator.release()
        assert (await values(table))[:2] == [(b"a", b"second"), (b"a", b"first")]
