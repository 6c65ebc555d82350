"""Keeps a client of version 4 from decoding rows with the columns that a statement used to have.

Such a client asks for rows without metadata, and has no way to say which metadata it holds. Some drivers then ignore
any that comes, and learn new columns only by preparing again. Others prepare again without learning them, but use the
metadata that comes. So a connection is told once that the statement is unprepared, and gets the metadata from then on.
"""

from __future__ import annotations

from hypercell.cql.errors import Unprepared
from hypercell_cqlbroker.backend import GatewayBackend
from hypercell_cqlbroker.statements import Statement

MAX_STATEMENTS = 256  # past it, the oldest is forgotten, and gets metadata that it may not need


class KnownColumns:
    """What one connection has been told."""

    def __init__(self, backend: GatewayBackend) -> None:
        self._backend = backend
        # By statement: the id of its columns, and whether they may be skipped.
        self._told: dict[bytes, tuple[bytes, bool]] = {}

    def note_prepared(self, statement: Statement) -> None:
        was_altered = statement.had_other_columns or any(map(self._backend.was_altered, statement.prepared.tables))
        self._note(statement, not was_altered)

    def may_skip(self, statement: Statement) -> bool:
        """Raise `Unprepared` if the client should prepare the statement again."""
        if (columns := statement.prepared.columns) is None:
            return False
        told, may_skip = self._told.get(statement.prepared.id, (None, False))
        if told == columns.id:
            return may_skip and not statement.had_other_columns
        self._note(statement, False)
        if told or statement.had_other_columns:
            raise Unprepared(statement.prepared.id)
        return False

    def _note(self, statement: Statement, may_skip: bool) -> None:
        if columns := statement.prepared.columns:
            self._told[statement.prepared.id] = columns.id, may_skip
            if len(self._told) > MAX_STATEMENTS:
                del self._told[next(iter(self._told))]
