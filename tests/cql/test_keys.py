"""Clustering keys, tokens and the row keys of partitions."""

import random
from pathlib import Path

import pytest
from cassandra.murmur3 import _murmur3

from hypercell.cql.values import from_text
from hypercell.model import data_types as types
from hypercell.model.errors import HypercellError
from hypercell.model.typed_schema import Column, ColumnKind
from hypercell.typed.kernels import partition_key as partitions
from hypercell.typed.kernels.clustering_key import ClusteringCodec
from tests.cql import plain
from tests.cql.oracle import ASKS_CASSANDRA, assert_same, is_error
from tests.cql.samples import ORDERED, TYPES, USER_TYPES, definitions, some_bytes, some_value
from tests.cql.terms import evaluate

GOLDEN = Path(__file__).parent / "cases" / "keys-1.txt"


def codec_of(*columns):
    return ClusteringCodec(Column(1, "c", type, ColumnKind.CLUSTERING, descending) for type, descending in columns)


def compare_prefixes(columns, a, b):
    for (type, descending), x, y in zip(columns, a, b, strict=False):
        if (x := plain.order(type, x)) != (y := plain.order(type, y)):
            return 1 if (x > y) != descending else -1
    return 0


@pytest.mark.parametrize("seed", range(25))
def test_rows_and_bounds_sort_as_their_values_do(seed):
    rng = random.Random(seed)
    columns = [(TYPES[rng.choice(list(ORDERED))], rng.random() < 0.5) for _ in range(rng.randrange(4))]
    codec, pools = codec_of(*columns), [[some_value(rng, type, 0.2) for _ in range(4)] for type, _ in columns]
    rows = [[rng.choice(pool) for pool in pools] for _ in range(25)]
    keys = list(map(codec.encode, rows))
    for row, key in zip(rows, keys, strict=True):
        assert b"\0" not in key
        assert compare_prefixes(columns, codec.decode(key), row) == 0
        assert (codec.decode(key) == row) == codec.decodes_exactly(row)
        prefix = row[: rng.randint(0, len(row))]
        before, after = codec.before(prefix), codec.after(prefix)
        assert codec.decode(before) == codec.decode(after) == codec.decode(key)[: len(prefix)]
        for other, other_key in zip(rows, keys, strict=True):
            assert (other_key > key) - (other_key < key) == compare_prefixes(columns, other, row)
            assert (other_key > after) - (other_key < before) == compare_prefixes(columns, other, prefix)
            assert other_key not in (before, after)


def test_equal_decimals_are_one_row():
    codec = codec_of((types.DECIMAL, True))
    short, long = [from_text(types.DECIMAL, "1.5")], [from_text(types.DECIMAL, "1.50")]
    assert codec.decode(codec.encode(long)) == short
    assert codec.decodes_exactly(short)
    assert not codec.decodes_exactly(long)


def test_the_limit_on_a_clustering_key_counts_its_values():
    codec = codec_of((types.BLOB, False), (types.BLOB, True))
    assert len(codec.encode([bytes(65_000), bytes(535)])) == codec.max_key_bytes
    with pytest.raises(HypercellError, match="65536 bytes is longer than the limit"):
        codec.encode([bytes(65_000), bytes(536)])
    assert codec.before([bytes(70_000)]) > codec.encode([bytes(65_535), b""])


@pytest.mark.parametrize("key", [b"", b"\x02", b"\x80", b"\x81\x02", b"\x81\x00\x02", b"\x80\x80\x02", b"\x80\x03"])
def test_what_is_no_clustering_key_is_refused(key):
    with pytest.raises(HypercellError, match="not a clustering key"):
        codec_of((types.INT, False)).decode(key)


def test_tokens_are_those_of_the_drivers_plain_python():
    rng = random.Random(1)
    for size in [*range(1, 50)] * 5:
        key = some_bytes(rng, size)
        assert partitions.token(key) == _murmur3(key)
    assert partitions.token(b"") == partitions.MIN_TOKEN


@pytest.mark.parametrize("count", [1, 2, 3])
def test_row_keys_sort_by_token_and_give_their_values_back(count):
    rng = random.Random(count)
    for _ in range(200):
        values = [some_bytes(rng, rng.randrange(count == 1, 20)) for _ in range(count)]
        key = partitions.partition_key(values)
        assert key == (values[0] if count == 1 else b"".join(len(v).to_bytes(2) + v + b"\0" for v in values))
        row, token = partitions.row_key(key), partitions.token(key)
        assert all(0x40 <= byte < 0xC0 for byte in row)
        assert (partitions.row_values(row, count), partitions.row_token(row)) == (values, token)
        for other in partitions.MIN_TOKEN, token - 1, token, token + 1, rng.getrandbits(64) - 2**63, 2**63 - 1:
            assert (partitions.before_token(other) < row) == (other <= token)
            assert (partitions.after_token(other) < row) == (other < token)


