"""The cluster at one moment, and what that means for its health."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import NamedTuple

from hypercell.metrics.reports import ServerReport, TableReport
from hypercell.model.units import counted
from hypercell.service.roles import MEMBER_ROLES, PURPOSES
from hypercell_idl.master import ClusterStatus
from hypercell_idl.metrics import ServerMetrics

OK, WARNING, CRITICAL = LEVELS = "ok", "warning", "critical"
FAULTS_PER_SENTENCE = 3


class Master(NamedTuple):
    name: str
    incarnation: str
    address: str


class Process(NamedTuple):
    role: str
    name: str
    address: str
    state: str  # up, active, standby, draining, silent (there, but it does not answer), down, or unknown
    version: str | None = None

    @property
    def is_up(self) -> bool:
        return self.state not in ("silent", "down", "unknown")


class Health(NamedTuple):
    level: str
    sentence: str
    faults: list[str]  # all of them, the worst first


@dataclass(frozen=True)
class ClusterState:
    time: float
    catalog_error: str = ""  # if set, the fields that come from the catalog are stale
    read_only: bool = False
    masters: list[Master] = field(default_factory=list)  # the active one first
    status: ClusterStatus | None = None  # from the master, if it answered
    servers: list[ServerReport] = field(default_factory=list)
    tables: list[TableReport] = field(default_factory=list)
    expected: list[Process] = field(default_factory=list)  # with their states from probing their ports
    reminder: str = ""  # to renew the services' certificate
    stopped: tuple[str, ...] = ()  # the latest incarnations that ended as planned
    waited: float = 0  # seconds from asking the range servers until `time`
    releases: dict[tuple[str, str], str | None] = field(default_factory=dict)  # of masters and range servers
    redundancy_faults: list[str] = field(default_factory=list)  # of ZooKeeper's ensemble, and of the store

    @property
    def asked_at(self) -> float:
        return self.time - self.waited

    def clock_offset(self, metrics: ServerMetrics) -> float:
        """Add it to a server's times to put them on the monitor's clock, so that all events are in order."""
        return self.asked_at - metrics.now

    @property
    def master(self) -> str | None:
        """Without the catalog, no master can act."""
        return self.masters[0].name if self.masters and not self.catalog_error else None

    @property
    def master_answers(self) -> bool:
        return self.status is not None

    @property
    def storage_faults(self) -> list[str]:
        brokers = [process for process in self.processes if process.role == "dfsbroker"]
        if brokers and all(broker.state in ("silent", "down") for broker in brokers):
            return ["the storage is out of reach"]
        return self.status.storage_faults if self.status else []

    @property
    def clock_faults(self) -> list[str]:
        return self.status.clock_faults if self.status else []

    @property
    def standbys(self) -> list[str]:
        return [master.name for master in self.masters[1:]] if self.master else []

    @property
    def has_silence(self) -> bool:
        return bool(self.catalog_error) or any(process.state == "silent" for process in self.processes)

    @cached_property
    def ranges(self) -> int:
        return sum(len(table.ranges) for table in self.tables)

    @cached_property
    def waiting(self) -> int:
        return sum(range.server is None for table in self.tables for range in table.ranges)

    @cached_property
    def processes(self) -> list[Process]:
        first = "active" if self.master_answers else "silent"
        states = repeat("unknown") if self.catalog_error else chain([first], repeat("standby"))
        known = [Process("master", m.name, m.address, state) for m, state in zip(self.masters, states, strict=False)]
        known += [Process("rangeserver", server.name, server.address, server.state) for server in self.servers]
        known = [each._replace(version=self.releases.get((each.role, each.name))) for each in known]
        unsure = MEMBER_ROLES if self.catalog_error else ()
        expected = [each._replace(state="unknown") if each.role in unsure else each for each in self.expected]
        found = {(process.role, process.name): process for process in expected + known}
        return sorted(found.values(), key=lambda each: (list(PURPOSES).index(each.role), len(each.name), each.name))

    @cached_property
    def health(self) -> Health:
        critical, warnings = list(self._critical()), list(self._warnings())
        if faults := critical + warnings:
            rest = len(faults) - FAULTS_PER_SENTENCE
            told = "; ".join(faults[:FAULTS_PER_SENTENCE]) + (f"; and {rest} more" if rest > 0 else "")
            level, opening = (
                (CRITICAL, "The cluster is in trouble") if critical else (WARNING, "The cluster needs a look")
            )
            return Health(level, f"{opening}: {told}.", faults)
        servers = counted(len(self.servers), "range server")
        serve = f"{servers} {'serves' if len(self.servers) == 1 else 'serve'} {counted(self.ranges, 'range')}"
        return Health(OK, f"The cluster is healthy: {self.master} is the active master, and {serve}.", [])

    def _critical(self) -> Iterator[str]:
        if self.catalog_error:
            yield f"the catalog cannot be read ({self.catalog_error})"
            return
        yield from self.storage_faults
        if not self.masters:
            yield "there is no active master"
        if not any(server.metrics for server in self.servers):
            yield "no range server answers" if self.servers else "no range server is running"
        yield from self.status.problems if self.status else ()

    def _warnings(self) -> Iterator[str]:
        for process in self.processes:
            if process.state in ("silent", "down"):
                yield f"{process.name} {'is down' if process.state == 'down' else 'does not answer'}"
        if self.waiting:
            yield f"no server has {self.waiting:,} of {counted(self.ranges, 'range')} open"
        for server in self.servers:
            yield from (f"{server.name}: {trouble}" for trouble in (server.metrics.troubles if server.metrics else ()))
        yield from self.redundancy_faults
        yield from self.clock_faults
        if self.read_only:
            yield "writes are refused (SET READONLY)"
        if self.reminder:
            yield self.reminder
