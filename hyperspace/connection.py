"""One client's connection: the handshake, then requests, answered in the order in which they came."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from functools import partial

from hypercell.limits import KIB, MIB
from hypercell.rpc.frames import FrameProtocol
from hypercell.security.credentials import peer_of
from hyperspace import protocol
from hyperspace.access import Permission, may_read
from hyperspace.protocol import READS, WRITES, Hello, Malformed, Op, Request, Status
from hyperspace.sessions import Lease, Sessions
from hyperspace.store import Store
from hyperspace.watches import On

HELLO_SECONDS = 10  # then a silent connection is closed
MAX_UNANSWERED_BYTES = 16 * MIB  # of requests; past it, the socket is not read
REQUEST_OVERHEAD_BYTES = 256  # what a waiting request counts for beyond its length
MAX_GATHERED_BYTES = 64 * KIB  # of replies, before they go to the socket
MAX_WATCHES = 1_000_000  # past it, the connection is closed

logger = logging.getLogger(__name__)


class Connection(FrameProtocol):
    """Writes are pipelined. A read waits for this connection's earlier writes, and for no one else's."""

    def __init__(self, store: Store, sessions: Sessions, connections: set[Connection]) -> None:
        super().__init__(protocol.MAX_REQUEST_BYTES)
        self._store = store
        self._sessions = sessions
        self._connections = connections
        self._loop = asyncio.get_running_loop()
        self._lease: Lease | None = None
        self._waiting: deque[tuple[int, Request, int]] = deque()  # xid, request, size
        self._writes = 0  # in the store's line
        self._unanswered_bytes = 0
        self._gathered = bytearray()
        self._congested = False  # the client is not reading its replies
        self._finished = False  # it takes no more requests

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._peer = peer_of(transport.get_extra_info("ssl_object"))
        self._connections.add(self)
        self._hello_timer = self._loop.call_later(HELLO_SECONDS, self.hang_up)

    def connection_lost(self, exc: Exception | None) -> None:
        self._finish()
        self._hello_timer.cancel()
        self._connections.discard(self)
        self._store.watches.forget(self)
        if self._lease and self._lease.hang_up == self.hang_up:
            self._lease.hang_up = None

    def hang_up(self) -> None:
        """Close at once. No request of this connection joins the store's line afterwards."""
        self._finish()
        self.transport.abort()

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._loop.call_soon(self._advance)

    def buffer_updated(self, nbytes: int) -> None:
        if self._lease:
            self._lease.heard = True
        try:
            super().buffer_updated(nbytes)
        except Malformed as error:
            logger.warning("closing the connection of %s: %s", self.transport.get_extra_info("peername"), error)
            self.hang_up()
        self._advance()
        self._flush()

    def frame_received(self, body: memoryview) -> None:
        if self._finished:
            return
        if self._lease is None:
            self._greet(protocol.decode_hello(body))
            return
        xid, request = protocol.decode_request(body)
        size = len(body) + REQUEST_OVERHEAD_BYTES
        self._unanswered_bytes += size
        if request.op == Op.PING and not self._congested:  # out of turn, so that a slow disk does not look like death
            self._answer(xid, size, Status.OK)
        else:
            self._waiting.append((xid, request, size))

    def send(self, message: bytes) -> None:
        if not self._gathered:
            self._loop.call_soon(self._flush)
        self._gathered += message
        if len(self._gathered) > MAX_GATHERED_BYTES:
            self._flush()

    def _flush(self) -> None:
        gathered, self._gathered = self._gathered, bytearray()
        if gathered and not self.transport.is_closing():
            self.transport.write(gathered)

    def _finish(self) -> None:
        self._finished = True
        self._waiting.clear()

    def _say_goodbye(self) -> None:
        self._finish()
        self._flush()
        self.transport.close()

    def _greet(self, hello: Hello) -> None:
        self._hello_timer.cancel()
        if hello.session == 0:
            lease = self._sessions.open(hello.timeout_ms)
        elif hello.last_zxid <= self._store.tree.zxid and (
            known := self._sessions.resume(hello.session, hello.password)
        ):
            lease = known
        else:  # also if the client has seen a later state than ours, as after a restore from a copy
            self.send(protocol.EXPIRED)
            self._say_goodbye()
            return
        if lease.hang_up:
            lease.hang_up()
        self._lease, lease.hang_up, lease.heard = lease, self.hang_up, True
        # The welcome waits in line, so whatever the last connection left there is settled by then.
        self._writes += 1
        self._store.submit(lease.session, Request(Op.HELLO), partial(self._welcome, lease))

    def _welcome(self, lease: Lease, status: Status, result: bytes) -> None:
        """Admit the session even if it could not be recorded: a full disk must not keep readers out."""
        lease.heard = True
        self.send(protocol.welcome(lease.session))
        self._writes -= 1
        self._advance()

    def _advance(self) -> None:
        while self._lease and self._waiting and not self._congested:
            xid, request, size = self._waiting[0]
            if self._writes and request.op not in WRITES:
                break
            self._waiting.popleft()
            if request.op in WRITES:
                self._write(self._lease, xid, request, size)
            elif request.op in READS:
                self._answer(xid, size, *self._read(request))
            else:
                self._answer(xid, size, Status.OK if request.op in (Op.AUTH, Op.PING) else Status.UNIMPLEMENTED)
        if self.transport.is_closing():
            return
        if self._unanswered_bytes > MAX_UNANSWERED_BYTES:
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()

    def _write(self, lease: Lease, xid: int, request: Request, size: int) -> None:
        def done(status: Status, result: bytes) -> None:
            self._writes -= 1
            self._answer(xid, size, status, result)
            if request.op == Op.CLOSE:
                self._say_goodbye()
            self._advance()

        self._writes += 1
        if request.op == Op.CLOSE:
            self._finish()
            self._sessions.end(lease.session.id)
        self._store.submit(lease.session, request, done, self._peer)

    def _read(self, request: Request) -> tuple[Status, bytes]:
        tree, op, path = self._store.tree, request.op, request.path
        permissions = Permission.READ | Permission.ADMIN if op == Op.GET_ACL else Permission.READ
        # ZooKeeper tells anyone whether a node exists. Here that is left to services.
        if (op != Op.EXISTS or self._peer.user is not None) and not may_read(tree, path, self._peer, permissions):
            return Status.NO_AUTH, b""
        node = tree.nodes.get(path)
        if request.watch and (node or op == Op.EXISTS):
            self._store.watches.add(self, On.DATA if op in (Op.EXISTS, Op.GET_DATA) else On.CHILDREN, path)
            if self._store.watches.count(self) > MAX_WATCHES:
                self.hang_up()
        if node is None:
            return Status.NO_NODE, b""
        if op == Op.GET_DATA:
            return Status.OK, protocol.buffer(node.data) + protocol.stat(node)
        if op == Op.EXISTS:
            return Status.OK, protocol.stat(node)
        if op == Op.GET_ACL:
            return Status.OK, protocol.acl(node.acl) + protocol.stat(node)
        names = protocol.strings(tree.children.get(path, ()))
        return Status.OK, names if op == Op.GET_CHILDREN else names + protocol.stat(node)

    def _answer(self, xid: int, size: int, status: Status, result: bytes = b"") -> None:
        self._unanswered_bytes -= size
        self.send(protocol.reply(xid, self._store.tree.zxid, status, result))
