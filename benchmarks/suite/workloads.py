"""The workloads that go through Thrift. Each function yields one run at a time, with the name of its workload.

Where there are several, they take turns, so that a slow spell of the machine falls on all of them alike.
"""

import time
from itertools import product

from benchmarks.suite.meter import Figures, Runs, count_syncs, figures_of, metered, repeating
from benchmarks.suite.session import BATCH_ROWS, LOADERS, Session, Table, loading
from benchmarks.suite.warming import await_idle, repeat_until_compiled
from hypercell.model.limits import MIB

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
REHEARSAL_SHARE = 0.2  # of the longest warm-up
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
    table, seconds = session.create("warm"), session.scale.warm_run_seconds
    session.generate(table, **loading(session.scale.rows // 2))
    session.system.flush(table.name)
    loaded = session.create("warm_loads")

    def take_every_path() -> None:
        for clients in CLIENTS:
            mix = {"read": 55, "update": 35, "insert": 3, "short_scan": 7, "distribution": "zipfian"}
            session.generate(table, **mix, clients=clients, seconds=seconds)
        session.generate(session.counters, increment=1, clients=8, seconds=seconds / 4)
        session.generate(loaded, **loading(session.scale.rows // 10))
        for scan in SCANS.values():
            session.generate(table, **scan, operations=1)

    repeat_until_compiled(session, take_every_path)
    session.system.drop(table.name)
    session.system.drop(loaded.name)


def bulk(session: Session, also_without_sync: bool = False) -> Runs:
    def rehearse() -> None:
        table = session.create("bulk")
        session.generate(table, **loading(seconds=2 * session.scale.warm_run_seconds))
        session.system.drop(table.name)

    repeat_until_compiled(session, rehearse, REHEARSAL_SHARE * session.scale.warm_seconds)
    for _ in range(session.scale.runs):
        yield LOAD, _load(session)
        if also_without_sync:
            yield LOAD_WITHOUT_SYNC, _load(session, no_log_sync=1)


def _load(session: Session, **options: object) -> Figures:
    """The clock stops at the last acknowledgement. The bytes written and stored are those after a flush."""
    system, table = session.system, session.create("bulk")
    with metered(system.pids) as with_flush:
        with metered(system.pids) as usage:
            work = session.generate(table, **loading(seconds=session.scale.seconds), **options)
        system.flush(table.name)
    usage.bytes_written = with_flush.bytes_written
    stored = {"loaded_mib": work.bytes_written / MIB, "stored_mib": system.stored_bytes(table.name) / MIB}
    session.verify(table)
    system.drop(table.name)
    return figures_of(work, usage, BATCH_ROWS * table.fields) | stored


def scans(session: Session, table: Table | None = None) -> Runs:
    table, scale = table or session.records, session.scale
    for _, (name, scan) in product(range(scale.runs), SCANS.items()):
        yield name, session.measure(table, table.rows * table.fields, **scan, seconds=scale.seconds)


def ycsb(session: Session, table: Table | None = None, letters: str = "ABCDEF", lone_letters: str = "ACF") -> Runs:
    """`letters` are run by many clients, and `lone_letters` by one."""
    table, (one, many) = table or session.records, CLIENTS
    mixes = sorted([*product(lone_letters, [one]), *product(letters, [many])])
    for _, (letter, clients) in product(range(session.scale.runs), mixes):
        distribution = "latest" if letter == "D" else "zipfian"
        options = {"distribution": distribution, "clients": clients, "seconds": session.scale.seconds}
        yield ycsb_name(letter, distribution, clients), session.measure(table, **YCSB[letter], **options)


def counters(session: Session) -> Runs:
    for _, clients in product(range(session.scale.runs), CLIENTS):
        figures = session.measure(session.counters, increment=1, clients=clients, seconds=session.scale.seconds)
        yield with_clients("Hot counters", clients), figures


def large(session: Session) -> Runs:
    scale = session.scale

    def rehearse() -> None:
        list(_write_and_read_large(session, scale.warm_run_seconds))

    repeat_until_compiled(session, rehearse, REHEARSAL_SHARE * scale.warm_seconds)
    for _ in range(scale.runs):
        yield from _write_and_read_large(session, scale.seconds)


def _write_and_read_large(session: Session, seconds: float) -> Runs:
    table, options = session.create("large", fields=1, value_bytes=1_000_000), {"clients": LOADERS, "seconds": seconds}
    yield "1 MB values, write", session.measure(table, insert=1, wrap=session.scale.large_values, **options)
    yield "1 MB values, read", session.measure(table, read=1, **options)
    session.system.drop(table.name)


def cold(session: Session) -> Runs:
    """For a system that was started with `cold_memory_mib`."""
    scale, table = session.scale, session.create("cold", fields=1, value_bytes=1000)
    session.generate(table, **loading(10 * scale.cold_memory_mib * MIB // table.value_bytes))
    session.system.flush(table.name)
    await_idle(session)
    repeat_until_compiled(
        session, lambda: session.generate(table, read=1, clients=8, seconds=2 * scale.warm_run_seconds)
    )
    for _, clients in product(range(scale.runs), CLIENTS):
        figures = session.measure(table, read=1, clients=clients, seconds=scale.seconds)
        yield with_clients("Reads of 10 times the memory", clients), figures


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
    options = loading(wrap=scale.steady_rows, seconds=scale.steady_seconds, window=window)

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
    table = session.records
    counts = count_syncs(session.system.pids, lambda: session.generate(table, update=1, operations=100), durable)
    yield "Single writes", counts
