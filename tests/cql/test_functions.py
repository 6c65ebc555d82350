"""Functions of columns, whose types are known. Calls with constants are among the terms' cases."""

import math
import random
import struct
from decimal import Decimal
from itertools import product

import pytest

from hypercell.cql import functions, values
from hypercell.cql.errors import FunctionFailure, InvalidRequest
from hypercell.cql.functions import Context, Typed
from hypercell.cql.syntax import ast, parse
from hypercell.cql.types import format_type
from hypercell.model import data_types as types
from hypercell.model.data_types import Kind
from tests.cql import plain
from tests.cql.oracle import ASKS_CASSANDRA, assert_same, is_error, outcome
from tests.cql.samples import TABLE, TYPES, USER_TYPES, some_value, table_statement

NUMBERS = ["c_tinyint", "c_smallint", "c_int", "c_bigint", "c_varint", "c_float", "c_double", "c_decimal"]
NATIVE = [name for name in TYPES if name.startswith("c_")]


def resolve(name, *argument_types):
    return functions.resolve(ast.Name(None, name), list(map(Typed, argument_types)), None, Context())


def aggregate(name, type, objects):
    found = resolve(name, type)
    accumulator = found.start()
    for given in objects:
        accumulator.add(given if given is None or given == b"" else values.from_python(type, given))
    return values.to_python(found.returns, accumulator.result())


@pytest.mark.parametrize(
    ("name", "type", "objects", "expected"),
    [
        ("count", types.INT, [1, None, b""], 2),
        ("sum", types.INT, [], 0),
        ("sum", types.TINYINT, [127, 1, None, b""], -128),
        ("sum", types.COUNTER, [1, 2], 3),
        ("sum", types.VARINT, [2**64, 2**64], 2**65),
        ("sum", types.DOUBLE, [0.1] * 10, 1.0),
        ("sum", types.DOUBLE, [1.0, math.inf, 1.0], math.inf),
        ("sum", types.DOUBLE, [1.5e308, 1.5e308], math.inf),
        ("sum", types.DECIMAL, [Decimal("1e30"), Decimal("1e-30")], Decimal(f"1{'0' * 30}.{'0' * 29}1")),
        ("avg", types.INT, [], 0),
        ("avg", types.INT, [-1, -2], -1),
        ("avg", types.BIGINT, [2**63 - 1] * 3, 2**63 - 1),
        ("avg", types.DOUBLE, [1.5e308] * 3, 1.5e308),
        ("avg", types.DECIMAL, [Decimal("1.0"), Decimal("2")], Decimal("1.5")),
        ("min", types.TEXT, [None], None),
        ("min", types.INT, [3, -1, None], -1),
        ("max", types.COUNTER, [-5, 2], 2),
        ("max", types.list_of(types.INT), [[1, 9], [2]], (2,)),
    ],
)
def test_aggregates(name, type, objects, expected):
    assert aggregate(name, type, objects) == expected


def test_counting_rows():
    call = parse("SELECT count(*) FROM t").statement.selectors[0].expression
    found = functions.resolve(call.function, [], None, Context())
    accumulator = found.start()
    accumulator.add()
    assert (found.column_name([]), accumulator.result()) == ("count", (1).to_bytes(8))


def test_what_a_planner_needs_to_know():
    assert resolve("floor", types.TIMESTAMP, types.DURATION).monotonic
    assert not resolve("abs", types.INT).monotonic
    assert resolve("abs", types.INT).pure
    assert not resolve("now").pure
    assert resolve("_add", types.COUNTER, types.COUNTER).returns == types.BIGINT


def test_a_failure_names_the_function_as_the_protocol_wants():
    with pytest.raises(FunctionFailure, match=r"divide\(int, tinyint\) failed: division by zero") as failure:
        resolve("_divide", types.INT, types.TINYINT).call(bytes(4), b"\0")
    error = failure.value
    assert (error.keyspace, error.function, error.argument_types) == ("system", "_divide", ["int", "tinyint"])


