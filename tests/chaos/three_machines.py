"""The layout of docs/three-machines.md, with ZooKeeper, Ceph and TLS, and its kinds of fault."""

import asyncio
import contextlib
import itertools
import re
import signal

import botocore.config
import botocore.exceptions
import botocore.session

from hypercell.model.errors import Code, Unavailable
from tests.chaos import faults
from tests.chaos.processes import SETTINGS
from tests.chaos.rig import Rig
from tests.deploy.three_machines import CLIENTS, NAMES, ThreeMachines
from tests.support.systemctl import DEATH

SESSION_TIMEOUT = 8  # the page's
BRIEF, LONG = (1, 5), (12, 20)  # shorter and longer than it takes to be declared dead
EITHER = (BRIEF[0], LONG[1])
# By the end of a process's name: its unit.
UNITS = {
    "15865": "hypercell-rangeserver@15865",
    "master": "hypercell-master",
    "dfs": "hypercell-dfsbroker",
    "thrift": "hypercell-thriftbroker@a",
    "cql": "hypercell-cqlbroker@a",
    "monitor": "hypercell-monitor",
    "zookeeper": "zookeeper",
    "osd": "ceph-osd@{number}",
    "mon": "ceph-mon@{name}",
    "mgr": "ceph-mgr@{name}",
    "s3": "ceph-radosgw@rgw",
}
NO_STORAGE = "cannot use 's3://"  # a DFS broker that starts before its S3 gateway exits with this, and is restarted


class Unit:
    """Takes the place of a `Process`."""

    def __init__(self, machine, unit):
        self.machine = machine
        self.log = machine.logs / f"{unit}.log"
        self.turn = asyncio.Lock()
        self._unit = unit

    @property
    def surprises(self):
        """Ceph's daemons may end by themselves, as after they were declared dead too often."""
        deaths = re.findall(f"(.*)\n{DEATH}(.*)", self.log.read_text(errors="replace"))
        is_ours = self._unit.startswith("hypercell")
        return [f"{self.log}{status}: {last}" for last, status in deaths if is_ours and NO_STORAGE not in last]

    def start(self):
        self.machine.run(f"systemctl start {self._unit}")

    def revive(self):
        if not self.machine.file(f"/run/units/{self._unit}.wanted").exists():
            self.start()

    def signal(self, number):
        self.machine.run(f"systemctl kill --signal {number:d} {self._unit}")

    def kill(self):
        self.machine.run(f"systemctl stop --signal {signal.SIGKILL:d} {self._unit}")

    async def stop(self):
        await asyncio.to_thread(self.machine.run, f"systemctl stop {self._unit}")


async def cut(rig, links, seconds):
    async with rig.network_turn:
        with rig.network.cut(links):
            await asyncio.sleep(seconds)


async def power_cycle(rig, names, seconds):
    async with rig.waiting_turn, rig.holding(*_processes(names, UNITS)):
        for name in names:
            rig.machines[name].power_off()
        await asyncio.sleep(seconds)
        for name in names:
            rig.machines[name].boot()


async def destroy_and_replace(rig, name, seconds):
    """The loss may meet the other lane's fault. The replacement waits for the other two, as the page demands."""
    machine, others = rig.machines[name], [other for other in NAMES if other != name]
    async with rig.waiting_turn, rig.holding(*_processes([name], UNITS)):
        machine.destroy()
        await asyncio.sleep(seconds)
        async with rig.network_turn, rig.holding(*_processes(others, UNITS)):
            if not await rig.complaints(others[:1]):
                rig.note("unreported", [f"health is ok while {name} is gone"])
            await asyncio.to_thread(rig.cluster.replace, machine)
            await rig.expect("outage", rig.complaints)


def _processes(machines, ends):
    return [f"{machine}-{end}" for machine in machines for end in ends]


def _apart(machine, others):
    return faults.links_between([machine], [other for other in others if other != machine])


