"""`db.cql`, blocking and in asyncio."""

import asyncio
import dataclasses
import pickle
from collections import namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from ipaddress import ip_address
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from cassandra.cluster import Cluster

import hypercell
from hypercell import UNSET, Duration, InvalidRequest
from hypercell.api.cql_objects import PreciseTime
from tests.cql.client import Client
from tests.cql.oracle import REPLICATION
from tests.support.waiting import PATIENCE

ID = UUID("5b6962dd-3f90-11ef-8f0a-0242ac120002")
MOMENT = datetime(2024, 2, 29, 12, 30, 15, 123000, UTC)
# Each of these comes back as it went in, and the Cassandra driver reads it as equal, unless it has a class of its own.
SAME = {
    "ascii": "a'b",
    "bigint": -(2**63),
    "blob": b"",
    "boolean": False,
    "date": date(1969, 12, 31),
    "decimal": Decimal("-1.500"),
    "double": 0.1,
    "duration": Duration(-1, -2, -3),
    "float": 0.5,
    "inet": "2001:db8::1",
    "int": 0,
    "smallint": -7,
    "text": "?; é\0",
    "time": time(23, 59, 59, 999999),
    "timestamp": MOMENT,
    "timeuuid": ID,
    "tinyint": 127,
    "uuid": ID,
    "varint": -(10**40),
    "list<int>": [2, 1, 2],
    "set<text>": {"", "b"},
    "map<int, frozen<list<text>>>": {1: ["a"], 2: []},
    "tuple<int, text>": (None, "a"),
    "vector<float, 2>": [1.0, 2.0],
    "place": ("Oslo", None),
    "set<frozen<list<int>>>": {(1, 2), ()},
    "map<frozen<set<int>>, int>": {frozenset({1}): 2},
    "set<frozen<map<int, int>>>": {((1, 2),)},
}
COLUMNS = {type: f"c{number}" for number, type in enumerate(SAME)}


@dataclasses.dataclass
class Place:
    city: str


@pytest.fixture(scope="module")
def k(cluster):
    with hypercell.connect(dir=cluster.dir) as root:
        root.cql(f"CREATE KEYSPACE api_cql WITH {REPLICATION}")
        k = root.namespace("api_cql")
        k.cql('CREATE TYPE place (city text, "zip code" int)')
        k.cql(f"CREATE TABLE every (p int PRIMARY KEY, {', '.join(f'{c} {type}' for type, c in COLUMNS.items())})")
        k.cql("CREATE TABLE t (p text, c int, v double, PRIMARY KEY (p, c))")
        for c in range(7):
            k.cql("INSERT INTO t (p, c, v) VALUES ('a', ?, ?)", [c, c / 2])
        yield k
        root.cql("DROP KEYSPACE api_cql")


def round_trip(k, type, value):
    k.cql(f"UPDATE every SET {COLUMNS[type]} = ? WHERE p = 1", [value])
    return k.cql(f"SELECT {COLUMNS[type]} FROM every WHERE p = 1").one()[0]


def test_every_type_comes_back_and_the_driver_reads_the_same(k, cluster):
    k.cql(f"INSERT INTO every (p, {', '.join(COLUMNS.values())}) VALUES (0{', ?' * len(SAME)})", SAME.values())
    select = f"SELECT {', '.join(COLUMNS.values())} FROM api_cql.every WHERE p = 0"
    row = k.cql(select).one()
    assert dict(zip(SAME, row, strict=True)) == SAME
    assert all(isinstance(got, type(given)) for got, given in zip(row, SAME.values(), strict=True))
    assert pickle.loads(pickle.dumps(row)) == row
    with Cluster(port=cluster.cql_port, connect_timeout=PATIENCE, control_connection_timeout=PATIENCE) as driver:
        theirs = dict(zip(SAME, driver.connect().execute(select).one(), strict=True))
    duration = theirs["duration"]
    theirs["duration"] = duration.months, duration.days, duration.nanoseconds
    theirs["timestamp"] = theirs["timestamp"].replace(tzinfo=UTC)
    nested = [type for type in SAME if type.startswith(("set<frozen", "map<frozen"))]
    assert [type for type in SAME if type not in nested and not theirs[type] == SAME[type]] == []  # noqa: SIM201
    k.cql("INSERT INTO every (p) VALUES (2)")
    assert set(k.cql(select.replace("p = 0", "p = 2")).one()) == {None}


