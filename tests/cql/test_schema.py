"""Schema statements, DESCRIBE, and the system tables that show the schema."""

import re
import secrets
from uuid import UUID, uuid4

import msgspec
import pytest

from hypercell.cql import values
from hypercell.cql.errors import InvalidRequest, ServerError
from hypercell.cql.schema import Circumstances, Cluster, Event, Schema, apply, describe, schema_rows
from hypercell.cql.syntax import ast, parse
from hypercell.model.limits import MAX_NESTING
from hypercell.model.typed_schema import Keyspace, TypedTable
from hypercell.typed.kernels.partition_key import token
from tests.cql.oracle import ASKS_CASSANDRA, REPLICATION, Oracle, assert_same, is_error, outcome
from tests.cql.samples import schema_after
from tests.cql.statements import CASES, script

CLUSTER = Cluster("Test", {5: ["/127.0.0.1:9042"]})


class Session:
    """Runs statements as a gateway would, on what a catalog would hold."""

    def __init__(self, schema=None, keyspace=None):
        self.schema, self.keyspace = schema or Schema.of(), keyspace

    def run(self, text):
        match statement := parse(text).statement:
            case ast.Use():
                self.keyspace = statement.keyspace
                return None
            case ast.Describe():
                return describe(self.schema, statement, self.keyspace, CLUSTER)
        change = apply(self.schema, statement, Circumstances(self.keyspace, 9_000_000, uuid4(), single_copy=True))
        if change:
            assert self._stored(change) == change.schema
            self.schema = change.schema
        return change

    def _stored(self, change):
        keyspaces = self.schema.keyspaces | ({change.keyspace.name: change.keyspace} if change.keyspace else {})
        if change.event == Event("DROPPED", "KEYSPACE", change.event.keyspace):
            del keyspaces[change.event.keyspace]
        tables = {table.id: table for own in self.schema.tables.values() for table in own.values()}
        tables = [t for t in (tables | {t.id: t for t in change.tables}).values() if t not in change.dropped_tables]
        return Schema.of(*through_json((list(keyspaces.values()), tables)))

    def summary(self, text):
        result = outcome(self.run, text)
        if is_error(result) or result is None:
            return result.__name__ if result else "no change"
        if hasattr(result, "rows"):
            return rows_summary(list(result.columns), result.rows)
        return " ".join(filter(None, msgspec.structs.astuple(result.event)))


def through_json(stored):
    return msgspec.json.decode(msgspec.json.encode(stored), type=tuple[list[Keyspace], list[TypedTable]])


def rows_summary(columns, rows):
    return "\n".join([" | ".join(columns), *(b" | ".join(row).decode() for row in rows)])


def after_script(**names):
    session = Session()
    return session, [(statement, session.summary(statement)) for statement, _ in script(**names)]


def test_the_script():
    assert after_script()[1] == script()


def test_what_describe_writes_makes_the_same_schema():
    first, second = after_script()[0], Session()
    first.run('CREATE TYPE "int" ("true" int)')
    first.run('CREATE TYPE "byte" (a frozen<"int">)')
    for *_, statements in first.run("DESCRIBE SCHEMA WITH INTERNALS").rows:
        for statement in statements.decode().split(";\n"):
            second.run(statement)
    assert second.run("DESCRIBE SCHEMA WITH INTERNALS") == first.run("DESCRIBE SCHEMA WITH INTERNALS")
    assert second.schema.keyspaces == first.schema.keyspaces


def test_the_stored_form_never_changes():
    keyspaces, tables = msgspec.json.decode(
        (CASES / "schema-1.json").read_bytes(), type=tuple[list[Keyspace], list[TypedTable]]
    )
    schema = after_script()[0].schema
    assert (keyspaces, tables) == ([schema.keyspaces["k"]], [schema.tables["k"]["t"]])


def test_a_column_keeps_its_id_for_good():
    session = Session(schema_after(["CREATE TABLE t (k int PRIMARY KEY, a int, b int)"]), "k")
    for change in (
        "RENAME k TO z",
        "DROP b",
        "ADD c int",
        "ADD b int",
        "DROP b USING TIMESTAMP 1",
        "DROP c",
        "ADD d int",
    ):
        [table] = session.run(f"ALTER TABLE t {change}").tables
    assert [(column.name, column.id) for column in table.columns] == [("z", 1), ("a", 2), ("d", 5)]
    assert [(record.column.id, record.dropped_at) for record in table.dropped] == [(3, 9_000_000), (4, 9_000_000)]


