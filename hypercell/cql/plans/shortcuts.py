"""The common prepared statements, started straight from the protocol's bytes, with no task and no Python for a value.

A shortcut handles only the case in which all is well. When a kernel refuses a value, or the schema has changed,
nothing has been applied, and the statement's plan runs instead: it knows every rule, and words the error.
"""

from __future__ import annotations

from asyncio import Future
from collections.abc import Callable
from functools import partial
from typing import Any

from hypercell.cql.options import SERIAL_LEVELS, Consistency
from hypercell.cql.plans.layouts import layout_of
from hypercell.cql.plans.operands import NotPlain, plain
from hypercell.cql.plans.paged_reads import next_state
from hypercell.cql.restrictions import Where
from hypercell.cql.restrictions.relations import INCLUSIVE, LOWER_BOUNDS
from hypercell.cql.results import Columns, Result, Rows, Void
from hypercell.cql.terms import Term
from hypercell.model.typed_schema import TypedTable
from hypercell.typed.kernels.read_template import ReadTemplate
from hypercell.typed.kernels.write_template import WriteTemplate
from hypercell.typed.requests import NO_LIMIT, Bound, Lookup, Marker, Outcome, Query
from hypercell.typed.rows import TypedRows
from hypercell_idl.typed_rows import Page

Wire = bytes | memoryview  # [short] n, and n times [value]
Started = tuple[Future[Any], Callable[[Any], Result | None]]  # the engine's call, and what makes a result of its answer

_WRITE_LEVELS = frozenset(Consistency).difference(SERIAL_LEVELS)
_VOID = Void()


class WriteShortcut:
    def __init__(self, template: WriteTemplate, table: TypedTable) -> None:
        self.template = template
        self.levels = _WRITE_LEVELS - {Consistency.ANY} if table.has_counters else _WRITE_LEVELS

    def start(self, rows: TypedRows, values: Wire, timestamp: int | None, page_size: int) -> Started:
        return rows.write(self.template.bind(values, timestamp)), void


class ConditionalShortcut:
    levels = _WRITE_LEVELS

    def __init__(self, template: WriteTemplate, result: Callable[[Outcome], Rows]) -> None:
        self.template, self._result = template, result

    def start(self, rows: TypedRows, values: Wire, timestamp: int | None, page_size: int) -> Started:
        return rows.write_if(self.template.bind(values)), self._result


class ReadShortcut:
    """For the first page of one slice of one partition."""

    levels = frozenset(Consistency) - {Consistency.ANY}

    def __init__(self, where: Where, query: Query, limit: Term | None, columns: Columns, markers: int) -> None:
        if not where.partition or where.tokens or where.filtered:
            raise NotPlain
        bounds = {
            one.operator in LOWER_BOUNDS: Bound(plain(one.term), one.operator in INCLUSIVE) for one in where.bounds
        }
        partition, prefix = (tuple(plain(one.term) for one in key) for key in (where.partition, where.prefix))
        lookup = Lookup(partition, prefix, bounds.get(True), bounds.get(False))
        self._template = ReadTemplate(layout_of(where.table), query, lookup, markers)
        self._table, self._columns = where.table, columns
        given = limit and plain(limit)
        self._limit = given if isinstance(given, Marker) else int.from_bytes(given, signed=True) if given else NO_LIMIT

    def start(self, rows: TypedRows, values: Wire, timestamp: int | None, page_size: int) -> Started | None:
        if isinstance(limit := self._limit, Marker):
            limit = _integer_at(values, limit.index)
        if limit <= 0:
            return None
        wanted = page_size if 0 < page_size < limit else limit
        return rows.look_up(self._template, values, wanted), partial(self._result, rows, rows.storage_id, wanted, limit)

    def _result(self, rows: TypedRows, storage_id: str, wanted: int, limit: int, page: Page) -> Rows | None:
        if rows.storage_id != storage_id:  # the page may have rows from both sides of a TRUNCATE
            return None
        if page.resume is None:
            return Rows(self._columns, page.count, page.rows)
        if page.count < wanted:  # it is large, and the plan asks for memory as it reads
            return None
        state = next_state(page.resume, page.count, limit, self._table, storage_id)
        return Rows(self._columns, page.count, page.rows, state)


Shortcut = WriteShortcut | ConditionalShortcut | ReadShortcut


def void(answer: None) -> Void:
    return _VOID


def _integer_at(values: Wire, index: int) -> int:
    """Return 0 if that value is not an int."""
    at = 2
    for _ in range(index):
        at += 4 + max(0, int.from_bytes(values[at : at + 4], signed=True))
    return int.from_bytes(values[at + 4 : at + 8], signed=True) if int.from_bytes(values[at : at + 4]) == 4 else 0
