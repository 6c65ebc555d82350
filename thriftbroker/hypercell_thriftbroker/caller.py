"""One client address with one user, and the handles that all of its connections share."""

from __future__ import annotations

import asyncio
import logging
import secrets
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


class Caller:
    """Handles are random, so that a stale one, or one from before a restart, does not name something else."""

    def __init__(
        self, address: str, principal: Principal, grants: Grants, clock: Clock, tasks: Tasks, memory: Memory
    ) -> None:
        self.address = address
        self.user, self.client, self.files, self.shared_mutators = principal
        self.grants = grants
        self.clock = clock
        self.tasks = tasks
        self.memory = memory
        self.transports: set[asyncio.Transport] = set()
        self.namespaces: dict[int, str] = {}  # the path of each namespace handle
        self._handles: dict[int, Handle] = {}

    def open(self, make: Callable[[], Handle]) -> int:
        """Return the number of a new handle. At the limit, `make` is not called."""
        if len(self._handles) >= MAX_HANDLES:
            raise HypercellError(Code.LIMIT_EXCEEDED, f"{self.address} has {MAX_HANDLES:,} handles open; close some")
        handle, number = make(), 0
        while not number or number in self._handles:
            number = secrets.randbits(handle.ID_BITS)
        self._handles[number], handle.number = handle, number
        if isinstance(handle, NamespaceHandle):
            self.namespaces[number] = handle.path
        return number

    def get(self, kind: type[H], number: int) -> H:
        handle = self._handles.get(number)
        if not isinstance(handle, kind):
            raise BadHandle(kind, number)
        return handle

    def pop(self, kind: type[H], number: int) -> H:
        handle = self.get(kind, number)
        del self._handles[number]
        self.namespaces.pop(number, None)
        handle.number = 0
        return handle

    def path(self, ns: int, name: bytes) -> str:
        return path_below(self.get(NamespaceHandle, ns).path, name)

    async def table(self, ns: int, name: bytes) -> Table:
        return await self.client.table(self.path(ns, name))

    def inherit(self, namespaces: dict[int, str]) -> None:
        """Take over the namespace handles that this caller opened with the previous broker."""
        self.namespaces.update(namespaces)
        for number, path in namespaces.items():
            self._handles[number] = NamespaceHandle(path)
            self._handles[number].number = number

    def sweep(self) -> None:
        for handle in self._handles.values():
            handle.sweep()

    async def release(self) -> None:
        """Release every handle, oldest first. There is no one left to tell of a failure."""
        handles, self._handles = self._handles, {}
        for handle in handles.values():
            try:
                await handle.release()
            except Exception:
                logger.exception("%s left a %s open, and closing it failed", self.address, handle.NOUN)
