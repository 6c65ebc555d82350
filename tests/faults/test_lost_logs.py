"""A log that has lost its tail is an error that names it, never fewer rows."""

import contextlib

import pytest

from hypercell.backup.check import check
from hypercell.backup.repair import discard
from hypercell.catalog import records
from hypercell.catalog.records import SyncedRecord
from hypercell.model.errors import Code, HypercellError
from hypercell.storage.interface import segment_path
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.storage import fails_with
from tests.support.waiting import until

ROWS = [(b"row%02d" % number, b"v" * 100) for number in range(40)]


async def crash_with_a_log(cluster):
    """Return the table, and the paths of the log's segments."""
    table, host = await cluster.create(schema_of(f={})), cluster["rs1"].server.host
    for row, value in ROWS:
        await put(table, (row, b"f", b"", value))

    async def is_recorded():
        stored = await cluster.catalog.get(records.synced_node(host.incarnation.id), SyncedRecord)
        return stored.record.end == host.log.segments.synced_end

    await until(is_recorded)
    await cluster.master.pulse.beat()
    await cluster.kill("master1", "rs1")
    last, _ = host.log.segments.synced_end
    return table, [segment_path(host.incarnation.id, number) for number in range(1, last + 1)]


def harm(fs, segments, how):
    """Return a function that undoes it."""
    disk, before = fs.mount(), sorted(path for path in fs.files() if path.startswith("logs/"))
    contents = {path: fs.contents(path) for path in before}
    last = fs.find(segments[-1]).data
    for path in before if how == "whole log" else before[before.index(segments[-1]) + (how != "last segment") :]:
        disk.remove(path)
    if how == "half a segment":
        del last[len(last) // 2 :]
    elif how == "zeros":
        last[len(last) // 2 :] = bytes(len(last) - len(last) // 2)

    def put_back():
        for path, data in contents.items():
            (disk.open(path, writable=True) if disk.exists(path) else disk.create(path)).write(0, data)

    return put_back


@pytest.mark.parametrize("how", ["whole log", "last segment", "half a segment", "zeros"])
async def test_the_loss_is_named_and_the_range_opens_once_the_files_are_back(how):
    async with LocalCluster(log_segment_size=3000) as cluster:
        table, segments = await crash_with_a_log(cluster)
        put_back = harm(cluster.fs, segments, how)
        await cluster.start("master1", "rs1")
        with fails_with(Code.BAD_FORMAT, segments[-1]):
            await values(table)
        assert [segments[-1] in fault.cause for fault in (await check(cluster.client.cluster)).faults] == [True]
        assert segments[-1] in (await cluster.client.status()).problems[0]
        put_back()

        async def is_whole():
            try:
                return await values(table)
            except HypercellError:
                return None

        assert await until(is_whole) == ROWS


async def test_the_loss_is_named_even_if_the_catalog_was_lost_too():
    async with LocalCluster(log_segment_size=3000) as cluster:
        table, segments = await crash_with_a_log(cluster)
        harm(cluster.fs, segments, "last segment")
        await cluster.lose_catalog_and_recover()
        await cluster.start("master1", "rs1")
        with fails_with(Code.BAD_FORMAT, segments[-1]):
            await values(table)


async def test_the_lost_part_can_be_given_up():
    async with LocalCluster(log_segment_size=3000) as cluster:
        table, segments = await crash_with_a_log(cluster)
        harm(cluster.fs, segments, "last segment")
        await cluster.start("master1", "rs1")
        await cluster.settle()
        await discard(cluster.client.cluster, segments[-1])
        await until(cluster.ranges)
        left = await values(table)
        assert 0 < len(left) < len(ROWS)
        assert left == ROWS[: len(left)]


async def test_a_running_server_whose_log_vanishes_flushes_what_it_held():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, (b"a", b"f", b"", b"v"))
        for path in cluster.files("logs"):
            cluster.fs.mount().remove(path)
        with contextlib.suppress(HypercellError):
            await put(table, (b"b", b"f", b"", b"v"))
        await until(lambda: cluster["rs1"].server._maintenance._first_segment > 1)
        await cluster.crash_and_restart()
        assert (b"a", b"v") in await values(table)
