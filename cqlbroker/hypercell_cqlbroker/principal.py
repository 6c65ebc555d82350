"""What all connections of one user share: their session, and how their statements are prepared."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection
from typing import TypeVar

from hypercell.cql.errors import InvalidRequest, Unprepared
from hypercell.cql.prepared import Prepared
from hypercell.cql.session import MAX_INLINE_CHARACTERS, Session
from hypercell.runtime.budget import Budget, Claim
from hypercell_cqlbroker.backend import GatewayBackend
from hypercell_cqlbroker.statements import BYTES_PER_CHARACTER, Statement, StatementCache

T = TypeVar("T")


class Principal:
    def __init__(self, user: str | None, backend: GatewayBackend, cache: StatementCache, trees: Budget) -> None:
        self.user = user  # None for a service, and for everyone where there is no TLS
        self.backend = backend
        self.session = Session(backend)
        self._cache = cache
        self._trees = trees

    def claim_for_trees(self) -> Claim:
        return Claim(self._trees)

    async def plan(self, texts: Collection[str], keyspace: str | None, claim: Claim) -> list[Prepared]:
        """Prepare statements for one use. The claim gets the room that they take."""
        characters = sum(map(len, texts))
        await claim.hold(BYTES_PER_CHARACTER * characters)
        prepared = []
        for text in texts:
            prepared.append(await self.session.prepare(text, keyspace))
            if characters > MAX_INLINE_CHARACTERS:
                await asyncio.sleep(0)
        return prepared

    async def prepare(self, text: str, keyspace: str | None) -> Statement:
        await self.backend.refresh_schema()
        with self.claim_for_trees() as claim:
            [prepared] = await self.plan([text], keyspace, claim)
            statement = await _run(lambda: Statement(prepared), len(text))
        self._cache.put(self.user, statement)
        return statement

    def ready_statement(self, id: bytes) -> Statement | None:
        """Return a prepared statement if it is known to suit the present schema."""
        statement = self._cache.get((self.user, id))
        return statement if statement and statement.checked_against is self.backend.schema else None

    async def statement(self, id: bytes) -> Statement:
        """Return a prepared statement as it is under the present schema. One that no longer works is forgotten."""
        statement, schema = self._cache.require((self.user, id)), self.backend.schema
        if statement.checked_against is not schema and not (old := statement.prepared).is_current(schema):
            try:
                with self.claim_for_trees() as claim:
                    await claim.hold(BYTES_PER_CHARACTER * len(old.text))
                    prepared = await self.session.current(old)
                    statement = await _run(lambda: Statement(prepared), len(old.text))
                self._cache.put(self.user, statement)
            except (InvalidRequest, Unprepared):
                self._cache.remove((self.user, id))
                raise Unprepared(id) from None
        statement.checked_against = schema
        return statement


async def _run(work: Callable[[], T], characters: int) -> T:
    return await asyncio.to_thread(work) if characters > MAX_INLINE_CHARACTERS else work()
