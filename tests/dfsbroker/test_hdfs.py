"""HDFS, on real NameNodes and DataNodes. `ours` and `theirs` are two brokers, each with its own leases."""

import errno
import io
import itertools
import os
import random
import signal
import socket
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from unittest.mock import Mock

import pytest

from hypercell.backup.folder import Folder
from hypercell.bulk import urls
from hypercell.bulk.files import LocalFiles
from hypercell.model.errors import Code, Fenced, Unavailable
from hypercell.model.limits import MIB
from hypercell.runtime.settings import Settings
from hypercell_dfsbroker.service import open_backend
from tests.support.broker import BrokerProcess, connected
from tests.support.hdfs import BLOCK_BYTES, acting_as
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE, eventually

pytest.importorskip("jpype", reason="the extra `hdfs` is not installed")

from hypercell.bulk.hdfs import _Writer
from hypercell.storage.hdfs.client import _path
from hypercell.storage.hdfs.datanodes import WATCH, DataNode, State, Watch
from hypercell.storage.hdfs.output import Output


@pytest.fixture
def frozen_ports(monkeypatch):
    """Only a DataNode whose data port is put here can miss a probe. The others may be as slow as the machine is."""
    ports, probe = set(), DataNode.probe
    monkeypatch.setattr(
        DataNode, "probe", lambda node: probe(node) if node.data_port in ports else probe(node, PATIENCE)
    )
    return ports


@pytest.fixture
def start(hdfs, name, monkeypatch, frozen_ports):
    for variable, value in hdfs.env.items():
        monkeypatch.setenv(variable, value)
    monkeypatch.setattr("hypercell_dfsbroker.hdfs.open_segments.SWEEP_SECONDS", 3600)  # the tests sweep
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


def recover(backend, log="log"):
    return {segment: backend.logs.read(log, segment, 0, end) for segment, end in backend.logs.fence(log).items()}


def java_status(backend, path):
    return backend._folder._client._system.getFileStatus(_path(backend._folder._root + path))


def pipeline(backend, log):
    """Return the data ports of the DataNodes of the log's last segment."""
    folder, path = backend._folder, backend.list_files(f"logs/{log}")[-1]
    return [node.data_port for node in folder._client.pipeline(folder._root + path)]


def retried(call):
    def succeeds():
        with suppress(Unavailable):
            call()
            return True

    eventually(succeeds)


class Log:
    """Writes as a range server does: after a failure, it goes on in a new segment."""

    def __init__(self, backend, name):
        self.backend, self.name, self.segment, self.acknowledged = backend, name, 1, {}
        self.commit()

    def commit(self):
        retried(self.try_commit)

    def try_commit(self):
        earlier = self.acknowledged.get(self.segment, b"")
        data = b"%d:%d;" % (self.segment, len(earlier))
        try:
            self.backend.logs.append(self.name, self.segment, len(earlier), memoryview(data), True)
        except Unavailable:
            self.segment += 1
            raise
        self.acknowledged[self.segment] = earlier + data

    def check(self, recovered):
        assert {at: recovered[at][: len(data)] for at, data in self.acknowledged.items()} == self.acknowledged


def logs_with_the_victim_in_each_place(backend, hdfs):
    """Hadoop finds a failure by other means at the start, middle and end of a pipeline."""
    port, logs = hdfs.victim.ask("data port"), {}
    numbers = itertools.count()
    while len(logs) < 3:
        log = Log(backend, f"log{next(numbers)}")
        logs[pipeline(backend, log.name).index(port)] = log
    return list(logs.values())


def write_and_read(writer, reader, seed):
    data = random.Random(seed).randbytes(BLOCK_BYTES + 1000)
    retried(lambda: writer.put(f"file{seed}", memoryview(data)))
    assert reader.read(f"file{seed}", 0, 2 * len(data)) == data


