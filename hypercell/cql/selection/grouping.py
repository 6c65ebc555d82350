"""GROUP BY, and the groups and aggregates that the range servers cannot make.

Those are: an aggregate of a function's result, GROUP BY a function, an aggregate with DISTINCT, the mean of decimals,
and any over a system table.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import Protocol, TypeGuard

from msgspec import Struct
from msgspec.structs import replace

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.functions import Accumulator
from hypercell.cql.restrictions import Where
from hypercell.cql.results import Row, pack_rows, unpack_rows
from hypercell.cql.selection.nodes import Aggregated, Computed, Node, Stored
from hypercell.cql.selection.projection import Compiler, Leaf, is_constant, selector_of
from hypercell.cql.selection.selectors import Selectors
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Scope
from hypercell.cql.values import Value
from hypercell.model.limits import KIB
from hypercell.model.typed_schema import Column, ColumnKind, TypedTable
from hypercell.typed.kernels.clustering_key import ClusteringCodec
from hypercell.typed.kernels.partition_key import partition_key, row_key
from hypercell.typed.requests import NO_LIMIT, Function, Read, can_aggregate
from hypercell_idl.typed_rows import Page, Position

CHUNK_ROWS, CHUNK_BYTES = 1000, 256 * KIB  # that Python works through before other requests get a turn

_FUNCTIONS = {function.name.lower(): function for function in Function} | {"countRows": Function.COUNT_ROWS}


class Source(Protocol):
    def read(self, read: Read) -> Awaitable[Page]: ...


class Grouping(Struct, frozen=True):
    """The rows of a group share their partition and their first `depth` clustering columns."""

    depth: int | None  # None makes one group of all rows
    function: Node | None = None  # of the last of those columns; the rows share its result, not the column

    @staticmethod
    def of(scope: Scope, clause: Sequence[ast.Expression], where: Where) -> Grouping:
        table, function = scope.table, None
        key, at = (*table.partition_key, *table.clustering_key), 0
        for expression in clause:
            if function:
                raise InvalidRequest("only the last item of GROUP BY can be a function")
            column, function = _grouped_by(scope, expression)
            if column not in key[at:] or not all(map(where.fixes, key[at : key.index(column)])):
                cause = "GROUP BY takes columns of the primary key in their order, and can skip only those that have ="
                raise InvalidRequest(f"{cause}, so {shown(column.name)} cannot stand where it does")
            at = key.index(column) + 1
        if at < len(table.partition_key):
            raise InvalidRequest("GROUP BY cannot take only a part of the partition key")
        return Grouping(at - len(table.partition_key), function)


def engine_function(leaf: Leaf) -> Function | None:
    """Return what a range server would make of a group's rows for this leaf, if it can."""
    if isinstance(leaf, Stored):
        return Function.FIRST
    function, type = _FUNCTIONS[leaf.aggregate.name], leaf.argument_type
    if type is None:
        return function
    suits = function is Function.COUNT or leaf.aggregate.parameters == (type,)
    return function if isinstance(leaf.argument, Stored) and suits and can_aggregate(function, type) else None


