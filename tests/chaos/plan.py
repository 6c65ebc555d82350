"""The kinds of fault, and a seeded plan of them."""

import asyncio
import itertools
import logging
from typing import NamedTuple

from tests.chaos import catalog_faults, clock_faults, faults
from tests.chaos.processes import GATEWAYS, HOSTS, MASTERS, SERVERS, SESSION_TIMEOUT

BRIEF = (0.1 * SESSION_TIMEOUT, 0.6 * SESSION_TIMEOUT)
LONG = (1.2 * SESSION_TIMEOUT, 2.5 * SESSION_TIMEOUT)
EITHER = (BRIEF[0], LONG[1])
LINGERING = (2, 12)  # long enough for the other lane to restart something meanwhile
CALM_SECONDS = (1, 6)  # after each fault of a lane
LANES = 2  # so that one fault can strike the recovery from another

MEMBERS = (*SERVERS, *SERVERS, *MASTERS)  # as often as each is to be struck
BROKERS = tuple(f"{name}-dfs" for name in SERVERS + MASTERS)
PROCESSES = (*MEMBERS, *BROKERS, "hyperspace", "hyperspace", "thriftbroker", *GATEWAYS)
SEVERAL = [SERVERS, MASTERS, BROKERS, (*MASTERS, "rs1"), ("hyperspace", "rs2")]
CONNECTED = [
    (a, b) for a, b in itertools.permutations(HOSTS, 2) if (a in SERVERS) != (b in SERVERS) or "hyperspace" in (a, b)
]

YEAR = 365 * clock_faults.DAY
STEPS = (-4, -1, 1, 4)  # seconds; the cluster follows these
JUMPS = (-YEAR, -clock_faults.DAY, -60, 60, clock_faults.DAY, YEAR, YEAR)
TIMEKEEPERS = (*SERVERS, *MASTERS, *MASTERS)
HOST_GROUPS = [*((host,) for host in TIMEKEEPERS), MASTERS, SERVERS, HOSTS, ("hyperspace", "thriftbroker")]


def _pairs(names, errors):
    return list(itertools.product(names, errors))


# By name: how it is done, to what, and for how long.
KINDS = {
    "kill a server or master": (faults.kill, MEMBERS, EITHER),
    "kill and evict": (faults.kill_and_evict, MEMBERS, BRIEF),
    "kill a DFS broker": (faults.kill, BROKERS, EITHER),
    "kill hyperspace": (faults.kill, ["hyperspace"], EITHER),
    "kill the Thrift broker": (faults.kill, ["thriftbroker"], BRIEF),
    "kill a CQL gateway": (faults.kill, [*GATEWAYS], EITHER),
    "kill the gateways amid batches": (faults.kill_gateways_amid_batches, SERVERS, BRIEF),
    "kill several": (faults.kill_all, SEVERAL, BRIEF),
    "stop cleanly": (faults.stop, PROCESSES, BRIEF),
    "drain and restart": (faults.drain, SERVERS, BRIEF),
    "brief freeze": (faults.freeze, PROCESSES, BRIEF),
    "long freeze of a server or master": (faults.freeze, MEMBERS, LONG),
    "long freeze of another": (faults.freeze, (*BROKERS, *GATEWAYS, "hyperspace", "thriftbroker"), LONG),
    "frozen DFS broker of a server": (faults.freeze_broker_of_server, ["the busiest"], BRIEF),
    "frozen DFS broker of a master": (faults.freeze_broker_of_master, ["the active one"], BRIEF),
    "full storage": (faults.fill, ["storage"], EITHER),
    "full hyperspace": (faults.fill, ["hyperspace"], EITHER),
    "one-way cut": (faults.cut_one_way, CONNECTED, LONG),
    "isolated host": (faults.isolate, [(host,) for host in HOSTS], EITHER),
    "cut from hyperspace": (faults.cut_from_hyperspace, [(name,) for name in MEMBERS], LONG),
    # The native clients stay with the deposed server, while the Thrift broker goes on to its successor.
    "cut from hyperspace with its clients": (faults.cut_from_hyperspace, _pairs(SERVERS, ["clients"]), LONG),
    "clock step of hosts": (clock_faults.jump_hosts, _pairs(HOST_GROUPS, STEPS), LINGERING),
    "clock jump of a process": (clock_faults.jump_process, _pairs(TIMEKEEPERS, JUMPS), LINGERING),
    "clock jump of hosts": (clock_faults.jump_hosts, _pairs(HOST_GROUPS, JUMPS), LINGERING),
    "reboot with a wrong clock": (clock_faults.reboot_with_wrong_clock, _pairs(TIMEKEEPERS, (-YEAR, YEAR)), BRIEF),
    "stale catalog": (catalog_faults.start_stale_catalog, ["first", "recent", "new"], (0, 0)),
    "catalog rolled back": (catalog_faults.roll_catalog_back, ["hyperspace"], EITHER),
    "lost catalog": (catalog_faults.lose_catalog, MASTERS, EITHER),
    "catalog recovered elsewhere": (catalog_faults.recover_elsewhere, ["the rival"], EITHER),
}

logger = logging.getLogger("chaos")


class Fault(NamedTuple):
    kind: str
    target: object
    seconds: float
    calm: float


def plan(rng, kinds):
    """Yield faults without end. Each kind comes once before any comes again."""
    while True:
        for kind in rng.sample(kinds, len(kinds)):
            _, targets, seconds = KINDS[kind]
            yield Fault(kind, rng.choice(targets), round(rng.uniform(*seconds), 2), rng.uniform(*CALM_SECONDS))


async def follow(rig, planned, seconds, counts):
    """Bring about the faults that can begin within this time, and count them by kind."""
    loop = asyncio.get_running_loop()
    end = loop.time() + seconds

    async def lane():
        while loop.time() < end:
            kind, target, lasting, calm = next(planned)
            logger.info("%s: %s, for %s s", kind, target, lasting)
            counts[kind] += 1
            await KINDS[kind][0](rig, target, lasting)
            logger.info("%s: %s, is over", kind, target)
            await asyncio.sleep(min(calm, end - loop.time()))

    async with asyncio.TaskGroup() as tasks:
        for _ in range(LANES):
            tasks.create_task(lane())
