"""From the options of `up` to the processes of a cluster, with their ports and command lines."""

from __future__ import annotations

import argparse
import hashlib
import os
import socket
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from hypercell.cluster_dir.state import SUPERVISOR, VERSION, Process, State, service_cert
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.credentials import Credentials
from hypercell.service.roles import (
    DEFAULT_PORTS,
    GATEWAY_ROLES,
    MEMBER_ROLES,
    REGISTERED_ROLES,
    command_for,
    embedded_name,
)
from hypercell.supervisor.listening import Listening
from hypercell.supervisor.ports import reserve, reserve_preferably


@dataclass(frozen=True)
class Plan:
    directory: Path
    state: State
    settings: dict[str, str]
    dfs: str
    restart: bool
    assignments: list[str]  # the values of `--set`, which also override the file when it is read again
    origin: str  # the prefix of the origins of its processes
    recover_catalog: bool = False
    listening: Listening = field(default_factory=Listening)
    embeds_gateways: bool = False  # in the first range server

    @property
    def services(self) -> list[Process]:
        """Those that have a process of their own."""
        absent = (SUPERVISOR, *(GATEWAY_ROLES if self.embeds_gateways else ()))
        return [process for process in self.state.processes if process.role not in absent]

    def embedded_in(self, process: Process) -> list[Process]:
        is_host = self.embeds_gateways and process == self.state.having("rangeserver")[0]
        return self.state.having(*GATEWAY_ROLES) if is_host else []

    def log_of(self, name: str) -> Path:
        return self.directory / "logs" / f"{name}.log"

    def command(self, process: Process, origin: str) -> list[str]:
        options = {"name": process.name, "listen": process.address, "log": str(self.log_of(process.name))}
        options["cert"] = self.state.cert  # even if empty, to override the environment
        if process.role == "hyperspace":
            options["dir"] = str(self.directory / "hyperspace")
        elif process.role == "dfsbroker":
            options["dfs"] = self.dfs
        else:
            options["hyperspace"] = self.state.hyperspace
        if process.role == "monitor":
            options["dir"] = str(self.directory / "monitor")
        if process.role in MEMBER_ROLES:
            options["dfs-broker"] = self.state.address_of("dfsbroker")
        if process.role in REGISTERED_ROLES:
            options["origin"] = origin
        return [
            *command_for(process.role),
            *(f"--{option}={value}" for option, value in options.items()),
            *(f"--set={key}={value}" for key, value in self.settings.items()),
            *self.listening.flags_for(process.role),
            *(self._embedding() if self.embedded_in(process) else ()),
            *(["--recover-catalog"] if self.recover_catalog and process.role == "master" else ()),
            *(self._expectations() if process.role == "monitor" else ()),
        ]

    def _embedding(self) -> list[str]:
        thrift, cql = map(self.state.address_of, GATEWAY_ROLES)
        flags = [f"--thrift-listen={thrift}", f"--cql-listen={cql}", f"--cql-advertise={self.listening.advertise}"]
        return [*flags, "--insecure"] if self.listening.insecure else flags

    def _expectations(self) -> list[str]:
        others = (process for process in self.state.processes if process.role not in (SUPERVISOR, "monitor"))
        return [f"--expect={process.role}/{process.name}@{process.address}" for process in others]


def make_plan(options: argparse.Namespace, settings: dict[str, str], held: ExitStack) -> Plan:
    """Lay out a cluster. Its ports stay reserved until `held` is closed."""
    cert = _cert_in(options.dir)
    listening = Listening.chosen(options, has_tls=bool(cert))
    outer = _outer_processes(options, listening.host, held)
    names = [] if options.zookeeper else [("hyperspace", "hyperspace")]
    names += [("dfsbroker", "dfsbroker")]
    names += [("master", f"master{number + 1}") for number in range(options.masters)]
    names += [("rangeserver", f"rs{number + 1}") for number in range(options.range_servers)]
    inner = [Process(role, name, held.enter_context(reserve())) for role, name in names]
    processes = [Process(SUPERVISOR, SUPERVISOR, None), *inner, *outer]
    state = State(VERSION, options.zookeeper or str(inner[0].address), processes, cert)
    dfs = options.dfs or str(options.dir / "storage")
    dfs = dfs if "://" in dfs else os.path.abspath(dfs)
    origin = _origin_of(options.dir)
    return Plan(
        options.dir,
        state,
        settings,
        dfs,
        not options.no_restart,
        options.set,
        origin,
        options.recover_catalog,
        listening,
        options.embed_gateways,
    )


def _origin_of(directory: Path) -> str:
    """It is the same at each start, and differs for a copy of the directory."""
    identity = f"{socket.gethostname()}:{directory.stat().st_ino}:".encode() + bytes(directory)
    return hashlib.sha256(identity).hexdigest()[:16] + "/"


def _cert_in(directory: Path) -> str:
    """The folder's existence turns TLS on, so that a missing certificate file cannot turn it off."""
    cert = service_cert(directory)
    return str(Credentials(cert).path) if cert.parent.exists() else ""


def _outer_processes(options: argparse.Namespace, host: str, held: ExitStack) -> list[Process]:
    """Those that users reach. One that is given no port takes its usual one, or a free one if that is taken."""
    wanted = [
        ("thriftbroker", options.thrift_port, "Thrift", "--thrift-port"),
        ("cqlbroker", options.cql_port, "CQL", "--cql-port"),
        ("monitor", options.monitor_port, "the monitor", "--monitor-port"),
    ]
    users: dict[int, str] = {}
    for _, port, user, _ in wanted:
        if port and users.setdefault(port, user) != user:
            raise HypercellError(Code.BAD_CONFIGURATION, f"{users[port]} and {user} cannot both use port {port}")
    processes = []
    for role, port, user, flag in wanted:
        if port is None:
            usual = DEFAULT_PORTS[role]
            address = held.enter_context(reserve(0, host) if usual in users else reserve_preferably(usual, host))
        else:
            address = _reserve_port(host, port, user, flag, held)
        is_embedded = options.embed_gateways and role in GATEWAY_ROLES
        processes.append(Process(role, embedded_name("rs1", role) if is_embedded else role, address))
    return processes


def _reserve_port(host: str, port: int, user: str, flag: str, held: ExitStack) -> str:
    try:
        return held.enter_context(reserve(port, host))
    except OSError as error:
        raise HypercellError(
            Code.BAD_CONFIGURATION,
            f"cannot use port {port} for {user}: {error.strerror}; choose another with {flag} (0 picks one)",
        ) from None
