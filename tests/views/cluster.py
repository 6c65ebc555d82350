"""A `TypedCluster` that runs any statement, and knows which of its ranges are a table's and which a view's."""

import asyncio
import contextlib

from hypercell.cql.native.runner import Runner
from hypercell.cql.values import to_python
from tests.support.waiting import until
from tests.typed.cluster import TypedCluster

TABLE = "CREATE TABLE t (k int, c int, v int, w text, e set<int>, PRIMARY KEY (k, c))"
BY_V = (
    "CREATE MATERIALIZED VIEW by_v AS SELECT * FROM t WHERE v IS NOT NULL AND k IS NOT NULL AND c IS NOT NULL"
    " PRIMARY KEY (v, k, c)"
)


class ViewCluster(TypedCluster):
    async def __aenter__(self):
        await super().__aenter__()
        self.runner = Runner(self.client, self.clock)
        return self

    async def cql(self, text, *values):
        return await self.runner.run(text, "k", lambda _: values)

    async def select(self, text):
        rows = await self.cql(text)
        types = rows.columns.types
        return [
            tuple(v if v is None else to_python(t, v) for t, v in zip(types, r, strict=True)) for r in rows.values()
        ]

    async def insert(self, rows, using=""):
        """Write (k, c, v) into a TABLE."""
        inserts = (f"INSERT INTO t (k, c, v) VALUES ({k}, {c}, {v})" for k, c, v in rows)
        await self.cql(f"BEGIN UNLOGGED BATCH {using} {' '.join(inserts)} APPLY BATCH")

    async def rows(self, name):
        return sorted(await self.select(f"SELECT k, c, v FROM {name}"))

    async def built_views(self):
        return {name for (name,) in await self.select("SELECT view_name FROM system.built_views")}

    async def until_built(self, *names):
        async def are_built():
            return await self.built_views() >= {*names}

        await until(are_built)

    async def until_caught_up(self):
        """Wait for what no acknowledged write has waited for: builds, repairs, and the updates of failed writes."""

        def is_idle(range):
            progress, changes = range.tree.record.views, range.changes
            return not progress or not (
                progress.swept or any(progress.builds.values()) or changes.needed_after < changes.durable
            )

        await self.settle()
        await until(lambda: all(map(is_idle, self.ranges())))

    def ranges_of(self, name):
        return [range for range in self.ranges() if range.tree.layout.schema.typed.name == name]

    @contextlib.asynccontextmanager
    async def failing_at(self, point):
        """The first process to reach the point dies there, and is started again."""
        died = asyncio.Event()

        async def revive():
            await died.wait()
            await self.restart(self.failed.name)

        self.fail_at, self.on_failure, reviving = point, died.set, asyncio.create_task(revive())
        try:
            yield died
        finally:
            self.fail_at = None
            if died.is_set():
                await reviving
            reviving.cancel()

    @contextlib.contextmanager
    def away(self, name):
        """Within it, the ranges of a table refuse every call."""
        ranges = self.ranges_of(name)
        for range in ranges:
            range._paused = True
        yield
        for range in ranges:
            range._paused = False


@contextlib.asynccontextmanager
async def with_view(**options):
    async with ViewCluster(**options) as cluster:
        await cluster.run(TABLE, BY_V)
        yield cluster


async def has_rows(cluster, name, rows):
    return await cluster.rows(name) == sorted(rows)
