"""CQL over a user's own native client, where only the master and the range servers check rights."""

import pytest

from hypercell.client.locator import Locator
from hypercell.cql.errors import Unauthorized
from hypercell.cql.native.runner import Runner
from hypercell.model.errors import HypercellError
from hypercell_idl.access import Right
from hypercell_idl.keyspaces import WriteBatch
from hypercell_idl.typed_rows import UpdateView
from tests.security.test_cql import GRANTS, NEEDS, shop  # noqa: F401 - a fixture
from tests.support.waiting import PATIENCE

BOTH = "BEGIN BATCH INSERT INTO shop.t (p) VALUES (41) INSERT INTO hidden.t (p) VALUES (41) APPLY BATCH"


@pytest.mark.parametrize(("user", "held"), [("cql-stranger", 0), *GRANTS])
async def test_each_statement_needs_its_right(shop, user, held):  # noqa: F811
    async with shop.native(user) as client:
        runner = Runner(client)
        for text, needed in NEEDS.items():
            if held >= needed:
                await runner.run(text)
            else:
                with pytest.raises(Unauthorized, match=f"{user} has no"):
                    await runner.run(text)


async def test_a_logged_batch_needs_every_right_and_a_grant_holds_at_once(shop):  # noqa: F811
    async def counts():
        return [(await root.run(f"SELECT p FROM {name}.t WHERE p = 41")).count for name in ("shop", "hidden")]

    async with shop.native("cql-writer") as client, shop.native() as service:
        runner, root = Runner(client), Runner(service)
        assert "hidden" not in (await runner.schema()).keyspaces
        try:
            await service.set_right("cql-writer", "/hidden", Right.READ)
            with pytest.raises(Unauthorized, match="no write right on the namespace /hidden"):
                await runner.run(BOTH)
            assert await counts() == [0, 0]
            await service.set_right("cql-writer", "/hidden", Right.WRITE)
            await runner.run(BOTH)
            assert await counts() == [1, 1]
        finally:
            await service.set_right("cql-writer", "/hidden", None)
        for text in ("SELECT * FROM hidden.t", BOTH, "SELECT * FROM absent.t"):
            with pytest.raises(Unauthorized, match=r"cql-writer has no (read|write) right"):
                await runner.run(text)
        assert "hidden" not in (await runner.schema()).keyspaces


def test_hsh_speaks_cql_with_a_users_rights(shop):  # noqa: F811
    script = """USE shop; BEGIN BATCH INSERT INTO t (p) VALUES (51); INSERT INTO t (p) VALUES (52); APPLY BATCH;
        SELECT p FROM t WHERE p IN (51, 52); EXPLAIN SELECT * FROM t WHERE p = 1; SELECT * FROM hidden.t;"""
    done = shop.hsh(script, "--cert", shop.certs["cql-writer"].path)
    lines = done.stdout.decode().splitlines()
    assert (done.returncode, lines[:2], lines[2].split("\t")[0]) == (2, ["51", "52"], "range")
    assert "cql-writer has no read right" in lines[-1]


async def test_a_view_has_the_rights_of_its_keyspace_and_takes_updates_only_from_services(shop):  # noqa: F811
    create = "CREATE MATERIALIZED VIEW shop.v AS SELECT * FROM shop.t WHERE p > 700 PRIMARY KEY (p)"
    async with shop.native("cql-owner") as owner, shop.native("cql-writer") as client:
        writer = Runner(client)
        with pytest.raises(Unauthorized, match="no admin right"):
            await writer.run(create)
        await Runner(owner).run(create)
        try:
            await writer.run("INSERT INTO shop.t (p) VALUES (701)")
            assert (await writer.run("SELECT * FROM shop.v")).count == 1
            await (locator := Locator(owner.cluster, "/shop/v")).refresh()
            place = locator.view.locations[0]
            with pytest.raises(HypercellError, match="services"):
                await locator.call(place, UpdateView(place.range, memoryview(b"")), PATIENCE)
            part = (await writer.schema()).tables["shop"]["v"].id, b""
            with pytest.raises(HypercellError, match="/shop/v is a materialized view"):
                await client.cluster.call_master(WriteBatch(("/shop/v",), (part,)))
        finally:
            await Runner(owner).run("DROP MATERIALIZED VIEW shop.v")
