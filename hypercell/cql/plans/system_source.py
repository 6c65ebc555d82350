"""The system tables as a source of rows. They are few, so Python does for them what the range servers do for others."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from hypercell.cql.backend import Backend
from hypercell.cql.plans.layouts import layout_of
from hypercell.cql.restrictions import Where, partition_keys
from hypercell.cql.results import Row, pack_rows
from hypercell.cql.roles.listings import auth_rows
from hypercell.cql.schema import schema_rows
from hypercell.cql.schema.system_tables import AUTH, DISTRIBUTED, SYSTEM, TRACES, VIEWS
from hypercell.cql.selection import Source
from hypercell.cql.values import Value, split
from hypercell.model.data_types import DataType, Kind
from hypercell.model.typed_schema import TypedTable
from hypercell.typed.kernels.partition_key import partition_key, row_key
from hypercell.typed.kernels.value_order import compare
from hypercell.typed.kernels.value_type import compile_type
from hypercell.typed.requests import Element, Operator, Read, Test
from hypercell_idl.typed_rows import Page, Position

_COMPARISONS = {Operator.LT: operator.lt, Operator.LE: operator.le, Operator.GT: operator.gt, Operator.GE: operator.ge}


async def system_source(backend: Backend, where: Where, values: Sequence[Value]) -> Source:
    table = where.table
    if table.keyspace in (SYSTEM, DISTRIBUTED, TRACES, VIEWS):
        fixed = (relation for relation in (*where.partition, *where.prefix) if relation.term)
        equal = {relation.columns[0].name: relation.bind_required(values)[0][0] for relation in fixed}
        return _MemorySource(table, await backend.system_rows(table, equal))
    if table.keyspace == AUTH:
        return _MemorySource(table, await auth_rows(backend.client.cluster, table))
    await backend.refresh_schema()
    keyspaces = [name.decode() for (name,) in partition_keys(where, values)] if where.partition else None
    return _MemorySource(table, schema_rows(backend.schema, table, keyspaces))


class _MemorySource:
    """It gives whole columns, and makes no groups. No system table has static columns."""

    def __init__(self, table: TypedTable, rows: Iterable[Row]) -> None:
        self._columns = {column.id: (at, column.type) for at, column in enumerate(table.columns)}
        codec, width = layout_of(table).clustering, len(table.partition_key)
        keyed = []
        for row in rows:
            key = [value or b"" for value in row[: width + codec.count]]
            keyed.append((row_key(partition_key(key[:width])), codec.encode(key[width:]), row))
        keyed.sort(key=lambda entry: entry[:2])
        self._partitions = {key: [entry[1:] for entry in entries] for key, entries in groupby(keyed, lambda e: e[0])}

    async def read(self, read: Read) -> Page:
        places = [self._columns[output.column][0] for output in read.query.outputs]
        rows = []
        for row, position in self._rows(read):
            rows.append([row[at] for at in places])
            if len(rows) == read.limit:
                return Page(pack_rows(rows), len(rows), position)
        return Page(pack_rows(rows), len(rows), None)

    def _rows(self, read: Read) -> Iterator[tuple[Row, Position]]:
        query, after = read.query, read.after
        if read.partitions is None:
            keys = [
                key for key in self._partitions if max(read.start, after.row_key if after else b"") <= key < read.end
            ]
        else:
            keys = list(read.partitions[read.partitions.index(after.row_key) if after else 0 :])
        for key in keys:
            rows, results = self._partitions.get(key, []), 0
            if after and after.row_key == key:
                follows = operator.lt if query.reversed else operator.gt
                rows = [entry for entry in rows if after.clustering_key and follows(entry[0], after.clustering_key)]
                results = after.results
            for clustering_key, row in reversed(rows) if query.reversed else rows:
                if results >= query.per_partition_limit:
                    break
                is_in_slice = any(start < clustering_key < end for start, end in read.slices)
                if is_in_slice and all(self._passes(row, test) for test in query.filters):
                    results += 1
                    yield row, Position(key, clustering_key, results)

    def _passes(self, row: Row, test: Test) -> bool:
        at, type = self._columns[test.selector.column]
        if (value := row[at]) is None:
            return False
        candidates: Sequence[bytes | None] = [value]
        if isinstance(part := test.selector.part, Element):
            items = split(type, value)
            entries = zip(items[::2], items[1::2], strict=True)
            candidates, type = (
                [item for key, item in entries if _order(type.parts[0], key, part.key) == 0],
                type.parts[1],
            )
        elif test.operator in (Operator.CONTAINS, Operator.CONTAINS_KEY):
            side = int(type.kind is Kind.MAP and test.operator is Operator.CONTAINS)
            candidates, type = split(type, value)[side :: len(type.parts)], type.parts[side]
        holds = _COMPARISONS.get(test.operator, operator.eq)
        return any(holds(_order(type, found, operand), 0) for found in candidates for operand in test.operands)


def _order(type: DataType, one: object, other: object) -> int:
    assert isinstance(one, bytes)
    assert isinstance(other, bytes)
    return compare(compile_type(type), one, other)
