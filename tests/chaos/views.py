"""Materialized views in a round's keyspace: rows that keep moving between their keys, and the check at the end."""

import asyncio
import contextlib

from hypercell.model.errors import HypercellError

PARTITIONS, ROWS, VALUES = 30, 20, 10
PAUSE_SECONDS = 0.02
LATE_SECONDS = 10  # the second view of `moving` is created within this time, so it is built in the midst of the faults
# The table, the columns and the key of each. `even` takes half of the workload's own writes.
VIEWS = {
    "even_by_id": ("even", "p, id, a, b", "id, p"),
    "moving_by_v": ("moving", "k, c, v, w", "v, k, c"),
    "moving_by_c": ("moving", "k, c, w", "c, k"),
}


class Views:
    def __init__(self, run, keyspace, rng):
        """`run` runs one statement at some gateway."""
        self._run, self._keyspace, self._rng = run, keyspace, rng

    async def create(self):
        """It may be called again after a failure."""
        columns = "k int, c int, v int, w text, PRIMARY KEY (k, c)"
        await self._run(f"CREATE TABLE IF NOT EXISTS {self._keyspace}.moving ({columns})")
        for name in [*VIEWS][:-1]:
            await self._create_view(name)

    @contextlib.asynccontextmanager
    async def changing(self):
        tasks = [asyncio.create_task(work) for work in (self._change_rows(), self._change_rows(), self._create_late())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            for outcome in await asyncio.gather(*tasks, return_exceptions=True):
                if isinstance(outcome, Exception):
                    raise outcome

    async def differences(self):
        """Writes that their clients gave up may still be under way, and so may a build. Only what lasts is a fault."""
        await self._create_view([*VIEWS][-1])
        found = []
        for name, (table, columns, key) in VIEWS.items():
            keyed = [columns.split(", ").index(column) for column in key.split(", ")]
            timed = f"{columns}, writetime({columns.split(', ')[-1]})"
            wanted = {repr(row) for row in await self._select(timed, table) if all(row[at] is not None for at in keyed)}
            shown = {repr(row) for row in await self._select(timed, name)}
            found += (f"{self._keyspace}.{name} lacks {row}" for row in sorted(wanted - shown))
            found += (f"{self._keyspace}.{name} has the ghost {row}" for row in sorted(shown - wanted))
        return found

    async def _select(self, columns, table):
        return (await self._run(f"SELECT {columns} FROM {self._keyspace}.{table}")).rows

    async def _create_view(self, name):
        table, columns, key = VIEWS[name]
        where = " AND ".join(f"{column} IS NOT NULL" for column in key.split(", "))
        query = f"SELECT {columns} FROM {self._keyspace}.{table} WHERE {where} PRIMARY KEY ({key})"
        await self._run(f"CREATE MATERIALIZED VIEW IF NOT EXISTS {self._keyspace}.{name} AS {query}")

    async def _create_late(self):
        await asyncio.sleep(self._rng.uniform(0, LATE_SECONDS))
        with contextlib.suppress(HypercellError):
            await self._create_view([*VIEWS][-1])

    async def _change_rows(self):
        rng, table = self._rng, f"{self._keyspace}.moving"
        changes = {
            f"UPDATE {table} SET v = ?, w = '{'w' * 200}' WHERE k = ? AND c = ?": (VALUES, PARTITIONS, ROWS),
            f"UPDATE {table} USING TIMESTAMP 1 SET v = ? WHERE k = ? AND c = ?": (VALUES, PARTITIONS, ROWS),
            f"DELETE v FROM {table} WHERE k = ? AND c = ?": (PARTITIONS, ROWS),
            f"DELETE FROM {table} WHERE k = ? AND c > ?": (PARTITIONS, ROWS),
        }
        while True:
            [text] = rng.choices([*changes], [20, 2, 2, 1])
            with contextlib.suppress(HypercellError):
                await self._run(text, *(rng.randrange(count).to_bytes(4) for count in changes[text]))
            await asyncio.sleep(PAUSE_SECONDS)
