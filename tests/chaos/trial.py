"""A run is a series of rounds on one cluster.

Each round has a new cell table and a new keyspace, which keeps the data and the history small and the ranges splitting.
Those of the round before are dropped in the midst of the faults.
"""

import asyncio
import contextlib
import logging
import random
import time
from collections import Counter
from functools import partial

from hypercell.catalog import records
from hypercell.catalog.connection import Connection
from hypercell.client.client import Client
from hypercell.model.errors import HypercellError
from hypercell.runtime.settings import Settings
from tests.chaos import faults, health
from tests.chaos.consumer import Consumer
from tests.chaos.cql_driver import Cql
from tests.chaos.drivers import Native, Thrift
from tests.chaos.history import check
from tests.chaos.plan import follow, plan
from tests.chaos.rig import MEND_SECONDS
from tests.chaos.tides import Tides
from tests.chaos.workload import ROWS, SCHEMA, Workload
from tests.support.waiting import until

HASTY_SECONDS = 1.5  # the request timeout of the client that is to see failures
REPLAY_SECONDS = 20  # in a whole cluster, for logged batches to be finished
LEAK_SECONDS = 10  # then the masters are restarted, which brings their next sweep forward

logger = logging.getLogger("chaos")


class Trial:
    def __init__(self, rig, rng, kinds):
        self.faults, self.operations = Counter(), Counter()
        self._rig = rig
        self._rng = rng
        self._plan = plan(rig, random.Random(rng.random()), kinds)
        self._tables, self._keyspaces = [], []

    @contextlib.asynccontextmanager
    async def running(self):
        hyperspace, session_timeout, credentials = (
            self._rig.hyperspace,
            self._rig.session_timeout,
            self._rig.credentials,
        )
        async with contextlib.AsyncExitStack() as stack:
            self._clients = []
            for timeout in (self._rig.mend_seconds, HASTY_SECONDS):
                settings = Settings(session_timeout=session_timeout, request_timeout=timeout)
                self._clients.append(
                    await Client.connect(hyperspace, settings, wait=MEND_SECONDS, credentials=credentials)
                )
                stack.push_async_callback(self._clients[-1].close)
            self._rig.client = self._clients[0]
            self._rig.catalog = await Connection.open(hyperspace, session_timeout, MEND_SECONDS, credentials)
            stack.push_async_callback(self._rig.catalog.close)
            await self._require_whole()
            yield

    async def seeded_round(self, seconds):
        async def disturb(_):
            async with asyncio.TaskGroup() as tasks:
                for table in self._tables[-2:-1]:
                    tasks.create_task(self._drop(table, after=self._rng.uniform(0, seconds)))
                for keyspace in self._keyspaces[-2:-1]:
                    tasks.create_task(self._drop_keyspace(keyspace, after=self._rng.uniform(0, seconds)))
                await follow(self._rig, self._plan, seconds, self.faults)

        await self._rig.begin_round()
        await self._round(self._rng.sample(ROWS, self._rng.choice([0, 2, 5])), disturb)

    async def deposing_round(self):
        """Have a write reach a range server after its log was fenced, with only the fence to stop it."""

        def have_logged(names, text):
            return sum(self._rig.processes[name].log.read_text().count(text) for name in names)

        async def disturb(workload):
            self.faults["all range servers deposed"] += 1
            fenced, ended = (
                have_logged(self._rig.masters, "fenced the log"),
                have_logged(self._rig.servers, "has ended"),
            )
            logs = await self._rig.catalog.children(records.LOGS)  # a server has none until it gets a range
            with self._rig.network.cut(faults.links_between([*self._rig.servers, "clients"], ["hyperspace"])):
                await until(
                    lambda: have_logged(self._rig.masters, "fenced the log") >= fenced + len(logs), MEND_SECONDS
                )
                late = asyncio.create_task(workload.write(workload.drivers[0], ROWS[:1]))
                await until(lambda: late.done() or have_logged(self._rig.servers, "has ended") > ended, MEND_SECONDS)
            await late

        await self._round([], disturb, loaded=False)

    async def _round(self, split_rows, disturb, loaded=True):
        self._tables.append(table := f"/round{len(self._tables) + 1}")
        await self._rig.client.create_table(table, SCHEMA, split_rows)
        drivers = [Native(client, table) for client in self._clients]
        tls = self._rig.credentials and self._rig.credentials.client
        drivers.append(Thrift(self._rig.thrift_addresses, tls, table, random.Random(table)))
        cql = Cql(self._rig.gateway_addresses, tls, f"keyspace{len(self._tables)}", random.Random(table))
        self._keyspaces.append(cql)
        await self._rig.expect("outage", partial(_succeeds, cql.create))
        await self._rig.expect("outage", partial(_succeeds, cql.views.create))
        cells, typed = workloads = Workload(drivers, _time_of_day()), Workload([cql], _time_of_day(), is_cql=True)
        await self._visit_rows(cells, ROWS[:1])
        await self._visit_rows(typed, ROWS[:2])
        consumer = Consumer(self._rig, self.operations)
        tides = [Tides(self._rig.client, f"{table}-tides", _time_of_day())] if loaded else []
        async with contextlib.AsyncExitStack() as running:
            await running.enter_async_context(consumer.running([table, *cql.paths], random.Random(table)))
            for workload in (*workloads, *tides) if loaded else ():
                await running.enter_async_context(workload.running(self._rng))
            async with cql.views.changing() if loaded else contextlib.nullcontext():
                await disturb(cells)
            for workload in workloads:
                workload.stop()
        await self._require_whole()
        await self._visit_rows(cells, ROWS)
        await self._visit_rows(typed, ROWS)
        await self._rig.expect("outage", cql.absent_peers)
        self._rig.note("partial batch", await self._rig.lasting(typed.partial_writes, REPLAY_SECONDS))
        await self._rig.expect("wrong view", cql.views.differences)
        for each in tides:
            self._rig.violations += await each.finish()
            self.operations["merge"] += each.merges
        for workload in workloads:
            self._rig.violations += workload.violations
            self._rig.violations += await asyncio.to_thread(check, workload.writes, workload.reads)
            self._rig.violations += await asyncio.to_thread(workload.contested.check)
            self.operations += workload.counts
        if not self._rig.violations:  # these take minutes to fail
            await self._rig.expect("wrong copy", consumer.differences)
            await self._rig.expect("false alarm", self._rig.complaints)
            self._rig.note("leak", await self._leaks())
        for process in self._rig.processes.values():
            self._rig.note("death", process.surprises)

    async def _visit_rows(self, workload, rows):
        """Each way in has to write these rows, and to read the whole table."""
        for driver in workload.drivers:

            async def failures(driver=driver):
                worked = await workload.write(driver, rows) and await workload.read(driver, ROWS[0], ROWS[-1])
                return [] if worked else [f"a {type(driver).__name__} client still fails"]

            await self._rig.expect("outage", failures)

    async def _drop(self, table, after):
        await asyncio.sleep(after)
        logger.info("dropping %s", table)
        try:
            await self._rig.client.drop_table(table)
        except HypercellError as error:
            self._rig.note("wrong error", [f"dropping {table}: {error}"])

    async def _drop_keyspace(self, keyspace, after):
        """Its gateway may die meanwhile."""
        await asyncio.sleep(after)
        await self._rig.expect("outage", partial(_succeeds, keyspace.drop))

    async def _require_whole(self):
        async def absences():
            for process in self._rig.processes.values():
                process.revive()
            return await health.absences(self._rig)

        await self._rig.expect("outage", absences)

    async def _leaks(self):
        """What a deposed server writes after the sweep that followed its fall waits for the next, minutes later."""
        leaks = partial(health.leaks, self._rig.catalog, self._rig.stored_files)
        if not (found := await self._rig.lasting(leaks, LEAK_SECONDS)):
            return []
        logger.info("restarting the masters, for a sweep: %s", found)
        self.operations["sweep brought forward"] += 1
        for name in self._rig.masters:
            await faults.stop(self._rig, name, 0)
        await self._require_whole()
        return await self._rig.lasting(leaks, self._rig.mend_seconds)


async def _succeeds(call):
    await call()
    return []


def _time_of_day():
    """Return a clock that never goes back, and reads as the seconds since midnight in the logs."""
    now = time.time()
    offset = (now + time.localtime(now).tm_gmtoff) % 86400 - time.monotonic()
    return lambda: time.monotonic() + offset