def test_keys_with_the_same_token_would_sort_by_their_bytes():
    rng = random.Random(1)
    keys = [some_bytes(rng, rng.randint(1, 9)) for _ in range(500)]
    assert sorted(keys, key=lambda key: partitions.row_key(key)[len(partitions.before_token(0)) :]) == sorted(keys)


def test_the_limits_on_a_partition_key():
    assert len(partitions.row_key(bytes(65_535))) == partitions.MAX_ROW_KEY_BYTES
    for values, cause in ([b""], "cannot be empty"), ([bytes(65_536)], "limit"), ([bytes(65_530), b""], "limit"):
        with pytest.raises(HypercellError, match=cause):
            partitions.row_key(partitions.partition_key(values))
    with pytest.raises(HypercellError, match="limit"):
        partitions.partition_key([bytes(65_536), b""])


def test_what_is_no_row_key_is_refused():
    row = partitions.row_key(partitions.partition_key([b"ab", b"c"]))
    for bad, count in (row[:10], 1), (row[:-1], 2), (row + b"\x40", 2), (row[:-1] + b"\x41", 2), (row, 3), (row, 0):
        with pytest.raises(HypercellError, match="not the row key"):
            partitions.row_values(bad, count)


def test_stored_keys_never_change():
    for line in GOLDEN.read_text().splitlines()[1:]:
        column, term, *expected = line.split(" | ")
        value = evaluate(column, term)
        keys = [codec_of((TYPES[column], descending)).encode([value]) for descending in (False, True)]
        assert [key.hex() for key in [*keys, partitions.row_key(value or b"-")]] == expected, line


class TestAgainstCassandra:
    pytestmark = ASKS_CASSANDRA

    @pytest.mark.parametrize("direction", ["ASC", "DESC"])
    def test_rows_are_in_the_same_order(self, oracle, direction):
        """One table has a clustering column of each type, and in each partition only one of them varies."""
        names, table = ", ".join(ORDERED), f"ordered_{direction}"
        order = ", ".join(f"{name} {direction}" for name in ORDERED)
        columns = f"k int, {definitions(ORDERED)}, PRIMARY KEY (k, {names})"
        for statement in [*USER_TYPES, f"CREATE TABLE {table} ({columns}) WITH CLUSTERING ORDER BY ({order})"]:
            oracle.run(statement)
        [insert] = oracle.prepare([f"INSERT INTO {table} (k, {names}) VALUES (?{', ?' * len(ORDERED)})"])
        rng, pairs = random.Random(direction), []
        fixed = {name: some_value(rng, TYPES[name], empty=0) for name in ORDERED}
        for number, name in enumerate(ORDERED):
            codec = codec_of((TYPES[name], direction == "DESC"))
            # Within a collection, Cassandra rewrites or refuses some empty values.
            values = [some_value(rng, TYPES[name], 0 if TYPES[name].is_collection else 0.05) for _ in range(80)]
            replies = oracle.execute((insert, [number.to_bytes(4), *(fixed | {name: v}).values()]) for v in values)
            assert not any(map(is_error, replies)), (name, oracle.last_error)
            found = oracle.run(f"SELECT {name} FROM {table} WHERE k = {number}").rows
            pairs.append((name, sorted({codec.encode([value]) for value in values}), list(map(codec.encode, found))))
        assert_same(pairs)

    @pytest.mark.parametrize("names", ["a", "a, b"])
    def test_partitions_have_the_same_tokens_and_order(self, oracle, names):
        rng, count = random.Random(names), len(names.split())
        oracle.run(f"CREATE TABLE tokens{count} (a blob, b blob, PRIMARY KEY (({names})))")
        [insert] = oracle.prepare([f"INSERT INTO tokens{count} ({names}) VALUES ({', '.join('?' * count)})"])
        written = {tuple(some_bytes(rng, rng.randrange(count == 1, 40)) for _ in range(count)) for _ in range(500)}
        oracle.execute((insert, values) for values in written)
        rows = sorted(partitions.row_key(partitions.partition_key(values)) for values in written)
        expected = [
            [partitions.row_token(row).to_bytes(8, signed=True), *partitions.row_values(row, count)] for row in rows
        ]
        assert oracle.run(f"SELECT token({names}), {names} FROM tokens{count}").rows == expected
