"""Paced writers and readers on one table, who record what they see."""

import asyncio
import contextlib
import itertools
import logging
import random
import time
from collections import Counter

from hypercell.model.errors import Code, HypercellError
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, Schema
from hypercell.model.units import SECOND
from hypercell.runtime.clock import TOLERANCE
from tests.chaos.contested import ContestedRows
from tests.chaos.drivers import Native
from tests.chaos.history import Read, Violation, Write, cells_of

ROWS = [b"row%03d" % number for number in range(200)]
TTL_SECONDS = 3600  # longer than any round, so only a wrong clock can expire a cell
SCHEMA = Schema(
    (
        AccessGroup("first", (Family("a", FamilyOptions(ttl=TTL_SECONDS)),)),
        AccessGroup("second", (Family("b", FamilyOptions(ttl=TTL_SECONDS)),)),
        AccessGroup("counters", (Family("n", FamilyOptions(ttl=TTL_SECONDS, counter=True)),)),
        AccessGroup(
            "contested", (Family("v", FamilyOptions(max_versions=1)), Family("t", FamilyOptions(counter=True)))
        ),
    ),
    keep_changes=TTL_SECONDS,
    read_replicas=1,
)
CONTESTED_ROWS = ROWS[20::50]
WRITERS, READERS, CHANGERS = 4, 3, 3  # for each driver. Several, so that one that waits for a range does not stop all
PAUSE_SECONDS = 0.15  # the mean, between the calls of each
MOST_ROWS_WRITTEN, MOST_ROWS_SCANNED = 4, 20
SCAN_SHARE = 0.25
STALE_SHARE, STALE_SECONDS = 0.3, 3  # of the native clients' reads, and the age that those allow a replica

# What a fault may do to a call. Any other error is a violation.
EXCUSED = {Code.REQUEST_TIMEOUT, Code.STORAGE_FULL, Code.WRITE_IN_DOUBT, Code.COMM_BROKEN_CONNECTION}

logger = logging.getLogger("chaos")


class Workload:
    def __init__(self, drivers, clock, is_cql=False):
        self._is_cql = is_cql
        self.drivers = drivers
        self.writes, self.reads, self.violations = [], [], []
        self.contested = ContestedRows(CONTESTED_ROWS, clock, increments=not is_cql)
        self.counts = Counter()
        self._clock = clock
        self._ids = (b"%06d" % number for number in itertools.count())
        self._stopping = False

    @contextlib.asynccontextmanager
    async def running(self, rng):
        """Leaving waits for the calls under way."""
        steps = [self._write_any] * WRITERS + [self._read_any] * READERS + [self._change_any] * CHANGERS
        async with asyncio.TaskGroup() as tasks:
            for driver, step in itertools.product(self.drivers, steps):
                tasks.create_task(self._repeat(step, driver, random.Random(rng.random())))
            yield
            self.stop()

    def stop(self):
        self._stopping = True

    async def write(self, driver, rows):
        """Return whether it was acknowledged."""
        id, began, acknowledged = next(self._ids), self._clock(), None
        try:
            with self._counting("logged batch" if self._is_cql and rows[1:] else "write"):
                await driver.write([cell for row in rows for cell in cells_of(id, row)])
                acknowledged = self._clock()
        finally:  # one that is cancelled may land too
            self.writes.append(Write(id, tuple(rows), began, acknowledged))
        return acknowledged is not None

    async def read(self, driver, first, last, reverse=False, stale=0):
        """Return whether it was answered. One that allows a replica is checked as if it had begun that much earlier."""
        began = self._clock() - stale
        with self._counting(
            "stale read" if stale else "get" if first == last else "reverse scan" if reverse else "scan"
        ):
            if stale:
                cells = await driver.scan(first, last, reverse, stale)
            else:
                cells = await (driver.get_row(first) if first == last else driver.scan(first, last, reverse))
            self._check_timestamps(cells)
            cells = [cell[:4] for cell in cells]
            if reverse:
                rows = [list(of_row) for _, of_row in itertools.groupby(cells, lambda cell: cell[0])]
                cells = [cell for of_row in reversed(rows) for cell in of_row]
            self.reads.append(self.contested.take_from(Read(first, last, began, self._clock(), cells)))
            return True
        return False

    async def partial_writes(self):
        """Return the writes that have reached only some of their rows. No logged batch may stay so."""
        if not await self.read(self.drivers[0], ROWS[0], ROWS[-1]):
            return ["the table cannot be read"]
        present = {(row, id) for row, _, id, _ in self.reads[-1].cells}
        return [str(write) for write in self.writes if len({(row, write.id) in present for row in write.rows}) > 1]

    def _check_timestamps(self, cells):
        """The cluster may follow a clock that is wrong by up to its tolerance."""
        for *key, _, timestamp in cells:
            if (lead := timestamp - time.time_ns()) > TOLERANCE:
                detail = f"{key} is stamped {lead / SECOND:.1f} s ahead, in a read that ended at {self._clock():.3f}"
                self.violations.append(Violation("future timestamp", detail))

    async def _repeat(self, step, driver, rng):
        while not self._stopping:
            await step(driver, rng)
            await asyncio.sleep(rng.uniform(0, 2 * PAUSE_SECONDS))

    def _write_any(self, driver, rng):
        return self.write(driver, rng.sample(ROWS, rng.randint(1, MOST_ROWS_WRITTEN)))

    def _read_any(self, driver, rng):
        stale = STALE_SECONDS if isinstance(driver, Native) and rng.random() < STALE_SHARE else 0
        if rng.random() < SCAN_SHARE:
            rows = ROWS[rng.randrange(len(ROWS)) :][: rng.randint(2, MOST_ROWS_SCANNED)]
            return self.read(driver, rows[0], rows[-1], reverse=rng.random() < 0.5 and not self._is_cql, stale=stale)
        # A stale server shows first in a row that has just been written.
        row = rng.choice(self.writes[-1].rows if self.writes and rng.random() < 0.5 else ROWS)
        return self.read(driver, row, row, stale=stale)

    async def _change_any(self, driver, rng):
        row = rng.choice(CONTESTED_ROWS)
        if rng.random() < 0.3:
            await self.read(driver, row, row)
        kind, arguments = self.contested.choose(rng, row, next(self._ids))
        with self._counting(kind):
            await self.contested.change(driver, row, kind, arguments)

    @contextlib.contextmanager
    def _counting(self, operation):
        operation = f"CQL {operation}" if self._is_cql else operation
        try:
            yield
            self.counts[operation] += 1
        except HypercellError as error:
            self.counts[f"failed {operation} ({error.code.name})"] += 1
            logger.info("a %s failed: %s", operation, error)
            if error.code not in EXCUSED:
                self.violations.append(
                    Violation("wrong error", f"a {operation} failed at {self._clock():.3f}: {error}")
                )
