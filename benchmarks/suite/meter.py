"""What a system's processes use while it works."""

import operator
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from signal import SIGINT

from benchmarks.common import check, cpu_seconds
from hypercell.model.limits import MIB

SAMPLE_SECONDS = 0.25

Figures = dict[str, float | list[float]]
Runs = Iterator[tuple[str, Figures]]  # each with the name of its workload


@dataclass(frozen=True)
class Work:
    """One run, as its client saw it. Times are in seconds; the rest is as the load generator prints it."""

    operations: int
    seconds: float
    cpu_seconds: float
    median: float
    p99: float
    longest: float
    rows: int = 0  # in the table afterwards
    bytes_written: int = 0
    windows: tuple[int, ...] = ()


@dataclass
class Usage:
    cpu_seconds: float = 0
    peak_resident_bytes: int = 0
    bytes_written: int = 0
    jit_cores: float = 0  # kept busy by a JVM's compilers
    other_cores: float = 0  # kept busy by anything but the system and the benchmark


@contextmanager
def repeating(action: Callable[[], object], pause: float = 0) -> Iterator[None]:
    """Do something over and over in a thread, at least once. What it raises is raised at the end."""
    stop = threading.Event()

    def repeat() -> None:
        action()
        while not stop.wait(pause):
            action()

    with ThreadPoolExecutor(1) as pool:
        thread = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        thread.result()


@contextmanager
def metered(pids: list[int]) -> Iterator[Usage]:
    """The usage is complete once the block has ended."""
    usage, compilers = Usage(), [thread for pid in pids for thread in _jit_threads(pid)]

    def sample() -> None:
        usage.peak_resident_bytes = max(usage.peak_resident_bytes, sum(map(_resident_bytes, pids)))

    def read() -> tuple[float, ...]:
        system, own = sum(map(cpu_seconds, pids)), sum(os.times()[:4])
        jit, others = sum(map(_thread_cpu_seconds, compilers)), _machine_cpu_seconds() - system - own
        return time.monotonic(), system, sum(map(_bytes_written, pids)), jit, others

    before = read()
    with repeating(sample, SAMPLE_SECONDS):
        yield usage
    sample()
    seconds, usage.cpu_seconds, usage.bytes_written, jit, others = map(operator.sub, read(), before)
    usage.jit_cores, usage.other_cores = jit / seconds, max(0, others / seconds)


def figures_of(work: Work, usage: Usage, units_per_operation: int = 1) -> Figures:
    """Rates and CPU are for each unit: a cell in a load or a scan, and otherwise an operation."""
    units = work.operations * units_per_operation
    figures: Figures = {
        "rate": units / work.seconds,
        "median_ms": 1e3 * work.median,
        "p99_ms": 1e3 * work.p99,
        "longest_ms": 1e3 * work.longest,
        "server_cpu_us": 1e6 * usage.cpu_seconds / units,
        "client_cpu_us": 1e6 * work.cpu_seconds / units,
        "resident_mib": usage.peak_resident_bytes / MIB,
        "other_cores": usage.other_cores,
    }
    if usage.jit_cores:
        figures["jit_cores"] = usage.jit_cores
    if work.bytes_written:
        figures["write_amplification"] = usage.bytes_written / work.bytes_written
    return figures


def count_syncs(pids: list[int], write: Callable[[], Work], durable: bool) -> Figures:
    """Count the system calls that force data to the disk, while one client writes. A durable write needs one."""
    traced = [argument for pid in pids for argument in ("-p", str(pid))]
    command = ["strace", "-f", "-e", "trace=fsync,fdatasync,sync_file_range,syncfs,msync,pwritev2", "-y", *traced]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        try:
            for _ in pids:
                if "attached" not in (line := strace.stderr.readline()):
                    raise RuntimeError(f"strace could not attach: {line}")
            work = write()
        finally:
            strace.send_signal(SIGINT)
        calls = re.findall(r"sync\w*\(|RWF_D?SYNC", strace.stderr.read())
    check(not durable or len(calls) >= work.operations, f"{work.operations} writes made only {len(calls)} syncs")
    return {"writes": work.operations, "syncs": len(calls)}


def _resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _bytes_written(pid: int) -> int:
    """Those of the pages that it has dirtied, whether or not they have reached the disk yet."""
    return int(dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())["write_bytes"])


def _jit_threads(pid: int) -> Iterator[Path]:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            if "CompilerThre" in (thread / "comm").read_text():
                yield thread


def _thread_cpu_seconds(thread: Path) -> float:
    return int((thread / "schedstat").read_text().split()[0]) / 1e9


def _machine_cpu_seconds() -> float:
    user, nice, system = map(int, Path("/proc/stat").read_text().split(maxsplit=4)[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")
