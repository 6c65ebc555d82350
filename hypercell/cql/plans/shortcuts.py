"""The common prepared statements, started straight from the protocol's bytes, with no task and no Python for a value.

A shortcut takes many executions of its statement at once, and answers those that end alike together.

A shortcut handles only the case in which all is well. When a kernel refuses a value, or the schema has changed,
nothing has been applied, and the statement's plan runs instead: it knows every rule, and words the error.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeVar

from hypercell.cql.failures import STALE_SCHEMA, protocol_error
from hypercell.cql.options import SERIAL_LEVELS, Consistency
from hypercell.cql.plans.first_pages import FirstPages
from hypercell.cql.plans.layouts import layout_of
from hypercell.cql.plans.operands import NotPlain, plain
from hypercell.cql.plans.paged_reads import next_state
from hypercell.cql.restrictions import Where
from hypercell.cql.restrictions.relations import INCLUSIVE, LOWER_BOUNDS
from hypercell.cql.results import Columns, Result, Rows, Void
from hypercell.cql.terms import Term
from hypercell.model.errors import Code, HypercellError
from hypercell.typed.kernels.read_template import ReadTemplate
from hypercell.typed.kernels.write_template import WriteTemplate
from hypercell.typed.requests import NO_LIMIT, Bound, Execution, Lookup, Marker, Outcome, Query
from hypercell.typed.rows import TypedRows
from hypercell_idl.typed_rows import Page

Wire = bytes | memoryview  # [short] n, and n times [value]
NOT_APPLIED = (*STALE_SCHEMA, Code.BAD_KEY, Code.BAD_VALUE)
MAX_CONSTANT_BYTES = 1024  # in the keys of a read; each execution has a copy, and claims no memory for it

E = TypeVar("E", bound=Execution)

_WRITE_LEVELS = frozenset(Consistency).difference(SERIAL_LEVELS)
_VOID = Void()


class Group(Protocol[E]):
    """Executions of one statement. Each is given back once, to one of the methods."""

    executions: list[E]
    consistency: int
    page_size: int

    def answer(self, executions: list[E], result: Result | None) -> None:
        """None says that nothing was applied, and that the statement's plan has to run them."""

    def answer_pages(
        self, executions: list[E], pages: list[Page], enough: int, finish: Callable[[Page], Result | None]
    ) -> None:
        """A page that is the last, or has `enough` rows, is the whole result. `finish` gives that of any other."""

    def fail(self, executions: list[E], error: Exception) -> None: ...


class WriteShortcut:
    def __init__(self, template: WriteTemplate, write_type: str, result: Callable[[Outcome], Rows] | None) -> None:
        """`result` is for a conditional write."""
        self.template, self.is_conditional = template, result is not None
        self.levels = _WRITE_LEVELS - {Consistency.ANY} if write_type == "COUNTER" else _WRITE_LEVELS
        self._write_type, self._result = write_type, result

    def start(self, rows: TypedRows, group: Group[E]) -> None:
        rows.write_each(self.template.bind_each(group.executions), group.executions, partial(self._answered, group))

    def _answered(self, group: Group[E], executions: list[E], answer: Outcome | HypercellError) -> None:
        if isinstance(answer, Outcome):
            group.answer(executions, self._result(answer) if self._result else _VOID)
        elif answer.code in NOT_APPLIED:
            group.answer(executions, None)
        else:
            group.fail(executions, protocol_error(answer, group.consistency, self._write_type))


class ReadShortcut(FirstPages):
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
        operands = (*partition, *prefix, *(bound.value for bound in bounds.values()))
        if sum(len(each) for each in operands if isinstance(each, bytes)) > MAX_CONSTANT_BYTES:
            raise NotPlain
        template = ReadTemplate(layout_of(where.table), query, lookup, markers)
        given = limit and plain(limit)
        if isinstance(given, Marker):
            constant, marker = 0, given.index
        else:
            constant, marker = int.from_bytes(given, signed=True) if given else NO_LIMIT, -1
        super().__init__(template, constant, marker, where.table.options.read_replicas > 0)
        self._table, self._columns = where.table, columns

    def _result(self, storage_id: str, wanted: int, limit: int, page: Page) -> Rows | None:
        if page.resume is None:
            return Rows(self._columns, page.count, page.rows)
        if page.count < wanted:  # it is large or slow, and the plan asks for memory as it reads
            return None
        state = next_state(page.resume, page.count, limit, self._table, storage_id)
        return Rows(self._columns, page.count, page.rows, state)


Shortcut = WriteShortcut | ReadShortcut
