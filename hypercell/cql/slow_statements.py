"""Reports slow statements for the dashboard. No value is reported, so none can give away a password."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from time import perf_counter_ns

from hypercell.cql.backend import Backend
from hypercell.cql.prepared import Prepared
from hypercell.cql.schema import is_system_keyspace
from hypercell.cql.syntax.lexer import without_constants
from hypercell.model.key_text import joined_within
from hypercell.model.units import SECOND
from hypercell_idl.metrics import (
    SLOW_PER_MINUTE,
    SLOW_READ_NANOSECONDS,
    SLOW_STATEMENT_TABLES,
    SLOW_TEXT_CHARACTERS,
    SLOW_WRITE_NANOSECONDS,
)

MINUTE = 60 * SECOND
OPEN_QUERIES = 256  # whose next page may yet be asked for; the oldest is forgotten


class SlowStatements:
    """It reports only the slowest runs of each minute, so an overloaded cluster gets few more calls."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._minute_ends = 0
        self._slowest: dict[bool, dict[object, int]] = {}  # of this minute: by `is_read`, then by statement
        self._earlier_pages: dict[int, int] = {}  # their nanoseconds, by a hash of the statement and paging state

    def ran(self, prepared: Prepared, began: int) -> None:
        """`began` is a reading of `perf_counter_ns`."""
        if (took := perf_counter_ns() - began) > SLOW_READ_NANOSECONDS:
            self._note(prepared.id, [prepared], "", began, took)

    def ran_page(self, prepared: Prepared, began: int, state: bytes | None, next_state: bytes | None) -> None:
        """A query takes as long as its pages together."""
        if state:
            began -= self._earlier_pages.pop(hash((prepared.id, state)), 0)
        if next_state:
            self._earlier_pages[hash((prepared.id, next_state))] = perf_counter_ns() - began
            if len(self._earlier_pages) > OPEN_QUERIES:
                del self._earlier_pages[next(iter(self._earlier_pages))]
        self.ran(prepared, began)

    def ran_batch(self, kind: str, distinct: Sequence[Prepared], began: int) -> None:
        if distinct and (took := perf_counter_ns() - began) > SLOW_WRITE_NANOSECONDS:
            self._note((kind, *(prepared.id for prepared in distinct)), distinct, kind, began, took)

    def _note(self, key: object, statements: Sequence[Prepared], batch_kind: str, began: int, took: int) -> None:
        first = statements[0]
        if not first.tables or not (first.is_read or (first.plan.write_type and took > SLOW_WRITE_NANOSECONDS)):
            return
        if began + took > self._minute_ends:
            self._minute_ends, self._slowest = began + took + MINUTE, {True: {}, False: {}}
        slowest = self._slowest[first.is_read]
        least = slowest.get(key) or (min(slowest.values()) if len(slowest) == SLOW_PER_MINUTE else 0)
        if took > least and not is_system_keyspace(first.tables[0].keyspace):
            slowest[key] = took
            if len(slowest) > SLOW_PER_MINUTE:
                del slowest[min(slowest, key=slowest.__getitem__)]
            self._report(statements, batch_kind, took)

    def _report(self, statements: Sequence[Prepared], batch_kind: str, took: int) -> None:
        tables = {(table.keyspace, table.name): table for prepared in statements for table in prepared.tables}
        if len(tables) <= SLOW_STATEMENT_TABLES:
            first, *others = map(self._backend.rows, tables.values())
            pieces = _batch_pieces(batch_kind, statements) if batch_kind else without_constants(statements[0].text)
            text = joined_within(pieces, SLOW_TEXT_CHARACTERS)
            first.note_slow(took, not statements[0].is_read, text, tuple(rows.storage_id for rows in others))


def _batch_pieces(kind: str, statements: Sequence[Prepared]) -> Iterator[str]:
    yield "BEGIN BATCH " if kind == "logged" else f"BEGIN {kind.upper()} BATCH "
    for prepared in statements:
        yield from (piece for piece in without_constants(prepared.text) if piece.strip() != ";")
        yield "; "
    yield "APPLY BATCH"
