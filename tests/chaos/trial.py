"""A run is a series of rounds on one cluster.

Each round has a new table, which keeps the data and the history small and the ranges splitting.
The table of the round before is dropped in the midst of the faults.
"""

import asyncio
import contextlib
import logging
import random
import time
from collections import Counter

from hypercell.catalog import records
from hypercell.catalog.connection import Connection
from hypercell.client.client import Client
from hypercell.errors import HypercellError
from hypercell.settings import Settings
from tests.chaos import health
from tests.chaos.drivers import Native, Thrift
from tests.chaos.faults import SESSION_TIMEOUT, Faults, links_between, plan
from tests.chaos.history import Violation, check
from tests.chaos.processes import MASTERS, SERVERS, address_of
from tests.chaos.workload import ROWS, SCHEMA, Workload

SETTINGS = {
    "session.timeout": SESSION_TIMEOUT,
    "request.timeout": 60,
    "range.split_size": 48_000,
    "cellcache.flush_size": 12_000,
    "log.segment_size": 32_000,
    "log.max_size": 1_000_000,
    "scan.page_size": 4_000,  # a row stays well below the 16 pages past which it may come in parts
}
ROUND_SECONDS = 45
HASTY_SECONDS = 1.5  # the request timeout of the client that is to see failures
MEND_SECONDS = 90  # only a hang should reach it
LEAK_SECONDS = 10  # then the masters are restarted, which brings their next sweep forward

logger = logging.getLogger("chaos")


class Trial:
    def __init__(self, network, disks, processes, rng):
        self.operations, self.violations = Counter(), []
        self._network = network
        self._disks = disks
        self._processes = processes
        self._rng = rng
        self._plan = plan(random.Random(rng.random()))
        self._tables = []

    @contextlib.asynccontextmanager
    async def running(self):
        hyperspace = address_of(self._network, "hyperspace")
        async with contextlib.AsyncExitStack() as stack:
            for process in self._processes.values():
                stack.callback(process.kill)
                process.start()
            self._clients = []
            for timeout in (MEND_SECONDS, HASTY_SECONDS):
                settings = Settings(session_timeout=SESSION_TIMEOUT, request_timeout=timeout)
                self._clients.append(await Client.connect(hyperspace, settings, wait=MEND_SECONDS))
                stack.push_async_callback(self._clients[-1].close)
            self._admin = self._clients[0]
            self._catalog = await Connection.open(hyperspace, SESSION_TIMEOUT, MEND_SECONDS)
            stack.push_async_callback(self._catalog.close)
            self.faults = Faults(self._network, self._disks, self._processes, self._admin)
            await self._require_whole()
            yield

    async def seeded_round(self, seconds):
        async def disturb(_):
            async with asyncio.TaskGroup() as tasks:
                for table in self._tables[-2:-1]:
                    tasks.create_task(self._drop(table, after=self._rng.uniform(0, seconds)))
                await self.faults.follow(self._plan, seconds)

        await self._round(self._rng.sample(ROWS, self._rng.choice([0, 2, 5])), disturb)

    async def deposing_round(self):
        """Have a write reach a range server after its log was fenced, with only the fence to stop it."""

        def have_logged(names, text):
            return sum(self._processes[name].log.read_text().count(text) for name in names)

        async def disturb(workload):
            self.faults.counts["all range servers deposed"] += 1
            fenced, ended = have_logged(MASTERS, "fenced the log"), have_logged(SERVERS, "has ended")
            logs = await self._catalog.children(records.LOGS)  # a server has none until it gets a range
            with self._network.cut(links_between([*SERVERS, "clients"], ["hyperspace"])):
                await _until(lambda: have_logged(MASTERS, "fenced the log") >= fenced + len(logs))
                late = asyncio.create_task(workload.write(workload.drivers[0], ROWS[:1]))
                await _until(lambda: late.done() or have_logged(SERVERS, "has ended") > ended)
            await late

        await self._round([], disturb, loaded=False)

    async def _round(self, split_rows, disturb, loaded=True):
        self._tables.append(table := f"/round{len(self._tables) + 1}")
        await self._admin.create_table(table, SCHEMA, split_rows)
        drivers = [Native(client, table) for client in self._clients]
        drivers.append(Thrift(address_of(self._network, "thriftbroker"), table))
        workload = Workload(drivers, _time_of_day())
        await self._visit_rows(workload, ROWS[:1])
        async with workload.running(self._rng) if loaded else contextlib.nullcontext():
            await disturb(workload)
        await self._require_whole()
        await self._visit_rows(workload, ROWS)
        self._note("leak", await self._leaks())
        self._note("death", [surprise for process in self._processes.values() for surprise in process.surprises])
        self.violations += workload.violations + await asyncio.to_thread(check, workload.writes, workload.reads)
        self.violations += await asyncio.to_thread(workload.contested.check)
        self.operations += workload.counts

    async def _visit_rows(self, workload, rows):
        """Each way in has to write these rows, and to read the whole table."""
        for driver in workload.drivers:

            async def failures(driver=driver):
                worked = await workload.write(driver, rows) and await workload.read(driver, ROWS[0], ROWS[-1])
                return [] if worked else [f"a {type(driver).__name__} client still fails"]

            self._note("outage", await health.lasting(failures, MEND_SECONDS))

    async def _drop(self, table, after):
        await asyncio.sleep(after)
        logger.info("dropping %s", table)
        try:
            await self._admin.drop_table(table)
        except HypercellError as error:
            self._note("wrong error", [f"dropping {table}: {error}"])

    async def _require_whole(self):
        async def absences():
            for process in self._processes.values():
                process.revive()
            return await health.absences(self._admin)

        self._note("outage", await health.lasting(absences, MEND_SECONDS))

    async def _leaks(self):
        """What a deposed server writes after the sweep that followed its fall waits for the next, minutes later."""
        if not await health.lasting(lambda: health.leaks(self._catalog, self._disks), LEAK_SECONDS):
            return []
        logger.info("restarting the masters, for a sweep: %s", await health.leaks(self._catalog, self._disks))
        self.operations["sweep brought forward"] += 1
        for name in MASTERS:
            await self.faults.stop(name, 0)
        await self._require_whole()
        return await health.lasting(lambda: health.leaks(self._catalog, self._disks), MEND_SECONDS)

    def _note(self, kind, details):
        self.violations += [Violation(kind, detail) for detail in details]


def _time_of_day():
    """Return a clock that never goes back, and reads as the seconds since midnight in the logs."""
    now = time.time()
    offset = (now + time.localtime(now).tm_gmtoff) % 86400 - time.monotonic()
    return lambda: time.monotonic() + offset


async def _until(condition):
    async with asyncio.timeout(MEND_SECONDS):
        while not condition():
            await asyncio.sleep(health.POLL_SECONDS)
