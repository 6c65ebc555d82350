"""What the client and the server add to the backend: retries, direct reads, bounds, and bad peers."""

import asyncio
import os
import resource
import socket
import threading
import tracemalloc
from contextlib import closing, suppress

import pytest
from msgspec.structs import replace

from hypercell.model.errors import Code, Fenced, Unavailable
from hypercell.model.release import RELEASE
from hypercell.rpc.address import split_address
from hypercell.rpc.codec import MAX_MESSAGE_BYTES
from hypercell.rpc.frame_reader import LENGTH
from hypercell.rpc.handshake import greeting
from hypercell.rpc.kernels.message import frame
from hypercell.runtime.settings import Settings
from hypercell.storage import direct_reads
from hypercell.storage.dfs import MAX_POOLED_CALLS, DfsClient
from hypercell.storage.interface import read_file, segment_path
from hypercell.storage.page_cache import read_cached
from hypercell_dfsbroker.local.backend import LocalBackend
from hypercell_dfsbroker.server import BrokerServer
from hypercell_dfsbroker.service import open_backend
from hypercell_idl import dfsbroker as idl
from tests.support.broker import BrokerProcess, connected
from tests.support.crashfs import CrashFs
from tests.support.storage import fails_with, limited, write_file
from tests.support.waiting import PATIENCE, eventually, until


def dial(server):
    return socket.create_connection(split_address(server.address), timeout=20)


def open_below(root, pid="self"):
    targets = []
    for number in os.listdir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            targets.append(os.readlink(f"/proc/{pid}/fd/{number}"))
    return [target for target in targets if target.startswith(str(root))]


async def test_a_restart_breaks_only_unfinished_files_and_appends_meanwhile(broker):
    async with connected(broker) as storage:
        await storage.append_log("log", 0, 0, b"a", True)
        writer = await storage.create("unfinished")
        broker.kill()
        with pytest.raises(Unavailable):
            await storage.append_log("other", 0, 0, b"a", True)
        listing = asyncio.ensure_future(storage.list_logs())
        await asyncio.to_thread(broker.start)
        assert await listing == ["log"]
        await storage.append_log("log", 0, 1, b"b", True)
        with fails_with(Code.STORAGE_FAILED, "given up"):
            await writer.finish()
        await writer.abort()
        assert await storage.list_files("") == [segment_path("log", 0)]


async def test_retries_end(broker):
    async with connected(broker, retry_seconds=0.05) as storage:
        broker.kill()
        with pytest.raises(Unavailable, match=broker.address):
            await storage.list_logs()
    with pytest.raises(Unavailable, match="DFS broker"):
        await DfsClient.connect(broker.address, 0.05)


async def test_a_closed_client_stays_closed(shared_broker):
    async with connected(shared_broker) as storage:
        await write_file(storage, "closed", b"data")
        reader = await storage.open("closed")
    for call in (storage.list_logs(), storage.append_log("closed", 0, 0, b"", False), reader.read(0, 1)):
        with pytest.raises(Unavailable, match="closed"):
            await call


async def test_an_append_is_sent_before_the_loop_runs_again(shared_broker):
    async with connected(shared_broker) as storage:
        reply = storage.append_log("eager", 0, 0, b"a", True)
        eventually((shared_broker.root / segment_path("eager", 0)).exists)
        await reply


async def test_an_append_does_not_queue_behind_slow_calls():
    fs, disk_answers = CrashFs(), threading.Event()
    fs.before_step = lambda _, path: path == "slow" and disk_answers.wait(20)
    with closing(BrokerServer(LocalBackend(fs.mount()))) as server:
        async with connected(server) as storage:
            slow = [asyncio.ensure_future(storage.list_files("slow")) for _ in range(2 * MAX_POOLED_CALLS)]
            await asyncio.sleep(0)
            await storage.append_log("log", 0, 0, b"a", True)
            await write_file(storage, "file", b"a")
            assert not any(call.done() for call in slow)
            disk_answers.set()
            assert await asyncio.gather(*slow) == [[]] * len(slow)


async def test_large_deletions_take_turns_and_leave_room_for_other_calls():
    class Stalling(LocalBackend):
        def delete(self, files):
            sizes.append(len(files))
            assert len(files) == 1 or disk_answers.wait(PATIENCE)

    sizes, disk_answers = [], threading.Event()
    with closing(BrokerServer(Stalling(CrashFs().mount()))) as server:
        async with connected(server) as storage:
            paths = [str(number) for number in range(120)]
            deletions = asyncio.gather(*(storage.delete(paths) for _ in range(MAX_POOLED_CALLS)))
            await until(lambda: sizes)
            await storage.delete(["probe"])
            assert sizes == [50, 1]
            disk_answers.set()
            await deletions
    assert (max(sizes), sum(sizes)) == (50, 120 * MAX_POOLED_CALLS + 1)