def test_a_bad_set_up_is_named(start, ours, hdfs, name, monkeypatch):
    ours.create("file").finish()
    for url, cause in [
        ("hdfs:///path", "hdfs://host:port/path"),
        (f"{hdfs.url}/{name}/file", "not a directory"),
        ("hdfs://127.0.0.1:port/path", "port"),
    ]:
        with fails_with(Code.BAD_CONFIGURATION, cause):
            start(url)
    with acting_as("stranger"), fails_with(Code.BAD_CONFIGURATION, "Permission denied"):
        start()
    system = ours._folder._client._system
    system.mkdirs(coded := _path(f"/{name}/coded"))
    system.setErasureCodingPolicy(coded, "RS-6-3-1024k")
    with fails_with(Code.BAD_CONFIGURATION, "erasure-coded"):
        start(f"{hdfs.url}/{name}/coded")
    monkeypatch.setattr("hypercell_dfsbroker.hdfs.backend.START_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, fails_with(Code.BAD_CONFIGURATION, "did not answer"):
        start(f"hdfs://127.0.0.1:{silent.getsockname()[1]}/path")


@pytest.mark.parametrize(
    ("script", "cause"), [("echo no JAVA_HOME >&2; exit 1", "classpath` failed: no JAVA_HOME"), ("", "set HADOOP_HOME")]
)
def test_a_missing_client_is_named(tmp_path, script, cause):
    (tmp_path / "bin").mkdir()
    (hadoop := tmp_path / "bin" / "hadoop").write_text(f"#!/bin/sh\n{script}")
    hadoop.chmod(0o700)
    command = [sys.executable, "-m", "hypercell_dfsbroker", "--listen", "127.0.0.1:0", "--dfs", "hdfs://127.0.0.1:1/a"]
    env = {**os.environ, "HADOOP_HOME": str(tmp_path), "CLASSPATH": ""}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert cause in result.stderr


def test_the_jvm_leaves_signals_forks_and_the_exit_to_python(hdfs):
    program = """if True:
        import os, signal, sys, threading
        from hypercell.storage.hdfs import jvm

        starter = threading.Thread(target=jvm.start)
        starter.start()
        starter.join()
        if os.fork() == 0:
            try:
                jvm.start()
            except OSError as error:
                sys.exit(error.strerror)
        os.wait()
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            print("interrupted")
    """
    env = {**os.environ, **hdfs.env}
    result = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "interrupted\n")
    assert "spawn a process" in result.stderr


@pytest.mark.long
async def test_a_broker_finds_the_client_through_hadoop_home_and_stops_cleanly(ours, hdfs, name, tmp_path):
    (tmp_path / "bin").mkdir()
    (hadoop := tmp_path / "bin" / "hadoop").write_text(f"#!/bin/sh\necho '{hdfs.env['CLASSPATH']}'")
    hadoop.chmod(0o700)
    env = {"HADOOP_HOME": str(tmp_path), "HADOOP_CONF_DIR": "", "CLASSPATH": ""}
    with BrokerProcess(f"{hdfs.active_url}/{name}", env) as broker:
        async with connected(broker) as storage:
            await storage.append_log("log", 1, 0, b"abc", True)
            broker.process.send_signal(signal.SIGTERM)
            assert broker.process.wait(120) == 0
    assert not ours._folder.is_open("logs/log/00000001.log")


def test_every_append_and_every_block_reaches_the_datanodes_disk(ours, theirs, hdfs):
    data = random.Random(1).randbytes(3 * MIB + 5)
    for offset in range(3):
        syncs = hdfs.ask("disk syncs")
        append(ours, 1, offset, b"a")
        assert hdfs.ask("disk syncs") > syncs
    syncs = hdfs.ask("disk syncs")
    with closing(ours.create("file")) as file:
        file.append(memoryview(data))
        file.finish()
    assert hdfs.ask("disk syncs") - syncs >= 4  # blocks have 1 MiB here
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


def test_a_commit_needs_no_namenode(ours, theirs, hdfs):
    log = Log(ours, "log")
    transactions = hdfs.ask("transactions")
    for _ in range(100):
        log.try_commit()
    assert hdfs.ask("transactions") - transactions < 50  # other tests' brokers may still be closing their files
    with hdfs.between("enter safe mode", "leave safe mode"):
        log.try_commit()
        with pytest.raises(Unavailable, match="safe mode"):
            ours.create("file")
    assert recover(theirs) == log.acknowledged


@pytest.mark.parametrize("sync", [False, True])
def test_an_open_segment_reads_whole_though_the_namenode_has_a_stale_length(ours, theirs, sync):
    data, written = random.Random(1).randbytes(2 * BLOCK_BYTES + 700), 0
    for end in (1, 600, BLOCK_BYTES - 1, BLOCK_BYTES, BLOCK_BYTES + 1, len(data) - 1, len(data)):
        ours.logs.append("log", 1, written, memoryview(data[written:end]), sync)
        assert theirs.logs.read("log", 1, 0, len(data)) == data[:end]
        written = end
    assert java_status(ours, "logs/log/00000001.log").getLen() < len(data)
    assert recover(theirs) == {1: data}


