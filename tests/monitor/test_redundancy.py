"""Health knows of ZooKeeper's nodes and the storage's copies. tests/deploy has the real ensemble and the real store."""

import asyncio
import contextlib
import shlex

import pytest

from hypercell.catalog.ensemble import ensemble_faults
from hypercell.model.errors import Code
from hypercell.runtime.tasks import Tasks
from hypercell.supervisor.ports import reserve
from hypercell_monitor import storage_check
from hypercell_monitor.storage_check import StorageCheck
from tests.monitor.test_health import becomes
from tests.support.local import LocalCluster
from tests.support.monitor import monitor_of
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE, until


@pytest.fixture(autouse=True)
def no_rest(monkeypatch):
    monkeypatch.setattr(storage_check, "REST_SECONDS", 0)


@contextlib.asynccontextmanager
async def node_that_says(answer):
    async def serve(reader, writer):
        with contextlib.closing(writer):
            assert await reader.readexactly(4) == b"srvr"
            writer.write(answer)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def test_each_node_outside_the_quorum_is_named():
    async with (
        node_that_says(b"Zxid: 0x1\nMode: follower\nNode count: 5\n") as follower,
        node_that_says(b"This ZooKeeper instance is not currently serving requests\n") as looking,
        node_that_says(b"Mode: standalone\n") as alone,
    ):
        with reserve() as closed:
            assert await ensemble_faults(f"{follower},{looking}, {alone},{closed}/chroot", None, PATIENCE) == [
                f"ZooKeeper at {looking} is not in the quorum",
                f"ZooKeeper at {alone} runs standalone, outside the ensemble",
                f"ZooKeeper at {closed} is down",
            ]
        assert await ensemble_faults(alone, None, PATIENCE) == []


async def test_health_follows_the_check_of_the_storage(tmp_path):
    (faults := tmp_path / "faults").write_bytes(b"a copy is missing\n\nand \x1b another\n")
    command = shlex.join(["sh", "-c", f"! cat {faults} 2>/dev/null"])
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace, check_storage=command) as monitor:
        await becomes(monitor, health="warning", faults=["a copy is missing", "and \\x1b another"])
        assert await monitor.metric("hypercell_redundancy_faults") > 0
        faults.unlink()
        await becomes(monitor, health="ok")


@pytest.mark.parametrize(
    ("command", "seconds", "fault"),
    [("false", PATIENCE, "ended with status 1"), ("sh -c 'sleep 600; true'", 0.05, "has no answer after 0.05 s")],
)
async def test_a_check_that_says_nothing_is_a_fault(monkeypatch, command, seconds, fault):
    monkeypatch.setattr(storage_check, "TIMEOUT_SECONDS", seconds)
    check = StorageCheck(command, tasks := Tasks())

    async def is_reported():
        return await check.faults() == [f"the check of the storage {fault}"]

    await until(is_reported)
    await tasks.close()


@pytest.mark.parametrize("command", ["no-such-program --flag", "sh -c 'unclosed", " "])
def test_a_wrong_command_is_refused_at_start(command):
    with fails_with(Code.BAD_CONFIGURATION, "--check-storage"):
        StorageCheck(command, Tasks())
