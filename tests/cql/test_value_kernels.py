"""Validation, order and keys of single values, against plain Python and against Cassandra."""

import random
from itertools import product

import pytest

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.values import validate as validate_for_cql
from hypercell.model import data_types as types
from hypercell.model.data_types import MAX_NUMBER_BYTES, Kind
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_NESTING, MAX_VALUE_BYTES
from hypercell.typed.kernels.value_check import validate
from hypercell.typed.kernels.value_key import decode, encode
from hypercell.typed.kernels.value_order import compare
from hypercell.typed.kernels.value_type import compile_type
from tests.cql import plain
from tests.cql.oracle import ASKS_CASSANDRA, assert_same, is_error, outcome
from tests.cql.samples import TYPES, USER_TYPES, damaged, some_value, table_statement

each_type = pytest.mark.parametrize("name", TYPES)


def checked(check, type, value):
    try:
        return check(type, value)
    except ValueError:
        return "invalid"
    except HypercellError as error:
        assert error.code is Code.BAD_VALUE  # noqa: PT017
        return "invalid"


@each_type
def test_order_and_keys_agree_with_plain_python(name):
    type, rng = TYPES[name], random.Random(name)
    compiled, values = compile_type(type), [some_value(rng, type) for _ in range(60)]
    ranked = [(value, plain.order(type, value), encode(compiled, value)) for value in values]
    for (a, rank_a, key_a), (b, rank_b, key_b) in product(ranked, repeat=2):
        expected = (rank_a > rank_b) - (rank_a < rank_b)
        assert compare(compiled, a, b) == expected, (a, b)
        assert (key_a > key_b) - (key_a < key_b) == expected, (a, b)
        assert key_a == key_b or not key_a.startswith(key_b)
    for value, rank, key in ranked:
        assert not {0x00, 0xFF} & set(key)
        assert 0x10 <= key[0] <= 0xEF
        assert len(key) <= 2 * len(value) + 2
        decoded = decode(compiled, key)
        assert plain.order(type, validate(compiled, decoded)) == rank
        assert len(decoded) <= len(value)
        assert decoded == value or compiled.has_equal_forms


@each_type
def test_validation_agrees_with_plain_python(name):
    type, rng = TYPES[name], random.Random(name)
    for _ in range(300):
        value = some_value(rng, type)
        assert validate(compile_type(type), value) is value
        value = damaged(rng, value)
        ours, expected = checked(validate, compile_type(type), value), checked(plain.normalise, type, value)
        if "invalid" in (ours, expected):
            assert ours == expected, value
        else:  # any negative size means null, and only the plain version rewrites it
            assert plain.normalise(type, ours) == expected, value


@pytest.mark.parametrize("name", ["f_set", "f_map", "f_nested", "m_map"])
def test_sets_and_maps_are_sorted_and_lose_their_repeats(name):
    type, rng = TYPES[name], random.Random(name)
    for count in [*range(20), 300]:
        value = plain.join(type, [some_value(rng, part) for _ in range(count) for part in type.parts])
        assert validate(compile_type(type), value) == plain.normalise(type, value)


def test_a_set_is_sorted_wherever_it_lies():
    inner = types.set_of(types.TINYINT).freeze()
    vector = types.vector_of(inner, 1)
    outer = types.tuple_of([types.INT, vector])

    def value(numbers):
        return plain.join(outer, [None, plain.join(vector, [plain.join(inner, [bytes([n]) for n in numbers])])])

    assert validate(compile_type(outer), value([3, 255, 1] * 20)) == value([255, 1, 3])


def test_text_is_strict_utf_8():
    compiled = compile_type(types.TEXT)
    edges = [0x00, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0]
    for lead, second, rest in product(range(0x80, 0x100), edges, [b"", b"\x80", b"\x80\xbf", b"\x80a", b"a\x80"]):
        value = b"12345678" + bytes([lead, second]) + rest
        assert checked(validate, compiled, value) == checked(plain.normalise, types.TEXT, value)