def test_a_sweep_notices_a_deleted_segment(ours, theirs):
    append(ours, 1, 0, b"abc")
    theirs.logs.trim("log", None)
    ours.logs._open.sweep()
    with fails_with(Code.FILE_NOT_FOUND):
        append(ours, 1, 3, b"d")


@pytest.mark.long
def test_a_datanode_is_killed(ours, theirs, hdfs, monkeypatch):
    logs, orphan = logs_with_the_victim_in_each_place(ours, hdfs), Log(ours, "orphan")
    write_and_read(ours, theirs, 0)
    unfinished, data = ours.create("unfinished"), random.Random(9).randbytes(3 * BLOCK_BYTES)
    unfinished.append(memoryview(data[: BLOCK_BYTES // 2]), "hflush")
    with ThreadPoolExecutor() as pool, hdfs.victim_killed():
        recovered = pool.submit(recover, theirs, "orphan")  # with the dead node still in its pipeline
        for log in logs:
            log.try_commit()
            assert len(pipeline(ours, log.name)) == 2
        unfinished.append(memoryview(data[BLOCK_BYTES // 2 :]))
        unfinished.finish()
        assert theirs.read("unfinished", 0, len(data)) == data
        for seed in range(3):
            write_and_read(ours, theirs, seed)
        logs.append(Log(ours, "new"))
        with monkeypatch.context() as patch:
            patch.setattr("hypercell.storage.hdfs.output.SAFE_REPLICAS", 3)
            with pytest.raises(Unavailable, match="only 2"):
                append(ours, 1, 0, b"unsafe")
            with pytest.raises(Unavailable, match="only 2"):
                ours.put("unsafe", memoryview(data[:BLOCK_BYTES]))
        ours.logs._open.sweep()
        for log in logs:
            log.try_commit()  # no segment was closed, since no better pipeline is to be had
        orphan.check(recovered.result())
    with pytest.raises(Fenced):
        orphan.try_commit()

    def has_three_replicas_again(log):
        ours.logs._open.sweep()
        log.commit()
        return len(pipeline(ours, log.name)) == 3

    for log in logs:
        eventually(lambda: has_three_replicas_again(log))  # noqa: B023 - called at once
        assert not ours._folder.is_open(f"logs/{log.name}/00000001.log")
        log.check(recover(ours, log.name))


@pytest.mark.long
def test_a_datanode_freezes(ours, theirs, hdfs, frozen_ports):
    """Hadoop alone would wait for over a minute at each step, and longer than `eventually` does."""
    logs, orphan = logs_with_the_victim_in_each_place(ours, hdfs), Log(ours, "orphan")
    for seed in range(3):
        write_and_read(ours, ours, seed)
    frozen_ports.add(hdfs.victim.ask("data port"))
    with ThreadPoolExecutor() as pool, hdfs.victim_frozen():
        recovered = pool.submit(recover, theirs, "orphan")
        stalled = [pool.submit(log.try_commit) for log in logs]
        for commit in stalled:
            assert "does not answer" in str(commit.exception())
        for seed in range(6):
            write_and_read(ours, theirs, seed)
        for log in logs:
            log.commit()
            assert len(pipeline(ours, log.name)) == 2
        ours.logs._open.sweep()
        assert not any(ours._folder.is_open(f"logs/{log.name}/00000001.log") for log in logs)
        orphan.check(recovered.result())
        for log in logs:
            log.check(recover(ours, log.name))
    with pytest.raises(Fenced):
        orphan.try_commit()
    eventually(lambda: not WATCH.silent())
    assert len(pipeline(ours, Log(ours, "new").name)) == 3


@pytest.mark.long
def test_a_busy_datanode_is_used_if_it_is_needed(ours, hdfs, monkeypatch):
    """Where three replicas count as safe, one busy node is what one busy and one dead node are otherwise."""
    monkeypatch.setattr("hypercell.storage.hdfs.output.SAFE_REPLICAS", 3)
    names, address = map(str, itertools.count()), ("127.0.0.1", hdfs.ask("data port"))

    def is_refused():
        try:
            ours.put(next(names), memoryview(b"a"))
        except Unavailable:
            return True
        return False

    with hdfs.between("consider load", "ignore load"), ExitStack() as load:
        for _ in range(300):
            load.enter_context(socket.create_connection(address))
        eventually(is_refused)
        assert not is_refused()


@pytest.mark.long
def test_the_namenode_fails_over(ours, theirs, hdfs):
    log, orphan = Log(ours, "log"), Log(ours, "orphan")
    write_and_read(ours, ours, 0)
    orphan.commit()
    with hdfs.between("fail over", "restart standby"):
        log.try_commit()
        log.segment += 1
        log.commit()
        for seed in range(2):
            write_and_read(ours, theirs, seed)
        orphan.check(recover(theirs, "orphan"))
        with pytest.raises(Fenced):
            orphan.try_commit()
        log.check(recover(ours))


@pytest.mark.parametrize(
    ("nodes", "is_delayed"),
    [
        ([(State.UP, 0), (State.UP, 1), (State.UP, 2)], False),
        ([(State.UP, 0), (State.UP, 1), (State.REFUSING, 2)], True),  # it would be given the job
        ([(State.UP, 0), (State.UP, 2), (State.REFUSING, 1)], False),
        ([(State.UP, 29), (State.UP, 30), (State.SILENT, 0)], True),
        ([(State.UP, 29), (State.UP, 31), (State.SILENT, 0)], False),
        ([(State.UP, 5), (State.SILENT, 0)], False),  # the NameNode would include it even when stale
        ([(State.SILENT, 0), (State.SILENT, 0)], False),
    ],
)
def test_a_lease_recovery_waits_only_while_that_helps(nodes, is_delayed, monkeypatch):
    monkeypatch.setattr(DataNode, "probe", lambda node: nodes[node.rpc_port][0])
    monkeypatch.setattr(Watch, "_await_return", lambda *_: None)
    pipeline = [DataNode("127.0.0.1", at, at, heartbeat, None) for at, (_, heartbeat) in enumerate(nodes)]
    assert Watch().would_delay_recovery(pipeline, stale_ms=30) is is_delayed


def test_closing_a_file_whose_write_failed_gives_the_cause(monkeypatch):
    monkeypatch.setattr(Output, "_write", Mock(side_effect=OSError(errno.EDQUOT, "over the quota")))
    output = Output(Mock(), "/file", Mock(), 3, BLOCK_BYTES, patient=True)
    with pytest.raises(OSError, match="over the quota"), io.BufferedWriter(_Writer(output)) as file:
        file.write(bytes(MIB))


def test_an_export_that_fails_keeps_its_cause_though_the_close_fails_too(monkeypatch):
    system = Mock(protocol="hdfs", **{"isdir.return_value": False, "info.side_effect": FileNotFoundError})
    system.open().close.side_effect = OSError("cannot close")
    monkeypatch.setattr(urls, "locate", lambda _: (system, "/file"))
    with pytest.raises(OSError, match="the cause"), urls.replacing("hdfs://name/file"):
        raise OSError("the cause")
    assert (system.rm_file.call_count, system.mv.call_count) == (1, 0)


def test_an_export_replaces_a_file_and_has_the_clusters_block_size(ours, hdfs, name):
    files, url = LocalFiles(), f"{hdfs.url}/{name}/out/a #1.tsv"
    system, path = urls.locate(url)
    for data in (b"old", b"new"):
        with files.write(url) as file:
            file.write(data)
        if data == b"old":
            system.chmod(path, 0o640)
    with fails_with(Code.EXTERNAL, "cut short"), files.write(url):
        raise OSError("cut short")
    with files.read(url) as file:
        assert file.read() == b"new"
    assert files.listing(f"{hdfs.url}/{name}/ou?/*") == (f"{hdfs.url}/{name}/", ["out/a #1.tsv"])
    assert system.info(path)["mode"] == 0o640
    status = java_status(ours, "out/a #1.tsv")
    assert (status.getBlockSize(), status.getReplication()) == (BLOCK_BYTES, 3)
    with fails_with(Code.FILE_NOT_FOUND, "No such file"):
        files.read(f"{url}.missing")


@pytest.mark.usefixtures("start")
def test_a_load_can_read_inside_an_archive(hdfs, name):
    with urls.replacing(url := f"{hdfs.url}/{name}/a.zip") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.tsv", b"inside")
    with urls.read(f"zip://a.tsv::{url}") as file:
        assert file.read() == b"inside"


async def test_backups_and_loads_can_read_a_url_there(ours, hdfs, name):
    async def pieces():
        yield data

    folder, data = Folder(f"{hdfs.url}/{name}"), random.Random(0).randbytes(9 * MIB)
    for _ in range(2):
        await folder.write("a/b", pieces())
    assert await folder.sizes("a") == {"a/b": len(data)}
    assert java_status(ours, "a/b").getBlockSize() == BLOCK_BYTES
    assert b"".join([piece async for piece in folder.read("a/b")]) == data
    with urls.read(f"{folder.url}/a/b") as file:
        assert file.read() == data
