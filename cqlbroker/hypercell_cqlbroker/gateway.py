"""What the connections of one gateway share."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Protocol
from weakref import WeakSet

from hypercell.access.logins import Logins
from hypercell.access.rights import Denied
from hypercell.catalog.records import MemberRecord
from hypercell.client.client import Client
from hypercell.cql.errors import BadCredentials, Overloaded
from hypercell.cql.plans import batch_log
from hypercell.cql.schema import Event
from hypercell.cql.schema.system_tables import TRACES
from hypercell.model.errors import HypercellError, Unavailable
from hypercell.model.typed_schema import TypedTable
from hypercell.rpc.credentials import ANONYMOUS, name_of, user_at
from hypercell.runtime.clock import Clock
from hypercell.runtime.settings import Settings
from hypercell.runtime.tasks import Tasks
from hypercell_cqlbroker import messages
from hypercell_cqlbroker.backend import GatewayBackend, UserBackend
from hypercell_cqlbroker.cluster_view import GatewayView
from hypercell_cqlbroker.conversation import Conversation
from hypercell_cqlbroker.groups import Groups
from hypercell_cqlbroker.kernels.cql_request import Request
from hypercell_cqlbroker.memory import Memory
from hypercell_cqlbroker.principal import Principal
from hypercell_cqlbroker.statements import StatementCache
from hypercell_cqlbroker.system_views import client_rows, setting_rows
from hypercell_cqlbroker.traces import Traces
from hypercell_idl.access import Right

DRAIN_SECONDS = 2
DRAIN_POLL_SECONDS = 0.002
RETIRING_POLL_SECONDS = 0.1


class Peer(Protocol):
    """A client's connection."""

    conversation: Conversation
    transport: asyncio.Transport

    @property
    def is_idle(self) -> bool: ...

    @property
    def has_requests(self) -> bool: ...

    def send_event(self, body: bytes) -> None: ...


class Gateway:
    def __init__(self, client: Client, cluster_id: str, member: MemberRecord, settings: Settings, clock: Clock) -> None:
        self.memory = Memory(settings.memory_in_flight)
        self.tasks = Tasks()
        self.groups = Groups()
        self.connections: set[Peer] = set()
        self._departed = WeakSet[Peer]()  # closed connections whose writes may still run
        self.view = GatewayView(client, cluster_id, member, clock, self.announce_schema, self.announce_node)
        self._statements = StatementCache(settings.cql_prepared_size)
        self._logins = Logins(self.view.grants, clock)
        self._principals: dict[str | None, Principal] = {}  # by user
        self._settings, self._traces = settings, Traces()
        self.tasks.spawn(self._replay_batches())

    def converse(self, transport: asyncio.Transport) -> Conversation:
        """A connection without a certificate is closed, unless there is a role that it could log in as."""
        user = user_at(transport, self.view.client.cluster.catalog.credentials)
        peer = transport.get_extra_info("peername")  # None if it has already reset the connection
        if user == ANONYMOUS and not (peer and self._logins.are_possible):
            transport.abort()
        return Conversation(self.principal(user), partial(self._log_in, peer[0] if peer else ""))

    def leave(self, connection: Peer) -> None:
        self.connections.discard(connection)
        self._departed.add(connection)

    def principal(self, user: str | None) -> Principal:
        if user not in self._principals:
            self._forget_unused_users(user and name_of(user))
            own_rows = partial(self._own_rows, user)
            backend = GatewayBackend(self.view, own_rows) if user is None else UserBackend(self.view, own_rows, user)
            self._principals[user] = Principal(user, backend, self._statements, self.memory.trees)
        return self._principals[user]

    def trace(self, peer: Peer, request: Request, took: int) -> bytes:
        """Return the id of a trace of a request that has just been answered."""
        user, (client, *_) = peer.conversation.principal.user, peer.transport.get_extra_info("peername") or ["0.0.0.0"]
        return self._traces.add(request, user, client, self.view.ring.local, self.view.clock.now(), took)

    def announce_schema(self, event: Event) -> None:
        body = messages.schema_event(event)
        for connection in self._listeners(messages.SCHEMA_CHANGE):
            if _may_read(connection.conversation.principal, event.keyspace):
                connection.send_event(body)

    def announce_node(self, type: str, change: str, host: str, port: int) -> None:
        body = messages.node_event(type, change, host, port)
        for connection in self._listeners(type):
            connection.send_event(body)

    async def until_no_clients(self) -> None:
        while self.connections:
            await asyncio.sleep(RETIRING_POLL_SECONDS)

    async def drain(self) -> None:
        """Close each connection once it has all its answers, so that a clean stop leaves few requests in doubt."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                while self.connections:
                    for connection in [each for each in self.connections if each.is_idle]:
                        connection.transport.close()
                    await asyncio.sleep(DRAIN_POLL_SECONDS)

    async def close(self) -> None:
        for connection in list(self.connections):
            connection.transport.abort()
        await asyncio.sleep(0)
        await self.tasks.close()
        for user, principal in self._principals.items():
            if user is not None:
                await principal.backend.client.close()

    async def _log_in(self, host: str, token: bytes) -> Principal:
        """The token is SASL PLAIN's: whom to act as | NUL | name | NUL | password."""
        parts = token.split(b"\0", 3)
        if len(parts) != 3 or parts[0] not in (b"", parts[1]):
            raise BadCredentials("the login must have a name and a password, and no other name to act as")
        try:
            return self.principal(await self._logins.log_in(parts[1], parts[2], host))
        except Denied as error:
            raise BadCredentials(error.cause) from None
        except Unavailable as error:  # drivers retry this, but give up on bad credentials
            raise Overloaded(error.cause) from None

    def _forget_unused_users(self, name: str | None) -> None:
        """Drop the unused ones that have this name or are outdated, or each renewal would leave a client behind."""
        peers = [*self.connections, *(peer for peer in self._departed if peer.has_requests)]
        for user in self._principals.keys() - {peer.conversation.principal.user for peer in peers}:
            if user and (name_of(user) == name or self.view.grants.is_outdated(user)):
                self.tasks.spawn(self._principals.pop(user).backend.client.close())

    async def _replay_batches(self) -> None:
        await self.view.until_batch_log_exists()
        await batch_log.replay_forever(self.principal(None).backend)

    def _own_rows(self, user: str | None, table: TypedTable, equal: Mapping[str, bytes]) -> Iterable[dict[str, Any]]:
        """A user sees only its own traces and connections."""
        if table.keyspace == TRACES:
            return self._traces.rows(user, equal.get("session_id"))
        if table.name == "settings":
            return setting_rows(self._settings)
        peers = (peer for peer in self.connections if user in (None, peer.conversation.principal.user))
        return (row for peer in peers for row in client_rows(peer.transport, peer.conversation))

    def _listeners(self, type: str) -> list[Peer]:
        return [connection for connection in self.connections if type in connection.conversation.events]


def _may_read(principal: Principal, keyspace: str) -> bool:
    try:
        principal.backend.require(Right.READ, keyspace)
    except HypercellError:
        return False
    return True
