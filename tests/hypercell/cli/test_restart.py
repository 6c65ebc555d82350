"""A rolling restart of real processes, under load. Any error in a client fails the test."""

import contextlib
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cassandra.cluster import Cluster

import hypercell as api
from hypercell.cluster_dir.pidfile import living
from hypercell.cluster_dir.state import read_state
from hypercell_idl.rangeserver import Durability
from hypercell_idl.thrift import client as idl
from tests.cql.oracle import REPLICATION
from tests.support.cluster import RealCluster, hypercell
from tests.support.secure import Certs, thrift
from tests.support.thrift import Entry, encoded, stored
from tests.support.waiting import PATIENCE, eventually

NO_LOG_SYNC = idl.MutatorFlag.NO_LOG_SYNC
PAUSE_SECONDS = 0.01  # between one client's calls, which leaves the restart some processor time


def cells(row):
    return encoded("", [Entry(row, b"c", b"", b"v"), Entry(b"total", b"n", b"", b"1")])


def pids(cluster):
    return {process["name"]: process["pid"] for process in cluster.processes()}


def retiring(cluster):
    return [file for file in living(cluster.dir) if "retiring" in file.name]


@contextlib.contextmanager
def load(*steps):
    """Repeat each step in a thread of its own. Give the list of the rows that were acknowledged."""
    stop, written = threading.Event(), []

    def repeat(step):
        for number in itertools.count():
            step(row := b"%s%d" % (step.__name__.encode(), number))
            written.append(row)
            if stop.wait(PAUSE_SECONDS):
                return

    with ThreadPoolExecutor(len(steps)) as pool:
        running = [pool.submit(repeat, step) for step in steps]
        try:
            yield written
        finally:
            stop.set()
            for each in running:
                each.result()


@pytest.mark.long
@pytest.mark.parametrize(("servers", "tls"), [(1, False), (2, True)])
def test_clients_do_not_notice(tmp_path, servers, tls):
    certs = Certs(tmp_path / "certs") if tls else None
    cluster = RealCluster(tmp_path, "--monitor-port", "0", "--range-servers", servers, "--masters", servers)
    with cluster, contextlib.ExitStack() as stack:
        address = read_state(tmp_path).address_of("thriftbroker")
        context = certs and certs.context(certs["app"])
        if tls:
            assert hypercell("grant", "--dir", tmp_path, "app", "admin", "/").returncode == 0
        steady = stack.enter_context(thrift(address, context))
        ns = steady.namespace_open("/")
        steady.hql_query(ns, "CREATE TABLE t (c, n COUNTER) SPLIT AT ('m', 'p')")
        steady.hql_query(ns, "CREATE TABLE old (c, n COUNTER)")
        steady.set_cells(ns, "old", encoded("", [Entry(b"%d" % number, b"c") for number in range(3)]))
        scanner, mutator = steady.scanner_open(ns, "old", idl.ScanSpec()), steady.mutator_open(ns, "t", NO_LOG_SYNC, 0)
        assert steady.scanner_get_row(scanner)[0].key.row == b"0"
        db = stack.enter_context(api.connect(dir=tmp_path, cert=certs and certs["app"].path))
        table, unsynced = db.table("t"), db.table("old")
        loading = db._connection.run(_unsynced_write(unsynced))

        timeouts = {"connect_timeout": PATIENCE, "control_connection_timeout": PATIENCE}
        cql = stack.enter_context(Cluster(port=cluster.cql_port, ssl_context=context, **timeouts)).connect()
        cql.execute(f"CREATE KEYSPACE k WITH {REPLICATION}")
        cql.execute("CREATE TABLE k.n (k blob PRIMARY KEY, n counter)")
        count = cql.prepare("UPDATE k.n SET n = n + 1 WHERE k = ?")

        def kept_connection(row):
            steady.mutator_set_cells(mutator, cells(row))
            steady.mutator_flush(mutator)
            assert steady.get_cell(ns, "t", row, "c") == b"v"

        def new_connection(row):
            with thrift(address, context) as client:
                client.set_cells(ns, "t", cells(row))  # with the handle of another connection, as a pool does

        def python_api(row):
            table.put(row, {"c": b"v"})
            table.increment(b"total", "n", 1)

        def cql_driver(row):
            cql.execute(count, [row], timeout=PATIENCE)
            python_api(row)

        if not tls:
            assert "still runs without TLS" in hypercell("certs", "--dir", tmp_path).stderr
        before = pids(cluster)
        with load(kept_connection, new_connection, python_api, cql_driver) as written:
            eventually(lambda: len(written) > 10)
            done = hypercell("restart", "--dir", tmp_path)
            assert (done.returncode, "still runs without TLS" in done.stderr) == (0, not tls), done.stderr
            so_far = len(written)
            eventually(lambda: len(written) > so_far + 10)

        assert {name for name, pid in pids(cluster).items() if pid in (before[name], None)} == {"supervisor"}
        db._connection.run(loading.flush())
        assert steady.scanner_get_row(scanner)[0].key.row == b"1"
        assert [cell.row for cell in stored(steady, ns, "old")] == [b"0", b"1", b"2", b"unsynced"]
        expected = {**dict.fromkeys(written, b"v"), b"total": b"%d" % len(written)}
        assert {cell.row: cell.value for cell in stored(steady, ns)} == expected
        assert len({split.location for split in steady.table_get_splits(ns, "t")}) == servers
        counted = {row: 1 for row in written if row.startswith(b"cql_driver")}
        assert dict(cql.execute("SELECT k, n FROM k.n").all()) == counted
        assert len(retiring(cluster)) == 2
        if not tls:  # with it, the old broker first waits for handshakes, and `down` is left to stop it
            steady.close()
            cql.cluster.shutdown()
            eventually(lambda: not retiring(cluster))
    assert living(tmp_path) == []


async def _unsynced_write(table):
    """Return a mutator with a batch that a server has taken, but not synced."""
    native = table._table._native()
    mutator = native.mutator(Durability.NO_SYNC)
    await mutator.add(await native.pack(lambda packer: packer.add(b"unsynced", b"c", b"", b"v")))
    await mutator._send()
    await mutator._await_batch()
    assert mutator._unsynced
    return mutator


def test_a_cluster_of_the_first_release_is_refused_by_name_and_left_alone(cluster):
    before, marker = pids(cluster), cluster.dir / "run" / "release"
    hidden = marker.rename(marker.with_suffix(".hidden"))
    try:
        done = hypercell("restart", "--dir", cluster.dir)
    finally:
        hidden.rename(marker)
    assert (done.returncode, "cannot upgrade from release 0.1.0" in done.stderr, pids(cluster)) == (1, True, before)


def test_a_bad_setting_costs_no_process(cluster):
    before, settings = pids(cluster), cluster.dir / "hypercell.toml"
    settings.write_text("memory.budgt = 1\n")
    try:
        done = hypercell("restart", "--dir", cluster.dir)
    finally:
        os.unlink(settings)
    assert (done.returncode, "did you mean 'memory.budget'" in done.stderr) == (1, True)
    assert pids(cluster) == before


def test_a_cluster_whose_only_range_server_was_stopped_is_refused_at_once(tmp_path):
    with RealCluster(tmp_path) as cluster:
        cluster.hsh("CREATE TABLE t (c); STOP rs1;")
        eventually(lambda: "rs1 was ended by STOP" in (tmp_path / "logs" / "supervisor.log").read_text())
        done = hypercell("restart", "--dir", tmp_path)
        assert (done.returncode, "no range server is running" in done.stderr) == (1, True)
