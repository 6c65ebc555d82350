"""Restarts, disks that fail, and clients that misbehave."""

import asyncio
import contextlib
import errno
import os
import random
import shutil
import signal
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from kazoo.exceptions import KazooException, NoNodeError, SystemZookeeperError
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.protocol.serialization import Create, Exists, GetData, Ping, SetData, Transaction
from kazoo.security import OPEN_ACL_UNSAFE

from hypercell.model.errors import Corrupt
from hypercell.model.limits import MIB
from hypercell.runtime.budget import Budgets
from hypercell.runtime.settings import Settings
from hypercell.supervisor.ports import reserve
from hypercell_hyperspace import connection, journal
from hypercell_hyperspace.service import HyperspaceOptions, serve
from tests.support.budgets import be_patient, lose_patience, peak_of
from tests.support.cluster import HYPERCELL
from tests.support.hyperspace import BRIEF_SESSION_MS, PATIENCE, RawClient, hyperspace_thread, kazoo
from tests.support.waiting import eventually, until

MINE = Create("/mine", b"", OPEN_ACL_UNSAFE, 1)


@pytest.fixture
def hosts(tmp_path):
    with hyperspace_thread(tmp_path / "state") as address:
        yield address


@pytest.fixture
def zk(hosts):
    with kazoo(hosts) as client:
        yield client


@pytest.fixture
def address():
    with reserve() as reserved:
        yield reserved


