import asyncio
import random
import struct
from pathlib import Path

import pytest
from xxhash import xxh3_64_intdigest

from hypercell.model.errors import Code
from hypercell.model.range_deletes import RangeDelete, range_delete_in
from hypercell.runtime.clock import Clock
from hypercell.runtime.settings import Settings
from hypercell.storage.health import StorageHealth
from hypercell.storage.interface import segment_path
from hypercell.storage.log_framing import RECORD_HEADER_BYTES, Framing, Link
from hypercell_idl.rangeserver import Durability
from hypercell_rangeserver.log import format
from hypercell_rangeserver.log.format import Entry
from hypercell_rangeserver.log.reader import LogReader
from hypercell_rangeserver.log.writer import LogWriter
from tests.support.crashfs import CrashFs
from tests.support.storage import DirectStorage, fails_with
from tests.support.waiting import until

GOLDEN = {version: Path(__file__).parent / "golden" / f"v{version}.log" for version in (1, 2)}
FIRST = segment_path("log", 1)


def entry(number, cells=b"cells", answer=None):
    return Entry("range", 7, number, 1000 + number, number, cells, answer)


class Commit:
    def __init__(self, entry, durability):
        self.entry, self.durability = entry, durability
        self.done = asyncio.get_running_loop().create_future()

    def sent(self):
        pass

    def settle(self, error):
        self.done.set_exception(error) if error else self.done.set_result(None)


class Log:
    def __init__(self, remote=False, **settings):
        self.fs = CrashFs()
        self.storage = DirectStorage.over(self.fs, remote)
        self.fenced = []
        self.writer = LogWriter(
            self.storage, "log", Settings(**settings), StorageHealth(self.storage, Clock()), self.fenced.append
        )

    async def __aenter__(self):
        self._running = asyncio.create_task(self.writer.run())
        return self

    async def __aexit__(self, *_):
        self._running.cancel()
        await asyncio.wait([self._running])

    def append(self, entry, durability=Durability.SYNC):
        self.writer.append(commit := Commit(entry, durability))
        return commit.done

    async def replay(self, first_segment=1):
        return await replay(DirectStorage.over(self.fs), first_segment)


async def replay(storage, first_segment=1):
    reader = LogReader(storage, "log", first_segment, await storage.fence_log("log"))
    return [entry async for entry in reader.entries()]


async def holding(data):
    storage = DirectStorage.over(CrashFs())
    await storage.append_log("log", 1, 0, data, True)
    return storage


def segment(*records, log="log", segment=1):
    framing = Framing(log, segment)
    data = framing.segment_header(Link(0, 0))
    for number, body in records:
        data += framing.record_header(number, len(data) if number > 1 else 0, *body) + body.data
    return data


def records(*numbers):
    return [(number, format.plain_body([entry(number)])) for number in numbers]


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("segment_size", [1, 300, 10**6])
async def test_entries_come_back_in_order(remote, segment_size):
    entries = [entry(number, random.Random(number).randbytes(number * 3000)) for number in range(1, 30)]
    async with Log(remote, log_segment_size=segment_size) as log:
        for each in entries:
            await log.append(each)
    log.fs.crash(random.Random(0))
    assert await log.replay() == entries


async def test_an_entry_that_ends_in_zeros_is_not_taken_for_padding():
    entries = [entry(1, bytes(100), answer=0)]
    async with Log() as log:
        await log.append(entries[0])
    assert await log.replay() == entries


async def test_writers_that_wait_together_share_one_sync():
    async with Log() as log:
        syncs = []
        log.fs.before_step = lambda step, path: syncs.append(path) if step == "sync" and path.endswith(".log") else None
        await asyncio.gather(*(log.append(entry(number)) for number in range(1, 101)))
        assert len(syncs) == 1


async def test_a_caller_that_stops_waiting_for_a_sync_does_not_stop_the_log():
    async with Log() as log:
        log.writer.sync().cancel()
        await log.append(entry(1))
        assert await log.replay() == [entry(1)]


async def test_only_a_remote_log_is_compressed():
    sizes = []
    for remote in (False, True):
        async with Log(remote) as log:
            await log.append(entry(1, b"x" * 100_000))
            sizes.append(log.fs.files()[FIRST])
    assert sizes[0] > 100_000 > 1000 > sizes[1]


async def test_an_append_of_unknown_outcome_is_sent_again_and_replayed_once():
    async with Log() as log:
        await log.append(entry(1))
        await log.append(entry(2), Durability.NO_SYNC)
        log.storage.lose_next_append_reply()
        await log.append(entry(3))
        await log.append(entry(4))
    assert segment_path("log", 2) in log.fs.files()
    assert await log.replay() == [entry(1), entry(2), entry(3), entry(4)]


@pytest.mark.parametrize("seed", range(10))
async def test_a_failed_sync_fails_its_writes_and_keeps_the_unsynced_ones_before_it(seed):
    async with Log() as log:
        await log.append(entry(1))
        await log.append(entry(2), Durability.NO_SYNC)
        log.fs.fail_next_sync("logs/")
        with fails_with(Code.STORAGE_FAILED):
            await log.append(entry(3))
        await log.writer.sync()
    log.fs.crash(random.Random(seed))
    assert await log.replay() == [entry(1), entry(2)]


