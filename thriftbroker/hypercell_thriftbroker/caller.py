"""Who makes a call, and the handles that the connections of one address and name share."""

from __future__ import annotations

import asyncio
import logging
import secrets
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from hypercell.access.grants import Grants
from hypercell.client.table import Table
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_HANDLES
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import Tasks
from hypercell_thriftbroker.handles import Handle
from hypercell_thriftbroker.memory import Memory
from hypercell_thriftbroker.names import path_below
from hypercell_thriftbroker.principal import Principal

logger = logging.getLogger(__name__)


class BareError(HypercellError):
    """Its message has Hypertable's fixed words in place of the call's arguments."""


class BadHandle(BareError):
    def __init__(self, kind: type[Handle], number: int) -> None:
        super().__init__(kind.BAD_ID, f"Invalid {kind.NOUN} id: {number}")


class NamespaceHandle(Handle):
    NOUN = "namespace"
    BAD_ID = Code.THRIFTBROKER_BAD_NAMESPACE_ID
    ID_BITS = 31

    def __init__(self, path: str) -> None:
        self.path = path


H = TypeVar("H", bound=Handle)


class Pool:
    """The connections of one address and name, whichever certificate or password each gave, and their handles.

    Handles are random, so that a stale one, or one from before a restart, does not name something else.
    """

    def __init__(self, address: str, name: str | None) -> None:
        self.address, self.name = address, name
        self.connections: dict[asyncio.Transport, str | None] = {}  # with the user of each
        self.namespaces: dict[int, str] = {}  # the path of each namespace handle
        self.handles: dict[int, Handle] = {}
        self.opened_by = Counter[str | None]()  # so that a revoked certificate's handles use up no other's allowance

    def add(self, number: int, handle: Handle, opener: str | None) -> None:
        self.handles[number], handle.number, handle.opener = handle, number, opener
        self.opened_by[opener] += 1
        if isinstance(handle, NamespaceHandle):
            self.namespaces[number] = handle.path

    def remove(self, handle: Handle) -> None:
        del self.handles[handle.number]
        self.namespaces.pop(handle.number, None)
        self.opened_by[handle.opener] -= 1
        handle.number = 0

    def users(self) -> set[str | None]:
        """Return those whose clients it needs. A namespace handle is only a path."""
        openers = {handle.opener for number, handle in self.handles.items() if number not in self.namespaces}
        return openers.union(self.connections.values())

    def sweep(self) -> None:
        for handle in self.handles.values():
            handle.sweep()

    async def release(self) -> None:
        """Release every handle, oldest first. There is no one left to tell of a failure."""
        for handle in self.handles.values():
            try:
                await handle.release()
            except Exception:
                logger.exception("%s left a %s open, and closing it failed", self.address, handle.NOUN)
        self.handles.clear()


class Caller:
    """The user of one connection. `namesakes` are the principals of its name, its own included."""

    def __init__(
        self,
        pool: Pool,
        principal: Principal,
        namesakes: list[Principal],
        grants: Grants,
        clock: Clock,
        tasks: Tasks,
        memory: Memory,
    ) -> None:
        self.pool, self.address = pool, pool.address
        self.user, self.client, self.files, self.shared_mutators = principal
        self.namesakes = namesakes
        self.grants = grants
        self.clock = clock
        self.tasks = tasks
        self.memory = memory

    def open(self, make: Callable[[], Handle]) -> int:
        """Return the number of a new handle. At the limit, `make` is not called."""
        if self.pool.opened_by[self.user] >= MAX_HANDLES:
            raise HypercellError(Code.LIMIT_EXCEEDED, f"{self.address} has {MAX_HANDLES:,} handles open; close some")
        handle, number = make(), 0
        while not number or number in self.pool.handles:
            number = secrets.randbits(handle.ID_BITS)
        self.pool.add(number, handle, self.user)
        return number

    def get(self, kind: type[H], number: int) -> H:
        handle = self.pool.handles.get(number)
        if not isinstance(handle, kind):
            raise BadHandle(kind, number)
        return handle

    def pop(self, kind: type[H], number: int) -> H:
        self.pool.remove(handle := self.get(kind, number))
        return handle

    def path(self, ns: int, name: bytes) -> str:
        return path_below(self.get(NamespaceHandle, ns).path, name)

    async def table(self, ns: int, name: bytes) -> Table:
        return await self.client.table(self.path(ns, name))
