"""The workloads that go through Thrift. Each function yields one run at a time, with the name of its workload.

Where there are several, they take turns, so that a slow spell of the machine falls on all of them alike.
"""

import math
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from itertools import product
from signal import SIGINT

from benchmarks.common import check
from benchmarks.suite.meter import Figures, figures_of, metered, repeating
from benchmarks.suite.session import BATCH_ROWS, LOADERS, Session, Table, loading
from hypercell.model.limits import MIB

Runs = Iterator[tuple[str, Figures]]

YCSB = {
    "A": {"read": 50, "update": 50},
    "B": {"read": 95, "update": 5},
    "C": {"read": 100},
    "D": {"read": 95, "insert": 5},
    "E": {"short_scan": 95, "insert": 5},
    "F": {"read": 50, "read_modify_write": 50},
}
CLIENTS = (1, 64)
STEADY_WINDOWS = 60
WARM_JIT_CORES = 0.04
REHEARSAL_SECONDS = 30
LOAD, LOAD_WITHOUT_SYNC = "Bulk load", "Bulk load, NO_LOG_SYNC"
SCANS = {
    "Full scan": {"scan": 1},
    "Scan, prefix filter": {"filtered_scan": 1, "filter": "prefix"},
    "Scan, regex filter": {"filtered_scan": 1, "filter": "regex"},
}


def with_clients(name: str, clients: int) -> str:
    return f"{name}, {clients} client{'s' * (clients > 1)}"


def ycsb_name(letter: str, distribution: str, clients: int) -> str:
    return with_clients(f"YCSB {letter}, {distribution.replace('z', 'Z')}", clients)