def test_rename_if_exists_skips_a_missing_column():
    """Cassandra 5.0 refuses it all the same."""
    session = Session(schema_after(["CREATE TABLE t (k int PRIMARY KEY)"]), "k")
    assert list(session.run("ALTER TABLE t RENAME IF EXISTS nothing TO a AND k TO b").tables[0].by_name) == ["b"]


def test_a_counter_table_stays_one():
    session = Session(schema_after(["CREATE TABLE t (k int PRIMARY KEY, n counter)", "ALTER TABLE t DROP n"]), "k")
    assert session.summary("ALTER TABLE t ADD v int") == "ConfigurationError"


def test_alter_type_rewrites_only_the_tables_that_use_it():
    statements = ["CREATE TYPE u (a int)", "CREATE TYPE w (u frozen<u>)", "CREATE TABLE other (k int PRIMARY KEY)"]
    session = Session(schema_after([*statements, "CREATE TABLE t (k int PRIMARY KEY, v set<frozen<w>>)"]), "k")
    [table] = session.run("ALTER TYPE u ADD b text").tables
    assert table.by_name["v"].type.parts[0].parts[0].field_names == ("a", "b")


def test_dropping_a_keyspace_drops_its_tables():
    session = Session(schema_after(["CREATE TABLE t (k int PRIMARY KEY)"]))
    assert [table.name for table in session.run("DROP KEYSPACE k").dropped_tables] == ["t"]


