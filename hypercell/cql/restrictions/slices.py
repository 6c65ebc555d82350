"""The slices of a partition that the relations on its clustering columns select."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

from hypercell.cql.restrictions.keys import Key, check_key_count, clustering_keys
from hypercell.cql.restrictions.relations import INCLUSIVE, LOWER_BOUNDS, Relation
from hypercell.cql.restrictions.where import Where
from hypercell.cql.values import Value
from hypercell.typed.kernels.clustering_key import ClusteringCodec
from hypercell.typed.requests import ALL_ROWS, Slice


def clustering_slices(
    where: Where, codec: ClusteringCodec, values: Sequence[Value], null_bounds: bool = False
) -> tuple[Slice, ...]:
    """Return them ascending and disjoint.

    With `null_bounds`, the bound of a single column may be null, which comes before every row as in Cassandra.
    """
    if not (prefixes := clustering_keys(where, values)):
        return ()
    bounds = []
    for relation in where.bounds:
        if not (null_bounds and relation.term and relation.term.bind(values) is None):
            bounds.append((relation, relation.bind_required(values)[0]))
        elif not _is_start(relation, 0):
            return ()
    count = len(prefixes) * max(1, sum(len(bound) for _, bound in bounds))
    check_key_count(len(prefixes), count * sum(len(value) for _, bound in bounds for value in bound))
    found: list[Slice] = []
    for prefix in prefixes:
        whole = [(codec.before(prefix), codec.after(prefix))] if prefix else [ALL_ROWS]
        found += reduce(_common, (_joined(_within_bound(codec, prefix, *bound)) for bound in bounds), whole)
    return tuple(sorted(found))


def _is_start(relation: Relation, at: int) -> bool:
    """Whether the rows that the bound selects come after it, in the order of one of its columns."""
    return (relation.operator in LOWER_BOUNDS) != relation.columns[at].descending


def _within_bound(codec: ClusteringCodec, prefix: Key, relation: Relation, bound: list[bytes]) -> Iterator[Slice]:
    """`(a, b) > (1, 2)` is `a > 1`, or `a = 1 AND b > 2`. These are not neighbours if only one column descends."""
    for at, value in enumerate(bound):
        shared = (*prefix, *bound[:at])
        edge, included = (*shared, value), at == len(bound) - 1 and relation.operator in INCLUSIVE
        if _is_start(relation, at):
            yield codec.before(edge) if included else codec.after(edge), codec.after(shared)
        else:
            yield codec.before(shared), codec.after(edge) if included else codec.before(edge)


def _joined(slices: Iterable[Slice]) -> list[Slice]:
    joined: list[Slice] = []
    for start, end in sorted(slices):
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, end))
    return joined


def _common(some: list[Slice], others: list[Slice]) -> list[Slice]:
    overlaps = ((max(one[0], other[0]), min(one[1], other[1])) for one in some for other in others)
    return [(start, end) for start, end in overlaps if start < end]
