"""Reads of one row through the CQL gateway, while its range server is stopped with SIGSTOP until its ranges fail over.

A writer counts up in the row, one write at a time. An answer's age is the time from the acknowledgement of the first
write that it lacks to the start of the read, and 0 if it lacks none. Writes stop with the server, so an answer that
lacks one grows older until the failover. What it is behind is the time from that acknowledgement to the last one.
"""

import argparse
import asyncio
import os
import signal
import statistics
import time
from bisect import bisect_right
from typing import NamedTuple

import uvloop

from benchmarks.common import check, client_of, scratch_cluster
from hypercell.client.client import Client
from hypercell.cql.options import Consistency
from hypercell.typed.kernels.partition_key import partition_key, row_key
from tests.support import cql_wire as wire
from tests.support.cluster import RealCluster

READ_EVERY_SECONDS = 0.005
SETTLING_SECONDS = 2  # of reads and writes, before the freeze and after the failover


class Read(NamedTuple):
    began: float
    seconds: float
    value: int
    is_from_replica: bool


async def _write(address: str, acknowledged: list[float], pause: float) -> None:
    """`acknowledged[n]` is when the value n was."""
    async with wire.connected(address) as client:
        update = await client.prepared("UPDATE k.t SET v = ? WHERE k = 0")
        while True:
            reply = await client.ask(client.execute(update, [len(acknowledged).to_bytes(4)]))
            check(not reply.error, reply.cause)
            acknowledged.append(time.monotonic())
            await asyncio.sleep(pause)


async def _read(address: str, level: Consistency, reads: list[Read]) -> None:
    async with wire.connected(address) as client:
        select = await client.prepared("SELECT v FROM k.t WHERE k = 0")
        while True:
            began = time.monotonic()
            reply = await client.ask(client.execute(select, consistency=level))
            reads.append(Read(began, time.monotonic() - began, reply.rows[0][0], bool(reply.warnings)))
            await asyncio.sleep(READ_EVERY_SECONDS)


async def _owner_once_replicated(client: Client) -> str:
    while any(len(table.replicas) < table.replicas_wanted for table in (await client.survey()).tables):
        await asyncio.sleep(0.1)
    row, splits = row_key(partition_key([bytes(4)])), await (await client.any_table("/k/t")).splits()
    return next(split.server for split in splits if split.end is None or row <= split.end)


def _report(level: Consistency, reads: list[Read], acknowledged: list[float]) -> None:
    ages, behind = [0.0], [0.0]
    for read in reads:
        if (last := bisect_right(acknowledged, read.began) - 1) > read.value:
            check(read.is_from_replica and level is Consistency.ONE, f"a stale answer at {level.name}: {read}")
            ages.append(read.began - acknowledged[read.value + 1])
            behind.append(acknowledged[last] - acknowledged[read.value + 1])
    pauses, from_replica = sorted(read.seconds for read in reads), [r.seconds for r in reads if r.is_from_replica]
    print(f"  {level.name}: {len(reads):,} reads; the longest took {pauses[-1]:.3f} s, and the next {pauses[-2]:.3f} s")
    if from_replica:
        print(
            f"    {len(from_replica):,} from the replica, in {1000 * statistics.median(from_replica):.1f} ms (median)"
        )
    print(f"    {len(ages) - 1:,} lacked a write: at most {max(behind):.3f} s behind, and {max(ages):.3f} s old")


async def _freeze(cluster: RealCluster, client: Client, write_pause: float) -> None:
    pid = cluster.process(await _owner_once_replicated(client))["pid"]
    acknowledged, reads = list[float](), {level: list[Read]() for level in (Consistency.ONE, Consistency.QUORUM)}
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(_write(cluster.cql_address, acknowledged, write_pause))]
        while not acknowledged:
            await asyncio.sleep(0.01)
        tasks += [group.create_task(_read(cluster.cql_address, level, own)) for level, own in reads.items()]
        await asyncio.sleep(SETTLING_SECONDS)
        os.kill(pid, signal.SIGSTOP)
        try:
            frozen = time.monotonic()
            while acknowledged[-1] < frozen + 1:
                await asyncio.sleep(0.1)
            await asyncio.sleep(SETTLING_SECONDS)
        finally:
            os.kill(pid, signal.SIGCONT)
        for task in tasks:
            task.cancel()
    check(not reads[Consistency.ONE][-1].is_from_replica, "reads did not go back to an owner")
    print(f"{len(acknowledged):,} writes, with a pause of {1000 * write_pause:g} ms after each")
    for level, own in reads.items():
        _report(level, own, acknowledged)


async def _measure(cluster: RealCluster, write_pauses: list[float]) -> None:
    async with client_of(cluster) as client, wire.connected(cluster.cql_address) as cql:
        await cql.run("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
        await cql.run("CREATE TABLE k.t (k int PRIMARY KEY, v int) WITH read_replicas = 1")
        for pause in write_pauses:
            await _freeze(cluster, client, pause)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write-pauses", type=float, nargs="+", default=[0.1, 0], help="seconds; a freeze for each")
    options = parser.parse_args()
    with scratch_cluster("--range-servers", "3") as cluster:
        uvloop.run(_measure(cluster, options.write_pauses))


if __name__ == "__main__":
    main()
