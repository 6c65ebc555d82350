from types import SimpleNamespace

import pytest

from hypercell.model.limits import KIB, MIB
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.lifecycle.throttle import Throttle
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.waiting import until


@pytest.mark.parametrize(("files", "share"), [(0, 0), (6, 0), (11, 0.4), (16, 0.8), (40, 0.8)])
def test_bulk_writes_are_held_back_for_a_share_of_the_time_that_grows_with_the_files(monkeypatch, files, share):
    throttle, held = Throttle(min_files=4), 0
    throttle.follow(files)
    for moment in range(1000):
        monkeypatch.setattr(
            "hypercell_rangeserver.lifecycle.throttle.time",
            SimpleNamespace(monotonic=lambda at=moment: (at + 0.5) / 1000),
        )
        held += throttle.delay(MIB) > 0
        assert throttle.delay(KIB) == 0
    assert held == round(1000 * share)


async def test_a_server_holds_bulk_writes_back_until_compaction_has_caught_up(monkeypatch):
    monkeypatch.setattr("hypercell_rangeserver.lifecycle.throttle.time", SimpleNamespace(monotonic=lambda: 0))
    async with LocalCluster(compaction_min_files=2) as cluster:
        table, (range_,) = await cluster.create(schema_of(f={})), cluster.ranges()
        server = cluster["rs1"].server
        async with range_.compactor.lock:
            for number in range(5):
                await put(table, (b"%d" % number, b"f"))
                await table.compact(Compaction.MINOR)
            await put(table, (b"small", b"f"))
            server.host.engine.needs_maintenance.set()
            await until(lambda: server._maintenance.throttle.delay(MIB))
            writing = server.host.tasks.start(put(table, (b"bulk", b"f", b"", bytes(MIB))))
            await until(lambda: server.writes._stalled_bytes)
        await writing
        assert len(await values(table)) == 7