@pytest.mark.parametrize(
    ("name", "argument", "cause"),
    [
        ("mask_null", types.INT, "no masking"),
        ("from_json", types.TEXT, "cannot be selected"),
        ("to_date", types.TEXT, r"no form of to_date\(\) takes \(text\)"),
        ("cast_as_blob", types.INT, "nothing can be cast to 'blob'"),
        ("token", types.INT, "on a table"),
    ],
)
def test_a_refusal_names_its_cause(name, argument, cause):
    with pytest.raises(InvalidRequest, match=cause):
        resolve(name, argument)


def selected(selector, rows):
    """Return the name, the type and the values of a function of columns."""
    match expression := parse(f"SELECT {selector} FROM t").statement.selectors[0].expression:
        case ast.Call(name, arguments):
            pass
        case ast.Cast(operand, type):
            name, arguments = functions.cast_name(type), [operand]
        case ast.Operation(_, arguments):
            name = functions.operator_name(expression)
    columns = [argument.name for argument in arguments]
    found = functions.resolve(name, [Typed(TYPES[column]) for column in columns], None, Context(TABLE))
    if isinstance(found, functions.Function):
        results = [found.call(*map(row.get, columns)) for row in rows]
    else:
        accumulator = found.start()
        for row in rows:
            accumulator.add(row[columns[0]])
        results = [accumulator.result()]
    return found.column_name(columns), found.returns, results


def selectors():
    others = [name for name in TYPES if name not in NUMBERS]
    yield from (f"{a} {sign} {b}" for a, b, sign in product(NUMBERS, NUMBERS, "+-*/%"))
    yield from (f"{a} {sign} {b}" for a, b, sign in product(["c_text", "c_ascii", "c_date"], NATIVE, "+-"))
    yield from (f"c_timestamp {sign} {other}" for sign in "+-*" for other in ("c_duration", "c_bigint"))
    yield from (f"-{name}" for name in NATIVE)
    yield from (f"cast({a} as {b[2:]})" for a, b in product(NATIVE, NATIVE) if a != b)
    for function in "abs", "round", "log", "log10", "sum", "avg", "to_date", "totimestamp", "to_unix_timestamp":
        yield from (f"{function}({name})" for name in NATIVE)
    for function in "min", "max", "count", "map_keys", "map_values", "collection_count", "collection_min":
        yield from (f"{function}({name})" for name in others)
    for function in "collection_sum", "collection_avg", "min_timeuuid", "token", "blob_as_blob", "bigint_as_blob":
        yield from (f"{function}({name})" for name in ("c_int", "c_bigint", "c_timestamp", "f_list", "m_set"))
    yield from (f"floor({name}, c_duration)" for name in ("c_timestamp", "c_date", "c_time", "c_int"))
    yield from (f"similarity_{name}(v_float, v_float)" for name in ("cosine", "euclidean", "dot_product"))


def ordinary_value(rng, type):
    """Return a value that keeps clear of division by zero, and of what Cassandra gets wrong."""
    kind, sign = type.kind, rng.choice([1, 1, -1])
    if kind in (Kind.FLOAT, Kind.DOUBLE):
        return values.from_python(type, sign * rng.choice([rng.uniform(0.1, 10), 2.5, 10 ** rng.uniform(-9, 9)]))
    objects = {
        Kind.TINYINT: sign * rng.randint(1, 127),
        Kind.SMALLINT: sign * rng.randint(1, 2**15 - 1),
        Kind.INT: sign * rng.randint(1, 2**31 - 1),
        Kind.BIGINT: rng.randint(1, 2**40),
        Kind.VARINT: rng.randint(1, 2**70),
        Kind.DECIMAL: Decimal(rng.randint(1, 10**9)).scaleb(rng.randint(-12, 3)),
        Kind.TIMESTAMP: rng.randrange(10**12, 2 * 10**12),
        Kind.DATE: rng.randrange(10_000, 30_000),
        Kind.TIME: rng.randrange(86_400 * 10**9),
        Kind.DURATION: values.Duration(rng.choice([0, 1, 14]), rng.randrange(40), 0),
    }
    if kind is Kind.TIMEUUID:
        return resolve("max_timeuuid", types.TIMESTAMP).call(ordinary_value(rng, types.TIMESTAMP))
    if type == TYPES["v_float"]:
        return values.from_python(type, [sign, rng.randrange(9) / 4])
    return values.from_python(type, objects[kind]) if kind in objects else some_value(rng, type, empty=0)