class GroupingSource:
    """Reads plain rows, and gives a row of `leaves` for each group, with a read's limits counting groups."""

    def __init__(
        self,
        source: Source,
        table: TypedTable,
        grouping: Grouping,
        leaves: Sequence[Leaf],
        values: Sequence[Value],
        distinct: bool,
    ) -> None:
        self._source, self._grouping, self._leaves, self._distinct = source, grouping, leaves, distinct
        self._codec, self._width = ClusteringCodec(table.clustering_key), len(table.partition_key)
        compiler = Compiler(values)
        for column in () if grouping.depth is None else (*table.partition_key, *table.clustering_key):
            compiler.place_of(Stored(column))
        compiler.place_of(Stored(table.partition_key[0]))
        arguments = [leaf.argument if isinstance(leaf, Aggregated) else leaf for leaf in leaves]
        self._arguments = [compiler.compile(argument or Stored(table.partition_key[0])) for argument in arguments]
        self._function = grouping.function and compiler.compile(grouping.function)
        self._outputs = tuple(selector_of(leaf, values) for leaf in compiler.leaves)

    async def read(self, read: Read) -> Page:
        if self._grouping.depth is None:
            group = self._start()
            async for row in self._rows(read):
                self._add(group, row)
            return Page(_packed(group), 1, None)
        packed, size = list[bytes](), 0
        async for group, position in self._groups(read):
            packed.append(_packed(group))
            size += len(packed[-1])
            if len(packed) == read.limit or size >= read.max_bytes:
                return Page(b"".join(packed), len(packed), position)
        return Page(b"".join(packed), len(packed), None)

    async def _groups(self, read: Read) -> AsyncIterator[tuple[list[Accumulator], Position]]:
        """Yield each group once it is whole, with the position after it."""
        partition, results = (read.after.row_key, read.after.results) if read.after else (b"", 0)
        group, key, last = list[Accumulator](), None, list[bytes]()
        async for row in self._rows(read):
            its_partition = row_key(partition_key(filter(_is_present, row[: self._width])))
            clustering = list(filter(_is_present, row[self._width : self._width + self._codec.count]))
            if key != (its_key := (its_partition, self._shared(row, clustering))):
                if group:
                    yield group, self._position(partition, last, results)
                results = results + 1 if its_partition == partition else 1
                group = self._start() if results <= read.query.per_partition_limit else []
                key, partition = its_key, its_partition
            self._add(group, row)
            last = clustering
        if group:
            yield group, self._position(partition, last, results)

    async def _rows(self, read: Read) -> AsyncIterator[Row]:
        query = replace(read.query, outputs=self._outputs, per_partition_limit=1 if self._distinct else NO_LIMIT)
        read = replace(read, query=query, limit=CHUNK_ROWS, max_bytes=CHUNK_BYTES)
        while True:
            page = await self._source.read(read)
            for row in unpack_rows(page.rows, len(self._outputs)):
                yield row
            if page.resume is None:
                return
            read = replace(read, after=page.resume)

    def _shared(self, row: Row, clustering: list[bytes]) -> tuple[bytes, bytes | None]:
        prefix = clustering[: self._grouping.depth]
        if self._function and clustering:
            return self._codec.before(prefix[:-1]), self._function(row)
        return self._codec.before(prefix), None

    def _position(self, partition: bytes, clustering: list[bytes], results: int) -> Position:
        return Position(partition, self._codec.encode(clustering) if clustering else b"", results)

    def _start(self) -> list[Accumulator]:
        return [leaf.aggregate.start() if isinstance(leaf, Aggregated) else _First() for leaf in self._leaves]

    def _add(self, group: list[Accumulator], row: Row) -> None:
        for accumulator, argument in zip(group, self._arguments, strict=False):
            accumulator.add(argument(row))


class _First:
    def __init__(self) -> None:
        self._values: list[bytes | None] = []

    def add(self, value: bytes | None = None) -> None:
        self._values = self._values or [value]

    def result(self) -> bytes | None:
        return self._values[0] if self._values else None


def _packed(group: list[Accumulator]) -> bytes:
    return pack_rows([[accumulator.result() for accumulator in group]])


def _is_present(value: bytes | None) -> TypeGuard[bytes]:
    return value is not None


def _grouped_by(scope: Scope, expression: ast.Expression) -> tuple[Column, Node | None]:
    if not isinstance(expression, ast.ColumnRef | ast.Call | ast.Operation):
        raise InvalidRequest("GROUP BY takes columns, and last of all a function of one")
    node = function = Selectors(scope, from_engine=False).check(expression).node
    while isinstance(node, Computed) and node.monotonic and all(map(is_constant, node.arguments[1:])):
        node = node.arguments[0]
    if not isinstance(node, Stored) or not node.column:
        raise InvalidRequest("a function in GROUP BY must keep the order of one column, as floor() and to_date() do")
    if node is not function and node.column.kind is not ColumnKind.CLUSTERING:
        raise InvalidRequest(
            f"a function in GROUP BY needs a clustering column, which {shown(node.column.name)} is not"
        )
    return node.column, None if node is function else function
