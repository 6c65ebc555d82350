"""The supervisor: starts a cluster's services, reports readiness, restarts them, and stops them."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import signal
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hypercell.cluster_dir.state import Process
from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.settings import Settings
from hypercell.runtime.tasks import Tasks
from hypercell.service.roles import MEMBER_ROLES, PURPOSES, REGISTERED_ROLES
from hypercell.supervisor.child import Child
from hypercell.supervisor.config import chosen_settings
from hypercell.supervisor.down import stop_services
from hypercell.supervisor.listening import PUBLIC_ROLES, for_browsers
from hypercell.supervisor.plan import Plan
from hypercell.supervisor.restart import report
from hypercell.supervisor.rolling_restart import RollingRestart

if TYPE_CHECKING:
    from hypercell.client.client import Client

START_SECONDS = 600  # recovery may have long logs to replay
PROGRESS_SECONDS = 10  # between notes on what a slow start is waiting for
POLL_SECONDS = 0.03
CALL_SECONDS = 5  # for one call to hyperspace or the master
SESSION_SECONDS = 2  # the supervisor's own; closing it with a frozen hyperspace takes this long
RETRY_SECONDS = 0.1
MIN_BACKOFF_SECONDS = 0.1  # the first restart is immediate; the pause then doubles from this
MAX_BACKOFF_SECONDS = 10  # a run that lasts longer than this resets the pause
MAX_PENDING_EVICTIONS = 1024  # past it, the oldest is left to the session timeout

logger = logging.getLogger(__name__)


# Reports startup to whoever ran `up`: (kind, text), where the kind is "note" or "ready".
StartupReporter = Callable[[str, str], None]


class Supervisor:
    _outcome: asyncio.Future[None]  # done when the cluster is to stop

    def __init__(self, plan: Plan, reporter: StartupReporter) -> None:
        self._plan = plan
        self._report = reporter
        self._work = Tasks()  # cancelled before the services stop
        self._monitors = Tasks()  # one monitoring task per service
        self.children: dict[str, Child] = {}  # the latest run of each service
        self._restart_requested = asyncio.Event()
        self._ready = False
        self._awaited = "hyperspace"  # what start-up is waiting for
        self._dead_origins: deque[str] = deque(maxlen=MAX_PENDING_EVICTIONS)
        self._death = asyncio.Event()

    async def run(self) -> None:
        """Run until a signal asks for a stop, or raise why the cluster could not start. Leave nothing running."""
        loop = asyncio.get_running_loop()
        self._outcome = loop.create_future()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, self._end, None)
        loop.add_signal_handler(signal.SIGUSR1, self._restart_requested.set)
        self._work.start(self._stop_on_error(self._start_and_supervise()))
        self._work.start(self._stop_on_error(self._report_slow_start()))
        try:
            await self._outcome
        finally:
            logger.info("stopping")
            await self._work.close()
            await asyncio.to_thread(stop_services, self._plan.directory)
            await self._monitors.close()

    def _end(self, error: Exception | None) -> None:
        if self._outcome.done():
            return
        if error is None and self._ready:
            self._outcome.set_result(None)
        else:
            self._outcome.set_exception(error or HypercellError(Code.CANCELLED, "stopped before the cluster was ready"))

    async def _stop_on_error(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except Exception as error:
            self._end(error)

    async def _start_and_supervise(self) -> None:
        await self._launch("hyperspace", "dfsbroker", "thriftbroker", "monitor")
        await self._until_started("hyperspace")
        async with self._connect() as client:
            # After a crash, hyperspace restores the sessions of the last run, whose processes are all dead.
            await client.evict(self._plan.origin)
            await self._launch("master", "cqlbroker")
            if self._plan.recover_catalog:  # a range server would refuse the empty catalog
                await self._until_started("master")
                self._plan = replace(self._plan, recover_catalog=False)
            await self._launch("rangeserver")
            await self._until_ready(client)
            self._work.spawn(self._restart_on_request())
            await self._evict_dead(client)
        while True:  # reconnect with a new client, which rereads the certificate in case it was renewed
            await asyncio.sleep(RETRY_SECONDS)
            with contextlib.suppress(HypercellError):
                async with self._connect() as client:
                    await self._evict_dead(client)

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        from hypercell.client.client import Client  # late, so that it loads while the first services start

        state, settings = self._plan.state, Settings(session_timeout=SESSION_SECONDS)
        client = await Client.connect(state.hyperspace, settings, credentials=state.credentials())
        try:
            yield client
        finally:
            await client.close()

    async def _launch(self, *roles: str) -> None:
        for process in (each for each in self._plan.services if each.role in roles):
            await self.adopt(Child(self._plan, process))

    async def _until_started(self, *roles: str) -> None:
        for process in (each for each in self._plan.services if each.role in roles):
            self._awaited = f"{process.name} to start"
            await self.children[process.name].started.wait()

    async def adopt(self, child: Child) -> None:
        await child.spawn()
        self.children[child.process.name] = child
        self._monitors.start(self._stop_on_error(self._monitor(child.process, child)))

    async def _monitor(self, process: Process, child: Child) -> None:
        pause = 0.0
        while True:
            began = time.monotonic()
            how = await child.wait()
            if self._outcome.done():
                return
            if not self._ready:
                raise HypercellError(Code.EXTERNAL, f"{process.name} {how} while starting: {child.last_error()}")
            logger.log(logging.INFO if child.is_replaced else logging.WARNING, "%s %s", process.name, how)
            if process.role in REGISTERED_ROLES:
                self._dead_origins.append(child.origin)
                self._death.set()
            if child.is_replaced or child.was_dismissed or not self._plan.restart:
                child.forget()
                return
            if time.monotonic() - began > MAX_BACKOFF_SECONDS:
                pause = 0
            child = await self._work.start(self._respawn(process, pause))
            pause = _longer(pause)

    async def _respawn(self, process: Process, pause: float) -> Child:
        while True:
            await asyncio.sleep(pause)
            child = Child(self._plan, process)
            try:
                await child.spawn()
            except OSError as error:
                logger.error("cannot restart %s: %s", process.name, error)
                pause = _longer(pause)
            else:
                logger.info("restarted %s", process.name)
                self.children[process.name] = child
                return child

    async def _until_ready(self, client: Client) -> None:
        await self._until_started(*PURPOSES)
        # In a copy of a running cluster's directory, the master that answers may be the original's.
        expected = [self.children[process.name] for process in self._plan.state.having(*MEMBER_ROLES)]
        self._awaited = "an active master"
        while True:
            with contextlib.suppress(TimeoutError):
                status = await asyncio.wait_for(client.status(), CALL_SECONDS)
                absent = [child.process.name for child in expected if child.origin not in status.origins]
                if not absent and not status.waiting and status.is_in_charge:
                    break
                self._awaited = f"{', '.join(absent)} to register" if absent else f"{status.waiting} ranges to open"
            await asyncio.sleep(POLL_SECONDS)
        for problem in (*status.storage_faults, *status.problems, *status.clock_faults):
            self._report("note", f"warning: {problem}")
        state = self._plan.state
        self._ready = True
        thrift, cql, monitor = map(state.address_of, PUBLIC_ROLES)
        dashboard = f"{'https' if state.cert else 'http'}://{for_browsers(monitor)}/"
        addresses = f"Thrift at {thrift}, hyperspace at {state.hyperspace}, CQL at {cql}"
        self._report("ready", f"ready: {addresses}, dashboard at {dashboard}")
        logger.info("the cluster is ready")

    async def _report_slow_start(self) -> None:
        for _ in range(START_SECONDS // PROGRESS_SECONDS):
            await asyncio.sleep(PROGRESS_SECONDS)
            if self._ready:
                return
            self._report("note", f"waiting for {self._awaited}; the logs are in {self._plan.directory / 'logs'}")
        raise HypercellError(Code.REQUEST_TIMEOUT, f"gave up waiting for {self._awaited} after {START_SECONDS} s")

    async def _restart_on_request(self) -> None:
        directory = self._plan.directory
        while await self._restart_requested.wait():
            try:
                self._plan = replace(self._plan, settings=chosen_settings(directory, self._plan.assignments))
                async with self._connect() as client:  # a new client: a bad certificate fails before any restart
                    outcome = "done", await RollingRestart(self._plan, self, client).run()
            except (HypercellError, OSError) as error:
                logger.error("the rolling restart failed: %s", error)
                outcome = "failed", error.cause if isinstance(error, HypercellError) else str(error)
            self._restart_requested.clear()
            with contextlib.suppress(OSError):
                report(directory, *outcome)

    async def _evict_dead(self, client: Client) -> None:
        """Delete dead processes' catalog nodes, so that no one waits for their sessions. Return on failure."""
        while True:
            while self._dead_origins:
                origin = self._dead_origins.popleft()
                try:
                    await asyncio.wait_for(client.evict(origin), CALL_SECONDS)
                except (TimeoutError, HypercellError):
                    self._dead_origins.append(origin)
                    return
            self._death.clear()
            await self._death.wait()


def _longer(pause: float) -> float:
    return min(max(2 * pause, MIN_BACKOFF_SECONDS), MAX_BACKOFF_SECONDS)