class Disk:
    """Stands for the journal's `os`, so that a test can replace its calls and no one else's."""

    def __getattr__(self, name):
        return getattr(os, name)

    def fill(self):
        def pwrite(file, data, offset):
            os.pwrite(file, data[: len(data) // 2], offset)
            raise OSError(errno.ENOSPC, "No space left on device")

        self.pwrite = pwrite

    def fail_syncs(self, *failing):
        """Fail the syncs with these numbers, counting from 0."""
        numbers = iter(range(10**6))

        def fsync(file):
            if next(numbers) in failing:
                raise OSError(errno.EIO, "Input/output error")
            os.fsync(file)

        self.fsync = fsync


@pytest.fixture
def disk(monkeypatch):
    monkeypatch.setattr(journal, "os", Disk())
    return journal.os


@pytest.fixture
def after_a_crash(tmp_path):
    """Give the root's children as a restart would find them now."""

    def children():
        copy = shutil.copytree(tmp_path / "state", tmp_path / "copy", dirs_exist_ok=True)
        with contextlib.closing(journal.Journal(copy)) as reopened:
            return reopened.recover().children["/"]

    return children


@contextlib.contextmanager
def process(directory, address):
    command = [HYPERCELL, "serve", "hyperspace", "--dir", directory, "--listen", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert address.encode() in server.stdout.readline()
            yield server
        finally:
            server.kill()


def test_kill_9_under_load_loses_no_acknowledged_write_and_no_session(tmp_path, address):
    acknowledged, stop = {}, threading.Event()

    def write(zk):
        while not stop.is_set():
            with contextlib.suppress(KazooException, KazooTimeoutError):
                path, stat = zk.create_async("/n", b"x" * 50_000, sequence=True, include_data=True).get(1)
                acknowledged[path] = stat

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(process(tmp_path, address))
        zk = stack.enter_context(kazoo(address, timeout=60))
        zk.create("/mine", ephemeral=True)
        writers = [stack.enter_context(ThreadPoolExecutor(1)).submit(write, zk) for _ in range(4)]
        stack.callback(stop.set)
        for goal in (50, 150, 250):
            eventually(lambda goal=goal: len(acknowledged) > goal)
            server.kill()
            server.wait()
            server = stack.enter_context(process(tmp_path, address))
        stop.set()
        for writer in writers:
            writer.result()
        assert {path: zk.retry(zk.exists, path) for path in acknowledged} == acknowledged
        zxids = [acknowledged[path].czxid for path in sorted(acknowledged)]
        assert zxids == sorted(set(zxids))
        assert zk.exists("/mine").ephemeralOwner == zk.client_id[0]


def test_a_frozen_server_expires_no_one_when_it_wakes(tmp_path, address):
    with process(tmp_path, address) as server, RawClient(address) as raw:
        welcome = raw.hello(timeout_ms=BRIEF_SESSION_MS)
        raw.call(MINE)
        server.send_signal(signal.SIGSTOP)
        raw.socket.settimeout(BRIEF_SESSION_MS / 1000 + 0.5)
        with pytest.raises(TimeoutError):
            raw.frame()
        server.send_signal(signal.SIGCONT)
        with kazoo(address) as zk:
            assert zk.exists("/mine").ephemeralOwner == welcome.session_id
            eventually(lambda: not zk.exists("/mine"))


def test_a_restored_session_expires_if_its_client_does_not_return(tmp_path):
    with hyperspace_thread(tmp_path) as hosts, RawClient(hosts) as raw:
        raw.hello(timeout_ms=BRIEF_SESSION_MS)
        raw.call(MINE)
    with hyperspace_thread(tmp_path) as hosts, kazoo(hosts) as zk:
        assert zk.exists("/mine")
        eventually(lambda: not zk.exists("/mine"))


def test_a_session_that_is_unknown_or_has_seen_the_future_is_told_it_expired(hosts):
    with RawClient(hosts) as known, RawClient(hosts) as unknown, RawClient(hosts) as ahead:
        welcome = known.hello()
        assert unknown.hello(session=12345).time_out == 0
        assert ahead.hello(session=welcome.session_id, password=welcome.passwd, last_zxid=99).time_out == 0


def test_after_a_clean_stop_damage_to_the_last_write_is_refused(tmp_path):
    with hyperspace_thread(tmp_path) as hosts, kazoo(hosts) as zk:
        zk.create("/a")
    path = tmp_path / "journal"
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(Corrupt, match=str(path)), hyperspace_thread(tmp_path):
        pass


def test_snapshots_bound_the_log(tmp_path, zk, after_a_crash):
    for number in range(30):
        zk.create(f"/{number}")
        zk.set("/", bytes(500_000))
        assert (tmp_path / "state" / "journal").stat().st_size < journal.MIN_LOG_BYTES + 1_100_000
    assert after_a_crash() == {str(number) for number in range(30)}


def test_a_write_is_neither_acknowledged_nor_visible_until_it_is_synced(hosts, zk, disk):
    syncing, go_on, syncs = threading.Event(), threading.Event(), []

    def fsync(file):
        syncs.append(file)
        syncing.set()
        go_on.wait(PATIENCE)

    with RawClient(hosts) as writer, RawClient(hosts) as reader:
        writer.hello()
        reader.hello()
        reader.call(Exists("/mine", True))
        disk.fsync = fsync
        writer.send(MINE, xid=1)
        assert syncing.wait(PATIENCE)
        for xid in range(2, 50):
            writer.send(SetData("/mine", b"", -1), xid)
        writer.send(Ping(), xid=-2)
        assert writer.reply().xid == -2
        assert reader.call(Exists("/mine", False)).err == -101
        go_on.set()
        assert [writer.reply().xid for _ in range(49)] == list(range(1, 50))
        assert reader.reply().xid == -1
        assert len(syncs) == 2


def test_a_full_disk_refuses_writes_admits_readers_and_mends_itself(hosts, zk, disk, after_a_crash):
    zk.create("/before")
    with kazoo(hosts) as leaver:
        leaver.create("/passing", ephemeral=True)
        disk.fill()
    with pytest.raises(SystemZookeeperError):
        zk.create("/refused")
    with kazoo(hosts) as newcomer:
        assert set(newcomer.get_children("/")) == after_a_crash() == {"before", "passing"}
        refused, synced, dependent = zk.create_async("/x"), zk.sync_async("/"), zk.delete_async("/x")
        assert synced.get(PATIENCE) == "/"
        dependent.wait(PATIENCE)
        assert (type(refused.exception), type(dependent.exception)) == (SystemZookeeperError, NoNodeError)
        del disk.pwrite
        newcomer.create("/after", ephemeral=True)
        eventually(lambda: not zk.exists("/passing"))
        assert after_a_crash() == {"before", "after"}
    assert zk.get_children("/") == ["before"]


@pytest.mark.parametrize("failing", [(0,), (0, 1, 2)])
def test_a_write_whose_sync_failed_never_comes_back(zk, disk, after_a_crash, failing):
    disk.fail_syncs(*failing)
    with pytest.raises(SystemZookeeperError):
        zk.create("/refused")
    assert after_a_crash() == set(zk.get_children("/")) == set()
    zk.create("/after")
    assert after_a_crash() == {"after"}


@pytest.mark.parametrize("failing", [0, 1], ids=["its file", "its name"])
def test_a_failed_snapshot_loses_nothing(tmp_path, zk, disk, after_a_crash, failing):
    zk.create("/before")
    while (tmp_path / "state" / "journal").stat().st_size < journal.MIN_LOG_BYTES:
        zk.set("/before", bytes(1_000_000))
    disk.fail_syncs(failing)
    acknowledged = {"before"}
    with contextlib.suppress(SystemZookeeperError):
        acknowledged.add(zk.create("/during")[1:])
    acknowledged.add(zk.create("/after")[1:])
    assert after_a_crash() == acknowledged
    assert os.listdir(tmp_path / "state") == ["journal"]


@pytest.mark.parametrize(
    "frame",
    [
        struct.pack(">i", 0),
        struct.pack(">i", -1),
        struct.pack(">i", 2**20),
        struct.pack(">iiii", 12, 1, 4, 1000),
        struct.pack(">iiii", 12, 1, 4, -2),
        struct.pack(">iiii", 14, 1, 4, 1) + b"\xff\0",
        struct.pack(">iiii?i", 17, 1, 14, 14, False, -1),
    ],
    ids=["empty", "negative", "too long", "overrun", "negative field", "not UTF-8", "nested multi"],
)
def test_bad_bytes_cost_only_their_connection(hosts, zk, frame):
    for greet in (True, False):
        with RawClient(hosts) as raw:
            if greet:
                raw.hello()
            raw.socket.sendall(frame)
            assert raw.frame() is None
    assert zk.create("/a") == "/a"


def test_mangled_requests_leave_a_state_that_can_be_recovered(hosts, zk, after_a_crash, caplog):
    rng = random.Random(1)
    multi = Transaction([Create("/a", b"x", OPEN_ACL_UNSAFE, 2), SetData("/", b"y", -1)])
    for _ in range(300):
        request = rng.choice([multi, MINE, GetData("/", True)])
        body = bytearray(struct.pack(">ii", 1, request.type) + request.serialize())
        body[rng.randrange(4, len(body))] = rng.choice([0, 1, 2, 47, 255, rng.randrange(256)])
        with RawClient(hosts) as raw:
            raw.hello(timeout_ms=600_000)
            raw.send_frame(body)
            raw.frame()
    assert set(zk.get_children("/")) == after_a_crash() != set()
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_an_unknown_operation_gets_an_error(hosts):
    with RawClient(hosts) as raw:
        raw.hello()
        raw.send_frame(struct.pack(">ii", 1, 9999))
        assert raw.reply().err == -6


def test_a_connection_that_never_says_hello_is_closed(hosts, monkeypatch):
    monkeypatch.setattr(connection, "HELLO_SECONDS", 0.05)
    with RawClient(hosts) as raw:
        assert raw.frame() is None


def test_a_client_that_does_not_read_is_served_no_further_and_holds_up_no_one(hosts, zk):
    zk.set("/", bytes(1_000_000))
    with RawClient(hosts) as raw:
        raw.hello()
        for xid in range(1, 101):
            raw.send(GetData("/", False), xid)
        zk.set("/", b"small")
        sizes = [len(raw.frame()) for _ in range(100)]
    assert sizes[0] > 1_000_000 > sizes[-1]


async def test_replies_that_no_one_reads_are_bounded_and_hold_others_up_only_for_a_while(tmp_path, monkeypatch):
    be_patient(monkeypatch)
    budgets = Budgets.of(MIB)
    monkeypatch.setattr(Budgets, "of", lambda capacity: budgets)
    peak = peak_of(monkeypatch, budgets.replies)
    async with serve(HyperspaceOptions("hyperspace", "127.0.0.1:0", Settings(), dir=str(tmp_path))) as hosts:
        with contextlib.ExitStack() as stack:
            *sleepers, reader = [stack.enter_context(RawClient(hosts)) for _ in range(5)]
            for raw in (*sleepers, reader):
                await asyncio.to_thread(raw.hello)
            await asyncio.to_thread(reader.send, SetData("/", bytes(1_000_000), -1), 1)
            await asyncio.to_thread(reader.frame)
            for raw in sleepers:
                for xid in range(1, 31):
                    raw.send(GetData("/", False), xid)
            await until(lambda: budgets.replies.waiting == len(sleepers) - 1)
            lose_patience(monkeypatch)
            reader.send(GetData("/", False), 2)
            assert len(await asyncio.to_thread(reader.frame)) > 1_000_000
            assert (peak() < MIB, budgets.requests.held) == (True, 0)