@pytest.mark.parametrize("seed", range(40))
async def test_a_power_loss_among_unsynced_records_is_a_torn_tail_and_not_damage(seed):
    entries = [entry(number, bytes(3000)) for number in range(1, 20)]
    async with Log(log_segment_size=30_000) as log:
        for each in entries:
            await log.append(each, Durability.SYNC if each.number <= 5 else Durability.NO_SYNC)
    log.fs.crash(random.Random(seed))
    found = await log.replay()
    assert found == entries[: max(5, len(found))]


async def test_a_fence_ends_the_writer():
    async with Log() as log:
        await log.append(entry(1))
        assert await log.replay() == [entry(1)]
        with fails_with(Code.FENCED):
            await log.append(entry(2))
        assert log.fenced


async def test_damage_to_any_acknowledged_byte_names_the_file_once_the_log_has_gone_quiet():
    async with Log() as log:
        await log.append(entry(1))
        await log.append(entry(2))
        acknowledged = log.fs.files()[FIRST]
        await until(lambda: log.fs.files()[FIRST] > acknowledged)
    whole = log.fs.contents(FIRST)
    for at in range(acknowledged):
        with fails_with(Code.BAD_FORMAT, FIRST):
            await replay(await holding(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]))


async def test_a_tail_cut_anywhere_gives_the_whole_records_before_it():
    bodies = records(1, 2, 3)
    whole, ends = segment(*bodies), [len(segment(*bodies[:count])) for count in (1, 2, 3)]
    for size in range(1, len(whole) + 1):
        assert len(await replay(await holding(whole[:size]))) == sum(end <= size for end in ends)


async def test_a_fence_ends_a_segment_at_its_last_valid_record():
    two, three = segment(*records(1, 2)), segment(*records(1, 2, 3))
    for size in range(len(two), len(three) + 1):
        storage = await holding(three[:size] + bytes(1000))
        torn = len(two) + (RECORD_HEADER_BYTES if three[size : len(two) + RECORD_HEADER_BYTES] == b"" else 0)
        assert await storage.fence_log("log") == {1: len(three) if size == len(three) else torn}
        assert len(await replay(storage)) == (3 if size == len(three) else 2)


@pytest.mark.parametrize("other", [{"log": "other"}, {"segment": 2}])
async def test_the_bytes_of_another_segment_pass_for_no_record_and_no_header(other):
    ours, theirs = segment(*records(1)), segment(*records(1, 2, 3), **other)
    assert await replay(await holding(ours + theirs[len(ours) :])) == [entry(1)]
    assert await replay(await holding(theirs)) == []


async def test_a_value_that_is_a_copy_of_its_own_segment_does_not_move_the_end():
    entries = [entry(1), entry(2, segment(*records(1)) + bytes(100))]
    data = segment(*((each.number, format.plain_body([each])) for each in entries))
    assert await replay(await holding(data + bytes(1000))) == entries


@pytest.mark.parametrize("has_holes", [True, False])
@pytest.mark.parametrize("segment_size", [1, 10**6])
async def test_a_write_that_failed_is_not_replayed_even_if_no_other_follows(segment_size, has_holes):
    async with Log(log_segment_size=segment_size) as log:
        log.fs.has_holes = has_holes
        await log.append(entry(1))
        await until(lambda: not log.writer._seal_timer)
        await log.writer.sync()
        log.fs.fail_next_sync("logs/")
        with fails_with(Code.STORAGE_FAILED):
            await log.append(entry(2, b"x" * 10_000))
    assert await log.replay() == [entry(1)]


async def test_damage_to_a_released_log_names_the_file():
    whole = GOLDEN[1].read_bytes()
    for at in range(100):
        with fails_with(Code.BAD_FORMAT, FIRST):
            await replay(await holding(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]))


async def test_repeated_records_are_skipped_and_missing_ones_are_an_error():
    one, two, four = records(1, 2, 4)
    assert await replay(await holding(segment(one, two, two))) == [entry(1), entry(2)]
    with fails_with(Code.BAD_FORMAT, "records are missing"):
        await replay(await holding(segment(one, two, four)))


async def test_a_lost_segment_is_an_error_but_a_trimmed_one_is_not():
    async with Log(log_segment_size=1) as log:
        for number in (1, 2, 3):
            await log.append(entry(number))
        assert log.writer.segments.release(oldest_unflushed=2) == 2
        await log.storage.trim_log("log", 2)
    assert await log.replay(first_segment=2) == [entry(2), entry(3)]
    with fails_with(Code.BAD_FORMAT, f"{FIRST} is damaged: it is missing"):
        await log.replay(first_segment=1)


async def test_a_newer_version_is_refused_by_name():
    fields = struct.pack("<4sIIIQ", b"HCLG", 3, 1, 0, 0)
    with fails_with(Code.SERIALIZATION_VERSION_MISMATCH, f"{FIRST} has format version 3"):
        await replay(await holding(fields + struct.pack("<Q", xxh3_64_intdigest(fields))))


async def test_the_format_is_pinned():
    delete = RangeDelete(b"first", b"last\0", 4)
    entries = [entry(1), entry(2, answer=-9), entry(3, b"z" * 500), entry(4, delete.packed())]
    assert GOLDEN[2].read_bytes().startswith(segment((1, format.plain_body(entries[:2]))))
    assert await replay(await holding(GOLDEN[1].read_bytes())) == entries[:3]
    assert await replay(await holding(GOLDEN[2].read_bytes())) == entries
    assert [range_delete_in(each.cells) for each in entries] == [None, None, None, delete]
