"""A `LocalCluster` with a keyspace, and the steps that tests take with its typed tables."""

from hypercell.catalog.keyspaces import read_typed_table
from hypercell.cql.schema_calls import change_schema
from hypercell.typed.requests import Action, Assignment, Change, Query, Read, Selector, Write
from hypercell_idl.rangeserver import Compact, Compaction
from tests.cql.oracle import REPLICATION
from tests.support.local import LocalCluster
from tests.support.waiting import until
from tests.typed.histories import mutation_of, read_all

PAIRS = "(k int, c int, v blob, PRIMARY KEY (k, c))"
COUNTERS = "(k int PRIMARY KEY, n counter)"


class TypedCluster(LocalCluster):
    async def __aenter__(self):
        await super().__aenter__()
        await self.run(f"CREATE KEYSPACE k WITH {REPLICATION}")
        # A new table gets a range for each server that the master has seen.
        servers = sum(name.startswith("rs") for name in self.processes)
        await until(lambda: len(self.master.context.open_servers()) == servers)
        return self

    async def run(self, *statements):
        for statement in statements:
            await change_schema(self.client.cluster, statement, "k", "k")

    async def create_typed(self, definition, name="t"):
        await self.run(f"CREATE TABLE {name} {definition}")
        return await self.open(name)

    async def open(self, name="t", client=None):
        """Return the rows of a table as it is defined now."""
        await self.catalog.sync()
        return (client or self.client).typed_table((await read_typed_table(self.catalog, f"/k/{name}")).typed)

    async def compact(self, kind=Compaction.MAJOR):
        async def each_range():
            for server, range in self._served():
                await server.compact(Compact(range.id, kind))

        await self.settle()
        await self.client.cluster.retry(each_range)


def int32(number):
    return number.to_bytes(4, signed=True)


def insert(rows, k, c, v=b"", **options):
    """A mutation of a table of PAIRS."""
    value = Assignment(3, Action.SET, v)
    return mutation_of(rows.table, Write(Change.INSERT, (int32(k),), (int32(c),), (value,), **options))


def claim(rows, k, c, v):
    """INSERT IF NOT EXISTS into a table of PAIRS, which reports the value that is in the way."""
    return rows.write_if(insert(rows, k, c, v, exists=False, report=(3,)))


def increment(rows, k, amount=1):
    """A mutation of a table of COUNTERS."""
    step = Assignment(2, Action.ADD, amount.to_bytes(8, signed=True))
    return mutation_of(rows.table, Write(Change.UPDATE, (int32(k),), (), (step,)))


async def pairs(rows):
    found = await read_all(rows, Read(Query((Selector(1), Selector(2), Selector(3)))))
    return {(int.from_bytes(k), int.from_bytes(c)): v for k, c, v in found}


async def counts(rows):
    found = await read_all(rows, Read(Query((Selector(1), Selector(2)))))
    return {int.from_bytes(k): int.from_bytes(n) for k, n in found}