def comparable(name, type, results):
    """The last bit of a logarithm or a cosine depends on the machine."""
    if type in (types.FLOAT, types.DOUBLE) and ("log" in name or "cosine" in name):
        return name, [result and f"{values.to_python(type, result):.6g}" for result in results]
    exact = type.kind not in (Kind.FLOAT, Kind.DOUBLE)  # NaNs differ
    return name, [result if exact else plain.order(type, result) for result in results]


def compare_selectors(oracle, rng, row_count):
    names = ", ".join(TYPES)
    [write] = oracle.prepare([f"INSERT INTO functions (k, {names}) VALUES (?{', ?' * len(TYPES)})"])
    written = [[ordinary_value(rng, type) for type in TYPES.values()] for _ in range(row_count)]
    oracle.execute((write, [key.to_bytes(4), *row]) for key, row in enumerate([[None] * len(TYPES), *written]))
    rows = [dict(zip(TYPES, row, strict=True)) for row in oracle.run(f"SELECT {names} FROM functions").rows]
    replies = oracle.query(f"SELECT {selector} FROM functions" for selector in selectors())
    for selector, reply in zip(selectors(), replies, strict=True):
        ours = outcome(selected, selector, rows)
        if is_error(ours) or is_error(reply):
            yield selector, ours, reply
            continue
        [(_, _, name, type)] = reply.column_metadata
        if not ours[1].parts and "LegacyTimeUUIDType" not in type.typename:  # which Cassandra gives for min and max
            yield selector, format_type(ours[1]), type.typename.replace("varchar", "text")
        yield selector, comparable(*ours), comparable(name, ours[1], [row[0] for row in reply.rows])


class TestAgainstCassandra:
    pytestmark = ASKS_CASSANDRA

    def test_functions_of_columns_are_the_same(self, oracle):
        for statement in [*USER_TYPES, table_statement("functions")]:
            oracle.run(statement)
        assert_same(compare_selectors(oracle, random.Random(1), row_count=6))

    @pytest.mark.parametrize(("type", "format"), [(types.FLOAT, ">f"), (types.DOUBLE, ">d")])
    def test_floating_point_numbers_are_printed_the_same(self, oracle, type, format):
        rng, size = random.Random(1), struct.calcsize(format)
        numbers = [2.0**power for power in range(-149, 128)] + [10.0**power for power in range(-45, 39)]
        numbers += [round(rng.uniform(0, 10 ** rng.randrange(21)), rng.randrange(5)) for _ in range(2000)]
        chosen = [struct.pack(format, number) for number in numbers] + [rng.randbytes(size) for _ in range(2000)]
        [read] = oracle.prepare([f"SELECT to_json((frozen<list<{type.kind}>>) ?) FROM system.local"])
        [reply] = oracle.execute([(read, [plain.join(types.list_of(type), chosen)])])
        texts = reply.rows[0][0].decode()[1:-1].split(", ")
        pairs = [(value, values.to_json(type, value), text) for value, text in zip(chosen, texts, strict=True)]
        assert all(text == "null" or values.from_text(type, text) == value for value, text, _ in pairs)
        assert_same(pair for pair in pairs if not pair[1].endswith(("E24", "E25", "E-44")))  # see `float_text`
