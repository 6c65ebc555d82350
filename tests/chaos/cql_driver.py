"""The way to typed tables: CQL, at any gateway. It stores the workload's cells, and reads them back as cells.

A workload's row is a partition, in one of two tables that start on different servers. A write is a CQL row. Its `a`
cell is a column, and its `b` cell is appended to a list, where it would show twice if it were applied twice. A write to
several rows is a logged batch. No call gives a timestamp, so the cluster's own order must hold.
"""

import asyncio
import contextlib
from collections import defaultdict

from hypercell.cql import errors
from hypercell.model.errors import Code, HypercellError, Unavailable
from tests.chaos.contested import REGISTER, TOTAL
from tests.chaos.history import COUNTER
from tests.chaos.views import Views
from tests.chaos.workload import ROWS, TTL_SECONDS
from tests.cql.oracle import REPLICATION
from tests.support import cql_wire as wire

PATIENCE_SECONDS = 10
TABLES = ("even", "odd")
CODES = {
    errors.ReadTimeout: Code.REQUEST_TIMEOUT,
    errors.WriteTimeout: Code.REQUEST_TIMEOUT,
    errors.WriteFailure: Code.STORAGE_FULL,
}


class Cql:
    """Each call has a connection of its own."""

    def __init__(self, addresses, tls, keyspace, rng):
        self._addresses, self._tls, self._keyspace, self._rng = addresses, tls, keyspace, rng
        self._prepared = {}
        self.views = Views(self._run, keyspace, rng)

    async def create(self):
        """It may be called again after a failure."""
        columns = "p blob, id blob, a blob, b list<blob>, register blob STATIC, PRIMARY KEY (p, id)"
        await self._run(f"CREATE KEYSPACE IF NOT EXISTS {self._keyspace} WITH {REPLICATION}")
        for table in TABLES:
            await self._run(f"CREATE TABLE IF NOT EXISTS {self._keyspace}.{table} ({columns}) WITH cdc = true")
        columns = "p blob PRIMARY KEY, n counter"
        await self._run(f"CREATE TABLE IF NOT EXISTS {self._keyspace}.totals ({columns}) WITH cdc = true")

    @property
    def paths(self):
        return [f"/{self._keyspace}/{table}" for table in (*TABLES, "totals")]

    async def drop(self):
        await self._run(f"DROP KEYSPACE IF EXISTS {self._keyspace}")

    async def absent_peers(self):
        found = []
        for address in self._addresses:
            async with self._connect(address) as client:
                if len(peers := await client.select("SELECT peer FROM system.peers_v2")) != len(self._addresses) - 1:
                    found.append(f"the gateway at {address} lists the peers {peers}")
        return found

    async def write(self, cells):
        row, family, _, value, *deletion = cells[0]
        if family == TOTAL:
            await self._run(f"UPDATE {self._keyspace}.totals SET n += ? WHERE p = ?", int(value).to_bytes(8), row)
        elif family == REGISTER:
            await self._run(f"UPDATE {self._table(row)} SET register = ? WHERE p = ?", None if deletion else value, row)
        else:
            change = f"USING TTL {TTL_SECONDS} SET a = ?, b = b + ? WHERE p = ? AND id = ?"
            statements = [
                (f"UPDATE {self._table(row)} {change}", [a, _list_of([b]), row, id])
                for (row, _, id, a), (*_, b) in zip(cells[::3], cells[1::3], strict=True)
            ]
            await self._call(statements)

    async def check_and_put(self, row, family, expected, cells):
        text = f"UPDATE {self._table(row)} SET register = ? WHERE p = ? IF register = ?"
        return (await self._run(text, cells[0][3], row, expected)).rows[0][0]

    async def get_row(self, row):
        return await self._read([row], "= ?", row)

    async def scan(self, first, last, reverse):
        rows = ROWS[ROWS.index(first) : ROWS.index(last) + 1]
        return await self._read(rows, "IN ?", _list_of(rows))

    async def _read(self, rows, relation, operand):
        found = defaultdict(list)
        for table in {*map(self._table, rows)}:
            text = f"SELECT p, id, a, b, register, writetime(a) FROM {table} WHERE p {relation}"
            for row, *values in (await self._run(text, operand)).rows:
                found[row].append(values)
        totals = (await self._run(f"SELECT p, n FROM {self._keyspace}.totals WHERE p {relation}", operand)).rows
        cells = [cell for row in sorted(found) for cell in _cells(row, found[row])]
        return cells + [(row, TOTAL, b"", b"%d" % total, 0) for row, total in totals]

    def _table(self, row):
        return f"{self._keyspace}.{TABLES[int(row[-1:]) % 2]}"

    def _run(self, text, *values):
        return self._call([(text, values)])

    async def _call(self, statements):
        texts = {text for text, _ in statements}
        unprepared = texts - self._prepared.keys()
        async with self._connect(self._rng.choice(self._addresses)) as client:
            while True:
                for text in unprepared:
                    reply = _checked(await client.ask(client.prepare(text)))
                    self._prepared[text] = wire.Prepared(reply.decoded().query_id)
                bound = [(self._prepared[text], values) for text, values in statements]
                reply = await client.ask(client.batch(bound) if bound[1:] else client.execute(*bound[0]))
                if reply.error is not errors.Unprepared:
                    return _checked(reply)
                unprepared = texts

    @contextlib.asynccontextmanager
    async def _connect(self, address):
        try:
            async with asyncio.timeout(PATIENCE_SECONDS), wire.connected(address, ssl=self._tls) as client:
                yield client
        except OSError as error:
            raise Unavailable(Code.COMM_BROKEN_CONNECTION, repr(error)) from error
        except RuntimeError as error:
            if "the handler is closed" not in str(error):  # uvloop's word for a write after a reset
                raise
            raise Unavailable(Code.COMM_BROKEN_CONNECTION, repr(error)) from error


def _checked(reply):
    if reply.error:
        raise HypercellError(CODES.get(reply.error, reply.error.native_code), reply.cause)
    return reply


def _list_of(values):
    return len(values).to_bytes(4) + b"".join(map(wire.value, values))


def _cells(row, results):
    """Each result has the id, `a`, the list `b`, the register, and the time of `a`."""
    halves = [(row, b"a", id, a, 1000 * time) for id, a, _, _, time in results if a]
    appended = [(row, b"b", id, each, 0) for id, _, b, _, _ in results for each in b or ()]
    count = [(row, COUNTER, b"", b"%d" % len(appended), 0)] if appended else []
    register = [(row, REGISTER, b"", value, 0)] if (value := results[0][3]) else []
    return halves + appended + count + register
