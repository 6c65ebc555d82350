"""The partitions and rows that = and IN name, and the partitions between tokens."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, product

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.restrictions.relations import INCLUSIVE, LOWER_BOUNDS, UPPER_BOUNDS, Relation
from hypercell.cql.restrictions.where import Where
from hypercell.cql.values import Value
from hypercell.model.limits import MAX_VALUE_BYTES
from hypercell.typed.kernels import value_key
from hypercell.typed.kernels.partition_key import MAX_TOKEN, MIN_TOKEN, after_token, before_token, partition_key, token
from hypercell.typed.kernels.value_type import compile_type

MAX_KEYS = 100_000  # that the IN lists of one statement make together

Key = tuple[bytes, ...]  # a value for each column


def partition_keys(where: Where, values: Sequence[Value]) -> list[Key]:
    keys = _combinations(where.partition, values)
    if not where.tokens:
        return keys
    low, high = _token_bounds(where, values)
    first = low[0] + (not low[1]) if low else MIN_TOKEN
    last = high[0] - (not high[1]) if high else MAX_TOKEN
    if low and high and low[0] > high[0]:  # here, unlike in a scan, Cassandra goes round the ring
        return [key for key in keys if not last < token(partition_key(key)) < first]
    return [key for key in keys if first <= token(partition_key(key)) <= last]


def clustering_keys(where: Where, values: Sequence[Value]) -> list[Key]:
    """They are whole keys if `where.names_rows`, and otherwise prefixes."""
    return _combinations(where.prefix, values)


def token_interval(where: Where, values: Sequence[Value]) -> tuple[bytes, bytes]:
    """Return bounds on row keys. The minimum token stands for either end of the ring."""
    low, high = _token_bounds(where, values)
    start = (before_token if low[1] else after_token)(low[0]) if low and low[0] != MIN_TOKEN else b""
    end = (after_token if high[1] else before_token)(high[0]) if high and high[0] != MIN_TOKEN else b"\xff"
    return start, end


def check_key_count(count: int, size: int = 0) -> None:
    """`size` is the bytes of them all."""
    if count > MAX_KEYS or size > MAX_VALUE_BYTES:
        raise InvalidRequest(f"the IN lists make more than {MAX_KEYS} keys, or {MAX_VALUE_BYTES} bytes of them")


def _token_bounds(where: Where, values: Sequence[Value]) -> tuple[tuple[int, bool] | None, tuple[int, bool] | None]:
    """Return the lower and the upper token, each with whether it is included."""
    low = high = None
    for relation in where.tokens:
        [[value]] = relation.bind(values)
        if not isinstance(value, bytes) or not value:
            raise InvalidRequest("a token cannot be null, unset or empty")
        bound = int.from_bytes(value, signed=True), relation.operator in INCLUSIVE
        if relation.operator not in UPPER_BOUNDS:
            low = bound
        if relation.operator not in LOWER_BOUNDS:
            high = bound
    return low, high


def _combinations(relations: list[Relation], values: Sequence[Value]) -> list[Key]:
    """Return them in the order of their values, without repeats."""
    choices, count, size = [], 1, 0
    for relation in relations:
        if not (items := _in_order(relation, relation.bind_required(values))):
            return []
        size = size * len(items) + count * sum(map(len, chain.from_iterable(items)))
        count *= len(items)
        check_key_count(count, size)
        choices.append(items)
    return [tuple(chain.from_iterable(parts)) for parts in product(*choices)]


def _in_order(relation: Relation, items: list[list[bytes]]) -> list[list[bytes]]:
    if len(items) < 2:
        return items
    types = [compile_type(column.type) for column in relation.columns]
    by_key = {b"".join(map(value_key.encode, types, item)): item for item in reversed(items)}
    return [by_key[key] for key in sorted(by_key)]
