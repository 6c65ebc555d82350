"""What applications and tools rely on, and what other servers that speak CQL have got wrong."""

import contextlib
import random
import zlib
from itertools import pairwise
from uuid import UUID

import pytest
from cassandra import murmur3
from cassandra.cluster import Cluster

from hypercell.cql import paging
from hypercell.cql.errors import InvalidRequest, ProtocolError, Unprepared
from hypercell.cql.values import UNSET
from hypercell.model.data_types import Kind
from tests.cql import plain, samples
from tests.cql.oracle import REPLICATION
from tests.cql.scripts import new_keyspace
from tests.cqlbroker.rig import DRIVER_TIMEOUTS
from tests.support.cql_wire import Prepared, connected
from tests.support.local import LocalCluster
from tests.support.waiting import until

MIN_TOKEN = -(2**63)
PARTITIONS, ROWS = 60, 3
SPLITTING = {"cellcache_flush_size": 4096, "range_split_size": 16384}
TABLE_ID = UUID(int=7)


@contextlib.asynccontextmanager
async def two_gateways(**settings):
    """Give the cluster and a client of each, with `PARTITIONS` x `ROWS` small rows in the table k.t."""
    async with (
        LocalCluster(**settings) as cluster,
        connected(await cluster.start_gateway(), 5) as one,
        connected(await cluster.start_gateway(), 5) as other,
    ):
        await one.run(f"CREATE KEYSPACE k WITH {REPLICATION}")
        await one.run(f"CREATE TABLE k.t (k int, c int, v text, PRIMARY KEY (k, c)) WITH id = '{TABLE_ID}'")
        await fill(one, "")
        yield cluster, one, other


async def fill(client, text):
    keys, rows = (", ".join(map(str, range(count))) for count in (PARTITIONS, ROWS))
    await client.run(f"UPDATE k.t SET v = '{text}' WHERE k IN ({keys}) AND c IN ({rows})")


async def split(cluster, client):
    cluster.clock.advance(1)
    await fill(client, "v" * 400)
    await until(lambda: len(cluster.ranges()) >= 3)
    await cluster.settle()


async def count_between(client, low, high):
    [(count,)] = await client.select(f"SELECT count(*) FROM k.t WHERE token(k) > {low} AND token(k) <= {high}")
    return count


async def test_counts_over_token_ranges_add_up():
    async with two_gateways(**SPLITTING) as (cluster, client, _):
        await split(cluster, client)
        tokens = [token for (token,) in await client.select("SELECT DISTINCT token(k) FROM k.t")]
        edges = [MIN_TOKEN, *sorted({*tokens[::7], tokens[-1] - 1, 0}), MIN_TOKEN]
        counts = [await count_between(client, *ends) for ends in pairwise(edges)]
        assert sum(counts) == await count_between(client, MIN_TOKEN, MIN_TOKEN) == PARTITIONS * ROWS
        assert counts[0] == counts[-1] == ROWS


@pytest.mark.parametrize("name", ["size_estimates", "table_estimates"])
async def test_the_ranges_of_the_estimates_cover_the_table(name):
    async with two_gateways(**SPLITTING) as (cluster, one, other):
        await split(cluster, one)
        columns = "range_start, range_end, partitions_count, mean_partition_size"
        query = f"SELECT {columns} FROM system.{name} WHERE keyspace_name = 'k' AND table_name = 't'"
        query += " AND range_type = 'primary'" * (name == "table_estimates")
        estimates = {row[:2]: row[2:] for client in (one, other) for row in await client.select(query)}
        counts = [await count_between(one, *ends) for ends in estimates]
        assert sum(counts) == PARTITIONS * ROWS
        assert sum(partitions * size for partitions, size in estimates.values()) > 0


def test_tokens_sign_extend_the_last_bytes_of_a_key(cluster):
    keys = [b"\x80" * size for size in range(1, 34)]
    with new_keyspace(cluster.cql_address) as (client, _):
        client.run("CREATE TABLE t (k blob PRIMARY KEY)")
        for key in keys:
            client.run("INSERT INTO t (k) VALUES (?)", [key])
        rows = client.run("SELECT token(k), k FROM t").rows
    assert [(int.from_bytes(token, signed=True), key) for token, key in rows] == sorted(
        (murmur3._murmur3(key), key) for key in keys
    )


