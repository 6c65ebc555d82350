"""The connection that a Database shares with its namespaces and tables."""

from __future__ import annotations

import asyncio
import atexit
import os
import weakref
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, TypeVar

from hypercell.api.loopthread import LoopThread, closed_error, forked_error
from hypercell.api.streams import next_or_none
from hypercell.client.client import Client
from hypercell.model.errors import Code, HypercellError

if TYPE_CHECKING:
    from hypercell.cql.native.runner import Runner

T = TypeVar("T")


class ClientConnection:
    """Wraps the internal client, and checks that it is open and used from the right process and event loop."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._loop = asyncio.get_running_loop()
        self._pid = os.getpid()
        self._closed = False
        self._runner: Runner | None = None

    def client(self) -> Client:
        if self._pid != os.getpid():
            raise forked_error()
        if self._closed:
            raise closed_error()
        if asyncio.get_running_loop() is not self._loop:
            raise HypercellError(Code.INVALID_OPERATION, "the connection belongs to another event loop")
        return self._client

    def runner(self) -> Runner:
        """Return what runs this connection's CQL, and keeps its prepared statements."""
        client = self.client()
        if self._runner is None:
            from hypercell.cql.native.runner import Runner  # slow to import

            self._runner = Runner(client)
        return self._runner

    async def close(self) -> None:
        if not self._closed and self._pid == os.getpid():
            client, self._closed = self.client(), True
            await asyncio.shield(client.close())  # if this were cancelled, a second close() would not finish it


class BlockingConnection:
    """A connection with its own event loop thread. It closes when it is garbage-collected, or when Python exits."""

    def __init__(self, thread: LoopThread, connection: ClientConnection) -> None:
        self.run = thread.run
        self.post = thread.post
        self.check = thread.check

        def close(wait: bool = True) -> None:  # not a method: the finalizer must not keep `self` alive
            atexit.unregister(close)
            thread.stop(connection.close)
            if wait:
                thread.join()

        self.close = close
        weakref.finalize(self, close, wait=False).atexit = False
        # atexit handlers run in reverse order, so this runs before kazoo's. After kazoo's, calls would time out.
        atexit.register(close)

    def iterate(self, items: AsyncIterator[T]) -> Iterator[T]:
        """Iterate over an async generator. If it is abandoned, the event loop's finalizer hook closes it."""
        while (item := self.run(next_or_none(items))) is not None:
            yield item
