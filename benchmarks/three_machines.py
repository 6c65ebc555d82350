"""The cluster of docs/three-machines.md, in three network namespaces of this machine. Needs root.

It measures commits of one small cell, writes of batches, and the pause while each machine in turn is destroyed and
replaced. The three machines share this one's cores and disk, and have no network between them.
"""

import argparse
import asyncio
import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks.common import Times, check
from hypercell.client.client import Client
from hypercell.model.schema import AccessGroup, Family, Schema
from tests.deploy.three_machines import ThreeMachines, obstacle, patiently
from tests.deploy.writers import PATIENCE, PREFIXES, Writers
from tests.support.local import pack
from tests.support.machines import Machine

VALUE_BYTES = 100
LOADS = [(1, 1), (64, 1), (6, 1000)]  # writers, and the cells in each of their writes
WRITE_EVERY_SECONDS = 0.05  # for each range, while the machines are lost
MAX_PAUSE_SECONDS = 20


async def _measure_load(client: Client, writers: int, cells: int, seconds: float) -> None:
    path = f"/writers{writers}"
    await client.create_table(path, Schema((AccessGroup("default", (Family("f"),)),)), PREFIXES[1:])
    table, times = await client.table(path), Times()

    async def write(writer: int, until: float) -> None:
        while time.monotonic() < until:
            stem = b"%s-%s" % (PREFIXES[writer % len(PREFIXES)], os.urandom(8).hex().encode())
            batch = await pack(table, [(b"%s%d" % (stem, n), b"f", b"", os.urandom(VALUE_BYTES)) for n in range(cells)])
            with times.measure():
                await table.write(batch)

    for lasting in (1, seconds):  # the first opens the ranges and the logs
        times.clear()
        began = time.monotonic()
        await asyncio.gather(*(write(writer, began + lasting) for writer in range(writers)))
    rate, slow = len(times) * cells / (time.monotonic() - began), statistics.quantiles(times, n=100)[98]
    print(
        f"{writers} writers, {cells} cells in a write: {rate:,.0f} cells/s; "
        f"median {1000 * times.median:.1f} ms, 99th percentile {1000 * slow:.1f} ms"
    )
    await client.drop_table(path)


async def _measure_loads(cluster: ThreeMachines, seconds: float) -> None:
    client = await Client.connect(cluster.hyperspace, wait=PATIENCE, credentials=cluster.credentials)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(client.close)
        for writers, cells in LOADS:
            await _measure_load(client, writers, cells, seconds)


def _wait_until_whole(cluster: ThreeMachines, witness: Machine) -> None:
    patiently(lambda: cluster.health(witness).startswith("ok"))


def _measure_losses(cluster: ThreeMachines, count: int) -> None:
    with Writers(cluster.hyperspace, cluster.credentials, WRITE_EVERY_SECONDS) as writers:
        writers.wait_for_progress()
        for machine in cluster.machines[:count]:
            witness, role = cluster.others(machine)[0], cluster.zookeeper_mode(machine)
            is_master = cluster.status(witness)["master"].startswith(machine.name)
            lost = time.monotonic()
            machine.destroy()
            writers.wait_for_progress()
            pause, replaced = writers.longest_pause(lost), time.monotonic()
            cluster.replace(machine)
            _wait_until_whole(cluster, witness)
            print(
                f"{machine.name} lost (ZooKeeper's {role}, {'the active' if is_master else 'a standby'} master): "
                f"pause {pause:.1f} s; whole {time.monotonic() - replaced:.0f} s after its replacement booted, "
                f"with a pause of {writers.longest_pause(replaced):.1f} s meanwhile"
            )
        check(not writers.finish(), "an acknowledged write is missing")
        longest = writers.longest_pause(0)
        check(longest < MAX_PAUSE_SECONDS, f"writes paused for {longest:.1f} s, and not under {MAX_PAUSE_SECONDS} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="of each load (default: %(default)s)")
    parser.add_argument("--losses", type=int, choices=range(4), default=3, help="machines to destroy and replace")
    options = parser.parse_args()
    if why_not := obstacle():
        sys.exit(why_not)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as directory, ThreeMachines(Path(directory)) as cluster:
        _wait_until_whole(cluster, cluster.machines[0])
        print(f"whole {time.monotonic() - began:.0f} s after the first command")
        uvloop.run(_measure_loads(cluster, options.seconds))
        resident = sum(map(int, cluster.machines[0].run("ps -e -o rss=").split()))
        print(f"the processes of one machine take {resident / 1024:,.0f} MiB")
        _measure_losses(cluster, options.losses)


if __name__ == "__main__":
    main()