@pytest.mark.parametrize("version", [4, 5])
def test_a_prepared_select_of_all_columns_follows_an_alter(version, cluster):
    with (
        new_keyspace(cluster.cql_address) as (client, keyspace),
        Cluster(port=cluster.cql_port, protocol_version=version, **DRIVER_TIMEOUTS) as driver,
    ):
        client.run("CREATE TABLE t (k int PRIMARY KEY, v text)")
        client.run("INSERT INTO t (k, v) VALUES (1, 'old')")
        session = driver.connect(keyspace)
        select = session.prepare("SELECT * FROM t WHERE k = ?")
        assert session.execute(select, [1]).one()._asdict() == {"k": 1, "v": "old"}
        client.run("ALTER TABLE t ADD a double")
        client.run("UPDATE t SET a = 0.5 WHERE k = 1")
        assert session.execute(select, [1]).one()._asdict() == {"k": 1, "a": 0.5, "v": "old"}
        client.run("ALTER TABLE t DROP v")
        assert session.execute(select, [1]).one()._asdict() == {"k": 1, "a": 0.5}


async def test_a_prepared_id_depends_on_the_keyspace_and_the_text_alone():
    async with two_gateways() as (_, one, other):
        text = "SELECT v FROM t WHERE k = 1 AND c = 1"
        await one.run(f"CREATE KEYSPACE j WITH {REPLICATION}")
        await one.run("CREATE TABLE j.t (k int, c int, v text, PRIMARY KEY (k, c))")
        prepared = await one.prepared(text, "k")
        assert (await other.ask(other.execute(prepared))).error is Unprepared
        await other.run("ALTER TABLE k.t ADD w int")
        assert (await other.prepared(text, "k")).id == prepared.id != (await other.prepared(text, "j")).id
        assert (await other.ask(other.execute(prepared))).rows == [("",)]
        assert (await other.ask(other.execute(Prepared(bytes(16), bytes(16))))).error is Unprepared


@pytest.mark.parametrize(("peers", "address"), [("peers", "rpc_address"), ("peers_v2", "native_address, native_port")])
async def test_gateways_agree_on_the_schema_and_show_each_other_whole(peers, address):
    columns = "schema_version, host_id, data_center, rack, tokens, release_version"

    async def nodes(client):
        found = await client.select(f"SELECT {columns} FROM system.local")
        return found + await client.select(f"SELECT {columns}, {address} FROM system.{peers}")

    async def agreed_version():
        rows = await nodes(one) + await nodes(other)
        assert not any(value is None for row in rows for value in row)
        is_whole = len(rows) == 4 or peers == "peers"  # whose key cannot tell two ports of one host apart
        return is_whole and len({row[0] for row in rows}) == 1 and rows[0][0]

    async with two_gateways() as (_, one, other):
        await until(agreed_version)
        before = await agreed_version()
        await other.run("ALTER TABLE k.t ADD w int")
        await until(agreed_version)
        assert await agreed_version() != before


def test_a_driver_knows_every_type_in_the_schema(cluster):
    with new_keyspace(cluster.cql_address) as (client, keyspace):
        for statement in [*samples.USER_TYPES, samples.table_statement("t")]:
            client.run(statement)
        with Cluster(port=cluster.cql_port, **DRIVER_TIMEOUTS) as driver:
            session = driver.connect()
            known = driver.metadata.keyspaces
            columns = known[keyspace].tables["t"].columns
            expected = samples.COLUMNS | {"f_tuple": f"frozen<{samples.COLUMNS['f_tuple']}>"}
            assert {name: columns[name].cql_type for name in expected} == expected
            for name in ("system", "system_auth", "system_schema", "system_virtual_schema"):
                assert known[name].tables
                for table in known[name].tables.values():
                    assert table._exc_info is None
                    assert {*session.execute(f'SELECT * FROM {name}."{table.name}"').column_names} == {*table.columns}


def test_describe_gives_statements_that_make_the_same_schema(cluster):
    with new_keyspace(cluster.cql_address) as (client, keyspace):
        assert client.run("SELECT release_version FROM system.local").rows[0][0].startswith(b"5.0.")
        for statement in [*samples.USER_TYPES, samples.table_statement("t") + " WITH comment = 'it''s'"]:
            client.run(statement)
        described = client.run("DESCRIBE KEYSPACE").rows
        client.run(f"DROP KEYSPACE {keyspace}")
        for row in described:
            client.run(row[-1].decode())
        assert len(described) == 4
        assert client.run("DESCRIBE KEYSPACE").rows == described


