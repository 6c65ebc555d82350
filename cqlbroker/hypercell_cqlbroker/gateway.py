"""What the connections of one gateway share."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Protocol

from hypercell.cql.schema import Event
from hypercell.model.errors import HypercellError
from hypercell.runtime.tasks import Tasks
from hypercell_cqlbroker import messages
from hypercell_cqlbroker.conversation import Conversation
from hypercell_cqlbroker.memory import Memory
from hypercell_cqlbroker.principal import GatewayBackend, Principal
from hypercell_cqlbroker.statements import StatementCache
from hypercell_idl.access import Right


class Peer(Protocol):
    """A client's connection."""

    conversation: Conversation
    transport: asyncio.Transport

    @property
    def is_idle(self) -> bool: ...

    def send_event(self, body: bytes) -> None: ...


class Gateway:
    def __init__(
        self, backend_for: Callable[[str | None], GatewayBackend], memory: Memory, statements: StatementCache
    ) -> None:
        self.memory = memory
        self.tasks = Tasks()
        self.connections: set[Peer] = set()
        self._backend_for = backend_for
        self._statements = statements
        self._principals: dict[str | None, Principal] = {}  # as many as there are certificate names

    def principal(self, user: str | None) -> Principal:
        if user not in self._principals:
            self._principals[user] = Principal(user, self._backend_for(user), self._statements, self.memory.trees)
        return self._principals[user]

    def announce_schema(self, event: Event) -> None:
        body = messages.schema_event(event)
        for connection in self._listeners(messages.SCHEMA_CHANGE):
            if _may_read(connection.conversation.principal, event.keyspace):
                connection.send_event(body)

    def announce_node(self, type: str, change: str, host: str, port: int) -> None:
        body = messages.node_event(type, change, host, port)
        for connection in self._listeners(type):
            connection.send_event(body)

    async def close(self) -> None:
        for connection in list(self.connections):
            connection.transport.abort()
        await asyncio.sleep(0)
        await self.tasks.close()

    def _listeners(self, type: str) -> list[Peer]:
        return [connection for connection in self.connections if type in connection.conversation.events]


def _may_read(principal: Principal, keyspace: str) -> bool:
    try:
        principal.backend.require(Right.READ, keyspace)
    except HypercellError:
        return False
    return True
