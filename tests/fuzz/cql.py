"""CQL's values, keys and statements. A statement's terms are bound, and its changes are made to a schema in memory."""

from uuid import UUID

from hypercell.cql import values
from hypercell.cql.schema import Circumstances, apply
from hypercell.cql.syntax import ast, parse
from hypercell.cql.terms import Markers, Receiver, Scope
from hypercell.model.typed_schema import Column
from hypercell.typed.kernels import partition_key, value_key
from hypercell.typed.kernels.clustering_key import ClusteringCodec
from hypercell.typed.kernels.value_check import validate
from hypercell.typed.kernels.value_order import compare
from hypercell.typed.kernels.value_type import compile_type
from tests.cql.samples import KEYSPACE, SCHEMA, TABLE, TYPES, damaged, some_value
from tests.cql.statements import VALID, WORDS, mutated, script
from tests.cql.terms import CASES, insert
from tests.fuzz.fuzzer import Fuzzer

NAMES = list(TYPES)
INSERTS = [insert(case.column, case.term) for case in CASES]
CHANGES = [statement for statement, _ in script()]
TERM_WORDS = sorted({word for case in CASES for word in case.term.split()})


def damaged_often(rng, data):
    for _ in range(rng.choice([0, 1, 1, 3])):
        data = damaged(rng, data)
    return data


def make_values(rng):
    name = rng.choice(NAMES)
    return name, damaged_often(rng, some_value(rng, TYPES[name])), damaged_often(rng, some_value(rng, TYPES[name]))


def check_values(given):
    name, value, other = given
    type, compiled = TYPES[name], compile_type(TYPES[name])
    compare(compiled, value, other)
    value_key.encode(compiled, other)
    value = validate(compiled, value)
    assert validate(compiled, value) is value
    assert compare(compiled, value_key.decode(compiled, value_key.encode(compiled, value)), value) == 0
    values.to_json(type, value), values.to_literal(type, value), values.to_python(type, value)


def codec(columns):
    return ClusteringCodec(Column(1, name, TYPES[name], descending=descending) for name, descending in columns)


def make_clustering_key(rng):
    columns = [(rng.choice(NAMES), rng.random() < 0.5) for _ in range(rng.randint(1, 3))]
    return columns, damaged_often(rng, codec(columns).encode([some_value(rng, TYPES[name]) for name, _ in columns]))


def check_clustering_key(given):
    columns, key = given
    decoded = codec(columns).decode(key)
    codec(columns).before(
        [validate(compile_type(TYPES[name]), v) for (name, _), v in zip(columns, decoded, strict=False)]
    )


def make_row_key(rng):
    parts = [some_value(rng, TYPES["c_blob"], empty=0) for _ in range(rng.randint(1, 3))]
    return damaged_often(rng, partition_key.row_key(partition_key.partition_key(parts))), len(parts)


def check_row_key(given):
    row, count = given
    partition_key.row_token(row)
    assert partition_key.row_key(partition_key.partition_key(partition_key.row_values(row, count)))[10:] == row[10:]


def make_statement(rng):
    texts, words = rng.choice([(VALID, WORDS), (CHANGES, WORDS), (INSERTS, TERM_WORDS)])
    return mutated(rng, rng.choice(texts), words)


def check_statement(text):
    parsed = parse(text)
    if isinstance(statement := parsed.statement, ast.SchemaStatement):
        apply(SCHEMA, statement, Circumstances("k", 0, UUID(int=99)))
    elif isinstance(statement, ast.Insert) and (column := TABLE.by_name.get(statement.columns[-1])):
        term = Scope(Markers(parsed.markers), KEYSPACE, TABLE).prepare(statement.values[-1], Receiver.of(column))
        if (value := term.bind([None] * len(parsed.markers))) is not None:
            assert values.validate(column.type, value) == value


FUZZERS = {
    "cql-values": Fuzzer(make_values, check_values, 1000),
    "cql-clustering-keys": Fuzzer(make_clustering_key, check_clustering_key, 1000),
    "cql-row-keys": Fuzzer(make_row_key, check_row_key, 500),
    "cql-statements": Fuzzer(make_statement, check_statement, 1500),
}