@pytest.mark.parametrize(
    ("type", "given", "expected"),
    [
        ("timestamp", MOMENT.astimezone(timezone(timedelta(hours=-5))), MOMENT),
        ("timestamp", MOMENT.replace(tzinfo=None, microsecond=123999), MOMENT),
        ("timestamp", pd.Timestamp(MOMENT), MOMENT),
        ("timestamp", "2024-02-29 13:30:15.123+0100", MOMENT),
        ("timestamp", "2024-02-29 12:30:15.123000", MOMENT),
        ("timestamp", date(1970, 1, 2), datetime(1970, 1, 2, tzinfo=UTC)),
        ("timestamp", hypercell.Timestamp(86400, "s"), datetime(1970, 1, 2, tzinfo=UTC)),
        ("timestamp", 2**62, 2**62),
        ("date", -(2**31), -(2**31)),
        ("time", 1001, PreciseTime.of(time(microsecond=1), 1)),
        ("time", PreciseTime.of(time(), 5), PreciseTime.of(time(), 5)),
        ("duration", -timedelta(days=1, seconds=1), Duration(0, -1, -(10**9))),
        ("decimal", 0.1, Decimal("0.1")),
        ("double", 3, 3.0),
        ("int", np.int16(4), 4),
        ("boolean", np.True_, True),
        ("uuid", str(ID), ID),
        ("inet", ip_address("10.0.0.1"), "10.0.0.1"),
        ("vector<float, 2>", np.array([1, 2], "float32"), [1.0, 2.0]),
        ("set<text>", ["b", "a", "b"], {"a", "b"}),
        ("list<int>", [], None),
        ("place", {"zip code": 1}, (None, 1)),
        ("place", Place("Rome"), ("Rome", None)),
        ("place", namedtuple("Partial", "city")("Bern"), ("Bern", None)),
    ],
)
def test_other_objects_that_a_type_takes(k, type, given, expected):
    assert (got := round_trip(k, type, given)) == expected
    assert round_trip(k, type, pickle.loads(pickle.dumps(got))) == expected


