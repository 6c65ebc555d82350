"""Terms, and through them the text, literals and JSON of values."""

import json
import random
import struct
from itertools import count
from uuid import UUID

import pytest

from hypercell.cql import values
from hypercell.cql.errors import CqlError, InvalidRequest
from hypercell.cql.syntax import parse
from hypercell.cql.terms import Bound, Fixed, Known, Markers, Receiver, Scope
from hypercell.cql.types import class_name, format_type
from hypercell.cql.values import UNSET
from hypercell.model import data_types as types
from hypercell.model.limits import MAX_NESTING
from tests.cql import plain
from tests.cql.oracle import ASKS_CASSANDRA, assert_same, is_error, outcome
from tests.cql.samples import KEYSPACE, TABLE, TYPES, USER_TYPES, schema_after, some_value, table_statement
from tests.cql.terms import CASES, evaluate, insert, prepare

ONE, TWO = (1).to_bytes(4), (2).to_bytes(4)
MARKED = [  # a column, a term, and the name and type of each marker
    ("c_int", "?", "c_int int"),
    ("c_int", ":Name", "name int"),
    ("c_int", '(:"Name")', "Name int"),
    ("c_blob", "(text) ?", "c_blob blob"),
    ("c_int", "(int) ? + (tinyint) ?", "arg0(system._add) int, arg1(system._add) tinyint"),
    ("c_int", "-(int) ?", "arg0(system._negate) int"),
    ("c_int", "blobAsInt(?)", "arg0(system.blobasint) blob"),
    ("c_bigint", "token(?)", "arg0(system.token) int"),
    ("f_point", "from_json(?)", "arg0(system.from_json) text"),
    ("c_timestamp", "? + 1d", "arg0(system._add) timestamp"),
    ("c_text", "cast((int) ? as text)", "arg0(system.cast_as_text) int"),
    ("f_tuple", "(?, 'a', ?)", "f_tuple[0] int, f_tuple[2] double"),
    ("f_shape", '{corner: {y: ?}, "Name": ?}', "f_shape.corner.y text, f_shape.Name text"),
    ("v_float", "[?, 1]", "value(v_float) float"),
    *(("c_int", term, InvalidRequest) for term in ("? + 1", "? + ?", "cast(? as int)", "collection_count(?)")),
    ("c_text", "to_json(?)", InvalidRequest),
    ("f_list", "[?]", InvalidRequest),
    ("m_set", "{'a' + (text) ?}", InvalidRequest),
    ("m_map", "{'a': ?}", InvalidRequest),
]


def shown(column, result):
    return result.__name__ if is_error(result) else values.to_literal(TYPES[column], result)


def test_each_term_gives_its_value_or_its_error():
    assert [(*case[:2], shown(case.column, outcome(evaluate, *case[:2]))) for case in CASES] == [c[:3] for c in CASES]


def marker_specs(column, term):
    return ", ".join(f"{spec.name} {format_type(spec.type)}" for spec in prepare(column, term)[1].specs())


@pytest.mark.parametrize(("column", "term", "expected"), MARKED)
def test_markers_take_their_names_and_types_from_their_receivers(column, term, expected):
    assert outcome(marker_specs, column, term) == expected


def test_null_unset_and_empty_are_three_things():
    for value in None, UNSET, b"":
        assert evaluate("c_int", "?", value) is value
    assert evaluate("c_int", "(int) ? + 1", None) is evaluate("c_int", "(int) ? + 1", b"") is None
    assert evaluate("m_point", "{x: ?}", UNSET) == evaluate("m_point", "{x: null}")
    for column, term in ("c_int", "abs((int) ?)"), ("f_tuple", "(?)"), ("f_point", "{x: ?}"), ("v_float", "[?, 1]"):
        with pytest.raises(InvalidRequest, match="cannot be unset"):
            evaluate(column, term, UNSET)


def test_a_bound_value_is_validated_and_sorted():
    type = TYPES["m_set"]
    assert evaluate("m_set", "?", plain.join(type, [b"b", b"a", b"b"])) == plain.join(type, [b"a", b"b"])
    with pytest.raises(InvalidRequest, match="for 'c_int': invalid int value: its length must be 4"):
        evaluate("c_int", "?", b"abc")
    with pytest.raises(InvalidRequest, match="invalid date value"):  # an int may stand for a date, but not an empty one
        evaluate("c_date", "blob_as_int(?)", b"")


def test_plain_terms_can_be_told_from_the_rest():
    assert prepare("f_list", "[1]")[0] == Fixed(ONE + (4).to_bytes(4) + ONE)
    assert isinstance(prepare("c_int", "(int) ?")[0], Bound)


