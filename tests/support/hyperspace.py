"""A hyperspace for tests with blocking clients, and two such clients: kazoo, and one that shows the bytes."""

import asyncio
import contextlib
import socket
import struct
import threading
from concurrent.futures import Future

import uvloop
from kazoo.client import KazooClient
from kazoo.protocol.serialization import Connect, ReplyHeader

from hypercell.rpc.address import split_address
from hypercell.runtime.settings import Settings
from hypercell_hyperspace.service import HyperspaceOptions, serve

PATIENCE = 30
BRIEF_SESSION_MS = 5000  # for a session that is to expire, but not while a busy machine stalls


@contextlib.contextmanager
def hyperspace_thread(directory, listen="127.0.0.1:0"):
    """Run the server on a loop of its own, and give its address."""
    started, stop = Future(), Future()

    async def run():
        try:
            async with serve(HyperspaceOptions("hyperspace", listen, Settings(), dir=str(directory))) as address:
                started.set_result(address)
                await asyncio.wrap_future(stop)
        except Exception as error:
            started.set_exception(error)

    thread = threading.Thread(target=uvloop.run, args=[run()])
    thread.start()
    try:
        yield started.result(PATIENCE)
    finally:
        stop.set_result(None)
        thread.join()


@contextlib.contextmanager
def kazoo(hosts, **options):
    retry = {"max_tries": -1, "delay": 0.02, "max_delay": 0.1}  # by default, `client.retry` tries only once
    client = KazooClient(hosts, connection_retry=retry, command_retry={**retry, "deadline": PATIENCE}, **options)
    client.start(PATIENCE)
    try:
        yield client
    finally:
        client.stop()
        client.close()


class RawClient:
    """Sends only what it is told to: no pings, no reconnection, and no goodbye."""

    def __init__(self, hosts):
        self.socket = socket.create_connection(split_address(hosts.split("/")[0].split(",")[0]), PATIENCE)
        self._replies = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._replies.close()
        self.socket.close()

    def hello(self, timeout_ms=10_000, session=0, password=bytes(16), last_zxid=0):
        self.send_frame(Connect(0, last_zxid, timeout_ms, session, password, False).serialize())
        return Connect.deserialize(self.frame(), 0)[0]

    def send_frame(self, body):
        self.socket.sendall(struct.pack(">i", len(body)) + body)

    def send(self, request, xid=1):
        self.send_frame(struct.pack(">ii", xid, request.type) + request.serialize())

    def frame(self):
        """Return the next message, or None once the server has hung up."""
        with contextlib.suppress(ConnectionResetError):
            if length := self._replies.read(4):
                return self._replies.read(int.from_bytes(length))
        return None

    def reply(self):
        return ReplyHeader.deserialize(self.frame(), 0)[0]

    def call(self, request):
        self.send(request)
        return self.reply()
