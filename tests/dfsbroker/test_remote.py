"""What S3 and HDFS promise alike, with real processes."""

import asyncio
import itertools
import subprocess
import sys
from contextlib import nullcontext

import pytest

from hypercell.model.errors import Fenced
from hypercell.storage.interface import read_file
from tests.support.broker import BrokerProcess, connected
from tests.support.cluster import RealCluster
from tests.support.storage import write_file

pytestmark = pytest.mark.long


@pytest.fixture(params=["s3", "hdfs"])
def kind(request):
    return request.param


@pytest.fixture
def server(request, kind):
    return request.getfixturevalue("minio" if kind == "s3" else "hdfs")


@pytest.fixture
def survivor(request, kind):
    return request.getfixturevalue(f"{kind}_broker")


@pytest.fixture
def victim(survivor):
    """Another broker on the same storage."""
    with BrokerProcess(survivor.root, survivor.env) as process:
        yield process


def record(number):
    return b"%07d" % number


def test_a_missing_extra_says_what_to_install(kind):
    without = "import sys; sys.modules.update(s3fs=None, jpype=None); import hypercell_dfsbroker.__main__"
    command = [sys.executable, "-c", without, "--listen", "127.0.0.1:0", "--dfs", f"{kind}://"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert f"pip install '.[{kind}]'" in result.stderr


async def test_what_a_killed_broker_acknowledged_is_read_through_another(victim, survivor, name):
    async with connected(victim) as storage:
        await write_file(storage, name, b"finished")
        for number in range(20):
            await storage.append_log(name, 1, 7 * number, record(number), True)
        victim.kill()
    async with connected(survivor) as storage:
        assert await storage.fence_log(name) == {1: 140}
        assert await storage.read_log(name, 1, 0, 999) == b"".join(map(record, range(20)))
        assert await read_file(storage, name) == b"finished"


async def test_a_fence_from_another_broker_covers_all_that_a_busy_writer_was_told(victim, survivor, name):
    async def write(storage, log, per_segment):
        acknowledged = {}
        for number in itertools.count():
            segment, place = divmod(number, per_segment)
            try:
                await storage.append_log(log, segment, 7 * place, record(number), True)
            except Fenced:
                break
            acknowledged[segment] = acknowledged.get(segment, b"") + record(number)
            if number == 4:
                under_way.set()
        return acknowledged

    async with connected(victim) as ours, connected(survivor) as theirs:
        for per_segment in (1, 2, 1_000_000):
            log, under_way = f"{name}{per_segment}", asyncio.Event()
            writer = asyncio.create_task(write(ours, log, per_segment))
            await asyncio.wait_for(under_way.wait(), 60)
            lengths = await theirs.fence_log(log)
            for segment, data in (await writer).items():
                assert lengths[segment] >= len(data)
                assert await theirs.read_log(log, segment, 0, len(data)) == data


def test_a_cluster_reads_back_after_kill_9(server, kind, name, tmp_path, monkeypatch):
    def insert(rows):
        return "".join(f"INSERT INTO t VALUES ('{row:03}', 'f', 'v{row}'), ('sum', 'n', '+1');" for row in rows)

    for variable, value in server.env.items():
        monkeypatch.setenv(variable, value)
    with RealCluster(tmp_path, "--dfs", f"{server.url}/{name}", "--range-servers", "1") as cluster:
        script = f"CREATE TABLE t (f, n COUNTER); {insert(range(20))} COMPACT TABLE t; {insert(range(20, 40))}"
        written = cluster.hsh(script)
        assert written.returncode == 0, written.stderr
        with server.between("enter safe mode", "leave safe mode") if kind == "hdfs" else nullcontext():
            written = cluster.hsh(insert(range(40, 60)))  # a put needs no NameNode
        assert written.returncode == 0, written.stderr
        cluster.kill_all()
        cluster.up()
        expected = [f"{row:03}\tf\tv{row}" for row in range(60)] + ["sum\tn\t60"]
        assert cluster.hsh("SELECT * FROM t;").stdout.decode().splitlines() == expected
    assert not (tmp_path / "storage").exists()
