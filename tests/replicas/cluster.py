"""A cluster whose tables have read replicas, and ways to make an owner silent for a client."""

import asyncio
import contextlib

from msgspec.structs import replace

from hypercell.client.locator import Locator
from hypercell.cql.values import to_python
from hypercell.model.errors import Code, Unavailable
from hypercell.model.scanspec import ScanSpec
from tests.support.local import schema_of
from tests.support.waiting import until
from tests.views.cluster import ViewCluster

ANY_AGE = ScanSpec(stale=3600)


class ReplicaCluster(ViewCluster):
    async def create_cells(self, count=1, split_rows=(), **families):
        return await self.create(replace(schema_of(**families or {"a": {}}), read_replicas=count), "/t", split_rows)

    def servers(self):
        return {name: each.server for name, each in self.processes.items() if name.startswith("rs") and each.server}

    def replicas(self):
        return [replica for server in self.servers().values() for replica in server.replicas.by_range.values()]

    def holders_of(self, range):
        return {name for name, server in self.servers().items() if range.id in server.replicas.by_range}

    def owner_of(self, range):
        return next(name for name, server in self.servers().items() if server.host is range.host)

    async def until_replicated(self):
        """Wait until each range has its replicas, on other servers, and they have all its writes and its files."""

        def is_replicated(range):
            wanted = min(range.tree.layout.schema.replica_count, len(self.servers()) - 1)
            own = [replica for replica in self.replicas() if replica.id == range.id]
            if len(own) != wanted or self.owner_of(range) in self.holders_of(range):
                return False
            return all(
                each.age < 3600
                and each.tree.record == range.tree.record
                and each.contents.through >= range.changes.durable
                for each in own
            )

        await self.settle()
        await until(lambda: all(map(is_replicated, self.ranges())))

    @contextlib.contextmanager
    def owners_away(self):
        """Within it, every range refuses every call."""
        ranges = self.ranges()
        for range in ranges:
            range._paused = True
            range.changes.wake_readers()
        yield
        for range in ranges:
            range._paused = False


def cut_off_from_owners(monkeypatch, client):
    """From now on, the client hears only from replicas."""
    call = Locator.call

    def refused_for_it(locator, *arguments):
        if locator.cluster is not client.cluster:
            return call(locator, *arguments)
        refusal = asyncio.get_running_loop().create_future()
        refusal.set_exception(Unavailable(Code.BUSY, "the test keeps it from the owner"))
        return refusal

    monkeypatch.setattr(Locator, "call", refused_for_it)


def objects_of(rows):
    types = rows.columns.types
    return [tuple(v if v is None else to_python(t, v) for t, v in zip(types, r, strict=True)) for r in rows.values()]
