"""SELECT."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from hypercell.cql import restrictions
from hypercell.cql.backend import Backend
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.options import SERIAL_LEVELS, Consistency, Options
from hypercell.cql.plans import paged_reads
from hypercell.cql.plans.layouts import layout_of
from hypercell.cql.plans.operands import NotPlain
from hypercell.cql.plans.plan import Plan
from hypercell.cql.plans.select_rules import check_select, ordering
from hypercell.cql.plans.shortcuts import ReadShortcut
from hypercell.cql.plans.stale_reads import StaleSource
from hypercell.cql.plans.system_source import system_source
from hypercell.cql.restrictions import IndexUse, Where
from hypercell.cql.results import Columns, Rows
from hypercell.cql.schema import is_system_keyspace
from hypercell.cql.selection import Grouping, GroupingSource, Selection, Source, engine_function, selector_of
from hypercell.cql.selection.projection import Leaf
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Receiver, Scope, Term
from hypercell.cql.values import UNSET, Value
from hypercell.model.data_types import INT
from hypercell.model.errors import Code, HypercellError
from hypercell.model.typed_schema import ColumnKind, Index
from hypercell.typed.kernels.partition_key import partition_key, row_key
from hypercell.typed.requests import NO_LIMIT, Query, Read, Selector


class Select(Plan):
    columns: Columns

    def __init__(self, scope: Scope, statement: ast.Select) -> None:
        self._table, self._is_distinct, self._markers = scope.table, statement.distinct, scope.markers.count
        self._is_system = is_system_keyspace(scope.table.keyspace)
        where = self._where = Where.of(scope, statement.where)
        self._index_use = IndexUse(where)
        self._selection = Selection(scope, statement, from_engine=not self._is_system)
        self._grouping = Grouping(None) if self._selection.has_aggregate else None
        if statement.group_by:
            self._grouping = Grouping.of(scope, statement.group_by, where)
        check_select(statement, where, self._index_use, self._selection, self._grouping)
        order, self._is_reversed = ordering(statement, where)
        self._sorted_by = order if where.has_partition_in else []
        self._limit = scope.prepare_optional(statement.limit, Receiver("[limit]", INT))
        self._per_partition_limit = scope.prepare_optional(
            statement.per_partition_limit, Receiver("[per_partition_limit]", INT)
        )
        self._static_rows = not (where.restricts(ColumnKind.CLUSTERING) or where.restricts(ColumnKind.REGULAR))
        self.tables, self.columns = (scope.table,), self._selection.columns

    @property
    def indexes(self) -> list[Index]:
        """Those that serve the WHERE clause. Each range takes the most selective, or scans if that costs less."""
        return self._index_use.indexes

    @cached_property
    def shortcut(self) -> ReadShortcut | None:
        columns = self._selection.whole_columns()
        if not columns or self._is_system or self._grouping or self._is_distinct or self._per_partition_limit:
            return None
        with suppress(NotPlain, HypercellError):  # `run` gives the error of a constant that is no key
            query = Query(
                tuple(Selector(column.id) for column in columns),
                reversed=self._is_reversed,
                static_rows=self._static_rows,
            )
            return ReadShortcut(self._where, query, self._limit, self.columns, self._markers)
        return None

    @property
    def can_be_paged(self) -> bool:
        return not self._sorted_by

    async def run(self, backend: Backend, options: Options) -> Rows:
        if options.consistency is Consistency.ANY:
            raise InvalidRequest("the consistency level ANY is only for writes")
        values, table = options.values, self._table
        limit = _limit(self._limit, values, "LIMIT")
        projection = self._selection.bind(values, self._sorted_by)
        read = self.read_for(options)
        is_paged = self._grouping or 0 < options.page_size < limit
        if options.consistency in SERIAL_LEVELS and len(read.partitions or ()) > 1 and not is_paged:
            raise InvalidRequest(f"a read at {options.consistency.name} can name only one partition")
        stored = None if self._is_system else backend.rows(table)
        if stored and not stored.storage_id:
            await stored.locate()
        allowed = options.staleness if table.options.read_replicas else None
        stale = StaleSource(stored, allowed) if stored and allowed else None
        source: Source = stale or stored or await system_source(backend, self._where, values)
        storage_id = stored.storage_id if stored else ""
        source, read = self._with_outputs(source, read, projection.leaves, values)
        reader = paged_reads.Reader(source, projection, options, storage_id)
        if not self._sorted_by or not (read.partitions and read.slices):
            rows = await reader.page(read, limit, self.columns, table)
        elif 0 < options.page_size < NO_LIMIT:
            raise InvalidRequest("ORDER BY with IN on the partition key cannot be paged: turn paging off, or drop one")
        else:
            rows = await reader.sorted_rows(read, limit, self.columns, self._sorted_by)
        if stored and stored.storage_id != storage_id:  # the session runs it again
            raise HypercellError(Code.TABLE_NOT_FOUND, f"{table.keyspace}.{table.name} keeps being replaced")
        if reader.follows_other_rows:
            raise InvalidRequest("the table was truncated or restored since the last page; start the query again")
        return replace(rows, warnings=self._warnings() + (stale.warnings() if stale else ()))

    def read_for(self, options: Options) -> Read:
        """Return which rows it reads, with no outputs yet."""
        where, values = self._where, options.values
        query = Query(
            (),
            restrictions.filters(self._index_use, values),
            self._is_reversed,
            self._static_rows,
            _limit(self._per_partition_limit, values, "PER PARTITION LIMIT"),
            now=options.now,
        )
        if where.partition:
            keys = restrictions.partition_keys(where, values)
            read = Read(query, tuple(row_key(partition_key(key)) for key in keys))
        else:
            read = Read(query, None, *restrictions.token_interval(where, values))
        if read.partitions == ():
            return read
        codec = layout_of(self._table).clustering
        return replace(read, slices=restrictions.clustering_slices(where, codec, values, null_bounds=True))

    def _with_outputs(
        self, source: Source, read: Read, leaves: Sequence[Leaf], values: Sequence[Value]
    ) -> tuple[Source, Read]:
        """Ask the source for the leaves, or if it cannot make their groups, put one in front of it that can."""
        grouping, query = self._grouping, read.query
        if grouping:
            functions = tuple(function for leaf in leaves if (function := engine_function(leaf)) is not None)
            if len(functions) < len(leaves) or grouping.function or self._is_distinct or self._is_system:
                return GroupingSource(source, self._table, grouping, leaves, values, self._is_distinct), read
            query = replace(query, functions=functions, group_by=grouping.depth)
        elif self._is_distinct:
            query = replace(query, per_partition_limit=1)
        return source, replace(read, query=replace(query, outputs=tuple(selector_of(leaf, values) for leaf in leaves)))

    def _warnings(self) -> tuple[str, ...]:
        """Clients match on these words, which are Cassandra's."""
        if self._grouping and not (self._where.restricts(ColumnKind.PARTITION_KEY) or self._where.tokens):
            return ("Aggregation query used without partition key",)
        if self._grouping and self._where.has_partition_in:
            return ("Aggregation query used on multiple partition keys (IN restriction)",)
        return ()


def _limit(term: Term | None, values: Sequence[Value], clause: str) -> int:
    if term is None or (value := term.bind(values)) is UNSET:
        return NO_LIMIT
    if (limit := int.from_bytes(value or b"", signed=True)) <= 0:
        raise InvalidRequest(f"{clause} must be at least 1, not {limit if value else 'null'}")
    return limit
