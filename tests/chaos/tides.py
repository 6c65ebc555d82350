"""A table that swells until it splits, and then shrinks and rests until its ranges merge, again and again.

The other tables only grow, and keep their changes, so theirs never merge.
"""

import asyncio
import contextlib
import time

from msgspec.structs import replace

from hypercell.model.cells import Flag
from hypercell.model.schema import AccessGroup, Family
from hypercell_idl.rangeserver import Compaction
from tests.chaos.drivers import Native
from tests.chaos.history import check
from tests.chaos.workload import PAUSE_SECONDS, ROWS, SCHEMA, Workload

BALLAST = b"ballast"
BALLAST_ROWS, BALLAST_BYTES = ROWS[5::20], 10_000  # enough for a few ranges
TIDAL = replace(SCHEMA, groups=(*SCHEMA.groups, AccessGroup("ballast", (Family("ballast"),))), keep_changes=0)
PATIENCE_SECONDS = 15  # for a split or a merge


class _WithoutBallast(Native):
    async def scan(self, *arguments):
        return [cell for cell in await super().scan(*arguments) if cell[1] != BALLAST]


class Tides(Workload):
    """Its few writes, and its reads, are checked like those of any workload."""

    def __init__(self, client, path, clock):
        super().__init__([_WithoutBallast(client, path)], clock)
        self.merges = 0  # that it has seen
        self._ranges = 1
        self._client, self._path = client, path

    @contextlib.asynccontextmanager
    async def running(self, rng):
        await self._client.create_table(self._path, TIDAL)
        async with asyncio.TaskGroup() as tasks:
            flowing = tasks.create_task(self._flow(rng))
            yield
            flowing.cancel()

    async def finish(self):
        """Call once the cluster is whole. Return the violations."""
        await self.read(self.drivers[0], ROWS[0], ROWS[-1])
        with self._counting("drop"):
            await self._client.drop_table(self._path)
        return self.violations + check(self.writes, self.reads)

    async def _flow(self, rng):
        while True:
            with self._counting("tide"):
                await self._tide(rng)
            await asyncio.sleep(PAUSE_SECONDS)

    async def _tide(self, rng):
        [driver], table = self.drivers, await self._client.table(self._path)
        await driver.write([(row, BALLAST, b"", rng.randbytes(BALLAST_BYTES)) for row in BALLAST_ROWS])
        await self._read_until(table, lambda ranges: ranges > 1)
        await self.write(driver, rng.sample(ROWS, 4))
        await driver.write([(row, BALLAST, b"", b"", None, Flag.DELETE_FAMILY) for row in BALLAST_ROWS])
        await table.compact(Compaction.MAJOR)
        await self._read_until(table, lambda ranges: ranges == 1)

    async def _read_until(self, table, is_enough):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_enough(await self._count_ranges(table)) and time.monotonic() < deadline:
            await self.read(self.drivers[0], ROWS[0], ROWS[-1])
            await asyncio.sleep(2 * PAUSE_SECONDS)

    async def _count_ranges(self, table):
        before, self._ranges = self._ranges, len(await table.splits())
        self.merges += max(before - self._ranges, 0)
        return self._ranges
