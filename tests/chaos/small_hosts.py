"""The usual layout: a host for each process, hyperspace, and storage on a small disk. With its kinds of fault."""

import contextlib
import itertools

from tests.chaos import catalog_faults, clock_faults, faults
from tests.chaos.disks import Disks
from tests.chaos.processes import (
    GATEWAYS,
    HOSTS,
    MASTERS,
    RIVAL,
    SERVERS,
    SESSION_TIMEOUT,
    address_of,
    gateway_addresses,
    lay_out,
)
from tests.chaos.rig import Rig
from tests.support.netns import Network

BRIEF = (0.1 * SESSION_TIMEOUT, 0.6 * SESSION_TIMEOUT)
LONG = (1.2 * SESSION_TIMEOUT, 2.5 * SESSION_TIMEOUT)
EITHER = (BRIEF[0], LONG[1])
LINGERING = (2, 12)  # long enough for the other lane to restart something meanwhile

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


class SmallHostsRig(Rig):
    kinds, calm_seconds, round_seconds, ask_seconds = KINDS, (1, 6), 45, 5
    session_timeout, servers, masters = SESSION_TIMEOUT, SERVERS, MASTERS

    def __init__(self, network, disks, directory, flaw):
        processes, self.rival = lay_out(network, disks, directory, flaw)
        super().__init__(network, processes, directory)
        self.disks = disks
        self.hyperspace = address_of(network, "hyperspace")
        self.thrift_addresses = [address_of(network, "thriftbroker")]
        self.gateway_addresses = gateway_addresses(network)
        self.old_catalogs = []  # the first copy of hyperspace's directory, and the latest

    @classmethod
    @contextlib.contextmanager
    def running(cls, directory, flaw):
        with Network(*HOSTS, RIVAL) as network, Disks(directory) as disks, contextlib.ExitStack() as stack:
            network["clients"].move_in()
            rig = cls(network, disks, directory, flaw)
            for process in rig.processes.values():
                stack.callback(process.kill)
                process.start()
            yield rig

    async def begin_round(self):
        await catalog_faults.keep_old_catalog(self)

    async def stored_files(self):
        return self.disks.files("storage")