def test_copies_that_one_disk_cannot_keep_get_a_warning():
    statement = "CREATE KEYSPACE k WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 3}"
    assert "3 copies" in Session().run(statement).warnings[0]
    assert not apply(Schema.of(), parse(statement).statement, Circumstances(None, 0, uuid4())).warnings
    assert not Session().run(f"CREATE KEYSPACE k WITH {REPLICATION}").warnings


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("CREATE CUSTOM INDEX ON t (v) USING 'org.apache.cassandra.index.sasi.SASIIndex'", "SASI"),
        ("CREATE TRIGGER x ON t USING 'x'", "TRIGGER is not supported"),
        ("CREATE AGGREGATE a (int) SFUNC f STYPE int", "AGGREGATE is not supported"),
        ("CREATE TABLE c (k int PRIMARY KEY, v int) WITH COMPACT STORAGE", "COMPACT STORAGE is not supported"),
        (f"CREATE TABLE c (k int PRIMARY KEY) WITH id = {UUID(int=1)}", "another table already has the id"),
        (f"CREATE KEYSPACE system_auth WITH {REPLICATION}", "belongs to the system"),
        (f"ALTER TABLE t ADD {'a' * 65_536} int", "longer than 65535 bytes"),
        (f"ALTER TABLE t ADD ({', '.join(f'c{n} int' for n in range(9_999))})", "10000 columns"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals_that_are_our_own(statement, cause):
    with pytest.raises(InvalidRequest, match=cause):
        Session(schema_after(["CREATE TABLE t (k int PRIMARY KEY, v int)"]), "k").run(statement)


def test_a_name_needs_a_keyspace():
    for statement in "DROP TABLE IF EXISTS t", "CREATE TYPE u (a int)", "DESCRIBE TABLE t", "DESCRIBE KEYSPACE":
        with pytest.raises(InvalidRequest, match="USE one first"):
            Session().run(statement)


def test_user_types_cannot_grow_without_bound():
    def chain(count, fields):
        links = [f"CREATE TYPE u{n} ({', '.join(f'{f} frozen<u{n - 1}>' for f in fields)})" for n in range(1, count)]
        return Session(schema_after(["CREATE TYPE u0 (a int)", *links]), "k")

    with pytest.raises(InvalidRequest, match="10000 columns, fields and elements"):
        chain(14, "ab")
    with pytest.raises(InvalidRequest, match="10000 columns, fields and elements"):
        chain(12, "ab").run("ALTER TYPE u0 ADD b map<int, int>")
    with pytest.raises(InvalidRequest, match="nested 64 deep"):
        chain(MAX_NESTING, "a").run("ALTER TYPE u0 ADD b frozen<list<int>>")


def test_describing_the_cluster_and_its_keyspaces():
    session = Session(schema_after([]))
    names = b"k system system_auth system_distributed system_schema system_traces system_views system_virtual_schema"
    assert [row[2] for row in session.run("DESCRIBE KEYSPACES").rows] == names.split()
    assert len(session.run("DESCRIBE SCHEMA").rows) == 1
    assert len(session.run("DESCRIBE FULL SCHEMA").rows) == 8 + len(session.run("DESCRIBE TABLES").rows)
    assert session.run("DESCRIBE CLUSTER").rows == [[b"Test", b"Murmur3Partitioner", b"SimpleSnitch"]]
    session.run("USE k")
    result = session.run("DESCRIBE CLUSTER")
    assert values.to_python(result.columns["range_ownership"], result.rows[0][3]) == (("5", ("/127.0.0.1:9042",)),)


def test_the_system_tables_show_every_keyspace_once_in_token_order():
    schema = schema_after([])
    shown = {
        keyspace: [row[0] for row in schema_rows(schema, schema.tables[keyspace]["keyspaces"])]
        for keyspace in ("system_schema", "system_virtual_schema")
    }
    ordinary = b"k system system_auth system_distributed system_schema system_traces".split()
    assert shown["system_schema"] == sorted(ordinary, key=token)
    assert shown["system_virtual_schema"] == sorted([b"system_views", b"system_virtual_schema"], key=token)
    for table in schema.tables["system_schema"].values():
        assert bool(schema_rows(schema, table, ["system", "nothing"])) == (
            table.name in ("keyspaces", "tables", "columns")
        )


def cassandra_summary(reply):
    if is_error(reply):
        return reply if reply is ServerError else reply.__name__
    if hasattr(reply, "rows"):
        return rows_summary([column[2] for column in reply.column_metadata], reply.rows)
    if not (event := reply.schema_change_event):
        return "no change"
    name = event.get("table") or event.get("type")
    return " ".join(filter(None, [event["change_type"], event["target_type"], event["keyspace"], name]))


class TestAgainstCassandra:
    pytestmark = ASKS_CASSANDRA

    def test_the_script_and_the_rows_that_it_leaves_are_the_same(self, cassandra):
        id = secrets.token_hex(6)
        names = {"keyspace": f"cql_{id}", "id": id}
        schema, pairs = after_script(**names)[0].schema, []
        with Oracle(cassandra, names["keyspace"], create=False) as oracle:
            for statement, expected in script(**names):
                found = expected, cassandra_summary(*oracle.query([statement]))
                if "INTERNALS" in statement:  # Cassandra gives dropped columns in no particular order
                    found = (sorted(text.split("\n")) for text in found)
                pairs.append((statement, *found))
            selected = [column[2] for column in oracle.run("SELECT * FROM t").column_metadata]
            pairs.append(("SELECT *", list(schema.tables[names["keyspace"]]["t"].by_name), selected))
            for table in schema.tables["system_schema"].values():
                rows = oracle.run(f"SELECT * FROM system_schema.{table.name} WHERE keyspace_name = 'cql_{id}'").rows
                ours = schema_rows(schema, table, [names["keyspace"]])
                pairs.append((table.name, *([without_id(table, row) for row in found] for found in (ours, rows))))
        assert_same(pairs)

    def test_the_system_tables_are_defined_the_same(self, oracle):
        session, pairs = Session(), []
        for keyspace, own in session.schema.tables.items():
            for name, table in own.items():
                statement = f'DESCRIBE TABLE {keyspace}."{name}"'
                found = session.summary(statement), cassandra_summary(oracle.run(statement))
                pairs.append(
                    (
                        statement,
                        *(re.split(r"additional_write_policy =|comment =", text)[0].split("\n") for text in found),
                    )
                )
                assert f"ID = {table.id}" in cassandra_summary(oracle.run(f"{statement} WITH INTERNALS"))
            statement = f"DESCRIBE ONLY KEYSPACE {keyspace}"
            pairs.append((statement, session.summary(statement), cassandra_summary(oracle.run(statement))))
        virtual = session.schema.tables["system_virtual_schema"]["columns"]
        rows = oracle.run(
            "SELECT * FROM system_virtual_schema.columns WHERE keyspace_name = 'system_virtual_schema'"
        ).rows
        assert_same(
            [*pairs, ("virtual columns", schema_rows(session.schema, virtual, ["system_virtual_schema"]), rows)]
        )


def without_id(table, row):
    return [value for column, value in zip(table.columns, row, strict=True) if column.name != "id"]
