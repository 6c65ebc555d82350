"""The faults: a seeded plan of them, and how each is brought about and mended."""

import asyncio
import contextlib
import itertools
import logging
import signal
from collections import Counter
from typing import NamedTuple

from hypercell.errors import HypercellError
from tests.chaos.processes import HOSTS, MASTERS, SERVERS

SESSION_TIMEOUT = 2.0
BRIEF = (0.1 * SESSION_TIMEOUT, 0.6 * SESSION_TIMEOUT)
LONG = (1.2 * SESSION_TIMEOUT, 2.5 * SESSION_TIMEOUT)
EITHER = (BRIEF[0], LONG[1])
CALM_SECONDS = (1, 6)  # after each fault of a lane
LANES = 2  # so that one fault can strike the recovery from another
DRAIN_SECONDS = 5

MEMBERS = (*SERVERS, *SERVERS, *MASTERS)  # as often as each is to be struck
BROKERS = tuple(f"{name}-dfs" for name in SERVERS + MASTERS)
PROCESSES = (*MEMBERS, *BROKERS, "hyperspace", "hyperspace", "thriftbroker")
CONNECTED = [
    (a, b) for a, b in itertools.permutations(HOSTS, 2) if (a in SERVERS) != (b in SERVERS) or "hyperspace" in (a, b)
]

logger = logging.getLogger("chaos")


class Fault(NamedTuple):
    kind: str
    target: object
    seconds: float
    calm: float


def plan(rng):
    """Yield faults without end. Each kind comes once before any comes again."""
    while True:
        for kind in rng.sample(list(KINDS), len(KINDS)):
            _, targets, seconds = KINDS[kind]
            yield Fault(kind, rng.choice(targets), round(rng.uniform(*seconds), 2), rng.uniform(*CALM_SECONDS))


class Faults:
    """Each fault returns once it has been mended."""

    def __init__(self, network, disks, processes, client):
        self.counts = Counter()
        self._network = network
        self._disks = disks
        self._processes = processes
        self._client = client

    async def follow(self, faults, seconds):
        """Bring about the faults that can begin within this time."""
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds

        async def lane():
            while loop.time() < end:
                kind, target, lasting, calm = next(faults)
                logger.info("%s: %s, for %s s", kind, target, lasting)
                self.counts[kind] += 1
                await KINDS[kind][0](self, target, lasting)
                logger.info("%s: %s, is over", kind, target)
                await asyncio.sleep(min(calm, end - loop.time()))

        async with asyncio.TaskGroup() as tasks:
            for _ in range(LANES):
                tasks.create_task(lane())

    async def kill(self, name, seconds):
        async with self._holding(name) as process:
            process.kill()
            await asyncio.sleep(seconds)
            process.start()

    async def kill_and_evict(self, name, seconds):
        async with self._holding(name) as process:
            process.kill()
            await asyncio.gather(_try(self._client.evict(process.origin), seconds), asyncio.sleep(seconds))
            process.start()

    async def kill_all(self, names, seconds):
        await asyncio.gather(*(self.kill(name, seconds) for name in names))

    async def stop(self, name, seconds):
        async with self._holding(name) as process:
            await process.stop()
            await asyncio.sleep(seconds)
            process.start()

    async def drain(self, name, seconds):
        await _try(self._client.drain(name), DRAIN_SECONDS)
        await self.stop(name, seconds)

    async def freeze(self, name, seconds):
        async with self._holding(name) as process:
            process.signal(signal.SIGSTOP)
            await asyncio.sleep(seconds)
            process.signal(signal.SIGCONT)

    async def fill(self, disk, seconds):
        await self._disks.keep_full(disk, seconds)

    async def cut_one_way(self, link, seconds):
        with self._network.cut([link]):
            await asyncio.sleep(seconds)

    async def isolate(self, group, seconds):
        with self._network.cut(links_between(group, set(HOSTS) - set(group))):
            await asyncio.sleep(seconds)

    async def cut_from_hyperspace(self, group, seconds):
        with self._network.cut(links_between(group, ["hyperspace"])):
            await asyncio.sleep(seconds)

    @contextlib.asynccontextmanager
    async def _holding(self, name):
        process = self._processes[name]
        async with process.turn:
            process.revive()
            yield process


def links_between(some, others):
    return [*itertools.product(some, others), *itertools.product(others, some)]


async def _try(call, seconds):
    """The other lane's fault may be in the way."""
    with contextlib.suppress(HypercellError, TimeoutError):
        await asyncio.wait_for(call, seconds)


# By name: how it is done, to what, and for how long.
KINDS = {
    "kill a server or master": (Faults.kill, MEMBERS, EITHER),
    "kill and evict": (Faults.kill_and_evict, MEMBERS, BRIEF),
    "kill a DFS broker": (Faults.kill, BROKERS, EITHER),
    "kill hyperspace": (Faults.kill, ["hyperspace"], EITHER),
    "kill the Thrift broker": (Faults.kill, ["thriftbroker"], BRIEF),
    "kill several": (Faults.kill_all, [SERVERS, MASTERS, BROKERS, (*MASTERS, "rs1"), ("hyperspace", "rs2")], BRIEF),
    "stop cleanly": (Faults.stop, PROCESSES, BRIEF),
    "drain and restart": (Faults.drain, SERVERS, BRIEF),
    "brief freeze": (Faults.freeze, PROCESSES, BRIEF),
    "long freeze of a server or master": (Faults.freeze, MEMBERS, LONG),
    "long freeze of another": (Faults.freeze, (*BROKERS, "hyperspace", "thriftbroker"), LONG),
    "full storage": (Faults.fill, ["storage"], EITHER),
    "full hyperspace": (Faults.fill, ["hyperspace"], EITHER),
    "one-way cut": (Faults.cut_one_way, CONNECTED, LONG),
    "isolated host": (Faults.isolate, [(host,) for host in HOSTS], EITHER),
    "cut from hyperspace": (Faults.cut_from_hyperspace, [(name,) for name in MEMBERS], LONG),
    # The native clients stay with the deposed server, while the Thrift broker goes on to its successor.
    "cut from hyperspace with its clients": (Faults.cut_from_hyperspace, [(name, "clients") for name in SERVERS], LONG),
}