async def test_a_second_broker_process_fences_a_busy_writer(broker):
    async def write_until_fenced(storage, log, started):
        acknowledged = 0
        with suppress(Fenced):
            while True:
                await storage.append_log(log, acknowledged // 3, acknowledged % 3, b"x", False)
                acknowledged += 1
                started.set()
        return acknowledged

    with BrokerProcess(broker.root) as second:
        async with connected(broker) as writer, connected(second) as recovery:
            for log in map(str, range(30)):
                writing = asyncio.ensure_future(write_until_fenced(writer, log, started := asyncio.Event()))
                await started.wait()
                measured = sum((await recovery.fence_log(log)).values())
                assert measured - await writing in (0, 1)


async def test_local_files_are_read_without_the_broker_on_few_descriptors(broker, monkeypatch):
    monkeypatch.setattr(direct_reads, "MAX_OPEN_FILES", 3)
    async with connected(broker, retry_seconds=0) as storage:
        for number in range(10):
            await write_file(storage, f"f/{number}", b"%d" % number)
        readers = [await storage.open(f"f/{number}") for number in range(10)]
        broker.kill()
        for _ in range(2):
            assert b"".join([await reader.read(0, 5) for reader in readers]) == b"0123456789"
        assert len(open_below(broker.root)) == 3
        readers[-1].close()
        await asyncio.to_thread(eventually, lambda: len(open_below(broker.root)) == 2)  # on a thread of its own
    assert open_below(broker.root) == []


async def test_a_local_file_is_filled_without_the_broker_but_not_finished(broker):
    async with connected(broker) as storage:
        writer = await storage.create("file")
        broker.kill()
        for piece in (b"ab", b"", memoryview(b"-cd")[1:]):
            await writer.append(piece)
        assert (broker.root / "file").read_bytes() == b"abcd"
        with pytest.raises(Unavailable):
            await writer.finish()
        await asyncio.to_thread(eventually, lambda: not open_below(broker.root))


async def test_a_direct_write_to_a_disk_that_hangs_times_out(shared_broker, name, monkeypatch):
    disk_answers = threading.Event()
    monkeypatch.setattr("hypercell.storage.direct_writes.write_behind", lambda *_: disk_answers.wait(PATIENCE))
    async with connected(shared_broker) as storage:
        writer = await storage.create(name)
        monkeypatch.setattr("hypercell.storage.dfs.CALL_SECONDS", 0.01)
        with pytest.raises(Unavailable, match=f"{name}: no reply in time"):
            await writer.append(b"data")
        disk_answers.set()


async def test_after_a_direct_write_has_failed_its_file_cannot_be_finished(shared_broker, name):
    async with connected(shared_broker) as storage:
        writer = await storage.create(name)
        with fails_with(Code.STORAGE_FAILED, f"{name}: File too large"), limited(resource.RLIMIT_FSIZE, 60):
            await writer.append(bytes(100))
        for step in (writer.append(b"more"), writer.finish()):
            with fails_with(Code.STORAGE_FAILED, "no longer open"):
                await step


def test_a_cached_read_gives_all_the_bytes_or_none(tmp_path):
    (path := tmp_path / "file").write_bytes(b"0123456789")
    with path.open("rb") as file:
        assert read_cached(file.fileno(), 2, 3) in (b"234", None)  # some file systems cannot tell
        assert [read_cached(file.fileno(), offset, 3) for offset in (8, 10, -1)] == [None] * 3
    assert read_cached(-1, 0, 3) is None


async def test_reads_that_wait_for_the_disk_hold_up_no_other_and_outlast_their_reader(shared_broker, monkeypatch):
    waiting, disk_answers, pread = [], threading.Event(), os.pread

    def slow_pread(descriptor, size, offset):
        assert threading.current_thread() is not threading.main_thread()
        waiting.append(offset)
        disk_answers.wait()
        return pread(descriptor, size, offset)

    async with connected(shared_broker) as storage:
        await write_file(storage, "cold/file", b"warm cold")
        reader = await storage.open("cold/file")
        monkeypatch.setattr(direct_reads, "read_cached", lambda file, at, size: None if at else pread(file, size, at))
        monkeypatch.setattr(os, "pread", slow_pread)
        try:
            kept, cancelled = (asyncio.ensure_future(reader.read(5, 4)) for _ in range(2))
            await asyncio.to_thread(eventually, lambda: len(waiting) == 2)
            assert await reader.read(0, 4) == b"warm"
            cancelled.cancel()
            reader.close()
            await asyncio.to_thread(eventually, lambda: len(open_below(shared_broker.root / "cold")) == 2)
        finally:
            disk_answers.set()
        assert await kept == b"cold"
        await asyncio.to_thread(eventually, lambda: not open_below(shared_broker.root / "cold"))


async def test_a_read_at_the_descriptor_limit_goes_through_the_broker(shared_broker):
    async with connected(shared_broker) as storage:
        await write_file(storage, "limit", b"data")
        reader = await storage.open("limit")
        with limited(resource.RLIMIT_NOFILE, 0):
            assert await reader.read(0, 9) == b"data"


@pytest.mark.parametrize("difference", ["path", "boot_id", "inode"])
async def test_a_namesake_is_never_read(tmp_path, monkeypatch, difference):
    backend, decoy = open_backend(str(tmp_path / "dfs"), Settings()), tmp_path / "decoy"
    decoy.write_bytes(b"wrong")
    with decoy.open() as file:
        described = direct_reads.identify(str(decoy), file.fileno())
    described = replace(described, **{difference: getattr(described, difference) * 2})
    monkeypatch.setattr(backend, "open", lambda path: described)
    with closing(BrokerServer(backend)) as server:
        async with connected(server) as storage:
            await write_file(storage, "file", b"right")
            assert await read_file(storage, "file") == b"right"


async def test_a_read_longer_than_one_call_comes_in_pieces(monkeypatch):
    monkeypatch.setattr(idl, "MAX_READ_BYTES", 4)
    with closing(BrokerServer(LocalBackend(CrashFs().mount()))) as server:
        async with connected(server) as storage:
            await write_file(storage, "file", b"0123456789ab")
            assert await read_file(storage, "file") == b"0123456789ab"
            assert await (await storage.open("file")).read(1, 9) == b"123456789"


async def test_the_broker_keeps_no_descriptor_for_what_is_over(broker):
    async with connected(broker) as storage:
        await storage.create("abandoned")
        await write_file(storage, "a/b/c", b"data")
        await storage.delete(["a/b/c"])
        for segment in range(5):
            await storage.append_log("log", segment, 0, b"a", True)
        assert len(open_below(broker.root, broker.process.pid)) == 2
        await storage.trim_log("log", None)
    await asyncio.to_thread(eventually, lambda: not open_below(broker.root, broker.process.pid))
    assert sorted(path.name for path in broker.root.rglob("*")) == ["a", "abandoned", "fences", "logs"]


def greet(peer):
    peer.sendall(greeting())
    assert peer.recv(99) == frame((0, 0, RELEASE))
    return peer


@pytest.mark.parametrize(
    "junk",
    [b"\xff\xff\xff\xff", b"\0\0\0\0", b"\0\0\0\2\xc1\xc1", frame((1, ["Unknown"])), frame((1, ["OpenFile", 7]))],
    ids=["too long", "empty", "not MessagePack", "unknown call", "wrong type"],
)
async def test_bad_bytes_cost_only_their_sender_its_connection(shared_broker, junk):
    async with connected(shared_broker, retry_seconds=0) as storage:
        with dial(shared_broker) as peer:
            greet(peer).sendall(junk)
            assert peer.recv(1) == b""
        assert await storage.list_files("nothing") == []


def test_a_claimed_length_allocates_nothing():
    with closing(BrokerServer(LocalBackend(CrashFs().mount()))) as server, dial(server) as peer:
        tracemalloc.start()
        try:
            peer.sendall(LENGTH.pack(MAX_MESSAGE_BYTES) + bytes(100_000))
            peer.shutdown(socket.SHUT_WR)
            assert peer.recv(1) == b""
            assert tracemalloc.get_traced_memory()[1] < 2_000_000
        finally:
            tracemalloc.stop()


def test_connections_past_the_limit_are_closed():
    server = BrokerServer(LocalBackend(CrashFs().mount()), max_connections=1)
    with closing(server), dial(server) as first, dial(server) as second:
        assert second.recv(1) == b""
        greet(first).sendall(frame((1, idl.ListLogs())))
        assert first.recv(99) == frame((1, 0, []))


def test_the_storage_url(tmp_path):
    open_backend(f"file://{tmp_path}/new/root", Settings()).create("file").finish()
    assert open_backend(f"{tmp_path}/new/root", Settings()).list_files("") == ["file"]
    for url, cause in [
        ("gcs://bucket/prefix", "gcs:// storage is not supported"),
        ("", "takes a folder"),
        ("file://host/path", "takes a folder"),
        (f"{tmp_path}/new/root/file", "cannot use"),
    ]:
        with fails_with(Code.BAD_CONFIGURATION, cause):
            open_backend(url, Settings())


def test_only_its_owner_can_enter_a_new_storage_folder(broker):
    assert broker.root.stat().st_mode & 0o777 == 0o700
