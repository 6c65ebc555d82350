"""The named parts of the suite, and how they are run. Each is SYSTEM/WORK, and can be run on its own."""

import importlib
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pytest

from benchmarks.suite import cassandra, growth, hbase, ours, workloads
from benchmarks.suite import cql_workloads as cql
from benchmarks.suite.chat import Chat
from benchmarks.suite.meter import Runs
from benchmarks.suite.native import native
from benchmarks.suite.programs import run_program
from benchmarks.suite.results import Results
from benchmarks.suite.scale import Scale
from benchmarks.suite.session import Session
from hypercell.model.limits import MIB

SYSTEMS = {
    "hbase": hbase.standalone,
    "hypercell": ours.on_disk,
    "cassandra": cassandra.node,
    "cassandra_synced": partial(cassandra.node, commit_log=cassandra.SYNCED),
    "one_server": partial(ours.with_range_servers, count=1),
    "two_servers": partial(ours.with_range_servers, count=2),
    "embedded": ours.with_embedded_gateways,
    "unpolled": ours.without_polling,
    "minio": ours.on_minio,
}
# How a system is started: what its parts are given, and how that is warmed up, unless they do it themselves.
STARTS = {
    "thrift": (Session, workloads.warm_up),
    "cql": (Chat, cql.warm_up),
    "cql_writes": (Chat, partial(cql.warm_up, with_reads=False)),
    "cql_tenfold": (Chat, None),
    **dict.fromkeys(["cold", "steady", "tenfold", "plain"], (Session, None)),
}
NOISY_CORES = 0.25


class Part(NamedTuple):
    system: str  # "machine" starts none
    work: str
    run: Callable[..., Runs]  # takes a Session or a Chat, or with no system a Scale and a directory
    start: str = "thrift"  # neighbours with the same system and start share one start of it

    @property
    def name(self) -> str:
        return f"{self.system}/{self.work}"


def _limits(scale: Scale, dir: Path) -> Runs:
    for _ in range(scale.runs):
        yield "Limits", run_program("limits", dir / "appended", scale.seconds / 3)


def _script(module: str, scale: Scale, _: Path) -> Runs:
    """Take the figures of a benchmark that also runs by itself."""
    for name, columns in importlib.import_module(module).measure(scale.runs).items():
        for run in zip(*columns.values(), strict=True):
            yield name, dict(zip(columns, run, strict=True))


def _parts(system: str, *runs: Callable[..., Runs], start: str = "thrift") -> list[Part]:
    return [Part(system, run.__name__, run, start) for run in runs]


_SCRIPTS = "engine", "pathological", "atomic", "analytics"
_COMPARED = workloads.scans, workloads.ycsb, workloads.paced, workloads.counters, workloads.large

# What the README's chart and the tables of growth, polling and embedded gateways need. The name of the set is "core".
CORE = [
    *_parts("hbase", *_COMPARED, workloads.bulk, workloads.syncs),
    *_parts("hypercell", *_COMPARED),
    Part("hypercell", "bulk", partial(workloads.bulk, also_without_sync=True)),
    Part("hypercell", "syncs", partial(workloads.syncs, durable=True)),
    *_parts("hypercell", cql.cql_reads, cql.cql_writes, start="cql"),
    Part("hypercell", "cql_syncs", partial(cql.cql_syncs, durable=True), "cql"),
    *_parts("cassandra", cql.cql_reads, cql.cql_writes, cql.cql_syncs, start="cql"),
    Part("cassandra_synced", "cql_writes", cql.cql_writes, "cql_writes"),
    Part("cassandra_synced", "cql_syncs", partial(cql.cql_syncs, durable=True), "cql_writes"),
    *(Part(system, "scaling", growth.scaling, "plain") for system in ("one_server", "two_servers")),
    Part("hypercell", "tenfold", growth.tenfold, "tenfold"),
    Part("hypercell", "cql_tenfold", growth.cql_tenfold, "cql_tenfold"),
    Part("unpolled", "ycsb", partial(workloads.ycsb, letters="", lone_letters="AC"), "plain"),
    Part("embedded", "ycsb", partial(workloads.ycsb, letters="AC", lone_letters="AC"), "plain"),
    *_parts("embedded", cql.cql_reads, cql.cql_writes, start="cql"),
]
PARTS = [
    *CORE,
    *(Part(system, "cold", workloads.cold, "cold") for system in ("hbase", "hypercell")),
    *_parts("hypercell", workloads.busy, native),
    *_parts("minio", workloads.scans),
    Part("minio", "ycsb", partial(workloads.ycsb, letters="AC", lone_letters="AC")),
    *_parts("minio", workloads.counters, workloads.bulk, native),
    Part("machine", "limits", _limits),
    *(Part("machine", name, partial(_script, f"benchmarks.{name}")) for name in _SCRIPTS),
    Part("hypercell", "steady", workloads.steady, "steady"),
]


def matching(patterns: Iterable[str]) -> list[Part]:
    """A pattern is "core", a system, a kind of work, or a part's name with wildcards."""
    chosen = set()
    for pattern in patterns:
        found = {part for part in PARTS if pattern in (part.system, part.work) or fnmatch(part.name, pattern)}
        found |= set(CORE if pattern == "core" else ())
        if not found:
            raise LookupError(f"no part matches '{pattern}'; there are: {', '.join(part.name for part in PARTS)}")
        chosen |= found
    return [part for part in PARTS if part in chosen]


def run_parts(parts: list[Part], scale: Scale, results: Results) -> list[str]:
    """Save each part as it ends, and return the names of those that failed. A failure restarts its system."""
    failed, started = [], time.monotonic()
    for _, neighbours in groupby(parts, lambda part: (part.system, part.start)):
        with ExitStack() as running:
            arguments = None
            for part in neighbours:
                number, elapsed = parts.index(part) + 1, time.monotonic() - started
                print(f"== {part.name}: part {number} of {len(parts)}, after {elapsed:.0f} s", flush=True)
                try:
                    arguments = arguments or _start(part, scale, running)
                    _run(part, arguments, scale, results)
                except (Exception, SystemExit, pytest.skip.Exception):  # a wrong answer exits; no MinIO skips
                    print(f"{part.name} failed:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
                    failed.append(part.name)
                    arguments = running.close()
    return failed


def _start(part: Part, scale: Scale, running: ExitStack) -> tuple:
    dir = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="hypercell-bench-")))
    if part.system == "machine":
        return scale, dir
    started = time.monotonic()
    memory = MIB * (scale.cold_memory_mib if part.start == "cold" else scale.memory_mib)
    kind, warm_up = STARTS[part.start]
    session = kind(running.enter_context(SYSTEMS[part.system](dir, memory)), scale)
    if warm_up:
        warm_up(session)
    print(f"{part.system} was ready in {time.monotonic() - started:.0f} s", flush=True)
    return (session,)


def _run(part: Part, arguments: tuple, scale: Scale, results: Results) -> None:
    started, runs = time.monotonic(), []
    for workload, figures in part.run(*arguments):
        runs.append((workload, figures))
        shown = " ".join(f"{name}={value:.4g}" for name, value in figures.items() if not isinstance(value, list))
        noise = " NOISY" * (figures.get("other_cores", 0) > NOISY_CORES)
        print(f"{part.name}: {workload}: {shown}{noise}", flush=True)
    results.save(part.name, scale, runs)
    print(f"{part.name} took {time.monotonic() - started:.0f} s", flush=True)
