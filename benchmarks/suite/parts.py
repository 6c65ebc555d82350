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

from benchmarks.suite import hbase, ours, workloads
from benchmarks.suite.native import native
from benchmarks.suite.programs import run_program
from benchmarks.suite.results import Results
from benchmarks.suite.scale import Scale
from benchmarks.suite.session import Session
from benchmarks.suite.workloads import Runs
from hypercell.model.limits import MIB

SYSTEMS = {
    "hbase": hbase.standalone,
    "hypercell": ours.on_disk,
    "unsynced": ours.without_syncs,
    "unpolled": ours.without_polling,
    "minio": ours.on_minio,
}
NOISY_CORES = 0.25


class Part(NamedTuple):
    system: str  # "machine" starts none
    work: str
    run: Callable[..., Runs]  # takes a Session, or with no system a Scale and a directory
    start: str = "shared"  # neighbours with the same system and start share one start of it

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


def _parts(system: str, *runs: Callable[..., Runs]) -> list[Part]:
    return [Part(system, run.__name__, run) for run in runs]


_SCRIPTS = "engine", "pathological", "atomic", "analytics"
_COMPARED = workloads.scans, workloads.ycsb, workloads.paced, workloads.counters, workloads.large
_zipfian_a_and_c = partial(workloads.ycsb, letters="AC", skews=(True,))

PARTS = [
    Part("machine", "limits", _limits),
    *_parts("hbase", *_COMPARED, workloads.bulk, workloads.syncs),
    Part("hbase", "cold", workloads.cold, start="cold"),
    *_parts("hypercell", *_COMPARED),
    Part("hypercell", "bulk", partial(workloads.bulk, also_without_sync=True)),
    *_parts("hypercell", workloads.busy, native),
    Part("hypercell", "syncs", partial(workloads.syncs, durable=True)),
    Part("hypercell", "cold", workloads.cold, start="cold"),
    Part("unsynced", "ycsb", partial(workloads.ycsb, letters="ABDEF")),
    *_parts("unsynced", workloads.counters, workloads.large, workloads.syncs),
    Part("unpolled", "ycsb", partial(_zipfian_a_and_c, crowds=(1,))),
    *_parts("minio", workloads.scans),
    Part("minio", "ycsb", _zipfian_a_and_c),
    *_parts("minio", workloads.counters, workloads.bulk, native),
    *(Part("machine", name, partial(_script, f"benchmarks.{name}")) for name in _SCRIPTS),
    Part("hypercell", "steady", workloads.steady, start="steady"),
]


def matching(patterns: Iterable[str]) -> list[Part]:
    """A pattern is a system, a kind of work, or a part's name with wildcards."""
    chosen = set()
    for pattern in patterns:
        found = {part for part in PARTS if pattern in (part.system, part.work) or fnmatch(part.name, pattern)}
        if not found:
            raise LookupError(f"no part matches '{pattern}'; there are: {', '.join(part.name for part in PARTS)}")
        chosen |= found
    return [part for part in PARTS if part in chosen]


def run_parts(parts: list[Part], scale: Scale, results: Results) -> list[str]:
    """Save each part as it ends, and return the names of those that failed. A failure restarts its system."""
    failed = []
    for _, neighbours in groupby(parts, lambda part: (part.system, part.start)):
        with ExitStack() as running:
            arguments = None
            for part in neighbours:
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
    session = Session(running.enter_context(SYSTEMS[part.system](dir, memory)), scale)
    if part.start == "shared":
        workloads.warm_up(session)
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
