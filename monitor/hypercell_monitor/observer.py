"""Polls the cluster: at each step of the history, when a master or a server comes or goes, and on request."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace

from hypercell.access.grants import Grants
from hypercell.access.logins import Logins
from hypercell.catalog import records
from hypercell.catalog.census import Announcement
from hypercell.catalog.clean_shutdowns import clean_shutdowns
from hypercell.catalog.connection import Connection
from hypercell.catalog.ensemble import ensemble_faults
from hypercell.catalog.members import Members
from hypercell.catalog.records import ClusterRecord
from hypercell.metrics.collection import ANSWER_SECONDS, Surveyor
from hypercell.model.errors import HypercellError
from hypercell.model.release import RELEASE
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import SharedRun, Tasks
from hypercell.service.options import CatalogOptions
from hypercell_idl.master import ClusterStatus, GetStatus
from hypercell_monitor.cluster_state import ClusterState, Master, Process
from hypercell_monitor.expected import parse_expected, probe
from hypercell_monitor.history import WINDOWS, History
from hypercell_monitor.recorder import Recorder
from hypercell_monitor.roll_call import RollCall
from hypercell_monitor.storage_check import StorageCheck

CONNECT_SECONDS = 30  # between warnings that the catalog is unreachable
REFUSED_SECONDS = 1
SLACK_SECONDS = 0.3  # a poll may take this much longer than ANSWER_SECONDS
PAUSE_PER_POLL = 4  # pause = this * the CPU time of a poll, so that viewers can use at most a fifth of a core

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MonitorOptions(CatalogOptions):
    dir: str = ""
    expect: Sequence[str] = ()
    check_storage: str = ""

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        super().declare(parser)
        parser.add_argument("--dir", default="", help="the directory for its history (default: kept in memory)")
        meaning = "a process to show, and to report if it is down; may be repeated"
        parser.add_argument("--expect", metavar="ROLE/NAME[@HOST:PORT]", action="append", default=[], help=meaning)
        meaning = "a command that fails, and prints why, while the storage lacks a copy of some data"
        parser.add_argument("--check-storage", metavar="COMMAND", default="", help=meaning)


class Observer:
    def __init__(self, options: MonitorOptions, history: History) -> None:
        self.address = ""  # the monitor's own
        self._is_listening = asyncio.Event()
        self.grants: Grants | None = None  # once the catalog has been reached
        self.logins: Logins | None = None  # likewise
        self._options = options
        self._id = secrets.token_hex(8)  # names need not differ
        self._expected = [parse_expected(text) for text in options.expect]
        self.recorder = Recorder(history)
        self._tasks = Tasks()
        self._storage_check = StorageCheck(options.check_storage, self._tasks)
        self._poll = SharedRun(self._poll_once, self._tasks)
        self._state = ClusterState(time.time(), "not asked yet")
        self._connected = asyncio.Event()
        self._refusal = ""
        self._read_only = False
        self._stopped: tuple[str, ...] = ()
        self._rest_until = 0.0

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Does not wait for the catalog: a monitor is needed most when that is down."""
        self._tasks.spawn(self._connect())
        self._tasks.spawn(self._keep_time())
        try:
            yield
        finally:
            await self._tasks.close()
            if self._connected.is_set():
                await self.catalog.close()
                await self._tasks.close()  # that has fired the watches
                self._surveyor.close()
                self._masters.close()
                self._roll_call.census.close()

    def listens_at(self, address: str) -> None:
        self.address = address
        self._is_listening.set()

    async def state(self) -> ClusterState:
        """Return the result of a poll that began after this call.

        An unresponsive process makes every poll time out. Then the poll in progress is used, so a caller waits once.
        """
        before, fresh = self._state, self._poll.request()
        await asyncio.wait([fresh], timeout=ANSWER_SECONDS + SLACK_SECONDS)
        if self._state is before or not self._state.has_silence:
            await asyncio.shield(fresh)
        return self._state

    async def _connect(self) -> None:
        options = self._options
        while not self._connected.is_set():
            try:
                self.catalog = await Connection.open(
                    options.hyperspace, options.settings.session_timeout, CONNECT_SECONDS, options.credentials
                )
            except HypercellError as error:
                if self._refusal != error.cause:
                    logger.warning("cannot reach the catalog: %s", error)
                self._refusal = error.cause
                await asyncio.sleep(REFUSED_SECONDS)
            else:
                self.grants = Grants(self.catalog, self._tasks)
                self.logins = Logins(self.grants, Clock())
                self._surveyor = Surveyor(self.catalog, watching=True)
                self._masters = Members(self.catalog, records.MASTERS, self._members_changed)
                self._roll_call = RollCall(self.catalog)
                self._refusal = ""
                self._connected.set()
                self._poll.request()
        await self._is_listening.wait()
        Announcement(self.catalog, options.describe("monitor", self.address), self._tasks)

    def _members_changed(self) -> None:
        self._poll.request()

    async def _keep_time(self) -> None:
        step = WINDOWS[0].step
        while True:
            await asyncio.sleep(step - time.time() % step + 0.01)
            try:
                await self._poll()
            except Exception:
                logger.exception("a look at the cluster failed")

    async def _poll_once(self) -> None:
        await asyncio.sleep(max(self._rest_until - time.monotonic(), 0))
        began = time.process_time()
        probes = asyncio.gather(*map(probe, self._expected))
        redundancy = self._tasks.start(self._check_redundancy())
        error = await self._read_catalog()
        own = Process("monitor", self._options.name, self.address, "up", RELEASE)
        reminder = credentials.reminder(time.time()) if (credentials := self._options.credentials) else ""
        if self._connected.is_set():
            asking = self._surveyor.ask_servers(self._id), self._ask_master(worth_it=not error)
            asked = time.monotonic()
            answers, status, _ = await asyncio.gather(*asking, self._roll_call.take(has_catalog=not error))
            error = error or self._roll_call.mismatch
            if not error and self._surveyor.is_behind(answers):
                error = await self._read_catalog()
            servers, tables = self._surveyor.add_up(answers)
            masters = [Master(name, id, channel.address) for id, (name, channel, _) in self._masters.live.items()]
            found = error, self._read_only, masters, status, servers, tables
            processes = self._roll_call.complete([*await probes, own])
            waited, releases = time.monotonic() - asked, self._roll_call.member_releases()
            state = ClusterState(time.time(), *found, processes, reminder, self._stopped, waited, releases)
        else:
            state = ClusterState(time.time(), error, expected=[*await probes, own])
        self._state = self.recorder.record(replace(state, redundancy_faults=await redundancy))
        self._rest_until = time.monotonic() + PAUSE_PER_POLL * (time.process_time() - began)

    async def _check_redundancy(self) -> list[str]:
        ensemble = ensemble_faults(self._options.hyperspace, self._options.credentials, ANSWER_SECONDS)
        of_ensemble, of_storage = await asyncio.gather(ensemble, self._storage_check.faults())
        return of_ensemble + of_storage

    async def _read_catalog(self) -> str:
        """Return the error, or "" on success. The first read has a short timeout, and the whole catalog a long one."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._connected.wait()
                cluster = await self.catalog.get(records.CLUSTER, ClusterRecord)
            if cluster is None:  # a view would find no folders to watch, and stay empty
                return "no master has set it up yet"
            async with asyncio.timeout(CONNECT_SECONDS):
                await self.catalog.children(records.SERVERS, self._members_changed)
                await self._surveyor.read_catalog()
                await self._masters.reload()
                self._stopped = await clean_shutdowns(self.catalog)  # last: a process enters it before it leaves
        except TimeoutError:
            return self._refusal or f"no answer from {self._options.hyperspace}"
        except HypercellError as error:
            return error.cause
        self._read_only = cluster.record.read_only
        return ""

    async def _ask_master(self, *, worth_it: bool) -> ClusterStatus | None:
        if worth_it and (active := next(iter(self._masters.live.values()), None)):
            with contextlib.suppress(HypercellError):
                return await active.channel.call(GetStatus(), ANSWER_SECONDS)
        return None
