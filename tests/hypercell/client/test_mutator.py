"""How much a mutator sends at a time."""

import itertools
from types import SimpleNamespace

import pytest

from hypercell.client import mutator
from hypercell.client.writequeue import WriteQueue
from tests.support.local import LocalCluster, pack, schema_of, values


@pytest.mark.parametrize(
    ("method", "round_trip", "megabytes"),
    [
        ("add", 0.001, [10, 4]),
        ("load", 0.001, [1] * 14),
        ("load", 0.035, [1, 1, 4, 4, 4]),
        ("load", 1, [1, 1, 10, 2]),
    ],
)
async def test_a_load_sends_small_batches_unless_the_log_is_far_away(monkeypatch, method, round_trip, megabytes):
    sent, submit, clock = [], WriteQueue.submit, itertools.count(0, round_trip)

    def measured(queue, cells, tickets):
        sent.append(len(cells.packed) // 10**6)
        return submit(queue, cells, tickets)

    monkeypatch.setattr(WriteQueue, "submit", measured)
    monkeypatch.setattr(mutator, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        writes = table.mutator()
        for number in range(14):
            await getattr(writes, method)(await pack(table, [(b"%02d" % number, b"f", b"", b"v" * 10**6)]))
        await writes.flush()
        assert sent == megabytes
        assert len(await values(table)) == 14
