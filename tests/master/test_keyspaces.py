"""Keyspaces, user types and typed tables in the catalog, and the copies that follow them."""

import asyncio

import pytest
from msgspec import json

from hypercell.catalog import keyspaces, records
from hypercell.catalog.connection import Connection
from hypercell.cql import errors
from hypercell.cql.followed_schema import FollowedSchema
from hypercell.cql.results import SchemaChanged, Void
from hypercell.cql.schema import Event
from hypercell.cql.schema_calls import change_schema, truncate
from hypercell.model.errors import Code
from hypercell_idl.keyspaces import ChangeSchema
from hypercell_idl.master import CreateTable
from tests.cql.oracle import REPLICATION
from tests.support.local import LocalCluster, schema_of
from tests.support.storage import fails_with
from tests.support.waiting import until

KEYSPACE = f"CREATE KEYSPACE k WITH {REPLICATION}"
TABLE = "CREATE TABLE {} (p int PRIMARY KEY)"
PLAIN = schema_of(f={})


async def run(cluster, *statements, keyspace="k"):
    """Return the last one's result."""
    return [await change_schema(cluster.client.cluster, text, keyspace, keyspace) for text in statements][-1]


def follower(cluster, **options):
    own = cluster.client.cluster
    return FollowedSchema(own.catalog, own.sync_catalog, own.tasks, **options)


async def stored_schema(cluster):
    followed = follower(cluster)
    await followed.reload()
    return followed.schema


async def test_results_and_refusals_are_cassandras():
    async with LocalCluster() as cluster:
        assert await run(cluster, KEYSPACE) == SchemaChanged(Event("CREATED", "KEYSPACE", "k"))
        assert await run(cluster, TABLE.format("t")) == SchemaChanged(Event("CREATED", "TABLE", "k", "t"))
        assert await run(cluster, TABLE.format("IF NOT EXISTS t"), "DROP TABLE IF EXISTS other") == Void()
        with pytest.raises(errors.AlreadyExists, match=r"table k\.t already"):
            await run(cluster, TABLE.format("t"))
        with pytest.raises(errors.ConfigurationError):
            await run(cluster, "ALTER TABLE t WITH gc_grace_seconds = -1")
        with pytest.raises(errors.CqlSyntaxError):
            await run(cluster, "ALTER TABLE t WITH colour = 1")
        copies = await run(cluster, "ALTER KEYSPACE k WITH " + REPLICATION.replace("1", "3"))
        assert "single disk" in copies.warnings[0]
        with fails_with(Code.INVALID_ARGUMENT, "not about the keyspace /other"):
            await cluster.client.cluster.call_master(ChangeSchema("token", "/other", "DROP TABLE k.t", None))


@pytest.mark.parametrize("name", ["..", "é" * 900_000], ids=["dots", "huge"])
async def test_a_name_that_the_catalog_cannot_hold_is_refused_like_any_bad_one(name):
    async with LocalCluster(request_timeout=10) as cluster:
        await run(cluster, KEYSPACE)
        for statement in (f'CREATE KEYSPACE "{name}" WITH {REPLICATION}', "ALTER TABLE t ADD v int"):
            with fails_with(Code.INVALID_ARGUMENT, "keyspace"):
                await run(cluster, statement, keyspace=name)
        with fails_with(Code.INVALID_ARGUMENT, "has no table"):
            await run(cluster, f'ALTER TABLE "{name}" ADD v int')
        assert await run(cluster, f'ALTER TABLE IF EXISTS "{name}" ADD v int') == Void()


async def test_concurrent_changes_take_effect_one_after_another():
    async with LocalCluster() as cluster:
        await run(cluster, KEYSPACE, TABLE.format("t"), "CREATE TYPE u (a int)")
        racing = [f"ALTER TABLE t ADD c{n} int" for n in range(8)] + [TABLE.format("IF NOT EXISTS once")] * 4
        racing += ["ALTER TABLE t ADD w frozen<u>", "ALTER TYPE u ADD b int"]
        results = await asyncio.gather(*(run(cluster, statement) for statement in racing))
        assert results.count(Void()) == 3
        table = (await stored_schema(cluster)).tables["k"]["t"]
        assert sorted(column.id for column in table.columns) == [*range(1, 11)]
        assert table.by_name["w"].type.field_names == ("a", "b")


