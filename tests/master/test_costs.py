"""What an operation costs does not grow with what the cluster already holds."""

import asyncio

from hypercell.catalog.connection import Connection
from hypercell.catalog.view import View
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.waiting import until

PLAIN = schema_of(f={})


async def test_tables_and_snapshots_come_and_go_without_a_look_at_the_others(monkeypatch):
    async with LocalCluster() as cluster:
        client = cluster.client
        for number in range(3):
            await cluster.create(PLAIN, f"/other{number}")
            await client.create_snapshot(f"/other{number}", f"/other{number}")
        view = cluster.master.context.view
        await cluster.master.context.until(lambda: True)
        others, seen = {"/tables", "/snapshots", *view.tables.children, *view.snapshots.children}, set()

        def note(owner, method):
            original = getattr(owner, method)

            def noting(self, name, *rest):
                seen.update({name, *name.split("/")})
                return original(self, name, *rest)

            monkeypatch.setattr(owner, method, noting)

        note(Connection, "read")
        note(Connection, "children")
        note(View, "ranges_of")
        await cluster.create(PLAIN, "/t")
        await client.create_snapshot("/s", "/t")
        await client.clone_snapshot("/s", "/clone")
        await client.drop_snapshot("/s")
        await client.drop_table("/t")
        await client.status()
        assert "names" in seen
        assert seen.isdisjoint(others)


async def test_a_replay_on_a_full_server_writes_one_file():
    async with LocalCluster() as cluster:
        table = await cluster.create(PLAIN)
        await asyncio.gather(*(put(table, (b"%d" % number, b"f")) for number in range(5)))
        for number in range(5, 50):
            await put(table, (b"%d" % number, b"f"))
        await cluster.kill("master1", "rs1")
        await cluster.start("rs1")
        memory = cluster["rs1"].server.host.engine.memory
        memory.charge(cells=memory.budget)  # as by a load into other ranges
        await cluster.start("master1")
        await until(cluster.ranges)
        assert len(await values(table)) == 50
        assert len(cluster.files("tables")) == 1
        assert all(path.endswith(".1.arrow") for path in cluster.files("tables"))
