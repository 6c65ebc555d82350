"""What an acknowledgement promises, on a file system that loses whatever was not synced."""

import asyncio

import pytest

from hypercell.model.errors import Code
from hypercell_idl.rangeserver import Compaction, Durability
from hypercell_rangeserver.log import registration
from hypercell_rangeserver.log.format import Entry
from hypercell_rangeserver.log.segments import Segments
from hypercell_rangeserver.serving.writes import PendingWrite
from tests.support.local import LocalCluster, pack, put, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import until

PLAIN = schema_of(f={})
SEEDS = range(4)


async def writes_lost_in_power_failures(seed):
    """Cut the power under eight writers, three times; return how many acknowledged cells are gone."""
    async with LocalCluster(seed=seed, cellcache_flush_size=20_000, log_segment_size=30_000) as cluster:
        table, acknowledged = await cluster.create(PLAIN), set()

        async def write(writer):
            for number in range(10**6):
                await put(table, (row := b"%d-%d" % (writer, number), b"f", b"", row * 20))
                acknowledged.add((row, row * 20))

        writers = [asyncio.create_task(write(writer)) for writer in range(8)]
        for _ in range(3):
            goal = len(acknowledged) + cluster.rng.randrange(50, 400)
            await until(lambda goal=goal: len(acknowledged) >= goal)
            await cluster.crash_and_restart()
        for writer in writers:
            writer.cancel()
        return len(acknowledged - set(await values(table)))


@pytest.mark.parametrize("seed", SEEDS)
async def test_every_acknowledged_write_was_synced_first(seed):
    assert await writes_lost_in_power_failures(seed) == 0


async def test_that_test_fails_when_the_sync_is_taken_out(monkeypatch):
    send = Segments.send
    monkeypatch.setattr(Segments, "send", lambda self, body, revision, sync: send(self, body, revision, False))
    monkeypatch.setattr(registration, "REPORT_SECONDS", 10**6)  # or the loss would be an error, and not fewer cells
    for seed in SEEDS:  # a crash may by luck keep everything
        if await writes_lost_in_power_failures(seed):
            return
    pytest.fail("no seed lost a write")


async def test_a_write_that_fails_after_its_waiter_has_gone_logs_no_traceback(caplog):
    async with LocalCluster() as cluster:
        await cluster.create(PLAIN)
        [range_] = cluster.ranges()
        async with range_.host.log.between_commits:
            revision = range_.host.clock.now() + 1
            PendingWrite(range_, Entry(range_.id, 0, 0, 0, revision, b""), revision, Durability.SYNC)
            await cluster.kill("rs1")
    assert "EagerFuture finished exception=Fenced" not in caplog.text


async def test_a_write_is_not_visible_before_it_is_synced():
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        storage, held = cluster["rs1"].storage, asyncio.get_running_loop().create_future()
        append = storage.append_log

        async def held_append(*arguments):
            await held
            await append(*arguments)

        storage.append_log = lambda *arguments: asyncio.ensure_future(held_append(*arguments))
        writing = asyncio.create_task(put(table, (b"k", b"f", b"", b"v")))
        await until(lambda: cluster.ranges()[0].tree.cached_bytes)
        assert await values(table) == []
        held.set_result(None)
        await writing
        assert await values(table) == [(b"k", b"v")]


async def test_a_write_that_the_log_refused_is_never_seen():
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await put(table, (b"k", b"f", b"", b"kept"))
        cluster.fs.fail_next_sync("logs/")
        with fails_with(Code.STORAGE_FAILED):
            await put(table, (b"k", b"", b"", b"", None, 0), (b"refused", b"f"))
        await put(table, (b"later", b"f"))
        for step in (asyncio.sleep(0), table.compact(Compaction.MINOR), cluster.crash_and_restart()):
            await step
            assert await values(table) == [(b"k", b"kept"), (b"later", b"")]


async def test_a_mutator_that_defers_syncs_is_durable_once_flushed():
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        mutator = table.mutator(Durability.NO_SYNC)
        await mutator.add(await pack(table, [(b"k", b"f", b"", b"v" * 50_000)]))
        await mutator.flush()
        await cluster.crash_and_restart()
        assert await values(table) == [(b"k", b"v" * 50_000)]


async def test_a_flush_fails_if_unsynced_batches_may_have_been_lost(monkeypatch):
    monkeypatch.setattr("hypercell.client.mutator.BUFFER_BYTES", 0)
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        mutator = table.mutator(Durability.NO_SYNC)
        for row in (b"a", b"b", b"c"):
            await mutator.add(await pack(table, [(row, b"f")]))
        await cluster.crash_and_restart()
        with fails_with(Code.WRITE_IN_DOUBT, "before it had synced"):
            await mutator.flush()


async def test_writes_that_skip_the_log_last_only_once_their_range_is_flushed():
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        mutator = table.mutator(Durability.NO_LOG)
        for row in (b"flushed", b"lost"):
            await table.compact(Compaction.MINOR)
            await mutator.add(await pack(table, [(row, b"f")]))
            await mutator.flush()
        assert await values(table) == [(b"flushed", b""), (b"lost", b"")]
        assert not cluster.files("logs")
        await cluster.crash_and_restart()
        assert await values(table) == [(b"flushed", b"")]