@pytest.mark.parametrize(
    ("statement", "event", "columns"),
    [
        (TABLE.format("new"), ("CREATED", "TABLE", "k", "new"), {"t": 1, "new": 1}),
        ("ALTER TABLE t ADD v int", ("UPDATED", "TABLE", "k", "t"), {"t": 2}),
        ("DROP TABLE t", ("DROPPED", "TABLE", "k", "t"), {}),
        ("DROP KEYSPACE k", ("DROPPED", "KEYSPACE", "k"), {}),
    ],
)
async def test_a_change_whose_master_dies_before_it_replies_is_made_once(statement, event, columns):
    async with LocalCluster(masters=2) as cluster:
        await run(cluster, KEYSPACE, TABLE.format("t"))
        cluster.fail_at = "schema.committed"
        changing = asyncio.create_task(run(cluster, statement))
        await cluster.stop((await until(lambda: cluster.failed)).name)
        assert await changing == SchemaChanged(Event(*event))
        tables = (await stored_schema(cluster)).tables.get("k", {})
        assert {name: len(table.columns) for name, table in tables.items()} == columns
        assert len(await cluster.catalog.children(records.TABLES)) == len(columns)


async def test_the_next_master_finishes_a_drop_that_no_one_retries(monkeypatch):
    monkeypatch.setattr("hypercell_master.keyspaces.BATCH_BYTES", 1)
    async with LocalCluster() as cluster:
        await run(cluster, KEYSPACE, *map(TABLE.format, "abc"))
        cluster.fail_at = "keyspace.tables_dropped"
        dropping = asyncio.create_task(run(cluster, "DROP KEYSPACE k"))
        await until(lambda: cluster.failed)
        dropping.cancel()
        assert len(await cluster.client.listing("/k")) == 2
        assert "k" not in (await stored_schema(cluster)).keyspaces
        await cluster.restart("master1")

        async def is_all_gone():
            return not any([await cluster.catalog.children(node) for node in (records.TABLES, records.KEYSPACES)])

        await until(is_all_gone)
        assert not await cluster.client.namespace_exists("/k")


async def test_a_keyspace_shares_its_namespace_with_cell_tables_that_cql_cannot_touch():
    async with LocalCluster() as cluster:
        client = cluster.client
        await client.create_namespace("/k")
        await cluster.create(PLAIN, "/k/cells")
        assert "/k has cell tables" in (await run(cluster, KEYSPACE)).warnings[0]
        await run(cluster, TABLE.format("t"))
        assert [*(await stored_schema(cluster)).tables["k"]] == ["t"]
        with fails_with(Code.INVALID_ARGUMENT, "/k/cells is the name of a cell table"):
            await run(cluster, TABLE.format("cells"))
        for call in (client.drop_table("/k/t"), client.rename_table("/k/t", "/k/u"), client.alter_table("/k/t", PLAIN)):
            with fails_with(Code.INVALID_OPERATION, "/k/t is a typed table"):
                await call
        with fails_with(Code.INVALID_OPERATION, "/k is a keyspace"):
            await client.drop_namespace("/k")
        forged = json.encode((await keyspaces.read_typed_table(cluster.catalog, "/k/t")).stored.record.schema)
        with fails_with(Code.BAD_SCHEMA, "with CQL"):
            await client.cluster.call_master(CreateTable("token", "/k/forged", forged))
        assert "/k stays" in (await run(cluster, "DROP KEYSPACE k")).warnings[0]
        assert await client.listing("/k") == [("cells", False)]


async def test_a_keyspace_cannot_take_over_a_built_in_namespace():
    async with LocalCluster() as cluster:
        for name in ("sys", "tmp"):
            with fails_with(Code.INVALID_ARGUMENT, f"/{name} is a built-in namespace"):
                await run(cluster, f"CREATE KEYSPACE IF NOT EXISTS {name} WITH {REPLICATION}", keyspace=name)
            assert await run(cluster, f"DROP KEYSPACE IF EXISTS {name}", keyspace=name) == Void()
            assert await cluster.client.namespace_exists(f"/{name}")


async def test_a_follower_gets_events_and_reads_only_what_changed(monkeypatch):
    async with LocalCluster() as cluster:
        await run(cluster, KEYSPACE, *map(TABLE.format, ["other1", "other2"]), "DROP TABLE IF EXISTS none")
        others = {"other1", "other2", *await cluster.catalog.children(records.TABLES)}
        events, changed, seen = [], asyncio.Event(), set()
        followed = follower(cluster, watch=changed.set, on_event=events.append)
        await followed.reload()
        events.clear()
        for method in ("read", "children"):

            def noting(self, node, *rest, original=getattr(Connection, method)):  # noqa: B008
                seen.update(node.split("/"))
                return original(self, node, *rest)

            monkeypatch.setattr(Connection, method, noting)
        for statement in ["CREATE TYPE u (a int)", "CREATE TABLE t (p int PRIMARY KEY, v u)", "ALTER TYPE u ADD b int"]:
            await run(cluster, statement)
            await changed.wait()
            changed.clear()
            await followed.reload()
        assert followed.was_altered(followed.schema.tables["k"]["t"])
        await run(cluster, "DROP TABLE t", TABLE.format("t"), "DROP TYPE u")
        await followed.reload()
        assert [(event.change, event.name) for event in events] == [
            *(("CREATED", "u"), ("CREATED", "t"), ("UPDATED", "u"), ("UPDATED", "t")),
            *(("DROPPED", "t"), ("CREATED", "t"), ("DROPPED", "u")),
        ]
        assert "t" in seen
        assert seen.isdisjoint(others)
        assert followed.schema == await stored_schema(cluster)


