"""Faults of processes, disks and the network. Each returns once it has been mended."""

import asyncio
import contextlib
import itertools
import signal

from hypercell.catalog import records
from hypercell.model.errors import HypercellError
from tests.chaos import health
from tests.chaos.cql_driver import TABLES
from tests.chaos.processes import GATEWAYS, HOSTS, SERVERS
from tests.chaos.rig import attempt

DRAIN_SECONDS = 5
LOOK_UP_SECONDS = 2


async def kill(rig, name, seconds):
    async with rig.holding(name) as [process]:
        process.kill()
        await asyncio.sleep(seconds)
        process.start()


async def kill_and_evict(rig, name, seconds):
    async with rig.holding(name) as [process]:
        process.kill()
        await asyncio.gather(attempt(rig.client.evict(process.origin), seconds), asyncio.sleep(seconds))
        process.start()


async def kill_all(rig, names, seconds):
    await asyncio.gather(*(kill(rig, name, seconds) for name in names))


async def kill_gateways_amid_batches(rig, name, seconds):
    """A frozen range server holds up a part of each logged batch. Then it dies with the gateways.

    If it can be found, one is struck that has rows of the workload but not the batch log, which must be written first.
    """

    async def servers_of(path):
        return {split.server for split in await (await rig.client.any_table(path)).splits()} & {*SERVERS}

    with contextlib.suppress(HypercellError, TimeoutError, ValueError):
        async with asyncio.timeout(LOOK_UP_SECONDS):
            paths = [path for path in (await rig.client.table_paths()).values() if path.endswith(TABLES)]
            holders = set().union(*[await servers_of(path) for path in paths])
            name = min(holders - await servers_of(records.BATCH_LOG_PATH))
    async with rig.holding(name, *GATEWAYS) as processes:
        rig.processes[name].signal(signal.SIGSTOP)
        await asyncio.sleep(seconds)
        for process in processes:
            process.kill()
        for process in processes:
            process.start()


async def stop(rig, name, seconds):
    async with rig.holding(name) as [process]:
        await process.stop()
        await asyncio.sleep(seconds)
        process.start()


async def drain(rig, name, seconds):
    await attempt(rig.client.drain(name), DRAIN_SECONDS)
    await stop(rig, name, seconds)


async def freeze(rig, name, seconds):
    async with rig.holding(name) as [process]:
        process.signal(signal.SIGSTOP)
        await asyncio.sleep(seconds)
        process.signal(signal.SIGCONT)


async def freeze_broker_of_server(rig, _, seconds):
    """Freeze the DFS broker of the server with the most ranges, until others serve them all."""

    async def servers():
        ranges = await health.ranges(rig.catalog)
        return [records.name_of(id) for range in ranges for id in (range.owner, range.log)]

    await _freeze_broker_until_replaced(rig, servers, seconds)


async def freeze_broker_of_master(rig, _, seconds):
    """Freeze the DFS broker of the active master, until the standby has taken over."""

    async def masters():
        return [(await rig.client.status()).master]

    await _freeze_broker_until_replaced(rig, masters, seconds)


async def _freeze_broker_until_replaced(rig, in_service, seconds):
    """`in_service` returns names of processes, and the most frequent one is struck."""
    names = []

    async def nothing_in_service():
        names[:] = [name for name in await in_service() if name in rig.processes]  # the rival's may linger
        return [] if names else ["no process is in service"]

    async def still_in_service():
        return [f"{name} stays in service, though its DFS broker is frozen"] if name in await in_service() else []

    async with rig.waiting_turn:
        if not await rig.expect("outage", nothing_in_service):
            return
        name = max(names, key=names.count)
        async with rig.holding(f"{name}-dfs") as [broker]:
            broker.signal(signal.SIGSTOP)
            await rig.expect("no failover", still_in_service)
            await asyncio.sleep(seconds)
            broker.signal(signal.SIGCONT)


async def fill(rig, disk, seconds):
    async with rig.disks.turns[disk]:
        await rig.disks.keep_full(disk, seconds)


async def cut_one_way(rig, link, seconds):
    with rig.network.cut([link]):
        await asyncio.sleep(seconds)


async def isolate(rig, group, seconds):
    with rig.network.cut(links_between(group, set(HOSTS) - set(group))):
        await asyncio.sleep(seconds)


async def cut_from_hyperspace(rig, group, seconds):
    with rig.network.cut(links_between(group, ["hyperspace"])):
        await asyncio.sleep(seconds)


def links_between(some, others):
    return [*itertools.product(some, others), *itertools.product(others, some)]
