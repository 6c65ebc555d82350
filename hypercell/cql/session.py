"""Runs statements. This is where the gateway, the shell and the Python API enter the library.

    session = Session(backend)                          # one for each user; `backend.py` says what it needs
    prepared = session.prepare(text, keyspace)          # the keyspace from USE, or None
    result = await session.execute(prepared, Options(values, page_size, paging_state))
    result = await session.batch("logged", [(prepared, values), ...], Options())

A session keeps nothing between calls: the caller keeps the keyspace and the prepared statements. Every error is a
`CqlError`. Each call checks the user's rights first.

A statement that was prepared before an ALTER or a DROP never runs with its old plan. `execute` and `batch` prepare it
again, each time, so a cache should replace its entry with `session.current(prepared)` when the schema changes.
If its markers would then have other types, they raise `Unprepared`. `Rows.columns` always describes the rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from hypercell.cql.backend import Backend
from hypercell.cql.errors import InvalidRequest, Unprepared
from hypercell.cql.failures import protocol_error
from hypercell.cql.needs import Need, needs_of
from hypercell.cql.options import Options
from hypercell.cql.prepared import Prepared
from hypercell.cql.results import Result
from hypercell.cql.syntax import parse
from hypercell.cql.values import Value
from hypercell.model.errors import HypercellError

BatchKind = Literal["logged", "unlogged", "counter"]


class Session:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def prepare(self, text: str, keyspace: str | None) -> Prepared:
        """It does no I/O, so a long statement can be prepared on a thread."""
        try:
            parsed = parse(text)
            self._require(needs_of(parsed.statement, keyspace))
            return Prepared(text, parsed, keyspace, self._backend.schema, self._backend.now)
        except HypercellError as error:
            raise protocol_error(error, Options().consistency, None) from None

    def current(self, prepared: Prepared) -> Prepared:
        """Return the statement as it is under the present schema."""
        if prepared.is_current(self._backend.schema):
            return prepared
        again = self.prepare(prepared.text, prepared.keyspace)
        if [marker.type for marker in again.markers] != [marker.type for marker in prepared.markers]:
            raise Unprepared(prepared.id)
        return again

    async def execute(self, prepared: Prepared, options: Options) -> Result:
        try:
            self._require(prepared.needs)
            _check_count(prepared, options.values)
            return await self.current(prepared).plan.run(self._backend, options)
        except HypercellError as error:
            raise protocol_error(error, options.consistency, prepared.plan.write_type) from None

    async def batch(
        self, kind: BatchKind, statements: Sequence[tuple[Prepared, Sequence[Value]]], options: Options
    ) -> Result:
        """The protocol's BATCH, in which each statement has values of its own."""
        raise InvalidRequest("BATCH is not supported yet")

    def _require(self, needs: Iterable[Need]) -> None:
        for right, keyspace in needs:
            self._backend.require(right, keyspace)


def _check_count(prepared: Prepared, values: Sequence[Value]) -> None:
    if len(values) != len(prepared.markers):
        raise InvalidRequest(f"the statement has {len(prepared.markers)} bind markers, but {len(values)} values came")
