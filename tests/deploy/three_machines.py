"""The cluster of docs/three-machines.md, made by running that page's commands on three test machines."""

import contextlib
import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

from hypercell.rpc.credentials import Credentials
from tests.deploy.writers import PATIENCE
from tests.support import netns
from tests.support.machines import INSTALLED, Machine
from tests.support.tools import CHECKOUT
from tests.support.waiting import eventually

PAGE = CHECKOUT / "docs" / "three-machines.md"
NAMES = ("node1", "node2", "node3")
CLIENTS = "clients"  # one more host
PROGRAMS = ("ceph-mgr", "ceph-mon", "ceph-osd", "radosgw", "curl", "java")
ASK_EVERY_SECONDS = 1


def patiently(condition):
    return eventually(lambda: condition() or time.sleep(ASK_EVERY_SECONDS), PATIENCE)


def obstacle():
    """Return why the cluster cannot be made here, or None."""
    if not (all(map(shutil.which, PROGRAMS)) and INSTALLED["zookeeper"].exists()):
        return "Ceph or ZooKeeper is missing; run .ci/install-three-machines"
    return netns.obstacle()


def blocks(heading):
    """Return the page's blocks of commands under a heading, with a disk that is small enough for a test."""
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"(?s)```sh\n(.*?)```", section.replace(" 100G\n", " 2G\n"))


class ThreeMachines:
    """A context manager, in which the calling thread is on the clients' host."""

    def __init__(self, directory, settings=""):
        self.directory = directory
        self._settings = settings

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.network = stack.enter_context(netns.Network(*NAMES, CLIENTS))
            stack.enter_context(self.network[CLIENTS].visit())
            self.machines = [Machine(self.network, name, self.directory) for name in NAMES]
            installs = stack.enter_context(ThreadPoolExecutor())  # which end when their machines do
            for machine in self.machines:
                stack.callback(machine.close)
                machine.boot()
            self._install(installs)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def replace(self, machine):
        """Put an empty machine in the place of one that was destroyed."""
        machine.boot()
        machine.run(self.commands_to_replace(machine))

    def commands_to_replace(self, machine):
        [commands] = blocks("Replace a machine")
        return commands.replace("node2:", f"{self.others(machine)[0].name}:")

    def others(self, machine):
        return [other for other in self.machines if other is not machine]

    def health(self, machine):
        """Return the answer of its monitor, or "" if there is none."""
        [command] = blocks("Is the cluster whole?")
        return machine.run(f"{command.strip()} || true")

    def status(self, machine):
        """Wait for its monitor to answer."""
        [command] = blocks("Is the cluster whole?")
        command = command.strip().replace("/healthz", "/api/status")
        return json.loads(patiently(lambda: machine.run(f"{command} || true")))

    def zookeeper_mode(self, machine):
        connect = "openssl s_client -quiet -connect 127.0.0.1:2281 -cert /etc/hypercell/hypercell-service.pem"
        answer = machine.run(f"echo srvr | {connect} || true")
        return re.search(r"Mode: (\w+)", answer)[1]

    def addresses(self, port):
        return [f"{machine.host.address}:{port}" for machine in self.machines]

    def _install(self, installs):
        first, *others = self.machines
        configure, copy = blocks("Make the keys and the configuration")
        first.run(configure)
        variables = first.file("/srv/cluster/hypercell.env")
        variables.write_text(re.sub('(?m)^(SETTINGS=.*)"', rf'\1 {self._settings}"', variables.read_text()))
        self.hyperspace = re.search("HYPERSPACE=(.*)", variables.read_text())[1]
        self.secrets = shutil.copytree(first.file("/srv/cluster"), self.directory / "secrets")
        self.credentials = Credentials(self.secrets / "certs/hypercell-service.pem")
        for machine in others:
            machine.run(copy)
        [start] = blocks("Start")
        for install in [installs.submit(machine.run, start) for machine in self.machines]:
            install.result()
