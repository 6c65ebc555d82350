"""The cluster under test: real processes, each on its test host."""

import asyncio
import os
import secrets
import signal
import subprocess
import sys

from hypercell.model.units import SECOND
from hypercell.runtime.clock import Clock
from hypercell.service.roles import DEFAULT_PORTS
from tests.chaos.clocks import ProcessClocks
from tests.chaos.launcher import CLOCK_FILE_VARIABLE, FLAW_VARIABLE
from tests.support.tools import CHECKOUT

SERVERS = ("rs1", "rs2", "rs3")
MASTERS = ("master1", "master2")
HOSTS = (*SERVERS, *MASTERS, "hyperspace", "thriftbroker", "clients")  # each has the process of its name
GATEWAYS = {"cqlbroker1": "thriftbroker", "cqlbroker2": "master2"}  # each with its host
RIVAL = "rival"  # one more host, on which a second cluster is started against the same storage
SESSION_TIMEOUT = 2.0
SETTINGS = {
    "session.timeout": SESSION_TIMEOUT,
    "request.timeout": 60,
    "range.split_size": 48_000,
    "range.merge_delay": 1,
    "purge.delay": 30,
    "cellcache.flush_size": 12_000,
    "log.segment_size": 32_000,
    "log.max_size": 1_000_000,
    "scan.page_size": 4_000,  # a row stays well below the 16 pages past which it may come in parts
}
STOP_SECONDS = 90  # a clean stop may have to wait for another fault to end


class Process:
    def __init__(self, name, host, command, log, clocks, flaw):
        self.name = name
        self.host = host
        self.log = log
        self.clocks = clocks
        self.turn = asyncio.Lock()  # one fault at a time
        self.surprises = []  # the times that it ended by itself, or did not when told to
        self._command = command
        self._variables = {"PYTHONPATH": str(CHECKOUT), CLOCK_FILE_VARIABLE: str(clocks.path), FLAW_VARIABLE: flaw}
        self._running = None

    def start(self, *options):
        self.origin = secrets.token_hex(8)
        if self.name in (*SERVERS, *MASTERS, *GATEWAYS):
            options = (*options, f"--origin={self.origin}")
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._running = subprocess.Popen(
                [*self._command, *options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self._variables,
                start_new_session=True,
            )

    @property
    def status(self):
        """None while it runs."""
        return self._running.poll()

    def output(self):
        """Return what it has logged since it was last started."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def has_failed_with(self, *causes):
        return bool(self.status) and any(cause in self.output().rstrip().rpartition("\n")[2] for cause in causes)

    def signal(self, number):
        self._running.send_signal(number)

    def revive(self):
        if self.status is not None:
            self.surprises.append(f"{self.name} ended by itself, with status {self.status}")
            self.start()

    def kill(self):
        if self._running:
            self._running.kill()
            self._running.wait()

    async def stop(self):
        self.signal(signal.SIGTERM)
        try:
            status = await asyncio.to_thread(self._running.wait, STOP_SECONDS)
        except subprocess.TimeoutExpired:
            status = "no end"
            self.kill()
        if status not in (0, -signal.SIGTERM):  # it may have been too young to have a handler
            self.surprises.append(f"{self.name} answered SIGTERM with {status}")


def address_of(network, role):
    return f"{network[role].address}:{DEFAULT_PORTS[role]}"


def gateway_addresses(network):
    return [f"{network[host].address}:{DEFAULT_PORTS['cqlbroker']}" for host in GATEWAYS.values()]


def lay_out(network, disks, directory, flaw):
    """Return the cluster's processes by name, and the rival's by role. Each server and master has a DFS broker."""
    now = Clock().boot_ns()
    booted = {host: now - number * 1000 * SECOND for number, host in enumerate(network.hosts)}

    def process(name, host, role, *options):
        settings = [f"--set={key}={value}" for key, value in SETTINGS.items()]
        command = [sys.executable, "-m", "tests.chaos.launcher", role, f"--name={name}", *settings, *options]
        clocks = ProcessClocks(directory / f"{name}.clock", booted[host])
        log = directory / f"{name}.log"
        return Process(name, host, network[host].command(*disks.command(*command)), log, clocks, flaw)

    def reachable(name, role, *options):
        return process(name, name, role, f"--listen=0.0.0.0:{DEFAULT_PORTS[role]}", "--insecure", *options)

    hyperspace, storage = f"--hyperspace={address_of(network, 'hyperspace')}", f"--dfs={disks.data('storage')}"
    no_reserve = "--set=hyperspace.reserve_size=0"  # or a full disk would never refuse its writes
    cluster = [
        reachable("hyperspace", "hyperspace", f"--dir={disks.data('hyperspace')}", no_reserve),
        reachable("thriftbroker", "thriftbroker", hyperspace),
    ]
    for name in SERVERS + MASTERS:
        role = "master" if name in MASTERS else "rangeserver"
        cluster.append(process(f"{name}-dfs", name, "dfsbroker", storage))
        cluster.append(reachable(name, role, hyperspace, f"--advertise={network[name].address}"))
    for (name, host), address in zip(GATEWAYS.items(), gateway_addresses(network), strict=True):
        cluster.append(process(name, host, "cqlbroker", f"--listen={address}", "--insecure", hyperspace))
    rival = {"hyperspace": [f"--dir={disks.data(RIVAL)}"], "dfsbroker": [storage], "master": [], "rangeserver": []}
    return (
        {each.name: each for each in cluster},
        {role: process(f"{RIVAL}-{role}", RIVAL, role, *options) for role, options in rival.items()},
    )
