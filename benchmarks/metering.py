"""What collecting metrics costs in each workload of load.py: python -m benchmarks.metering PATH/TO/load.py

Two runs of load.py differ by more than this cost, so it is added up from its parts. The range server's metering is
timed alone, on requests like load.py's. The looks of the monitor are timed while load.py runs. Both are then set
against the time per operation that load.py reports, as if none of it could overlap with other work.
"""

import json
import random
import subprocess
import sys
import time
from collections.abc import Callable
from time import perf_counter_ns
from types import SimpleNamespace

from benchmarks.common import check, cpu_seconds, scratch_cluster
from hypercell.model.kernels.packing import Families, Packer
from hypercell.model.positions import before_row
from hypercell.model.schema import AccessGroup, Family, Schema
from hypercell.runtime.settings import Settings
from hypercell_idl.rangeserver import Page, Progress, ScanFilter, ScanPage
from hypercell_rangeserver.metrics.registry import MetricsRegistry
from hypercell_rangeserver.metrics.requests import RequestMetrics

ROWS = 300_000  # as load.py has them
BATCH_CELLS = 5000
PAGE_CELLS = Settings().scan_page_size // 153
RUNS = 7
IDLE_SECONDS = 20
LIMIT = 0.03
SCHEMA = Schema((AccessGroup("default", (Family("f", id=1),)),))


def packed_cells(cells_each: int) -> list[tuple[bytes, bytes]]:
    """Return load.py's cells in packs, each with its first row."""
    rng, packer = random.Random(1), Packer(Families(SCHEMA))
    rows, packs = [b"user%016d" % rng.randrange(10**16) for _ in range(ROWS)], []
    for start in range(0, ROWS - cells_each + 1, cells_each):
        for row in rows[start : start + cells_each]:
            packer.add(row, b"f", b"q", bytes(100))
        packs.append((rows[start], packer.take()))
    return packs


def seconds_per_cell(cells_each: int, meter: Callable[..., object]) -> float:
    """Each pack is copied first, as a real one has just been made; a loop that only copies is the baseline."""
    packs = packed_cells(cells_each)

    def run(metered: bool) -> float:
        metrics = MetricsRegistry(time.time_ns)
        requests = RequestMetrics(metrics, SimpleNamespace(end=b"", table="t", layout=SimpleNamespace(schema=SCHEMA)))
        started = time.thread_time()
        for row, cells in packs:
            fresh = cells[:-1] + b"\0"
            if metered:
                meter(requests, row, fresh)
        took, counts = time.thread_time() - started, metrics.tally.counts()
        check(counts.cells_read + counts.cells_written == metered * len(packs) * cells_each, "cells metered")
        return took

    with_it, without = map(min, zip(*((run(True), run(False)) for _ in range(RUNS)), strict=True))
    return (with_it - without) / (len(packs) * cells_each)


def metering_costs() -> dict[str, float]:
    """By the start of a workload's name. A single write is costed as if it had a batch to itself."""
    scan = ScanPage("r", 1, ScanFilter({1: []}), [(before_row(b"a"), before_row(b"z"))], Progress())

    def write(requests: RequestMetrics, row: bytes, cells: bytes) -> None:
        requests.written(cells, perf_counter_ns())

    def page(requests: RequestMetrics, row: bytes, cells: bytes) -> None:
        requests.page_read(
            scan, perf_counter_ns(), Page(cells, Progress(cells_returned=PAGE_CELLS), before_row(row), False)
        )

    single_write = seconds_per_cell(1, write)
    return {
        "bulk": seconds_per_cell(BATCH_CELLS, write),
        "scan": seconds_per_cell(PAGE_CELLS, page),
        "read": seconds_per_cell(1, lambda requests, row, cells: requests.row_read(row, perf_counter_ns(), cells)),
        "write": single_write,
        "counter": single_write,
    }


def main(load: str) -> None:
    costs = metering_costs()
    with scratch_cluster("--monitor-port", "0") as cluster:
        monitor = cluster.process("monitor")["pid"]

        def share_of_a_core(work: Callable[[], object]) -> tuple[float, object]:
            before, started = cpu_seconds(monitor), time.monotonic()
            result = work()
            return (cpu_seconds(monitor) - before) / (time.monotonic() - started), result

        idle, _ = share_of_a_core(lambda: time.sleep(IDLE_SECONDS))
        command = [sys.executable, load, "--port", str(cluster.thrift_port), "--json"]
        looking, output = share_of_a_core(lambda: subprocess.check_output(command))
    print(f"the monitor takes {idle:.2%} of a core when idle, and {looking:.2%} under load")
    shares = []
    for name, figures in json.loads(output).items():
        if (cost := costs.get(name.partition("_")[0])) is not None:
            shares.append(cost * figures["per_s"] + looking)
            print(f"{name:22} {1e9 / figures['per_s']:9.0f} ns each, {cost * 1e9:6.1f} ns metering: {shares[-1]:.2%}")
    check(shares and max(shares) < LIMIT, f"collecting metrics must cost under {LIMIT:.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
