"""A Thrift broker with no sockets, so that a test decides which calls arrive in one turn of the event loop."""

import asyncio
import contextlib

from hypercell.runtime.clock import Clock
from hypercell_thriftbroker.broker import Broker
from hypercell_thriftbroker.connection import Connection
from hypercell_thriftbroker.memory import Memory
from tests.support.streams import deliver
from tests.support.thrift import framed, message, parse_reply


class Peer:
    """The transport of one connection. With `general`, that has no fast path."""

    def __init__(self, broker, general=False):
        self.written = bytearray()
        self._closed = False
        self._changed = asyncio.Event()
        self.connection = Connection(broker)
        self.connection.connection_made(self)
        if general:
            self.connection._batches = None

    def deliver(self, data):
        deliver(self.connection, data, self.is_closing)

    async def reply(self):
        """Return the next frame, or None if the connection ends first."""
        while len(self.written) < (end := 4 + int.from_bytes(self.written[:4])):
            if self._closed:
                return None
            self._changed.clear()
            await self._changed.wait()
        frame, self.written = bytes(self.written[:end]), self.written[end:]
        return frame

    def writelines(self, pieces):
        self.written += b"".join(pieces)
        self._changed.set()

    def close(self):
        if not self._closed:
            self._closed = True
            self._changed.set()
            asyncio.get_running_loop().call_soon(self.connection.connection_lost, None)

    abort = close

    def is_closing(self):
        return self._closed

    def can_write_eof(self):
        return True

    def get_extra_info(self, name):
        return None

    def pause_reading(self):
        pass

    resume_reading = pause_reading


class BrokerInProcess:
    """`ns` is a handle of the root namespace, which all its connections share."""

    def __init__(self, broker, first, ns):
        self.memory, self.caller, self.ns = broker.memory, first.connection._caller, ns
        self._broker = broker

    def send(self, *bodies, general=False):
        """Send calls on a new connection, and return its Peer."""
        peer = Peer(self._broker, general)
        peer.deliver(b"".join(map(framed, bodies)))
        return peer

    async def ask(self, bodies, general=False):
        """Send each call on a connection of its own, all in one turn. Return their replies."""
        peers = [self.send(body, general=general) for body in bodies]
        replies = [await peer.reply() for peer in peers]
        for peer in peers:
            peer.close()
        return replies

    async def ask_in_turn(self, bodies, general=False):
        return [(await self.ask([body], general))[0] for body in bodies]


@contextlib.asynccontextmanager
async def broker_of(cluster):
    """It shares the client of a LocalCluster, and so its cached tables."""
    broker = Broker(cluster.client, "", Clock(), Memory.of())
    try:
        first = Peer(broker)
        first.deliver(framed(message("namespace_open", "/")))
        yield BrokerInProcess(broker, first, parse_reply(await first.reply())[2].success)
    finally:
        await broker.close()
