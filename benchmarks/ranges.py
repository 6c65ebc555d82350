"""How start-up, failover and idle CPU grow with the number of ranges, on four range servers."""

import argparse
import os
import signal
import time

import uvloop

from benchmarks.common import Times, check, client_of, cpu_seconds, scratch_cluster
from hypercell.client.table import Table
from hypercell.model.cells import Cells
from hypercell.model.kernels.packing import Packer
from hypercell.model.scanspec import ScanSpec
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, Schema
from tests.support.cluster import RealCluster

SCHEMA = Schema((AccessGroup("default", (Family("n", FamilyOptions(counter=True)),)),))


async def count_in_each_range(table: Table, rows: list[bytes]) -> None:
    packer = Packer(table.families)
    for row in rows:
        packer.add(row, b"n", b"", b"1")
    await table.write(Cells(packer.take(), packer.families))


async def create(cluster: RealCluster, rows: list[bytes]) -> None:
    async with client_of(cluster) as client:
        await client.create_table("/t", SCHEMA, rows[:-1])
        await count_in_each_range(await client.table("/t"), rows)


async def fail_over(cluster: RealCluster, rows: list[bytes], times: Times) -> None:
    """Time a write to every range, from the kill of a server whose ranges all have unflushed cells."""
    async with client_of(cluster) as client:
        table, pid = await client.table("/t"), cluster.process("rs1")["pid"]
        await count_in_each_range(table, rows)
        with times.measure():
            os.kill(pid, signal.SIGKILL)
            await count_in_each_range(table, rows)
        found = [(cell.row, cell.value) async for page in table.scan(ScanSpec()) for cell in page.unpack()]
        check(found == [(row, b"3") for row in rows], "the counters")


def measure(count: int, idle_seconds: float) -> None:
    rows, start, failover = [b"%08d" % number for number in range(count)], Times(), Times()
    with scratch_cluster("--range-servers", "4", "--no-restart") as cluster:
        uvloop.run(create(cluster, rows))
        cluster.kill_all()
        with start.measure():
            cluster.up()
        time.sleep(2)  # for the removal of the old logs
        pids = [process["pid"] for process in cluster.processes()]
        before = sum(map(cpu_seconds, pids))
        time.sleep(idle_seconds)
        idle = (sum(map(cpu_seconds, pids)) - before) / idle_seconds
        uvloop.run(fail_over(cluster, rows, failover))
    print(f"{count} ranges: start after kill -9 {start}, failover {failover}, idle {idle:.1%} of a core")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[200, 2000])
    parser.add_argument("--idle-seconds", type=float, default=10)
    arguments = parser.parse_args()
    for count in arguments.counts:
        measure(count, arguments.idle_seconds)