def test_the_right_side_of_in():
    table = schema_after(["CREATE TABLE t (a int, b int, c int, PRIMARY KEY ((a, b), c))"]).tables["k"]["t"]
    a, b, c = table.columns
    parsed = parse("SELECT * FROM t WHERE c IN ? AND b IN (1, ?) AND (c) IN ? AND a = ?")
    scope = Scope(markers := Markers(parsed.markers), KEYSPACE, table)
    receivers = [Receiver.of(c), Receiver.of(b), Receiver.of_tuple([c])]
    bound, listed, _ = map(scope.prepare_in, [relation.value for relation in parsed.statement.where], receivers)
    assert markers.partition_key_indexes(table) == []
    with pytest.raises(InvalidRequest, match="marker 4 has no use"):
        markers.specs()
    scope.prepare(parsed.statement.where[3].value, Receiver.of(a))
    assert markers.partition_key_indexes(table) == [3, 1]
    assert [spec.name for spec in markers.specs()] == ["in(c)", "b", "in(c)", "a"]
    given = [plain.join(types.list_of(types.INT), [TWO, None]), UNSET]
    assert (bound.bind(given), listed.bind(given), bound.bind([None])) == ([TWO, None], [ONE, UNSET], None)
    with pytest.raises(InvalidRequest, match="invalid int"):
        bound.bind([plain.join(types.list_of(types.INT), [b"x"])])


def test_a_scope_can_give_columns_a_meaning():
    class RowScope(Scope):
        def operand(self, expression):
            if isinstance(expression, type(column)):
                return Known(types.INT, Fixed(TWO))
            return super().operand(expression)

    column, product = (item.expression for item in parse("SELECT v, v * (v + 1) FROM t").statement.selectors)
    operand = RowScope(Markers([]), KEYSPACE, TABLE).operand(product)
    assert operand.prepare(Receiver("", types.INT)).bind([]) == (6).to_bytes(4)
    with pytest.raises(InvalidRequest, match="a column cannot be read here"):
        Scope(Markers([]), KEYSPACE, TABLE).operand(product)


def test_the_present_is_read_from_the_clock_at_each_binding():
    clock = count(4_102_444_800 * 10**9, 10**6).__next__
    term, _ = prepare("c_timestamp", "currentTimestamp()", clock=clock)
    assert [values.to_python(types.TIMESTAMP, term.bind([])) % 1000 for _ in range(2)] == [0, 1]
    assert shown("c_date", prepare("c_date", "current_date()", clock=clock)[0].bind([])) == "'2100-01-01'"
    assert shown("c_time", prepare("c_time", "current_time()", clock=clock)[0].bind([])) == "'00:00:00.003000000'"


def test_timeuuids_grow_while_the_clock_stands():
    term, _ = prepare("c_timeuuid", "now()", clock=lambda: 0)
    made = [UUID(bytes=term.bind([])) for _ in range(3)]
    assert [(uuid.version, uuid.time - made[0].time) for uuid in made] == [(1, 0), (1, 1), (1, 2)]
    assert evaluate("c_uuid", "uuid()") != evaluate("c_uuid", "uuid()")