SERVERS, MASTERS = _processes(NAMES, ["15865"]), _processes(NAMES, ["master"])
ZOOKEEPERS, DISKS = _processes(NAMES, ["zookeeper"]), _processes(NAMES, ["osd"])
MEMBERS, BROKERS = SERVERS + MASTERS, _processes(NAMES, ["dfs", "thrift", "cql"])
CEPH = _processes(NAMES, ["mon", "s3", "s3", "mgr"])
KINDS = {
    "destroy and replace a machine": (destroy_and_replace, NAMES, LONG),
    "power cycle of a machine": (power_cycle, [[name] for name in NAMES], EITHER),
    "power cycle of all machines": (power_cycle, [NAMES], BRIEF),
    "partition: an isolated machine": (cut, [_apart(name, [*NAMES, CLIENTS]) for name in NAMES], EITHER),
    # The native clients stay with the deposed server.
    "partition: a machine with its clients": (cut, [_apart(name, NAMES) for name in NAMES], LONG),
    "partition: two machines": (cut, [_apart(a, [b]) for a, b in itertools.combinations(NAMES, 2)], EITHER),
    "partition: one way": (cut, [[link] for link in itertools.permutations(NAMES, 2)], EITHER),
    "kill ZooKeeper": (faults.kill, ZOOKEEPERS, EITHER),
    "freeze ZooKeeper": (faults.freeze, ZOOKEEPERS, EITHER),
    "kill a Ceph disk": (faults.kill, DISKS, EITHER),
    "freeze a Ceph disk": (faults.freeze, DISKS, EITHER),
    "kill another Ceph daemon": (faults.kill, CEPH, EITHER),
    "freeze another Ceph daemon": (faults.freeze, CEPH, EITHER),
    "kill a server or master": (faults.kill, MEMBERS, EITHER),
    "long freeze of a server or master": (faults.freeze, MEMBERS, LONG),
    "kill a broker or gateway": (faults.kill, BROKERS, EITHER),
    "freeze a broker or gateway": (faults.freeze, BROKERS, EITHER),
    "stop cleanly": (faults.stop, MEMBERS + BROKERS + ZOOKEEPERS + DISKS, BRIEF),
    "drain and restart": (faults.drain, SERVERS, BRIEF),
}


class ThreeMachinesRig(Rig):
    kinds, calm_seconds, round_seconds, ask_seconds = KINDS, (5, 20), 180, 45
    session_timeout, servers, masters = SESSION_TIMEOUT, SERVERS, MASTERS
    mend_seconds = 240  # overlapping faults can keep the majorities away for a whole round, and a DROP waits that out

    def __init__(self, cluster):
        processes = {
            f"{machine.name}-{end}": Unit(machine, unit.format(name=machine.name, number=number))
            for number, machine in enumerate(cluster.machines)
            for end, unit in UNITS.items()
        }
        super().__init__(cluster.network, processes, cluster.directory)
        self.cluster, self.machines = cluster, {machine.name: machine for machine in cluster.machines}
        self.hyperspace, self.credentials = cluster.hyperspace, cluster.credentials
        self.thrift_addresses, self.gateway_addresses = cluster.addresses(15867), cluster.addresses(9042)
        self.network_turn = asyncio.Lock()
        variables = dict(line.split("=") for line in (cluster.secrets / "storage.env").read_text().split())
        self._s3 = botocore.session.get_session().create_client(
            "s3",
            region_name=variables["AWS_DEFAULT_REGION"],
            endpoint_url=f"https://{cluster.addresses(7480)[0]}",
            aws_access_key_id=variables["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=variables["AWS_SECRET_ACCESS_KEY"],
            verify=str(cluster.secrets / "certs/ca.pem"),
            config=botocore.config.Config(proxies={}),
        )

    @classmethod
    @contextlib.contextmanager
    def running(cls, directory):
        settings = [f"--set {key}={value}" for key, value in SETTINGS.items() if key != "session.timeout"]
        with ThreeMachines(directory, " ".join(settings)) as cluster:
            yield cls(cluster)

    async def complaints(self, names=NAMES):
        answers = await asyncio.gather(*(asyncio.to_thread(self.cluster.health, self.machines[name]) for name in names))
        named = zip(names, answers, strict=True)
        return [f"the monitor of {name} says {answer!r}" for name, answer in named if not answer.startswith("ok")]

    async def stored_files(self):
        return await asyncio.to_thread(lambda: {*self._keys("tables/"), *self._keys("logs/")})

    def logs(self):
        return [*super().logs(), *sorted(self.directory.glob("logs/*/hypercell-*.log"))]

    def _keys(self, prefix):
        try:
            pages = list(self._s3.get_paginator("list_objects_v2").paginate(Bucket="hypercell", Prefix=prefix))
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError) as error:
            raise Unavailable(Code.BUSY, str(error)) from error
        return [found["Key"] for page in pages for found in page.get("Contents", ())]
