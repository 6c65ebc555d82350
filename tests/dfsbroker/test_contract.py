"""The promises of `Storage`, asked alike of a real broker on each kind of storage, and of the tests' stand-in."""

import asyncio
import random
from contextlib import nullcontext

import pytest

from hypercell.model.errors import Code, Fenced
from hypercell.storage.interface import read_file, segment_path
from tests.support.broker import connected
from tests.support.crashfs import CrashFs
from tests.support.storage import DirectStorage, fails_with, write_file


@pytest.fixture(params=["crashfs", "disk", "s3", "hdfs"])
def kind(request):
    return request.param


@pytest.fixture
def opened(request, kind):
    if kind == "crashfs":
        return nullcontext(DirectStorage.over(CrashFs()))
    return connected(request.getfixturevalue("shared_broker" if kind == "disk" else f"{kind}_broker"))


async def test_a_file_reads_back(opened, name, kind):
    data = random.Random(1).randbytes(3_000_000)
    async with opened as storage:
        assert storage.is_remote is (kind in ("s3", "hdfs"))
        writer = await storage.create(f"{name}/a/b")
        for piece in (data[:10], b"", data[10:]):
            await writer.append(piece)
        await writer.finish()
        reader = await storage.open(f"{name}/a/b")
        for offset, size in [(0, 0), (0, 7), (5, 2_000_000), (len(data) - 3, 10), (len(data) + 9, 1), (1, 1 << 40)]:
            assert await reader.read(offset, size) == data[offset : offset + size]
        with fails_with(Code.INVALID_ARGUMENT):
            await reader.read(-1, 1)
        reader.close()


async def test_a_file_is_written_once(opened, name):
    async with opened as storage:
        writer = await storage.create(name)
        await writer.append(b"first")
        with fails_with(Code.ALREADY_EXISTS, name):
            await storage.create(name)
        await writer.finish()
        with fails_with(Code.STORAGE_FAILED):
            await writer.append(b"more")
        assert await read_file(storage, name) == b"first"


async def test_of_many_puts_to_one_path_exactly_one_wins(opened, name):
    async with opened as storage:
        offers = [b"offer" * number for number in range(1, 7)]
        won = await asyncio.gather(*(storage.put(f"{name}/1", offer) for offer in offers))
        assert sorted(won) == [False] * 5 + [True]
        assert await read_file(storage, f"{name}/1") == offers[won.index(True)]
        assert [await storage.put(f"{name}/1", offer) for offer in offers] == won
        assert await storage.list_files(name) == [f"{name}/1"]


async def test_list_abort_and_delete(opened, name):
    async with opened as storage:
        assert await storage.list_files(name) == []
        await write_file(storage, f"{name}/x/1", b"")
        await write_file(storage, f"{name}2/1", b"")
        unfinished = await storage.create(f"{name}/y/z/2")
        assert await storage.list_files(name) == [f"{name}/x/1", f"{name}/y/z/2"]
        assert await storage.list_files(f"{name}/x/1") == []
        assert f"{name}2/1" in await storage.list_files("")
        await unfinished.abort()
        await unfinished.abort()
        assert await storage.list_files(name) == [f"{name}/x/1"]
        await storage.delete([f"{name}/missing/0", f"{name}/x/1"])
        assert await storage.list_files(name) == []
        with fails_with(Code.FILE_NOT_FOUND, f"{name}/x/1"):
            await storage.open(f"{name}/x/1")


async def test_a_file_deleted_while_it_is_written_cannot_be_finished(opened, name):
    async with opened as storage:
        writer = await storage.create(name)
        await storage.delete([name])
        with fails_with(Code.FILE_NOT_FOUND):
            await writer.finish()


async def test_creates_survive_deletes_that_empty_their_folder(opened, name):
    async def churn(storage, number):
        for _ in range(30):
            await (await storage.create(f"{name}/a/b/{number}")).abort()

    async with opened as storage:
        await asyncio.gather(*(churn(storage, number) for number in range(4)))
        assert await storage.list_files(name) == []


