"""A writer on the broker's machine appends to its own log, and keeps the broker's promises."""

import asyncio
import os
from contextlib import suppress
from resource import RLIMIT_FSIZE

import pytest

from hypercell.model.errors import Code, Fenced
from hypercell.storage.interface import segment_path
from hypercell.storage.log_framing import SEGMENT_HEADER_BYTES, Framing, Link
from tests.dfsbroker.test_client import open_below
from tests.support.broker import connected
from tests.support.storage import fails_with, limited
from tests.support.waiting import until

BODY = b"record" + bytes(100)


def record_of(log):
    return Framing(log, 1).record_header(1, 0, 0, BODY) + BODY


def segment_of(log, count):
    return Framing(log, 1).segment_header(Link(0, 0)) + record_of(log) * count


def length_of(count):
    return SEGMENT_HEADER_BYTES + len(record_of("any")) * count


async def append_record(storage, log, number):
    offset, data = (length_of(number), record_of(log)) if number else (0, segment_of(log, 1))
    await storage.append_log(log, 1, offset, data, True)


async def append_records(storage, log, count):
    for number in range(count):
        await append_record(storage, log, number)
    return length_of(count)


async def test_appends_need_the_broker_only_until_the_name_of_their_segment_is_durable(broker):
    async with connected(broker) as storage:
        await storage.append_log("log", 1, 0, b"a", False)
        assert open_below(broker.root) == []
        await storage.append_log("log", 1, 1, b"b", True)
        broker.kill()
        await storage.append_log("log", 1, 2, b"c", False)
        await storage.append_log("log", 1, 3, b"d", True)
    assert (broker.root / segment_path("log", 1)).read_bytes() == b"abcd"
    await until(lambda: not open_below(broker.root))


async def test_a_fence_leaves_the_padding_out_and_so_any_later_append(shared_broker, name):
    async with connected(shared_broker) as storage:
        length = await append_records(storage, name, 100)
        assert (shared_broker.root / segment_path(name, 1)).stat().st_size > length + 100_000
        assert await storage.fence_log(name) == {1: length}
        with pytest.raises(Fenced):
            await append_record(storage, name, 100)
        assert await storage.read_log(name, 1, 0, length) == segment_of(name, 100)


async def test_a_large_append_goes_past_the_padding(shared_broker, name):
    async with connected(shared_broker) as storage:
        length, large = await append_records(storage, name, 40), b"x" * 1_000_000
        await storage.append_log(name, 1, length, large, True)
        await storage.append_log(name, 1, length + len(large), b"end", True)
        assert (shared_broker.root / segment_path(name, 1)).read_bytes() == segment_of(name, 40) + large + b"end"


async def test_a_fence_measures_every_append_that_a_busy_writer_was_told_of(shared_broker, name):
    async def write_until_fenced(log, acknowledged):
        with suppress(Fenced):
            while True:
                await append_record(writer, log, len(acknowledged))
                acknowledged.append(BODY)

    async with connected(shared_broker) as writer, connected(shared_broker) as recovery:
        for count in range(1, 60, 6):
            writing = asyncio.ensure_future(write_until_fenced(log := f"{name}{count}", acknowledged := []))
            await until(lambda count=count, acknowledged=acknowledged: len(acknowledged) >= count)
            [length] = (await recovery.fence_log(log)).values()
            await writing
            assert length_of(len(acknowledged)) <= length <= length_of(len(acknowledged) + 1)


async def test_a_failed_append_is_invalidated_and_names_its_file(shared_broker, name):
    async with connected(shared_broker) as storage:
        length = await append_records(storage, name, 3)
        with (
            fails_with(Code.STORAGE_FAILED, f"{segment_path(name, 1)}: File too large"),
            limited(RLIMIT_FSIZE, length + 60),
        ):
            await append_record(storage, name, 3)
        assert (shared_broker.root / segment_path(name, 1)).read_bytes() == segment_of(name, 3) + bytes(60)
        assert await storage.fence_log(name) == {1: length}


async def test_no_room_for_padding_fails_no_append(shared_broker, name):
    async with connected(shared_broker) as storage:
        with limited(RLIMIT_FSIZE, length_of(50)):
            length = await append_records(storage, name, 50)
        assert await storage.fence_log(name) == {1: length}


@pytest.mark.parametrize(
    ("harm", "code"), [(os.unlink, Code.FILE_NOT_FOUND), (lambda path: os.truncate(path, 5), Code.STORAGE_FAILED)]
)
async def test_nothing_is_acknowledged_once_the_segment_is_removed_or_cut(shared_broker, name, harm, code):
    async with connected(shared_broker) as storage:
        length = await append_records(storage, name, 40)
        harm(shared_broker.root / segment_path(name, 1))
        with fails_with(code, segment_path(name, 1)):
            await storage.append_log(name, 1, length, record_of(name), True)


async def test_a_trimmed_segment_is_closed(shared_broker, name):
    async with connected(shared_broker) as storage:
        await append_records(storage, name, 2)
        segment = shared_broker.root / segment_path(name, 1)  # an earlier test's may still be closing
        assert len(open_below(segment)) == 1
        await storage.trim_log(name, 2)
        await until(lambda: not open_below(shared_broker.root))
