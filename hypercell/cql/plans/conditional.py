"""Applies a write or a batch that has conditions, and gives the result that Cassandra would."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from hypercell.cql import functions
from hypercell.cql.errors import InvalidRequest, WriteTimeout
from hypercell.cql.options import Options
from hypercell.cql.plans.modifications import Modification
from hypercell.cql.plans.write_room import WriteRoom
from hypercell.cql.results import Columns, Row, Rows, pack_rows, unpack_rows
from hypercell.cql.syntax import ast
from hypercell.cql.values import Value
from hypercell.model.data_types import ASCII, BOOLEAN, TEXT
from hypercell.model.typed_schema import Column, ColumnKind
from hypercell.typed.kernels.write_template import WriteTemplate, combine
from hypercell.typed.requests import Action, Assignment, Operator, Outcome, Selector, Test, Write
from hypercell.typed.rows import TypedRows

MAX_ROUNDS = 1000  # of `c = c + x`, each of which is lost only to another write that succeeds

_Cell = tuple[bytes, int]  # a clustering key, which is empty for the static row, and a column's id


class Conditional:
    """The modifications are all of one table."""

    def __init__(self, parts: Sequence[Modification], is_batch: bool) -> None:
        self._parts, self._table, self._layout = parts, parts[0].table, parts[0].layout
        table, tested = self._table, [part for part in parts if part.is_conditional]
        key = [*table.partition_key, *table.clustering_key]
        by_kind = partial(sorted, key=lambda column: column.kind is ColumnKind.STATIC)
        named = [column for part in tested for column in by_kind([one.column for one in part.conditions])]
        shown = list(dict.fromkeys([*key, *named] if is_batch else named))
        if any(part.exists is not None for part in parts):
            shown = list(table.columns)
        # Cassandra reads the static columns only if some are written, and likewise the others. The rest show as null.
        read = {*key, *named}
        read.update(table.static_columns if any(part.changes_static for part in tested) else ())
        read.update(table.regular_columns if any(part.changes_rows for part in parts) else ())
        self._added = {one.column.id: one.column for part in parts for one in part.operations if one.adds_to_value}
        wanted = {*key, *shown, *table.static_columns, *self._added.values()} & read
        self._reported = [column for column in table.columns if column in wanted]
        self.report = tuple(column.id for column in self._reported)
        places = {column: at for at, column in enumerate(self._reported)}
        self._places = [places.get(column) for column in shown]
        self._is_as_reported = shown == self._reported and not table.static_columns
        names, types = ("[applied]", *(c.name for c in shown)), (BOOLEAN, *(c.type for c in shown))
        self._columns = Columns(table.keyspace, table.name, names, types)
        alone = Columns(table.keyspace, table.name, names[:1], types[:1])
        self._applied, self._nothing_there = (Rows(alone, 1, pack_rows([[truth]])) for truth in (b"\1", b"\0"))

    async def apply(self, rows: TypedRows, values: Sequence[Sequence[Value]], options: Options) -> Rows:
        """Each part has its own values.

        The range server only compares and sets. So `c = c + x` becomes a SET that also tests the value that it was
        computed from, and is sent again with the value that the refusal reports.
        """
        if any(part.where.has_partition_in or part.where.has_clustering_in for part in self._parts):
            raise InvalidRequest("a write with IF, and every other in its batch, cannot have IN in its WHERE clause")
        writes = [write for part, own in zip(self._parts, values, strict=True) for write in part.bind(own, self.report)]
        tested = self._tested_rows(writes)
        assumed: dict[_Cell, bytes | None] = {}
        for _ in range(MAX_ROUNDS):
            templates = [WriteTemplate(self._layout, self._resolved(write, assumed)) for write in writes]
            room = WriteRoom(options)
            mutations = combine([await room.fit(partial(each.bind, (), None, options.now)) for each in templates])
            if len(mutations) != 1:
                raise InvalidRequest("a write with conditions, or a batch with any, must stay within one partition")
            outcome = await rows.write_if(mutations[0])
            if outcome.applied or assumed == (found := self._found(outcome, assumed)):
                return self.result(self._only(tested, outcome) if assumed and outcome.count else outcome)
            assumed = found
        cause = f"other writes changed the column first, {MAX_ROUNDS} times in a row; this one was not applied"
        raise WriteTimeout(cause, options.serial_consistency, 0, 1, "CAS", MAX_ROUNDS)

    def result(self, outcome: Outcome) -> Rows:
        if outcome.applied:
            return self._applied
        if outcome.count == 1 and self._is_as_reported:
            return Rows(self._columns, 1, self._nothing_there.data + outcome.rows)
        width = len(self._table.partition_key)
        rows = unpack_rows(outcome.rows, len(self._reported))
        if self._table.static_columns:  # a static row shows only if a column that is read has a value
            rows = [row for row in rows if any(value is not None for value in row[width:])]
        shown: list[Row] = [[b"\0", *(None if at is None else row[at] for at in self._places)] for row in rows]
        return Rows(self._columns, len(shown), pack_rows(shown)) if shown else self._nothing_there

    def _tested_rows(self, writes: list[Write]) -> set[bytes]:
        kinds: dict[bytes, bool | None] = {}  # by row: what `exists` is, which is None for conditions on columns
        statics = {column.id for column in self._table.static_columns}
        for write in writes:
            rows = [b"" if test.selector.column in statics else self._row_of(write) for test in write.tests]
            for row in rows if write.exists is None else [self._row_of(write)]:
                if kinds.setdefault(row, write.exists) is not write.exists:
                    raise InvalidRequest("a row can have only one of IF EXISTS, IF NOT EXISTS and IF with columns")
        return set(kinds)

    def _only(self, tested: set[bytes], outcome: Outcome) -> Outcome:
        """Leave out the rows that were read only for `c = c + x`. If that is all of them, give the static row."""
        rows = unpack_rows(outcome.rows, len(self._reported))
        shared = (ColumnKind.PARTITION_KEY, ColumnKind.STATIC)
        static_row = [value if c.kind in shared else None for c, value in zip(self._reported, rows[0], strict=True)]
        rows = [row for row in rows if self._key_in(row) in tested] or [static_row]
        return Outcome(False, pack_rows(rows), len(rows))

    def _resolved(self, write: Write, assumed: dict[_Cell, bytes | None]) -> Write:
        if not self._added:
            return write
        assignments, tests = [], list(write.tests)
        for assignment in write.assignments:
            column, step = self._added.get(assignment.column), assignment.value
            if not (column and assignment.action is Action.ADD and isinstance(step, bytes)):
                assignments.append(assignment)
                continue
            row = b"" if column.kind is ColumnKind.STATIC else self._row_of(write)
            value = assumed.setdefault((row, column.id), None)
            tests.append(Test(Selector(column.id), Operator.IN, (value,)))
            if value is not None:  # null stays null
                assignments.append(Assignment(column.id, Action.SET, _sum(column, value, step)))
        return replace(write, assignments=tuple(assignments), tests=tuple(tests))

    def _found(self, outcome: Outcome, assumed: dict[_Cell, bytes | None]) -> dict[_Cell, bytes | None]:
        """Return what the assumed cells really held."""
        cells = {}
        for row in unpack_rows(outcome.rows, len(self._reported)) if assumed else ():
            key = self._key_in(row)
            for column, value in zip(self._reported, row, strict=True):
                cells[b"" if column.kind is ColumnKind.STATIC else key, column.id] = value
        return {cell: cells.get(cell) for cell in assumed}

    def _key_in(self, row: Row) -> bytes:
        codec, start = self._layout.clustering, len(self._table.partition_key)
        return codec.before([value for value in row[start : start + codec.count] if value is not None])

    def _row_of(self, write: Write) -> bytes:
        if write.clustering is None and self._table.clustering_key:
            return b""
        return self._layout.clustering.before([value for value in write.clustering or () if isinstance(value, bytes)])


def _sum(column: Column, value: bytes, step: bytes) -> bytes | None:
    if column.type in (ASCII, TEXT):
        return value + step
    name, operand = functions.operator_name(ast.Operation("+", (ast.Null(), ast.Null()))), functions.Typed(column.type)
    add = functions.resolve(name, [operand, operand], None, functions.Context())
    assert isinstance(add, functions.Function)
    return add.call(value, step)