def test_null_unset_and_empty_differ_for_every_type(cluster):
    rng = random.Random(1)
    with new_keyspace(cluster.cql_address) as (client, _):
        for statement in [*samples.USER_TYPES, samples.table_statement("t")]:
            client.run(statement)
        for column in samples.TABLE.regular_columns:
            update = client.ask(client.prepare(f"UPDATE t SET {column.name} = ? WHERE k = 1")).prepared

            def after(value, update=update, name=column.name):
                error = client.ask(client.execute(update, [value])).error
                rows = client.run(f"SELECT {name} FROM t WHERE k = 1").rows
                return error or (rows[0][0] if rows else None)

            while (stored := after(samples.some_value(rng, column.type, empty=0))) in (None, b""):
                pass
            assert isinstance(stored, bytes)
            assert after(UNSET) == stored
            may_be_empty = column.type.kind in {*plain.MAY_BE_EMPTY, Kind.ASCII, Kind.BLOB, Kind.TEXT}
            empty = None if column.type.is_multi_cell else b""
            assert after(b"") == (empty if may_be_empty else InvalidRequest), column.name
            assert after(None) is None


PAGED = [
    "SELECT k, c FROM k.t",
    "SELECT k, c FROM k.t PER PARTITION LIMIT 2 LIMIT 99",
    "SELECT k, c FROM k.t WHERE k IN (1, 2, 3, 4, 5, 6, 7) AND c > 0",
    "SELECT k, count(*) FROM k.t GROUP BY k",
    "SELECT k, sum(c + 1) FROM k.t GROUP BY k, c PER PARTITION LIMIT 2",
    "SELECT DISTINCT k FROM k.t",
]


async def page_of(client, text, state):
    result = (await client.run(text, page_size=5, paging_state=state)).decoded()
    return result.parsed_rows, result.paging_state


async def test_a_paging_state_works_on_another_gateway_and_after_a_split():
    async with two_gateways(**SPLITTING) as (cluster, one, other):
        begun = [(text, await one.select(text), *await page_of(one, text, None)) for text in PAGED]
        ranges = len(cluster.ranges())
        await split(cluster, one)
        assert len(cluster.ranges()) > ranges
        for text, whole, rows, state in begun:
            assert state
            while state:
                one, other = other, one
                more, state = await page_of(one, text, state)
                rows += more
            assert rows == whole, text


async def test_a_paging_state_is_checked_like_any_input():
    rng, outcomes = random.Random(1), set()
    async with two_gateways() as (_, client, _):
        for text in PAGED:
            whole, (_, state) = await client.select(text), await page_of(client, text, None)
            for _ in range(60):
                if (damaged := samples.damaged(rng, state)) not in (state, b""):
                    assert (await client.ask(client.query(text, paging_state=damaged))).error is ProtocolError
                body = samples.damaged(rng, state[:-4]) if rng.random() < 0.5 else forged(rng, state)[:-4]
                checksum = zlib.crc32(TABLE_ID.bytes + body).to_bytes(4)
                reply = await client.ask(client.query(text, page_size=5, paging_state=body + checksum))
                outcomes.add(reply.error)
                assert reply.error or {row[0] for row in reply.rows} <= {row[0] for row in whole}
        elsewhere = await client.ask(client.query("SELECT * FROM system.local", paging_state=state))
        assert elsewhere.error is ProtocolError
    assert outcomes - {InvalidRequest} == {None, ProtocolError}


def forged(rng, state):
    real = paging.decode_state(state, paging.Continuation, TABLE_ID)
    keys = (samples.damaged(rng, key) if rng.random() < 0.6 else key for key in (real.row_key, real.clustering_key))
    counts = rng.choice([0, 1, 2**31 - 1]), rng.choice([0, 99, 2**62 - 1])
    return paging.encode_state(paging.Continuation(*keys, *counts, real.storage_id), TABLE_ID)


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("CREATE CUSTOM INDEX ON t (v) USING 'org.apache.cassandra.index.sasi.SASIIndex'", "SASI"),
        ("CREATE TRIGGER g ON t USING 'a.B'", "CREATE TRIGGER"),
    ],
)
async def test_what_is_missing_is_refused_by_name(statement, name, cluster):
    async with connected(cluster.cql_address, 5) as client:
        reply = await client.ask(client.query(statement, keyspace="k"))
    assert reply.error is InvalidRequest
    assert name in reply.cause
