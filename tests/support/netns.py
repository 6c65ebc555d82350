"""Test hosts: network namespaces on one bridge.

The bridge is in a namespace of its own and no host has a route out, so the machine's own network
and firewall are never touched, and nothing that a host sends can leave.
"""

import contextlib
import ctypes
import os
import secrets
import shutil
import subprocess
from collections import Counter

PACKAGES = {"ip": "iproute2", "nft": "nftables", "nsenter": "util-linux", "setpriv": "util-linux"}
SUBNET = "192.0.2"  # reserved for examples
CLONE_NEWNET = 0x40000000


def obstacle():
    """Return why this machine cannot make test hosts, or None."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    for tool, package in PACKAGES.items():
        if not shutil.which(tool):
            return f"{tool} is missing: apt-get install {package}"
    probe = subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True, text=True)
    return f"namespaces cannot be made here: {probe.stderr.strip()}" if probe.returncode else None


def _run(*command, input=None):
    result = subprocess.run(command, input=input, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, f"{' '.join(command)}: {result.stderr}"


class Host:
    def __init__(self, namespace, address):
        self.namespace = namespace
        self.address = address
        self._path = f"/run/netns/{namespace}"

    def command(self, *command):
        """Return a command line that runs here, as one process, which cannot outlive the thread that starts it."""
        return ["setpriv", "--pdeathsig", "KILL", *self.enter(*command)]

    def enter(self, *command):
        """Return a command line that runs here, for a program that sees to its own end."""
        return ["nsenter", f"--net={self._path}", *map(str, command)]

    def move_in(self):
        """Move the calling thread here for good, with the threads that it starts from now on."""
        with open(self._path) as namespace:
            _enter(namespace)

    @contextlib.contextmanager
    def visit(self):
        """Move the calling thread here for a while. Threads that it starts meanwhile stay here."""
        with open("/proc/thread-self/ns/net") as home:
            self.move_in()
            try:
                yield
            finally:
                _enter(home)


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"cannot enter {namespace.name}")


class Network:
    """A context manager; `network[name]` is a `Host`."""

    def __init__(self, *names):
        self._prefix = f"hypercell-{secrets.token_hex(4)}"
        self.hosts = {name: Host(f"{self._prefix}-{name}", f"{SUBNET}.{n}") for n, name in enumerate(names, 1)}
        self._cuts = Counter()

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            for namespace in [self._prefix, *(host.namespace for host in self.hosts.values())]:
                _run("ip", "netns", "add", namespace)
                undo.callback(_run, "ip", "netns", "delete", namespace)
            _ip(self._prefix, "link add name switch up type bridge")
            for number, host in enumerate(self.hosts.values()):
                cable = f"link add name port{number} up master switch type veth peer name eth0 netns {host.namespace}"
                _ip(self._prefix, cable)
                _ip(host.namespace, f"address add {host.address}/24 dev eth0", "link set eth0 up", "link set lo up")
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def __getitem__(self, name):
        return self.hosts[name]

    @contextlib.contextmanager
    def cut(self, links):
        """Lose each packet on these (source, destination) links, silently. Cuts may overlap."""
        self._cuts += Counter(links)
        try:
            self._filter(links)
            yield
        finally:
            self._cuts -= Counter(links)
            self._filter(links)

    def _filter(self, changed):
        for name in {destination for _, destination in changed}:
            rules = "".join(f"ip saddr {self[source].address} drop\n" for source, to in self._cuts if to == name)
            table = "table ip cuts {\nchain input {\ntype filter hook input priority 0\n" + rules + "}\n}\n"
            _run(*self[name].command("nft", "-f", "-"), input="flush ruleset\n" + table)


def _ip(namespace, *commands):
    _run("ip", "-netns", namespace, "-batch", "-", input="\n".join(commands) + "\n")