@pytest.mark.parametrize(
    ("scale", "digits"),
    [(2**31 - 1, 1), (-(2**31), -7000), (-(2**31) + 1, 100), (5, 2 ** (8 * MAX_NUMBER_BYTES - 1) - 1)],
    ids=["smallest", "largest", "zeros that no scale can hold", "longest"],
)
def test_extreme_decimals_come_back_from_their_keys(scale, digits):
    compiled, value = compile_type(types.DECIMAL), scale.to_bytes(4, signed=True) + plain.varint(digits)
    decoded = decode(compiled, encode(compiled, validate(compiled, value)))
    assert plain.order(types.DECIMAL, decoded) == plain.order(types.DECIMAL, value)


def test_a_key_survives_a_new_field():
    old, new = types.tuple_of([types.INT]), types.tuple_of([types.INT, types.TEXT])
    key = encode(compile_type(old), plain.join(old, [b"\0\0\0\1"]))
    assert encode(compile_type(new), plain.join(new, [b"\0\0\0\1", None])) == key


@pytest.mark.parametrize(
    ("type", "size"),
    [(types.BLOB, MAX_VALUE_BYTES), (types.VARINT, MAX_NUMBER_BYTES), (types.DECIMAL, MAX_NUMBER_BYTES + 4)],
    ids=["blob", "varint", "decimal"],
)
def test_a_value_past_its_limit_is_refused(type, size):
    assert len(validate(compile_type(type), bytes(size))) == size
    with pytest.raises(HypercellError, match="the limit of"):
        validate(compile_type(type), bytes(size + 1))


def test_a_type_that_is_too_deep_or_lacks_its_parts_is_refused():
    type = types.INT
    for _ in range(MAX_NESTING):
        type = types.tuple_of([type])
    compile_type(type)
    for bad in types.tuple_of([type]), types.DataType(Kind.MAP, (types.INT,)), types.vector_of(types.INT, 0):
        with pytest.raises(HypercellError):
            compile_type(bad)


class TestAgainstCassandra:
    pytestmark = ASKS_CASSANDRA

    def test_the_same_values_are_accepted_and_stored(self, oracle):
        for statement in [*USER_TYPES, table_statement("validated")]:
            oracle.run(statement)
        writes = oracle.prepare(f"UPDATE validated SET {name} = ? WHERE k = ?" for name in TYPES)
        reads = oracle.prepare(f"SELECT {name} FROM validated WHERE k = ?" for name in TYPES)
        rng, pairs = random.Random(1), []
        for (name, type), write, read in zip(TYPES.items(), writes, reads, strict=True):
            values = [some_value(rng, type, empty=0) for _ in range(60)]
            values = [b"", *values[:10], *(damaged(rng, value) for value in values)]
            keys = [number.to_bytes(4) for number in range(len(values))]
            written = oracle.execute((write, pair) for pair in zip(values, keys, strict=True))
            found = oracle.execute((read, [key]) for key in keys)
            for value, reply, rows in zip(values, written, found, strict=True):
                ours = outcome(validate_for_cql, type, value)
                if ours is InvalidRequest and not is_error(reply) and we_are_stricter(type, value):
                    continue
                theirs = reply if is_error(reply) else stored(type, rows.rows[0][0] if rows.rows else None)
                pairs.append(((name, value), ours if is_error(ours) else stored(type, ours), theirs))
        assert_same(pairs)


def we_are_stricter(type, value):
    with pytest.raises(HypercellError) as refusal:
        validate(compile_type(type), value)
    return any(cause in refusal.value.cause for cause in ("invalid text", "too few for a scale"))


def stored(type, value):
    """Return the value as far as it can be told apart after it was written."""
    if value is not None and type.is_multi_cell and not any(part is not None for part in plain.split(type, value)):
        return None
    return value and plain.order(type, plain.normalise(type, value))
