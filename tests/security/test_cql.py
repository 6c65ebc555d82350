"""The CQL gateway under TLS. A keyspace has the rights of its namespace."""

import pytest
import uvloop

from hypercell.cql.errors import InvalidRequest, Unauthorized, Unprepared
from hypercell_idl.access import Right
from tests.cql.oracle import REPLICATION
from tests.cqlbroker.rig import int32
from tests.support.cql_wire import connected

GRANTS = [("cql-reader", Right.READ), ("cql-writer", Right.WRITE), ("cql-owner", Right.ADMIN)]
INSERT = "INSERT INTO shop.t (p) VALUES (?)"
NEEDS = {
    "SELECT * FROM shop.t": Right.READ,
    "SELECT * FROM shop.t WHERE p = 1": Right.READ,
    "INSERT INTO shop.t (p) VALUES (1)": Right.WRITE,
    "DELETE FROM shop.t WHERE p = 1 IF EXISTS": Right.WRITE,
    "BEGIN BATCH INSERT INTO shop.t (p) VALUES (1) INSERT INTO shop.t (p) VALUES (2) APPLY BATCH": Right.WRITE,
    "TRUNCATE shop.t": Right.ADMIN,
    "ALTER TABLE shop.t WITH comment = 'c'": Right.ADMIN,
    "DROP TABLE IF EXISTS shop.absent": Right.ADMIN,
}


def connected_as(secure, user):
    context = secure.certs.context(secure.certs[user])
    return connected(secure.cql_address, ssl=context, server_hostname="localhost")


@pytest.fixture(scope="module")
def shop(secure):
    """Other tests list the namespaces and grants, so these go again."""

    async def create():
        async with connected_as(secure, "root") as root, secure.native() as native:
            for keyspace in ("shop", "hidden"):
                await root.run(f"CREATE KEYSPACE {keyspace} WITH {REPLICATION}")
                await root.run(f"CREATE TABLE {keyspace}.t (p int PRIMARY KEY)")
            for user, right in GRANTS:
                await native.set_right(user, "/shop", right)

    async def drop():
        async with connected_as(secure, "root") as root, secure.native() as native:
            for user, _ in GRANTS:
                await native.set_right(user, "/shop", None)
            for keyspace in ("shop", "hidden"):
                await root.run(f"DROP KEYSPACE {keyspace}")

    uvloop.run(create())
    yield secure
    uvloop.run(drop())


@pytest.mark.parametrize(("user", "held"), [("cql-stranger", 0), *GRANTS])
async def test_each_statement_needs_its_right(shop, user, held):
    async with connected_as(shop, user) as client:
        for text, needed in NEEDS.items():
            reply = await client.ask(client.query(text))
            if held >= needed:
                assert not reply.error, (text, reply.cause)
            else:
                cause = f"{user} has no {needed.name.lower()} right on the namespace /shop"
                assert (reply.error, reply.cause) == (Unauthorized, cause)


async def test_a_user_learns_nothing_of_other_keyspaces(shop):
    async with connected_as(shop, "cql-owner") as client, connected_as(shop, "root") as root:
        for table in ("system_schema.keyspaces", "system_schema.columns", "system.size_estimates"):
            found = {name for (name,) in await client.select(f"SELECT keyspace_name FROM {table}")}
            assert {name for name in found if not name.startswith("system")} == {"shop"}
        assert "hidden" not in str(await client.select("DESCRIBE FULL SCHEMA"))
        for text, error in [("SELECT * FROM {}.t", Unauthorized), ("USE {}", InvalidRequest)]:
            one, other = [await client.ask(client.query(text.format(name))) for name in ("hidden", "absent")]
            assert (one.error, one.cause.replace("hidden", "absent")) == (error, other.cause)
        foreign = await root.prepared("SELECT * FROM hidden.t")
        assert (await client.ask(client.execute(foreign))).error is Unprepared
        await client.ask(client.register("SCHEMA_CHANGE"))
        for keyspace in ("hidden", "shop"):
            await root.run(f"ALTER TABLE {keyspace}.t WITH comment = 'news'")
        assert [event["keyspace"] for event in await client.next_events(1)] == ["shop"]


async def test_a_grant_and_a_revocation_hold_at_once_for_prepared_statements(shop):
    async with connected_as(shop, "cql-visitor") as client, shop.native() as native:
        for _ in range(5):
            await native.set_right("cql-visitor", "/shop", Right.WRITE)
            insert, select = await client.prepared(INSERT), await client.prepared("SELECT * FROM shop.t WHERE p = ?")
            requests = [client.execute(each, [int32(7)]) for each in (insert, select)]
            requests.append(client.batch([(insert, [int32(p)]) for p in (8, 9)]))
            assert [reply.cause for reply in await client.call(requests)] == [""] * 3
            await native.set_right("cql-visitor", "/shop", None)
            assert {reply.error for reply in await client.call(requests)} <= {Unauthorized, Unprepared}


def test_a_driver_connects_with_a_users_certificate(shop):
    with shop.driver(shop.certs["cql-writer"]) as driver:
        session = driver.connect("shop")
        session.execute(session.prepare(INSERT), [5])
        assert session.execute("SELECT p FROM t WHERE p = 5").all() == [(5,)]
        assert "hidden" not in driver.metadata.keyspaces