@pytest.mark.parametrize("path", ["../x", "a/../../x", "/x", "a//b", "a/", ".", "a\0b", "x" * 2000], ids=range(8))
async def test_paths_stay_below_the_root(opened, path):
    async with opened as storage:
        for call in (storage.create, storage.open, storage.list_files, storage.fence_log):
            with fails_with(Code.INVALID_ARGUMENT):
                await call(path)
        with fails_with(Code.INVALID_ARGUMENT):
            await storage.delete([path])
        with fails_with(Code.INVALID_ARGUMENT):
            await storage.append_log(path, 0, 0, b"x", True)
        with fails_with(Code.INVALID_ARGUMENT):
            await storage.trim_log(path, None)


async def test_a_log_reads_back(opened, name):
    large = random.Random(2).randbytes(10_000_000)
    async with opened as storage:
        await storage.append_log(name, 1, 0, b"", False)
        await storage.append_log(name, 1, 0, b"abc", False)
        await storage.append_log(name, 1, 3, b"", True)
        await storage.append_log(name, 2, 0, large, True)
        await storage.append_log(name, 2, len(large), b"z", False)
        assert name in await storage.list_logs()
        assert await storage.list_files(f"logs/{name}") == [segment_path(name, 1), segment_path(name, 2)]
        assert await storage.fence_log(name) == await storage.fence_log(name) == {1: 3, 2: len(large) + 1}
        assert await storage.read_log(name, 1, 1, 100) == b"bc"
        assert await storage.read_log(name, 2, 0, 1 << 40) == large + b"z"
        with fails_with(Code.FILE_NOT_FOUND):
            await storage.read_log(name, 3, 0, 1)


async def test_appends_need_no_waiter_and_keep_their_order(opened, name):
    pieces = [bytes([number]) * 30_000 for number in range(20)]
    async with opened as storage:
        appends = [storage.append_log(name, 0, 30_000 * at, piece, False) for at, piece in enumerate(pieces)]
        await appends[-1]
        await storage.fence_log(name)
        assert await storage.read_log(name, 0, 0, 1 << 20) == b"".join(pieces)


async def test_an_append_at_the_wrong_offset_changes_nothing(opened, name):
    async with opened as storage:
        await storage.append_log(name, 0, 0, b"abc", True)
        for offset in (0, 2, 4, -1):
            with fails_with(Code.STORAGE_FAILED, "is 3 bytes long"):
                await storage.append_log(name, 0, offset, b"xyz", True)
        with fails_with(Code.FILE_NOT_FOUND):
            await storage.append_log(name, 1, 3, b"xyz", True)
        assert await storage.fence_log(name) == {0: 3}
        assert await storage.read_log(name, 0, 0, 9) == b"abc"


async def test_a_fence_is_for_ever(opened, name):
    async with opened as storage:
        await storage.append_log(name, 0, 0, b"abc", True)
        await storage.fence_log(name)
        with pytest.raises(Fenced):
            await storage.append_log(name, 0, 3, b"d", False)
        await storage.trim_log(name, None)
        with fails_with(Code.INVALID_ARGUMENT):
            await storage.delete([f"fences/{name}"])
        for segment, offset in [(0, 0), (0, 3), (1, 0)]:
            with pytest.raises(Fenced):
                await storage.append_log(name, segment, offset, b"", True)
        assert name not in await storage.list_logs()


async def test_a_log_can_be_fenced_before_it_exists(opened, name):
    async with opened as storage:
        assert await storage.fence_log(name) == {}
        with pytest.raises(Fenced):
            await storage.append_log(name, 0, 0, b"a", True)
        assert name not in await storage.list_logs()


async def test_trim(opened, name):
    async with opened as storage:
        await storage.trim_log(name, None)
        for segment in (8, 9, 10, 123456789):
            await storage.append_log(name, segment, 0, b"a", False)
        await storage.trim_log(name, 0)
        await storage.trim_log(name, 10)
        await storage.append_log(name, 123456789, 1, b"b", True)
        assert await storage.fence_log(name) == {10: 1, 123456789: 2}
