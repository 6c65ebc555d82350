"""Connections to a catalog, and a proxy that loses or delays what passes between one and its server."""

import asyncio
import contextlib

from kazoo.protocol.serialization import Transaction

from hypercell.catalog.connection import Connection
from hypercell.rpc.address import join_address, split_address
from hypercell.runtime.tasks import Tasks

PATIENCE = 30


@contextlib.asynccontextmanager
async def connected(hosts, session_timeout=PATIENCE):
    catalog = await Connection.open(hosts, session_timeout, PATIENCE)
    try:
        yield catalog
    finally:
        await catalog.close()


class Proxy:
    """An async context manager. `on_request` and `on_reply` see each transaction, and return whether it passes.

    Both are async, and are given the request's bytes. A message that does not pass takes its connection with it.
    """

    def __init__(self, server):
        self.on_request = self.on_reply = self.let_pass
        self.refusing = False
        self._server = server
        self._links = []
        self._silent = []
        self._tasks = Tasks()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(lambda *link: self._tasks.spawn(self._serve(*link)), "127.0.0.1", 0)
        self.address = join_address(*self._listener.sockets[0].getsockname())
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        await self._tasks.close()

    def cut(self):
        """Break the connections, and take no more until `mend`."""
        self.refusing = True
        for writer in self._links:
            writer.close()

    def mend(self):
        self.refusing = False

    def fall_silent(self):
        """Leave the present connections open, but pass nothing on them. New ones work."""
        self._silent = list(self._links)

    def lose(self, what, containing, meanwhile=None):
        """Lose the "request" or "reply" of the next transaction with these bytes. Return an event that says when."""
        lost = asyncio.Event()

        async def judge(request):
            if lost.is_set() or containing not in request:
                return True
            if meanwhile:
                await meanwhile()
            lost.set()
            return False

        setattr(self, f"on_{what}", judge)
        return lost

    async def let_pass(self, request):
        return True

    async def _serve(self, from_client, to_client):
        transactions = {}  # by xid

        async def request_passes(body):
            if int.from_bytes(body[4:8]) != Transaction.type:
                return True
            transactions[body[:4]] = body
            return await self.on_request(body)

        async def reply_passes(body):
            return body[:4] not in transactions or await self.on_reply(transactions.pop(body[:4]))

        with contextlib.closing(to_client):
            from_server, to_server = await asyncio.open_connection(*split_address(self._server))
            with contextlib.closing(to_server):
                if not self.refusing:
                    self._links += [to_client, to_server]
                    requests = self._tasks.start(self._pump(from_client, to_server, request_passes))
                    replies = self._tasks.start(self._pump(from_server, to_client, reply_passes))
                    await asyncio.wait([requests, replies], return_when=asyncio.FIRST_COMPLETED)

    async def _pump(self, reader, writer, passes):
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                length = await reader.readexactly(4)
                body = await reader.readexactly(int.from_bytes(length))
                if not await passes(body) or writer.is_closing():
                    return
                if writer not in self._silent:
                    writer.write(length + body)