def warm_up(session: Session) -> None:
    """Take every path, on a table that is then dropped."""
    table, seconds = session.create("warm"), session.scale.seconds
    session.generate(table, **loading(session.scale.rows // 2))
    session.system.flush(table.name)
    loaded = session.create("warm_loads")

    def take_every_path() -> None:
        for clients in CLIENTS:
            mix = {"read": 55, "update": 35, "insert": 3, "short_scan": 7, "distribution": "zipfian"}
            session.generate(table, **mix, clients=clients, seconds=2 * seconds)
        session.generate(session.counters, increment=1, clients=8, seconds=seconds / 4)
        session.generate(loaded, **loading(session.scale.rows // 10))
        for scan in SCANS.values():
            session.generate(table, **scan, operations=1)

    _repeat_until_compiled(session, take_every_path)
    session.system.drop(table.name)
    session.system.drop(loaded.name)


def _repeat_until_compiled(session: Session, work: Callable[[], object], seconds: float = math.inf) -> None:
    deadline = time.monotonic() + min(seconds, session.scale.warm_seconds)
    while True:
        with metered(session.system.pids) as usage:
            work()
        if usage.jit_cores < WARM_JIT_CORES or time.monotonic() > deadline:
            return


def bulk(session: Session, also_without_sync: bool = False) -> Runs:
    def rehearse() -> None:
        table = session.create("bulk")
        session.generate(table, **loading(session.scale.bulk_rows))
        session.system.drop(table.name)

    _repeat_until_compiled(session, rehearse, REHEARSAL_SECONDS)
    for _ in range(session.scale.runs):
        yield LOAD, _load(session)
        if also_without_sync:
            yield LOAD_WITHOUT_SYNC, _load(session, no_log_sync=1)


def _load(session: Session, **options: object) -> Figures:
    """The clock stops at the last acknowledgement. The bytes written and stored are those after a flush."""
    system, table = session.system, session.create("bulk")
    with metered(system.pids) as with_flush:
        with metered(system.pids) as usage:
            work = session.generate(table, **loading(session.scale.bulk_rows), **options)
        system.flush(table.name)
    usage.bytes_written = with_flush.bytes_written
    stored = {"loaded_mib": work.bytes_written / MIB, "stored_mib": system.stored_bytes(table.name) / MIB}
    session.generate(table, filtered_scan=1, operations=1)  # finds whether any batch is missing
    system.drop(table.name)
    return figures_of(work, usage, BATCH_ROWS * table.fields) | stored


def scans(session: Session) -> Runs:
    table, scale = session.records, session.scale
    for _, (name, scan) in product(range(scale.runs), SCANS.items()):
        yield name, session.measure(table, table.rows * table.fields, **scan, seconds=scale.seconds)


def ycsb(session: Session, letters: str = "ABCDEF", skews: tuple = (True, False), crowds: tuple = CLIENTS) -> Runs:
    for _, letter, skewed, clients in product(range(session.scale.runs), letters, skews, crowds):
        distribution = "uniform" if not skewed else "latest" if letter == "D" else "zipfian"
        options = {"distribution": distribution, "clients": clients, "seconds": session.scale.seconds}
        yield ycsb_name(letter, distribution, clients), session.measure(session.records, **YCSB[letter], **options)


def counters(session: Session) -> Runs:
    for _, clients in product(range(session.scale.runs), CLIENTS):
        figures = session.measure(session.counters, increment=1, clients=clients, seconds=session.scale.seconds)
        yield with_clients("Hot counters", clients), figures


def large(session: Session) -> Runs:
    _repeat_until_compiled(session, lambda: list(_write_and_read_large(session)), REHEARSAL_SECONDS)
    for _ in range(session.scale.runs):
        yield from _write_and_read_large(session)


def _write_and_read_large(session: Session) -> Runs:
    scale, table = session.scale, session.create("large", fields=1, value_bytes=1_000_000)
    yield "1 MB values, write", session.measure(table, insert=1, clients=LOADERS, operations=scale.large_values)
    yield "1 MB values, read", session.measure(table, read=1, clients=LOADERS, seconds=scale.seconds)
    session.system.drop(table.name)


def cold(session: Session) -> Runs:
    """For a system that was started with `cold_memory_mib`."""
    scale, table = session.scale, session.create("cold", fields=1, value_bytes=1000)
    session.generate(table, **loading(10 * scale.cold_memory_mib * MIB // table.value_bytes))
    session.system.flush(table.name)
    _await_idle(session)
    _repeat_until_compiled(session, lambda: session.generate(table, read=1, clients=8, seconds=2 * scale.seconds))
    for _, clients in product(range(scale.runs), CLIENTS):
        figures = session.measure(table, read=1, clients=clients, seconds=scale.seconds)
        yield with_clients("Reads of 10 times the memory", clients), figures


def _await_idle(session: Session) -> None:
    """Let the compactions that a load has caused end, for up to two minutes."""
    for _ in range(240):
        with metered(session.system.pids) as usage:
            time.sleep(0.5)
        if usage.cpu_seconds < 0.05:
            return


def paced(session: Session) -> Runs:
    for _, letter in product(range(session.scale.runs), "AC"):
        yield f"YCSB {letter}, Zipfian", _at_fixed_rate(session, **YCSB[letter], distribution="zipfian")


def _at_fixed_rate(session: Session, **options: object) -> Figures:
    scale = session.scale
    return session.measure(session.records, **options, clients=64, rate=scale.offered_rate, seconds=scale.paced_seconds)


def busy(session: Session) -> Runs:
    """Point reads of a table that is being compacted and scanned without a pause. Only Hypercell can be told to."""
    table, ended = session.records, []

    def compact() -> None:
        session.generate(Table(table.name, table.rows), update=1, operations=1)  # so that there is work to do
        session.system.compact(table.name)
        ended.append(time.monotonic())

    def scan() -> None:
        session.generate(table, scan=1, seconds=session.scale.paced_seconds / 5)

    for _ in range(session.scale.runs):
        yield "Point reads alone", _at_fixed_rate(session, read=1)
        ended.clear()
        with repeating(compact), repeating(scan):
            figures = _at_fixed_rate(session, read=1)
        yield "Point reads beside a major compaction and a full scan", figures | {"compactions": len(ended)}


def steady(session: Session) -> Runs:
    """Write as fast as the system allows. The rows are overwritten in turn, or the disk would fill."""
    scale, table, files = session.scale, session.create("steady"), []
    window = scale.steady_seconds / STEADY_WINDOWS
    options = loading(0) | {"wrap": scale.steady_rows, "seconds": scale.steady_seconds, "window": window}

    def count_files() -> None:
        files.append((time.monotonic() - start, max(map(len, session.system.files_by_range(table.name)))))

    start = time.monotonic()
    with metered(session.system.pids) as usage, repeating(count_files, window / 10):
        work = session.generate(table, **options)
    stored = session.system.stored_bytes(table.name)
    session.generate(table, scan=1, operations=1)
    cells, most_files = BATCH_ROWS * table.fields, [0] * STEADY_WINDOWS
    for moment, count in files:
        number = min(int(moment / window), STEADY_WINDOWS - 1)
        most_files[number] = max(most_files[number], count)
    course = {"window_rates": [calls * cells / window for calls in work.windows], "window_files": most_files}
    sizes = {"loaded_mib": work.bytes_written / MIB, "stored_mib": stored / MIB}
    yield "Steady writes", figures_of(work, usage, cells) | sizes | course


def syncs(session: Session, durable: bool = False) -> Runs:
    """Count the system calls that force data to the disk, while one client writes. A durable write needs one."""
    table = session.records
    traced = [argument for pid in session.system.pids for argument in ("-p", str(pid))]
    command = ["strace", "-f", "-e", "trace=fsync,fdatasync,sync_file_range,syncfs,msync,pwritev2", "-y", *traced]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        try:
            for _ in session.system.pids:
                if "attached" not in (line := strace.stderr.readline()):
                    raise RuntimeError(f"strace could not attach: {line}")
            work = session.generate(table, update=1, operations=100)
        finally:
            strace.send_signal(SIGINT)
        calls = re.findall(r"sync\w*\(|RWF_D?SYNC", strace.stderr.read())
    check(not durable or len(calls) >= work.operations, f"{work.operations} writes made only {len(calls)} syncs")
    yield "Single writes", {"writes": work.operations, "syncs": len(calls)}