@pytest.mark.parametrize(
    ("type", "given", "cause"),
    [
        ("int", "1", "the type int takes an int, not str"),
        ("int", True, "not bool"),
        ("int", 1.5, "not float"),
        ("int", 2**31, "does not fit 32 bits"),
        ("float", 1e39, "too large"),
        ("double", 10**400, "too large"),
        ("text", b"a", "takes a str, not bytes"),
        ("text", "\ud800", "starts no character"),
        ("blob", 3, "takes bytes, not int"),
        ("boolean", 1, "not int"),
        ("uuid", "", "not str"),
        ("date", MOMENT, "takes a date, not datetime"),
        ("timestamp", hypercell.Timestamp(1, "us"), "finer than a millisecond"),
        ("timestamp", "2024-02-29 12:30:15.123001", "finer than a millisecond"),
        ("bigint", hypercell.Timestamp(1, "s"), "not Timestamp"),
        ("double", 2**53 + 1, "more digits"),
        ("float", np.int32(2**24 + 1), "more digits"),
        ("time", -1, "outside the day"),
        ("duration", Duration(1, -1, 0), "sign"),
        ("list<int>", "12", "takes a list, not str"),
        ("list<int>", [None], "null"),
        ("list<int>", [UNSET], "not Unset"),
        ("tuple<int, text>", (1, "a", 2), "takes 2 values, not 3"),
        ("vector<float, 2>", [1], "takes 2 values, not 1"),
        ("map<int, frozen<list<text>>>", [1], "takes a dict, not list"),
        ("place", {"town": "x"}, "has no field 'town'"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_name(k, type, given, cause):
    with pytest.raises(InvalidRequest, match=f"parameter 1, for '{COLUMNS[type]}': .*{cause}") as raised:
        round_trip(k, type, given)
    assert isinstance(raised.value, TypeError) == (", not " in str(raised.value) and "values" not in cause)


def test_a_role_statement_given_as_hql_is_not_repeated_in_the_error(k):
    with pytest.raises(hypercell.HypercellError, match="This is CQL") as raised:
        k.execute("CREATE ROLE ann WITH PASSWORD = 'secret'")
    assert "secret" not in str(raised.value)


def test_markers(k):
    select = "SELECT c FROM t WHERE p = :Key AND c IN :cs LIMIT :n"
    assert k.cql(select, {"Key": "a", "cs": [1, 3, 5], "n": 2}).all() == [(1,), (3,)]
    assert k.cql(select, ("a", [5], UNSET)).all() == [(5,)]
    with pytest.raises(InvalidRequest, match="no parameter is given for the bind marker 'cs'"):
        k.cql(select, {"key": "a"})
    with pytest.raises(InvalidRequest, match="has 3 bind markers, but was given 1 parameter"):
        k.cql(select, ["a"])
    with pytest.raises(InvalidRequest, match="takes a sequence"):
        k.cql("SELECT c FROM t WHERE p = ?", {"p": "a"})
    with pytest.raises(TypeError, match="not str"):
        k.cql("SELECT c FROM t WHERE p = ?", "a")


def test_later_pages_are_read_when_they_are_reached_and_again_in_each_pass(k):
    rows = k.cql("SELECT c, v AS half FROM t WHERE p = 'a'", page_size=3)
    assert (rows.columns, rows.types, rows.one().half, bool(rows)) == (["c", "half"], ["int", "double"], 0, True)
    k.cql("INSERT INTO t (p, c) VALUES ('a', 7)")
    assert [row.c for row in rows] == [*range(8)]
    k.cql("DELETE FROM t WHERE p = 'a' AND c = 7")
    assert len(rows.all()) == 7
    nothing = k.cql("SELECT * FROM t WHERE p = 'none'")
    assert (bool(nothing), nothing.one(), nothing.all()) == (False, None, [])
    total = k.cql("SELECT count(*), max(v) FROM t")
    assert (total.one().count, total.one().system_max_v, len(total.warnings)) == (7, 3, 1)


def test_to_arrow(k):
    table = k.cql("SELECT c, v FROM t WHERE p = 'a'", page_size=2).to_arrow()
    assert (table.to_pydict()["c"], [*map(str, table.schema.types)]) == ([*range(7)], ["int32", "double"])
    assert k.cql("SELECT c FROM t WHERE p = 'none'").to_arrow().column_names == ["c"]


@pytest.mark.parametrize(("name", "option"), [("a.csv", " FS = ';'"), ("a.data", " FORMAT = parquet"), ("a.jsonl", "")])
def test_into_file_and_load_data(k, tmp_path, name, option):
    path, table = tmp_path / name, name.replace(".", "_")
    assert k.cql(f"SELECT * FROM t WHERE p = ? INTO FILE '{path}'{option} LIMIT 3;", ["a"]).all() == []
    k.cql(f"CREATE TABLE {table} (p text, c int, v double, PRIMARY KEY (p, c))")
    assert k.execute(f"LOAD DATA INFILE '{path}' INTO TABLE {table}").written == 3
    assert k.cql(f"SELECT * FROM {table}").all() == [("a", 0, 0), ("a", 1, 0.5), ("a", 2, 1)]


def test_the_options_of_a_load_that_only_one_kind_of_table_takes(k, db, table, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"p,{COLUMNS['timestamp']}\n5,2000-01-01 00:00\n5,2024-01-01 01:00\n")
    k.execute(f"LOAD DATA INFILE KEEP_LAST TIME_ZONE = 'Europe/Oslo' '{path}' INTO TABLE every")
    assert k.cql(f"SELECT {COLUMNS['timestamp']} FROM every WHERE p = 5").one()[0] == datetime(2024, 1, 1, tzinfo=UTC)
    for where, option, name, cause in [
        (db, "KEEP_LAST", "t", "KEEP_LAST is only for typed tables"),
        (k, "NO_LOG", "every", "NO_LOG is only for cell tables"),
        (k, "TIME_ZONE = 'Mars'", "every", "Mars"),
    ]:
        with pytest.raises(hypercell.HypercellError, match=cause):
            where.execute(f"LOAD DATA INFILE {option} '{path}' INTO TABLE {name}")


def test_explain(k):
    def steps(statement, *values):
        return [row[:2] for row in k.cql(f"EXPLAIN {statement}", values) if row.uses != "range"]

    k.cql("CREATE INDEX by_v ON t (v)")
    assert steps("SELECT * FROM t WHERE v = ?", 1) == [
        ("partitions", "all"),
        ("rows", "all"),
        ("filter", "v"),
        ("index", "by_v"),
    ]
    assert steps("SELECT * FROM t WHERE p = 'a' AND c IN (1, 3) ORDER BY c DESC")[1] == ("rows", "2 slices, in reverse")
    assert steps("SELECT * FROM every WHERE token(p) > 0") == [("partitions", "between two tokens")]
    assert [row.uses for row in k.cql("EXPLAIN SELECT * FROM every WHERE p = 1")] == ["range", "partitions"]


def test_a_conditional_write_must_be_asked_whether_it_was_applied(k):
    won, lost = (k.cql("INSERT INTO every (p) VALUES (9) IF NOT EXISTS") for _ in range(2))
    assert (won.was_applied, lost.was_applied, lost.one().applied, lost.one().p) == (True, False, False, 9)
    with pytest.raises(TypeError, match="was_applied"):
        bool(lost)


@pytest.mark.parametrize(
    ("statement", "error", "cause"),
    [
        ("SELECT * FORM t", hypercell.CqlSyntaxError, "line 1, column 10"),
        ("SELECT * FROM absent", InvalidRequest, "no table 'absent'"),
        ("CREATE TABLE t (p int PRIMARY KEY)", hypercell.AlreadyExists, "api_cql.t already exists"),
        ("EXPLAIN SELECT * FORM t", hypercell.CqlSyntaxError, "line 1, column 18"),
        ("SELECT * FROM t INTO FILE 'a' FORMAT = xml", hypercell.CqlSyntaxError, "expected CSV or TSV"),
        ("SELECT * FROM t WHERE p = %s", hypercell.CqlSyntaxError, "a bind marker is . or :name"),
        ("SHOW TABLES", hypercell.CqlSyntaxError, "write DESCRIBE TABLES"),
        ("SELECT * FROM evry", InvalidRequest, "did you mean 'every'"),
        ("CREATE KEYSPACE k;", hypercell.CqlSyntaxError, "add WITH replication"),
        ("CREATE VIEW v AS SELECT * FROM t", hypercell.CqlSyntaxError, "only a MATERIALIZED VIEW"),
        ("CREATE TABLE c (plan MAX_VERSIONS 1)", hypercell.CqlSyntaxError, "this is HQL"),
        ("SELECT plan:dest FROM c", hypercell.CqlSyntaxError, "this is HQL"),
        ("SELECT count(distinct v) FROM t", hypercell.CqlSyntaxError, "cannot count distinct"),
        ("DELETE FROM t", hypercell.CqlSyntaxError, "write TRUNCATE"),
        ("SELECT * FROM t WHERE p = 'a' or p = 'b'", hypercell.CqlSyntaxError, "has no OR"),
        ("SELECT * FROM t WHERE c BETWEEN 1 AND 2", hypercell.CqlSyntaxError, "write column >= a"),
        ("SELECT * FROM t WHERE v IS NULL", hypercell.CqlSyntaxError, "search for nulls"),
        ("SELECT * FROM t JOIN every ON p = p", hypercell.CqlSyntaxError, "no joins"),
        ("SELECT * FROM t LIMIT 1 OFFSET 1", hypercell.CqlSyntaxError, "no OFFSET"),
        ("COMPACT TABLE t", hypercell.CqlSyntaxError, "db.execute"),
        ("USE api_cql", InvalidRequest, r"db.namespace\('api_cql'\)"),
    ],
)
def test_errors(k, statement, error, cause):
    with pytest.raises(error, match=cause) as raised:
        k.cql(statement)
    assert isinstance(raised.value, hypercell.HypercellError)


@pytest.mark.parametrize(
    "statement", ["UPDATE t SET v = 1 WHERE p = 'a'", "SELECT * FROM api_cql.t", "SELECT * FROM t"]
)
def test_cql_that_is_given_to_execute_gets_a_hint(k, statement):
    with pytest.raises(hypercell.HypercellError, match=r"db\.cql"):
        k.execute(statement)


def test_the_gateway_gives_the_same_hints(k, db, table, cluster):
    with Client(cluster.cql_address) as client:
        for statement, hint in [
            (f"SELECT * FROM {db.path[1:]}.t", f"{db.path}/t is a cell table, which takes HQL"),
            (f"DESCRIBE {db.path[1:]}.t", f"{db.path}/t is a cell table, which takes HQL"),
            ("CREATE TABLE api_cql.u (p string PRIMARY KEY)", "CQL calls it text"),
            ("EXPLAIN SELECT * FROM api_cql.t", "only in hsh"),
        ]:
            assert hint in client.ask(client.query(statement)).cause


def test_a_warning_about_the_schema_is_issued(k):
    with pytest.warns(UserWarning, match="asks for 3 copies") as caught:
        k.cql("ALTER KEYSPACE api_cql WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3}")
    assert caught[0].filename == __file__


async def test_asyncio(k, cluster):
    async with hypercell.connect_async(dir=cluster.dir, namespace="api_cql") as db:
        found = await asyncio.gather(*(db.cql("SELECT v FROM t WHERE p = 'a' AND c = ?", [c]) for c in range(3)))
        assert [rows.one().v for rows in found] == [0, 0.5, 1]
        rows = await db.cql("SELECT c FROM t WHERE p = 'a'", page_size=2)
        assert [row async for row in rows] == await rows.all() == [(c,) for c in range(7)]
        assert (await rows.to_arrow()).num_rows == 7
    with pytest.raises(hypercell.HypercellError, match="closed"):
        await rows.all()
