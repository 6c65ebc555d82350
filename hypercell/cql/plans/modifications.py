"""INSERT, UPDATE and DELETE, checked, and bound to the engine's `Write`s. `writes.py` applies them."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from hypercell.cql import restrictions
from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.plans import assignments
from hypercell.cql.plans.assignments import Operation
from hypercell.cql.plans.conditions import condition
from hypercell.cql.plans.layouts import layout_of
from hypercell.cql.plans.operands import NotPlain, plain
from hypercell.cql.plans.using import Using
from hypercell.cql.restrictions import Relation, Where
from hypercell.cql.restrictions.keys import check_key_count
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Fixed, Receiver, Scope, Term
from hypercell.cql.terms.columns import column_named, required
from hypercell.cql.values import UNSET, Value, row_from_json
from hypercell.model.data_types import TEXT
from hypercell.model.typed_schema import Column, ColumnKind
from hypercell.typed.requests import Action, Change, Write


class Modification:
    def __init__(self, scope: Scope, statement: ast.Write) -> None:
        table = self.table = scope.table
        if table.view:
            raise InvalidRequest(f"the materialized view {table.name} cannot be written; write to {table.view.base}")
        self.layout, self.using = layout_of(table), Using(scope, statement.using)
        self._json: Term | None = None
        self._json_default: Value = None
        if isinstance(statement, ast.Insert | ast.InsertJson):
            self.conditions, self.exists = [], False if statement.if_not_exists else None
        else:
            self.conditions = [condition(scope, given) for given in statement.conditions]
            self.exists = statement.if_exists or None
        self.is_conditional = bool(self.conditions) or self.exists is not None
        self._check_clauses(statement)
        self.where, self.operations = self._parts(scope, statement)
        self.changes_static = any(operation.column.kind is ColumnKind.STATIC for operation in self.operations)
        self.changes_rows = not table.clustering_key or bool(self.where.restricts(ColumnKind.CLUSTERING))
        self.reads_list = any(operation.reads_list for operation in self.operations)
        self.adds_to_list = any(operation.adds_to_list for operation in self.operations)
        self.change = self._change(statement)

    def bind(self, values: Sequence[Value], report: tuple[int, ...] = ()) -> list[Write]:
        """Return one for each row, or for each partition if it deletes slices."""
        timestamp, ttl = self.using.bind_timestamp(values), self.using.bind_ttl(values)
        if self._json:
            values = self._json_values(self._json.bind(values))
        partitions = restrictions.partition_keys(self.where, values)
        bound = tuple(assignment for operation in self.operations if (assignment := operation.bind(values)))
        tests = tuple(condition.bind(values) for condition in self.conditions)
        write = Write(self.change, (), None, bound, (), timestamp, ttl, self.exists, tests, report)
        if self.change is Change.DELETE_SLICES:
            slices = restrictions.clustering_slices(self.where, self.layout.clustering, values)
            writes, size = [replace(write, slices=slices)] if slices else [], sum(len(a) + len(b) for a, b in slices)
            check_key_count(len(partitions) * len(slices), len(partitions) * size)
        elif self.changes_rows and self.change is not Change.DELETE_PARTITION:
            writes = [replace(write, clustering=key) for key in restrictions.clustering_keys(self.where, values)]
        else:
            writes = [write]
        check_key_count(len(partitions) * len(writes))
        return [replace(write, partition=partition) for partition in partitions for write in writes]

    def plain(self, report: tuple[int, ...] = ()) -> Write:
        """Return the one write with markers for a kernel to bind, or raise `NotPlain`."""
        where = self.where
        if self._json or where.tokens or self.change is Change.DELETE_SLICES:
            raise NotPlain
        has_row = self.changes_rows and self.change is not Change.DELETE_PARTITION
        return Write(
            self.change,
            tuple(plain(relation.term) for relation in where.partition),
            tuple(plain(relation.term) for relation in where.prefix) if has_row else None,
            tuple(operation.plain() for operation in self.operations),
            (),
            *self.using.plain(),
            self.exists,
            tuple(condition.plain() for condition in self.conditions),
            report,
        )

    def _check_clauses(self, statement: ast.Write) -> None:
        if self.table.has_counters:
            if isinstance(statement, ast.Insert | ast.InsertJson):
                raise InvalidRequest("a table of counters takes UPDATE, not INSERT")
            if self.is_conditional or self.using.timestamp or self.using.ttl:
                raise InvalidRequest("a write to a table of counters cannot have IF, USING TIMESTAMP or USING TTL")
        if self.is_conditional and self.using.timestamp:
            raise InvalidRequest("a write with IF cannot have USING TIMESTAMP")

    def _parts(self, scope: Scope, statement: ast.Write) -> tuple[Where, list[Operation]]:
        match statement:
            case ast.Insert():
                return self._insert(scope, statement)
            case ast.InsertJson():
                return self._insert_json(scope, statement)
            case ast.Update():
                operations = [assignments.assignment(scope, one, self.is_conditional) for one in statement.assignments]
            case ast.Delete():
                operations = [assignments.deletion(scope, one) for one in statement.deletions]
        return Where.of(scope, statement.where), operations

    def _insert(self, scope: Scope, statement: ast.Insert) -> tuple[Where, list[Operation]]:
        if len(statement.columns) != len(statement.values):
            raise InvalidRequest(
                f"INSERT names {len(statement.columns)} columns, but has {len(statement.values)} values"
            )
        relations, operations, seen = [], [], set()
        for name, value in zip(statement.columns, statement.values, strict=True):
            if name in seen:
                raise InvalidRequest(f"INSERT names the column {shown(name)} twice")
            seen.add(name)
            if (column := column_named(self.table, name)).is_primary_key:
                relations.append(_equality(column, scope.prepare(value, Receiver.of(column))))
            else:
                operations.append(assignments.setting(scope, column, value))
        return Where(self.table, relations), operations

    def _insert_json(self, scope: Scope, statement: ast.InsertJson) -> tuple[Where, list[Operation]]:
        """Its terms are bound not to the statement's values, but to those that the JSON has for the columns."""
        self._json = scope.prepare(statement.json, Receiver("[json]", TEXT))
        self._json_default = UNSET if statement.default_unset else None
        if isinstance(self._json, Fixed):
            self._json_values(self._json.value)
        terms = [(column, _JsonValue(at)) for at, column in enumerate(self.table.columns)]
        relations = [_equality(column, term) for column, term in terms if column.is_primary_key]
        operations = [Operation(column, Action.SET, term) for column, term in terms if not column.is_primary_key]
        return Where(self.table, relations), operations

    def _json_values(self, text: Value) -> list[Value]:
        row = row_from_json(self.table, required(text, "the JSON of an INSERT").decode())
        return [row.get(column.name, self._json_default) for column in self.table.columns]

    def _change(self, statement: ast.Write) -> Change:
        """Check that the key is as complete as the statement needs."""
        where, is_delete = self.where, isinstance(statement, ast.Delete)
        if not where.partition:
            missing = next(c for c in self.table.partition_key if not (where.on(c) and where.on(c)[0].is_equality))
            raise InvalidRequest(f"a write needs the whole partition key, by = or IN, and lacks {shown(missing.name)}")
        if cause := where.unserved():
            raise InvalidRequest(f"a write can name its rows only by their primary key, and {cause}")
        if is_delete and not self.operations and not self.is_conditional:
            if not where.restricts(ColumnKind.CLUSTERING):
                return Change.DELETE_PARTITION
            return Change.DELETE_ROW if where.names_rows else Change.DELETE_SLICES
        named = [*(one.column for one in self.operations), *(one.column for one in self.conditions)]
        is_only_static = bool(self.operations) and all(column.kind is ColumnKind.STATIC for column in named)
        if is_only_static and not self.changes_rows:
            return Change.UPDATE
        is_insert = isinstance(statement, ast.Insert | ast.InsertJson)
        if is_only_static and not is_insert:
            raise InvalidRequest("clustering columns cannot be restricted when only static columns are written")
        if not where.names_rows:
            missing = self.table.clustering_key[sum(len(relation.columns) for relation in where.prefix)]
            raise InvalidRequest(f"this write needs the whole primary key, by = or IN, and lacks {shown(missing.name)}")
        if is_delete and not self.operations:
            return Change.DELETE_ROW if self.table.clustering_key else Change.DELETE_PARTITION
        return Change.INSERT if is_insert else Change.UPDATE


class _JsonValue(Term, frozen=True):
    index: int

    def bind(self, values: Sequence[Value]) -> Value:
        return values[self.index]


def _equality(column: Column, term: Term) -> Relation:
    return Relation((column,), ast.Operator.EQ, (term,))
