"""The load generator passes a real Hypercell, and catches each kind of wrong answer."""

import itertools
import socket
import socketserver
import struct
import threading
import time
from contextlib import closing, contextmanager

import pytest

import hypercell
from benchmarks.suite.programs import RunFailed, generate_load
from benchmarks.suite.workloads import SCANS, YCSB
from tests.support.thrift import Wire, framed

ROWS = 300
_table_numbers = itertools.count()


class Loaded:
    """A table of its own, filled by the generator."""

    def __init__(self, database, port, family="f MAX_VERSIONS 1"):
        self.name, self.port = f"loadgen{next(_table_numbers)}", port
        database.execute(f"CREATE TABLE {self.name} ({family})")
        self.table = database.table(self.name)

    def generate(self, **options):
        return generate_load(**{"port": self.port, "table": self.name, "rows": ROWS, **options})


@pytest.fixture(scope="module")
def database(cluster):
    with hypercell.connect(dir=cluster.dir) as database:
        yield database
        for name in database.tables():
            if name.startswith("loadgen"):
                database.execute(f"DROP TABLE {name}")


@pytest.fixture
def loaded(cluster, database):
    loaded = Loaded(database, cluster.thrift_port)
    loaded.generate(rows=0, insert=1, batch=100, operations=ROWS // 100, clients=2)
    return loaded


@contextmanager
def proxy(port, intercept):
    """Yield a port that leads to `port`, except for the calls to which `intercept` gives its own reply."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with closing(Wire(port)) as server:
                while head := self.rfile.read(4):
                    call = head + self.rfile.read(int.from_bytes(head))
                    if not (reply := intercept(call)):
                        server.write(call)
                        reply = server.receive()
                    self.wfile.write(reply)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def lose_writes(call):
    return framed(struct.pack(">II8sIB", 0x80010002, 8, b"set_cell", 0, 0)) if call[12:20] == b"set_cell" else None


def test_a_load_writes_what_it_reports(loaded):
    work = loaded.generate(insert=1, batch=7, operations=3, no_log_sync=1)
    rows = dict(loaded.table.scan())
    assert len(rows) == work.rows == ROWS + 21
    assert work.bytes_written == 21 * (20 + 10 * len("ffield0" + 100 * "v"))
    assert {(len(key), *map(len, cells.values())) for key, cells in rows.items()} == {(20, *[100] * 10)}


@pytest.mark.parametrize("letter", YCSB)
def test_ycsb_passes(loaded, letter):
    distribution = "latest" if letter == "D" else "zipfian"
    work = loaded.generate(**YCSB[letter], distribution=distribution, clients=16, operations=300)
    assert work.operations == 300
    assert 0 < work.median <= work.p99 <= work.longest <= work.seconds
    assert (work.bytes_written > 0, work.rows > ROWS) == (letter != "C", letter in "DE")


def test_the_zipfian_distribution_has_its_skew(loaded):
    calls = []
    with proxy(loaded.port, calls.append) as port:
        loaded.generate(port=port, read=1, distribution="zipfian", operations=1000)
    share = 1 / sum(rank**-0.99 for rank in range(1, ROWS + 1))
    assert max(map(calls.count, calls)) == pytest.approx(1000 * share, rel=0.2)


EVERY_READ = [{"read": 1}, {"short_scan": 1}, *SCANS.values()]


@pytest.mark.parametrize("damage", ["changed", "moved", "missing cell", "missing row"])
def test_damage_is_caught_by_every_kind_of_read(loaded, damage):
    for reads in EVERY_READ:
        loaded.generate(**reads, operations=1)
    cell, other = list(loaded.table.cells(value_regex="^aa"))[1:3]
    match damage:
        case "changed":
            loaded.table.put(cell.row, {cell.column: cell.value[:-1] + b"!"})
        case "moved":
            loaded.table.put(cell.row, {cell.column: other.value})
        case "missing cell":
            loaded.table.delete(cell.row, cell.column)
        case "missing row":
            loaded.table.delete(cell.row)
    for reads in EVERY_READ:
        with pytest.raises(RunFailed, match="wrong answer"):
            loaded.generate(**reads, operations=10 * ROWS, clients=8)


def test_a_lost_update_is_caught(loaded):
    with proxy(loaded.port, lose_writes) as port, pytest.raises(RunFailed, match="older than an acknowledged write"):
        loaded.generate(port=port, **YCSB["A"], distribution="zipfian", operations=300)


def test_a_lost_increment_is_caught(cluster, database):
    counters = Loaded(database, cluster.thrift_port, "f COUNTER")
    counters.generate(rows=4, increment=1, operations=50, clients=8)
    with proxy(counters.port, lose_writes) as port, pytest.raises(RunFailed, match="add up to 50, not 53"):
        counters.generate(port=port, rows=4, increment=1, operations=3)


def test_at_a_fixed_rate_a_stall_counts_against_every_operation_that_it_held_up(loaded):
    stalls = iter([0, 0.4])  # the first call opens the namespace

    with proxy(loaded.port, lambda _: time.sleep(next(stalls, 0))) as port:
        work = loaded.generate(port=port, read=1, rate=100, seconds=0.195)
    assert work.operations == 20
    assert work.median > 0.25


def test_an_error_of_the_server_is_passed_on(loaded):
    with pytest.raises(RunFailed, match=r"get_row failed: .*absent"):
        loaded.generate(table="absent", read=1, operations=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reed": 1}, "unknown option 'reed'"),
        ({"read": "all"}, "read must be a number"),
        ({"read": 1, "dialect": "sql"}, "not 'sql'"),
        ({"read": 1, "scan": 1, "dialect": "cql"}, "only one kind"),
        ({}, "no operation has a share"),
        ({"read": 1}, "cannot connect"),
    ],
)
def test_bad_options_are_named(options, message):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(RunFailed, match=message):
            generate_load(port=unused.getsockname()[1], **options)
