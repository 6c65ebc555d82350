"""HDFS, on a real NameNode and DataNode. `ours` and `theirs` are two brokers, each with its own leases."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from hypercell.backup.folder import Folder
from hypercell.bulk import urls
from hypercell.model.errors import Code, Fenced, Unavailable
from hypercell.model.limits import MIB
from hypercell.runtime.settings import Settings
from hypercell.supervisor.ports import reserve
from hypercell_dfsbroker.service import open_backend
from tests.support.storage import fails_with


@pytest.fixture
def start(hdfs, name, monkeypatch):
    for variable, value in hdfs.env.items():
        monkeypatch.setenv(variable, value)
    with ExitStack() as held:
        yield lambda url=f"{hdfs.url}/{name}": held.enter_context(closing(open_backend(url, Settings())))


@pytest.fixture
def ours(start):
    return start()


@pytest.fixture
def theirs(start):
    return start()


def append(backend, segment, offset, data):
    backend.logs.append("log", segment, offset, memoryview(data), True)


def recover(backend):
    return {segment: backend.logs.read("log", segment, 0, end) for segment, end in backend.logs.fence("log").items()}


def test_a_bad_set_up_is_named(start, ours, hdfs, name, monkeypatch):
    ours.create("file").finish()
    for url, cause in [("hdfs:///path", "hdfs://host:port/path"), (f"{hdfs.url}/{name}/file", "not a directory")]:
        with fails_with(Code.BAD_CONFIGURATION, cause):
            start(url)
    monkeypatch.setenv("HADOOP_USER_NAME", "stranger")
    with fails_with(Code.BAD_CONFIGURATION, "Permission denied"):
        start()
    monkeypatch.setattr("hypercell_dfsbroker.hdfs.backend.START_SECONDS", 0.2)
    with reserve() as silent, fails_with(Code.BAD_CONFIGURATION, "did not answer"):
        start(f"hdfs://{silent}/path")


def test_every_append_and_every_block_reaches_the_datanodes_disk(ours, theirs, hdfs):
    data = random.Random(1).randbytes(3 * MIB + 5)
    for offset in range(3):
        syncs = hdfs.disk_syncs()
        append(ours, 1, offset, b"a")
        assert hdfs.disk_syncs() > syncs
    syncs = hdfs.disk_syncs()
    with closing(ours.create("file")) as file:
        file.append(memoryview(data))
        file.finish()
    assert hdfs.disk_syncs() - syncs >= 4  # blocks have 1 MiB here
    offsets = range(0, len(data), 100_000)
    with ThreadPoolExecutor(8) as pool:
        assert b"".join(pool.map(lambda offset: theirs.read("file", offset, 100_000), offsets)) == data


def test_lease_recovery_shuts_out_a_writer_with_an_open_segment(ours, theirs):
    data = random.Random(1).randbytes(MIB + 700)
    append(ours, 1, 0, data)
    assert recover(theirs) == {1: data}
    for segment, offset in [(1, len(data)), (1, len(data)), (2, 0)]:
        with pytest.raises(Fenced):
            append(ours, segment, offset, b"zombie")
    assert recover(theirs) == {1: data}


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_fence_stops_a_segment_that_is_being_created(ours, theirs, monkeypatch, when):
    def create_around_a_fence(path):
        writer = create(path) if when == "after" else None
        assert theirs.logs.fence("log") == ({1: 0} if writer else {})
        return writer or create(path)

    create = ours._folder.create
    monkeypatch.setattr(ours._folder, "create", create_around_a_fence)
    with pytest.raises(Fenced):
        append(ours, 1, 0, b"abc")
    assert recover(theirs) == {1: b""}


def test_a_restarted_broker_sends_the_writer_to_a_new_segment(start, ours):
    append(ours, 1, 0, b"abc")
    restarted = start()
    with pytest.raises(Unavailable, match="new segment"):
        append(restarted, 1, 3, b"d")
    append(restarted, 2, 0, b"d")
    assert recover(restarted) == {1: b"abc", 2: b"d"}


@pytest.mark.usefixtures("start")
async def test_backups_and_loads_can_read_a_url_there(hdfs, name):
    async def pieces():
        yield data

    folder, data = Folder(f"{hdfs.url}/{name}"), random.Random(0).randbytes(9 * MIB)
    await folder.write("a/b", pieces())
    assert await folder.sizes("a") == {"a/b": len(data)}
    assert b"".join([piece async for piece in folder.read("a/b")]) == data
    with urls.read(f"{folder.url}/a/b") as file:
        assert file.read() == data
