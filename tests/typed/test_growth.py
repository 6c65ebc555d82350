"""A write with a long key and many elements is far larger as cells than as a request."""

import asyncio

import pytest

from hypercell.cql.values import from_python
from hypercell.model.data_types import INT, list_of
from hypercell.model.errors import Code
from hypercell.model.limits import MIB
from hypercell.typed.kernels.write_template import combine
from hypercell.typed.requests import Action, Assignment, Change, Write
from hypercell_rangeserver.serving.writes import PendingWrite
from tests.support.storage import fails_with
from tests.typed.cluster import TypedCluster
from tests.typed.histories import mutation_of

LISTS = "(k blob, c blob, l list<int>, PRIMARY KEY (k, c))"
LONG = b"k" * 65_000


def change(rows, count, k=LONG, c=b"c", action=Action.ADD):
    elements = Assignment(3, action, from_python(list_of(INT), [0] * count))
    return mutation_of(rows.table, Write(Change.UPDATE, (k,), (c,), (elements,)))


async def test_one_that_would_grow_too_much_is_refused_before_it_does():
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed(LISTS)
        for keys in ({}, {"k": b"k", "c": LONG}):
            with fails_with(Code.LIMIT_EXCEEDED, "counted once for each row and element"):
                change(rows, 1100, **keys)
        with fails_with(Code.LIMIT_EXCEEDED, "counted once for each row and element"):
            await rows.write(combine([change(rows, 500)] * 2)[0])
        assert cluster.ranges()[0].tree.cell_bytes == 0


@pytest.mark.long
async def test_so_is_one_that_finds_too_many_elements():
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed(LISTS)
        for _ in range(2):
            await rows.write(change(rows, 500))
        with fails_with(Code.LIMIT_EXCEEDED, "counted once for each row and element"):
            await rows.write(change(rows, 1, action=Action.SUBTRACT))


async def test_those_in_flight_keep_to_the_budget(monkeypatch):
    sizes, sent = [], PendingWrite.sent

    def note_size(write):
        sizes.append(sum(len(each.entry.cells) for each in write._range.pending.queue))
        sent(write)

    monkeypatch.setattr(PendingWrite, "sent", note_size)
    async with TypedCluster(memory_in_flight=MIB) as cluster:
        await cluster.create_typed(LISTS)
        writers = [await cluster.open(client=await cluster.connect()) for _ in range(5)]
        await asyncio.gather(*(rows.write(change(rows, 1)) for rows in writers))
        await asyncio.gather(*(rows.write(change(rows, 40)) for rows in writers))
        assert 2 * MIB < max(sizes) < 4 * MIB
