"""One client's connection: the handshake, then requests, answered in the order in which they came."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from functools import partial
from typing import NamedTuple

from hypercell.catalog.records import ABOUT_HYPERSPACE
from hypercell.model.limits import KIB, MIB
from hypercell.rpc.credentials import ANONYMOUS, MAX_ANONYMOUS_BYTES, peer_of
from hypercell.rpc.frames import FrameProtocol
from hypercell.runtime.budget import FREE_BYTES, Budgets, Claim
from hypercell_hyperspace import protocol
from hypercell_hyperspace.access import Permission, has_roles, is_revoked, may_read
from hypercell_hyperspace.protocol import READS, WRITES, Hello, Malformed, Op, Request, Status
from hypercell_hyperspace.sessions import Lease, Sessions
from hypercell_hyperspace.store import Store
from hypercell_hyperspace.watches import On

HELLO_SECONDS = 10  # then a silent connection is closed
MAX_UNANSWERED_BYTES = 16 * MIB  # of requests; past it, or with no room in the budget, the socket is not read
REQUEST_OVERHEAD_BYTES = 256  # what a waiting request counts for beyond its length
MAX_GATHERED_BYTES = 64 * KIB  # of replies, before they go to the socket
MAX_WATCHES = 1_000_000  # past it, the connection is closed
MAX_SESSIONS_FOR_ANONYMOUS = 20_000  # with so many in all, a peer without a valid certificate gets no new one

logger = logging.getLogger(__name__)


class _Pending(NamedTuple):
    xid: int
    request: Request
    size: int
    claim: Claim | None  # of a long frame


class Connection(FrameProtocol):
    """Writes are pipelined. A read waits for this connection's earlier writes, and for no one else's."""

    def __init__(
        self, store: Store, sessions: Sessions, connections: set[Connection], budgets: Budgets, about: bytes = b""
    ) -> None:
        super().__init__(protocol.MAX_REQUEST_BYTES, budgets.requests)
        self._store = store
        self._about = about  # the data of the node that describes this process
        self._sessions = sessions
        self._connections = connections
        self._loop = asyncio.get_running_loop()
        self._lease: Lease | None = None
        self._waiting: deque[_Pending] = deque()
        self._writes = 0  # in the store's queue
        self._unanswered_bytes = 0
        self._gathered = bytearray()
        self._backlog = Claim(budgets.requests, MAX_UNANSWERED_BYTES)
        self._replies = budgets.replies
        self._reply_claim: Claim | None = None  # for the large reply to the first read that waits
        self._finished = False  # it takes no more requests
        self._is_leaving = False  # it closes once all has been sent

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._peer = peer_of(transport.get_extra_info("ssl_object"))
        self._connections.add(self)
        self._hello_timer = self._loop.call_later(HELLO_SECONDS, self.hang_up)
        if self._peer.user == ANONYMOUS:
            self._max_frame_bytes = MAX_ANONYMOUS_BYTES

    def connection_lost(self, exc: Exception | None) -> None:
        self._finish()
        super().connection_lost(exc)
        self._backlog.release()
        self._hello_timer.cancel()
        self._connections.discard(self)
        self._store.watches.forget(self)
        if self._lease and self._lease.hang_up == self.hang_up:
            self._lease.hang_up = None

    def hang_up(self) -> None:
        """Close at once. No request of this connection joins the store's queue afterwards."""
        self._finish()
        self.transport.abort()

    def wants_input(self) -> bool:
        size = self._unanswered_bytes
        if size <= FREE_BYTES or self._finished:
            self._backlog.release()
            return True
        return size <= MAX_UNANSWERED_BYTES and self._backlog.try_hold(size)

    def may_claim(self) -> bool:
        return not (self._waiting or self.outbox.is_busy)

    def output_drained(self) -> None:
        self._advance()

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

    def claimed_frame_received(self, body: memoryview, claim: Claim) -> None:
        count = len(self._waiting)
        try:
            self.frame_received(body)
        finally:
            if len(self._waiting) > count:
                self._waiting.append(self._waiting.pop()._replace(claim=claim))
            else:
                claim.release()

    def frame_received(self, body: memoryview) -> None:
        if self._finished:
            return
        if self._lease is None:
            self._greet(protocol.decode_hello(body))
            return
        xid, request = protocol.decode_request(body)
        pending = _Pending(xid, request, len(body) + REQUEST_OVERHEAD_BYTES, None)
        self._unanswered_bytes += pending.size
        # Out of order, so that a slow disk is not taken for a crash.
        if request.op == Op.PING and not self.outbox.is_busy:
            self._answer(pending, Status.OK)
        else:
            self._waiting.append(pending)

    def send(self, message: bytes) -> None:
        if not self._gathered:
            self._loop.call_soon(self._flush)
        self._gathered += message
        if len(self._gathered) > MAX_GATHERED_BYTES:
            self._flush()

    def _flush(self) -> None:
        gathered, self._gathered = self._gathered, bytearray()
        if gathered:
            self.outbox.send((gathered,))

    def _finish(self) -> None:
        self._finished = True
        waiting, self._waiting = self._waiting, deque()
        for claim in filter(None, [self._reply_claim, *(pending.claim for pending in waiting)]):
            claim.release()

    def _say_goodbye(self) -> None:
        self._is_leaving = True
        self._finish()
        self._flush()
        self._advance()

    def _greet(self, hello: Hello) -> None:
        self._hello_timer.cancel()
        is_crowded = hello.session == 0 and len(self._sessions) >= MAX_SESSIONS_FOR_ANONYMOUS
        tree, is_anonymous = self._store.tree, self._peer.user == ANONYMOUS
        if (is_anonymous and (is_crowded or not has_roles(tree))) or (is_crowded and is_revoked(tree, self._peer)):
            self.hang_up()
            return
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
        # The welcome is queued like a write, so the session's earlier writes are settled before it is sent.
        self._writes += 1
        self._store.submit(lease.session, Request(Op.HELLO), partial(self._welcome, lease))

    def _welcome(self, lease: Lease, status: Status, result: bytes) -> None:
        """Admit the session even if it could not be recorded: a full disk must not keep readers out."""
        lease.heard = True
        self.send(protocol.welcome(lease.session))
        self._writes -= 1
        self._advance()

    def _advance(self) -> None:
        while (
            self._lease
            and self._waiting
            and not self.outbox.is_busy
            and not (self._reply_claim and self._reply_claim.is_waiting)
        ):
            op = self._waiting[0].request.op
            is_refused = op not in (Op.CLOSE, Op.PING) and is_revoked(self._store.tree, self._peer)
            if self._writes and (is_refused or op not in WRITES):
                break
            pending = self._waiting.popleft()
            if is_refused:
                room, self._reply_claim = self._reply_claim, None
                self._answer(pending, Status.AUTH_FAILED, room=room)
            elif op in WRITES:
                self._write(self._lease, pending)
            elif op in READS:
                self._answer_read(pending)
            else:
                self._answer(pending, Status.OK if op in (Op.AUTH, Op.PING) else Status.UNIMPLEMENTED)
        if self._is_leaving and not self.outbox.is_busy:
            self.transport.close()
        self.regulate_input()

    def _answer_read(self, pending: _Pending) -> None:
        """If there is no memory for a large reply, the read is run again once there is."""
        status, result = self._read(pending.request)
        if len(result) > FREE_BYTES and not self._finished:
            self._reply_claim = self._reply_claim or Claim(self._replies)
            if not self._reply_claim.try_hold(len(result)):
                self._reply_claim.hold_then(len(result), partial(self._loop.call_soon, self._advance))
                self._waiting.appendleft(pending)
                return
        room, self._reply_claim = self._reply_claim, None
        self._answer(pending, status, result, room)

    def _write(self, lease: Lease, pending: _Pending) -> None:
        request = pending.request

        def done(status: Status, result: bytes) -> None:
            self._writes -= 1
            self._answer(pending, status, result)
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
        if path == ABOUT_HYPERSPACE and op == Op.GET_DATA and self._peer.user is None:
            return Status.OK, protocol.buffer(self._about) + protocol.stat(tree.nodes["/"])
        permissions = Permission.READ | Permission.ADMIN if op == Op.GET_ACL else Permission.READ
        # ZooKeeper tells anyone whether a node exists. Here that is left to services.
        if (op != Op.EXISTS or self._peer.user is not None) and not may_read(tree, path, self._peer, permissions):
            return Status.NO_AUTH, b""
        node = tree.nodes.get(path)
        if request.watch and (node or (op == Op.EXISTS and self._peer.user != ANONYMOUS)):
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

    def _answer(self, pending: _Pending, status: Status, result: bytes = b"", room: Claim | None = None) -> None:
        self._unanswered_bytes -= pending.size
        reply = protocol.reply(pending.xid, self._store.tree.zxid, status, result)
        if room:
            self._flush()
            self.send_claimed((reply,), room)
        else:
            self.send(reply)
        if pending.claim:
            pending.claim.release()
