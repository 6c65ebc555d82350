"""A consumer of a round's change feeds, in a process of its own that is killed every few seconds.

It keeps two copies of each table: one from the oldest change, and one that starts with the table's present rows. Now
and then it saves them with their cursors, and after a kill it goes on from there.
"""

import asyncio
import contextlib
import pickle
import random
import subprocess
import sys
import time
from pathlib import Path

import uvloop

from hypercell.api.connection import ClientConnection
from hypercell.api.database import AsyncDatabase
from hypercell.client.client import Client
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.scanspec import ScanSpec
from hypercell.model.units import SECOND
from hypercell.rpc.credentials import Credentials
from hypercell.runtime.settings import Settings
from tests.chaos.processes import CHECKOUT
from tests.feed.mirrors import CellMirror, FeedOf, RowMirror

LIFE_SECONDS = 2, 8  # from its first save, since a busy machine can take longer than that to start it
SAVE_SECONDS = 0.5
CONNECT_SECONDS = 30
# What a fault may do to a feed. Any other error ends the process with a traceback, which is a violation.
# A consumer that starts while the catalog is rolled back finds no table. One that stayed away would fail `differences`.
EXCUSED = {Code.REQUEST_TIMEOUT, Code.STORAGE_FULL, Code.CONNECT_ERROR_HYPERSPACE, Code.TABLE_NOT_FOUND}


class Copy:
    def __init__(self, path, schema, start):
        self.path, self.start = path, start
        self.mirror = RowMirror(schema.typed) if schema.typed else CellMirror(schema)
        self.cursor, self.changes = None, 0

    async def read(self, client, follow):
        async with FeedOf(client, self.path).changes(after=self.cursor, start=self.start, follow=follow) as changes:
            self.cursor = changes.cursor
            async for change in changes:
                self.mirror.apply(change)
                self.cursor, self.changes = change.cursor, self.changes + 1

    async def differences(self, client):
        await self.read(client, follow=False)
        if isinstance(self.mirror, CellMirror):
            cells = [cell async for page in (await client.table(self.path)).scan(ScanSpec()) for cell in page.unpack()]
            table = {(cell.row, cell.family.decode(), cell.qualifier, cell.timestamp): cell.value for cell in cells}
            copy = {(*cell[:3], cell[4]): cell[3] for cell in self.mirror.cells(time.time_ns())}
        else:
            typed, db = self.mirror.table, AsyncDatabase(ClientConnection(client), "/")
            width = len(typed.partition_key) + len(typed.clustering_key)
            rows = await db.cql(f"SELECT * FROM {typed.keyspace}.{typed.name}")
            table = {tuple(row[:width]): [*row[width:]] async for row in rows}
            copy = self.mirror.rows(time.time_ns() // SECOND)
        return [
            f"at {key}, {self.path} has {table.get(key)}, and the copy from {self.start!r} has {copy.get(key)}"
            for key in table.keys() | copy.keys()
            if table.get(key) != copy.get(key)
        ]


class Consumer:
    """The trial's side."""

    def __init__(self, rig, counts):
        self._client, self._counts = rig.client, counts
        self._state, self._log = rig.directory / "consumer.state", rig.directory / "consumer.log"
        self._arguments = [rig.hyperspace, str(rig.session_timeout), rig.credentials.path if rig.credentials else ""]

    @contextlib.asynccontextmanager
    async def running(self, paths, rng):
        schemas = {path: (await self._client.any_table(path)).schema for path in paths}
        _save(self._state, [Copy(path, schemas[path], start) for path in paths for start in ("oldest", "rows")])
        lives = asyncio.create_task(self._live_and_die(rng))
        try:
            yield
        finally:
            lives.cancel()
            await asyncio.wait([lives])
        self._copies = pickle.loads(self._state.read_bytes())
        self._counts["change consumed amid faults"] += sum(copy.changes for copy in self._copies)

    async def differences(self):
        """Read the rest of each feed, and compare. A write in doubt may still land, so this can be repeated."""
        return [difference for copy in self._copies for difference in await copy.differences(self._client)]

    async def _live_and_die(self, rng):
        command = [sys.executable, "-m", __name__, self._state, *self._arguments]
        while True:
            with (
                self._log.open("ab") as log,
                subprocess.Popen(command, cwd=CHECKOUT, stdout=log, stderr=log) as process,
            ):
                try:
                    saved = self._state.stat().st_mtime_ns
                    while process.poll() is None and self._state.stat().st_mtime_ns == saved:
                        await asyncio.sleep(SAVE_SECONDS)
                    await asyncio.sleep(rng.uniform(*LIFE_SECONDS))
                finally:
                    process.kill()
            self._counts["consumer killed"] += 1


def _save(state, copies):
    (draft := state.with_suffix(".new")).write_bytes(pickle.dumps(copies))
    draft.replace(state)


async def _excusing(call):
    while True:
        try:
            return await call()
        except HypercellError as error:
            if not (error.code in EXCUSED or isinstance(error, Unavailable)):
                raise
            print(f"trying again after: {error}", flush=True)
            await asyncio.sleep(SAVE_SECONDS)


async def _consume(state, hyperspace, session_timeout, certificate):
    copies, settings = pickle.loads(state.read_bytes()), Settings(session_timeout=float(session_timeout))
    credentials = Credentials(Path(certificate)) if certificate else None
    client = await _excusing(
        lambda: Client.connect(hyperspace, settings, wait=CONNECT_SECONDS, credentials=credentials)
    )
    async with asyncio.TaskGroup() as tasks:
        for copy in copies:
            tasks.create_task(_excusing(lambda copy=copy: copy.read(client, follow=True)))
        while True:
            await asyncio.sleep(random.uniform(0, 2 * SAVE_SECONDS))
            _save(state, copies)


if __name__ == "__main__":
    uvloop.run(_consume(Path(sys.argv[1]), *sys.argv[2:]))
