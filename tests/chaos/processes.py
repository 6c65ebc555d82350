"""The cluster under test: real processes, each on its test host."""

import asyncio
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

from hypercell.roles import DEFAULT_PORTS, command_for

SERVERS = ("rs1", "rs2", "rs3")
MASTERS = ("master1", "master2")
HOSTS = (*SERVERS, *MASTERS, "hyperspace", "thriftbroker", "clients")  # each has the process of its name
STOP_SECONDS = 90  # a clean stop may have to wait for another fault to end
CHECKOUT = Path(__file__).resolve().parents[2]


class Process:
    def __init__(self, name, command, log):
        self.name = name
        self.log = log
        self.turn = asyncio.Lock()  # one fault at a time
        self.surprises = []  # the times that it ended by itself, or did not when told to
        self._command = command
        self._running = None

    def start(self):
        self.origin = secrets.token_hex(8)
        options = [f"--origin={self.origin}"] if self.name in SERVERS + MASTERS else []
        with self.log.open("ab") as log:
            self._running = subprocess.Popen(
                self._command + options,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONPATH": str(CHECKOUT)},
                start_new_session=True,
            )

    def signal(self, number):
        self._running.send_signal(number)

    def revive(self):
        if (status := self._running.poll()) is not None:
            self.surprises.append(f"{self.name} ended by itself, with status {status}")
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


def lay_out(network, disks, logs, settings, fencing):
    """Return the processes by name. Each range server and master has a DFS broker beside it."""
    processes = {}

    def add(name, host, *command):
        options = [f"--name={name}", *(f"--set={key}={value}" for key, value in settings.items())]
        processes[name] = Process(name, network[host].command(*disks.command(*command, *options)), logs / f"{name}.log")

    def add_reachable(name, role, *options):
        add(name, name, *command_for(role), f"--listen=0.0.0.0:{DEFAULT_PORTS[role]}", "--insecure", *options)

    hyperspace = f"--hyperspace={address_of(network, 'hyperspace')}"
    broker = command_for("dfsbroker") if fencing else [sys.executable, "-m", "tests.chaos.unfenced"]
    no_reserve = "--set=hyperspace.reserve_size=0"  # or a full disk would never refuse its writes
    add_reachable("hyperspace", "hyperspace", f"--dir={disks.data('hyperspace')}", no_reserve)
    add_reachable("thriftbroker", "thriftbroker", hyperspace)
    for name in SERVERS + MASTERS:
        add(f"{name}-dfs", name, *broker, f"--dfs={disks.data('storage')}")
        role = "master" if name in MASTERS else "rangeserver"
        add_reachable(name, role, hyperspace, f"--advertise={network[name].address}")
    return processes