async def test_a_follower_that_has_fallen_behind_the_log_reads_everything(monkeypatch):
    monkeypatch.setattr(keyspaces, "LOGGED_EDITS", 2)
    async with LocalCluster() as cluster:
        await run(cluster, KEYSPACE, TABLE.format("t"))
        await run(cluster, KEYSPACE.replace(" k ", " gone "), keyspace="gone")
        await (followed := follower(cluster)).reload()
        before = followed.schema
        await run(cluster, "DROP KEYSPACE gone", keyspace="gone")
        await run(cluster, "DROP TABLE t", *map(TABLE.format, "ab"))
        await followed.reload()
        assert (sorted(followed.schema.tables["k"]), "gone" in followed.schema.keyspaces) == (["a", "b"], False)
        assert before.version != followed.schema.version == (await stored_schema(cluster)).version


async def test_a_recovered_catalog_has_the_schema():
    async with LocalCluster() as cluster:
        await run(cluster, KEYSPACE, "CREATE TYPE u (a int)", TABLE.format("t"), "ALTER TABLE t ADD v u")
        before = await stored_schema(cluster)
        await cluster.lose_catalog_and_recover()
        assert await stored_schema(cluster) == before
        await run(cluster, "DROP KEYSPACE k")


@pytest.mark.parametrize("language", ["CQL", "HQL"])
async def test_truncate_keeps_the_schema_and_replaces_the_ranges_on_every_server(language):
    async with LocalCluster(servers=2) as cluster:
        await until(lambda: cluster.master and len(cluster.master.context.open_servers()) == 2)
        await run(cluster, KEYSPACE, TABLE.format("t"))
        before = await keyspaces.read_typed_table(cluster.catalog, "/k/t")
        await (
            truncate(cluster.client.cluster, before.typed)
            if language == "CQL"
            else cluster.client.truncate_table("/k/t")
        )
        after = await keyspaces.read_typed_table(cluster.catalog, "/k/t")
        assert (after.typed, after.was_altered) == (before.typed, False)
        assert await cluster.catalog.children(records.TABLES) == [after.id] != [before.id]
        assert len({record.owner for record in await cluster.range_records()}) == 2


async def test_a_snapshot_of_a_typed_table_is_fitted_into_its_keyspace():
    async with LocalCluster() as cluster:
        client = cluster.client
        await run(cluster, KEYSPACE, "CREATE TYPE u (a int)", "CREATE TABLE t (p int PRIMARY KEY, v list<frozen<u>>)")
        await run(cluster, KEYSPACE.replace(" k ", " bare "), keyspace="bare")
        await run(cluster, KEYSPACE.replace(" k ", " odd "), "CREATE TYPE u (a text)", keyspace="odd")
        await cluster.create(PLAIN, "/k/cells")
        await client.create_snapshot("/k/s", "/k/t")
        await run(cluster, "ALTER TYPE u ADD b int", "ALTER TABLE t ADD later int")
        original = (await stored_schema(cluster)).tables["k"]["t"]
        await client.clone_snapshot("/k/s", "/k/t", replace=True)
        await client.clone_snapshot("/k/s", "/bare/copy")
        schema = await stored_schema(cluster)
        restored, copy = schema.tables["k"]["t"], schema.tables["bare"]["copy"]
        assert (restored.id, restored.columns) == (original.id, (original.by_name["p"], original.by_name["v"]))
        assert (copy.keyspace, copy.name, copy.id != original.id) == ("bare", "copy", True)
        assert (copy.by_name["v"].type.parts[0],) == tuple(type.freeze() for type in schema.keyspaces["bare"].types)
        for path, code, cause in [
            ("/odd/t", Code.INVALID_ARGUMENT, "has a type 'u' with other fields"),
            ("/tmp/t", Code.INVALID_OPERATION, "/tmp is not a keyspace; make one with CQL's CREATE KEYSPACE"),
            ("/k/no-dashes", Code.BAD_SCHEMA, "letters, digits and underscores"),
            ("/k/cells", Code.INVALID_OPERATION, "/k/cells is a cell table"),
        ]:
            with fails_with(code, cause):
                await client.clone_snapshot("/k/s", path, replace=True)