def test_the_deepest_terms_are_resolved_without_trying_every_combination():
    depth = MAX_NESTING - 1
    assert evaluate("c_bigint", "+".join("1" * depth)) is not None
    assert evaluate("c_int", "abs(" * depth + "-1" + ")" * depth) == ONE
    assert evaluate("c_int", "1*(" * (depth // 2) + "2" + ")" * (depth // 2)) == TWO


@pytest.mark.parametrize(
    ("column", "term"),
    [
        ("c_varint", "9" * 100_000),
        ("c_varint", f"{'9' * 30_000} * {'9' * 30_000}"),
        ("c_varint", "cast((decimal) 1e2000000000 as varint)"),
        ("c_varint", "exp((varint) 100000000)"),
        ("c_decimal", "1e2000000000 / 3"),
        ("c_decimal", "1e2000000000 % 3"),
        ("c_decimal", "1e2000000000 * 1e2000000000"),
        ("c_decimal", "round((decimal) 1e2000000000)"),
        ("c_decimal", "exp((decimal) 1e2000000000)"),
        ("c_decimal", "collection_sum({1e2000000000, 1e-2000000000})"),
        ("f_list", f"from_json('{'[' * 100_000}')"),
        ("c_timeuuid", "min_timeuuid(-9223372036854775808)"),
        ("c_timestamp", "9223372036854775807 + 1d"),
        ("c_date", "4294967295 + 1d"),
        ("c_inet", "'localhost'"),
        ("c_timestamp", "'2020-01-01 00:00 ../../etc/passwd'"),
    ],
    ids=lambda text: text[:30],
)
def test_what_would_be_huge_or_out_of_range_is_refused(column, term):
    with pytest.raises(CqlError):
        evaluate(column, term)


@pytest.mark.parametrize("column", TYPES)
def test_a_value_comes_back_from_its_literal_and_its_python_object(column):
    type, rng = TYPES[column], random.Random(column)
    for value in (some_value(rng, type, empty=0) for _ in range(100)):
        assert plain.order(type, values.from_python(type, values.to_python(type, value))) == plain.order(type, value)
        json.loads(values.to_json(type, value))
        is_no_time = type == types.TIME and int.from_bytes(value) >= 86_400 * 10**9
        if not (is_no_time or (type == types.INET and value.startswith(bytes(10) + b"\xff\xff"))):
            assert plain.order(type, evaluate(column, values.to_literal(type, value))) == plain.order(type, value)


def test_whole_rows_as_json():
    row = values.row_from_json(TABLE, '{"K": 1, "\\"c_text\\"": null}')
    assert row == {"k": ONE, "c_text": None}
    assert values.row_to_json(["k", "V"], [types.INT] * 2, row.values()) == '{"k": 1, "\\"V\\"": null}'
    for text, cause in ('{"\\"K\\"": 1}', "no column 'K'"), ("null", "needs an object"), ('{"k": []}', "column 'k'"):
        with pytest.raises(InvalidRequest, match=cause):
            values.row_from_json(TABLE, text)


@pytest.fixture(scope="module")
def table(oracle):
    for statement in [*USER_TYPES, table_statement("terms")]:
        oracle.run(statement)
    return "terms"


def cassandra_values(oracle, table, terms):
    """Return what each (column, term) stores, or its error."""
    oracle.run(f"DELETE FROM {table} WHERE k IN ({', '.join(map(str, range(len(terms))))})")
    written = oracle.query(insert(column, term, table, key) for key, (column, term) in enumerate(terms))
    rows = oracle.run(f"SELECT k, {', '.join(TYPES)} FROM {table}").rows
    found = {int.from_bytes(key): dict(zip(TYPES, row, strict=True)) for key, *row in rows}
    return [reply if is_error(reply) else found[key][terms[key][0]] for key, reply in enumerate(written)]


class TestAgainstCassandra:
    pytestmark = ASKS_CASSANDRA

    def test_the_cases_are_true_of_cassandra(self, oracle, table):
        found = cassandra_values(oracle, table, [case[:2] for case in CASES])
        results = [(case, shown(case.column, value)) for case, value in zip(CASES, found, strict=True)]
        assert_same((case, case.cassandra, result) for case, result in results)

    def test_markers_are_the_same(self, oracle, table):
        def specs(reply):
            return ", ".join(f"{spec.name} {spec.type.cql_parameterized_type()}" for spec in reply.bind_metadata)

        replies = oracle.prepare(insert(column, term, table) for column, term, _ in MARKED)
        found = [reply if is_error(reply) else specs(reply).replace("varchar", "text") for reply in replies]
        assert found == [expected for *_, expected in MARKED]

    def test_json_is_the_same(self, oracle, table):
        rng, names = random.Random(1), [name for name, type in TYPES.items() if not type.is_multi_cell]
        [write] = oracle.prepare([f"INSERT INTO {table} (k, {', '.join(names)}) VALUES (?{', ?' * len(names)})"])
        rows = [[some_value(rng, TYPES[name], empty=0) for name in names] for _ in range(40)]
        oracle.execute((write, [(~key).to_bytes(4, signed=True), *row]) for key, row in enumerate(rows))
        reads = oracle.prepare(f"SELECT {name}, to_json({name}) FROM {table} WHERE k = ?" for name in names)
        pairs = []
        for name, read in zip(names, reads, strict=True):
            for reply in oracle.execute((read, [struct.pack(">i", ~key)]) for key in range(len(rows))):
                [[value, text]] = [[None, None]] if is_error(reply) else reply.rows
                if value and not is_printed_wrongly(TYPES[name], value):
                    pairs.append(((name, value), values.to_json(TYPES[name], value), text.decode()))
        assert_same(pairs)

    def test_class_names_mean_the_same_types(self, oracle, table):
        names = [name for name, type in TYPES.items() if not any(part.name for part in type.walk())]
        replies = oracle.prepare(insert(name, f"('{class_name(TYPES[name])}') ?", table) for name in names)
        assert not any(map(is_error, replies)), oracle.last_error


def is_printed_wrongly(type, value):
    """Cassandra drops the sign of a year before 1, and garbles a time that is not within a day."""
    number = int.from_bytes(value, signed=True)
    return (
        number < -62_135_596_800_000 if type == types.TIMESTAMP else type == types.TIME and not 0 <= number < 86_400e9
    )
