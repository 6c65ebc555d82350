"""The compiled half of a server's connection (server.py): runs each call, and replies within the memory budgets."""

cimport cython

from hypercell.rpc.frame_splitter cimport FrameSplitter
from hypercell.rpc.kernels.message cimport pieces_of
from hypercell.rpc.sending cimport send_small

from asyncio import Future, get_running_loop
from functools import partial
from types import CoroutineType

from hypercell.model.errors import Code, Unavailable
from hypercell.rpc.codec import UNDECODABLE, error_frame
from hypercell.runtime import budget
from hypercell.runtime.budget import Claim
from hypercell.runtime.eager_future import when_done

cdef Py_ssize_t FREE_BYTES = budget.FREE_BYTES
cdef Py_ssize_t MAX_UNREAD_BYTES = FREE_BYTES  # of small replies queued on a connection; further ones need a claim

cdef enum:
    CALL_OVERHEAD_BYTES = 1024  # the memory charged for a pending call, on top of its frame
    MAX_POSTPONED_CALLS = 1024  # per connection: calls that wait for memory for their replies


cdef class Dispatcher(FrameSplitter):
    cdef public object _server
    cdef public object _handlers
    cdef public object _reception  # until the peer's greeting is accepted
    cdef list gathered  # small replies, coalesced while one read is processed; otherwise None
    cdef Py_ssize_t gathered_bytes
    cdef Py_ssize_t postponed
    cdef Py_ssize_t small_call_bytes  # of pending small calls

    def wants_input(self):
        """Stop reading from a peer that does not read its replies. A few large replies do not block small calls."""
        return (<object>self).outbox.unclaimed_bytes <= MAX_UNREAD_BYTES and self.postponed <= MAX_POSTPONED_CALLS

    def buffer_updated(self, size_t nbytes):
        self.gathered = []
        try:
            self.receive(nbytes)
        finally:
            replies, self.gathered, self.gathered_bytes = self.gathered, None, 0
        if replies:
            send_small(self, replies)
        if self.postponed or (<object>self).outbox.is_busy:
            (<object>self).regulate_input()

    def frame_received(self, body):
        self.admit(body, None)

    def claimed_frame_received(self, body, claim):
        self.admit(body, claim)

    cdef int take_frame(self, bytes body) except -1:
        return self.admit(body, None)

    cdef int admit(self, body, claim) except -1:
        cdef Exchange exchange = Exchange.__new__(Exchange)
        exchange.connection, exchange.request_claim = self, claim
        exchange.frame_bytes = len(body) if claim is None else 0
        try:
            if self._reception is not None:
                (<object>self)._receive(self._reception, memoryview(body), claim)
                return 0
            exchange.call_id, call = self._server.decode(body)
        except UNDECODABLE:
            exchange.release_request()
            (<object>self).transport.abort()
            return 0
        if self.small_call_bytes > FREE_BYTES and claim is None and self._server.room_for_small_calls < 0:
            refusal = Unavailable(Code.BUSY, "too many calls wait at this server")
            return send_small(self, (error_frame(exchange.call_id, refusal),))
        return exchange.run(call)

    cdef int send_or_gather(self, tuple reply) except -1:
        if self.gathered is None or self.gathered_bytes > FREE_BYTES:
            return send_small(self, reply)
        self.gathered.append(reply[0])
        self.gathered_bytes += len(reply[0])
        return 0


@cython.final
cdef class Exchange:
    """One call, from its frame to its reply. Calling it with the handler's future finishes it."""

    cdef Dispatcher connection
    cdef object call_id
    cdef object repeat  # the call, if it may be run again; others are not kept, so that their frames can be freed
    cdef object request_claim  # of a large frame, until it is released
    cdef Py_ssize_t frame_bytes  # of a small one
    cdef object reply_claim  # once a reply has had to wait for memory

    def __call__(self, outcome):
        self.count_waiting(-1)
        if outcome.cancelled():  # not NOT_SERVING, which promises that nothing was done
            error = Unavailable(Code.COMM_BROKEN_CONNECTION, "the server is stopping")
        else:
            error = outcome.exception()
        if error is not None:
            self.reply((error_frame(self.call_id, error),))
        elif isinstance(result := outcome.result(), Future):
            self.release_request()
            self.repeat, self.frame_bytes = None, 0
            self.wait_for(result)
        else:
            self.reply(pieces_of((self.call_id, 0, result)))

    def run_again(self):
        cdef object connection = self.connection
        self.count_waiting(-1)
        self.connection.postponed -= 1
        connection.regulate_input()
        if connection.transport.is_closing():
            self.reply_claim.release()
            self.release_request()
        else:
            self.run(self.repeat)

    cdef int run(self, call) except -1:
        try:
            result = self.connection._handlers[type(call)](call)
        except Exception as error:
            self.repeat = None
            return self.reply((error_frame(self.call_id, error),))
        self.repeat = call if call.repeatable else None
        if type(result) is CoroutineType:
            return self.wait_for(self.connection._server.tasks.start(result))
        if isinstance(result, Future):
            return self.wait_for(result)
        if self.repeat is not None:
            self.connection._poller.on_read_answered()
        return self.reply(pieces_of((self.call_id, 0, result)))

    cdef int wait_for(self, future) except -1:
        self.count_waiting(1)
        when_done(future, self)
        return 0

    cdef int reply(self, tuple pieces) except -1:
        cdef object connection = self.connection
        cdef bint is_small = self.reply_claim is None and len(pieces) == 1 and len(pieces[0]) <= FREE_BYTES
        if is_small and <Py_ssize_t>connection.outbox.unclaimed_bytes <= MAX_UNREAD_BYTES:
            self.connection.send_or_gather(pieces)
            return self.release_request()
        claim = self.reply_claim = self.reply_claim or Claim(self.connection._server.budgets.replies)
        size = max(sum(map(len, pieces)), FREE_BYTES + 1)
        if self.repeat is not None and not connection.transport.is_closing() and not claim.try_hold(size):
            claim.hold_then(size, partial(get_running_loop().call_soon, self.run_again))
            self.connection.postponed += 1
            return self.count_waiting(1)
        claim.charge(size)
        connection.send_claimed(pieces, claim)
        return self.release_request()

    cdef int release_request(self) except -1:
        claim, self.request_claim = self.request_claim, None
        if claim is not None:
            claim.release()
        return 0

    cdef int count_waiting(self, int calls) except -1:
        cdef Py_ssize_t size = calls * (self.frame_bytes + CALL_OVERHEAD_BYTES)
        if self.request_claim is None:
            self.connection.small_call_bytes += size
            self.connection._server.room_for_small_calls -= size
        return 0
