"""The compiled half of a channel's connection (channel.py): sends calls, and gives each result to its future."""

from cpython.time cimport monotonic

from hypercell.rpc.frame_splitter cimport FrameSplitter
from hypercell.rpc.sending cimport send_small

from hypercell.model.errors import Code
from hypercell.rpc.codec import UNDECODABLE, decode_reply, result_decoder
from hypercell.runtime.eager_future import EagerFuture


cdef class Requester(FrameSplitter):
    cdef public object _loop
    cdef public dict _pending  # by call id: its future, the decoder of its result, and its deadline
    cdef public dict _held  # the requests by call id, until the connection is greeted and logged in; then None
    cdef list unsent  # the pieces of this iteration's calls
    cdef public object _sweeper  # the timer that looks at the deadlines, while there are any
    cdef public object _greeting  # until it is answered
    cdef public bint _heard  # whether any reply has arrived since the last timeout

    def __cinit__(self):
        self._pending, self._held, self.unsent = {}, {}, []

    def call(self, call_id, call, tuple request not None, double timeout):
        cdef object connection = self
        reply = EagerFuture(loop=self._loop)
        if self._held is not None:
            self._held[call_id] = request
        elif self.unsent:
            self.unsent.extend(request)
        elif connection.outbox.is_busy:
            connection.outbox.send(request, key=call_id)
        elif self._pending and len(request) == 1:  # coalesce the calls of one event loop iteration
            self.unsent.extend(request)
            self._loop.call_soon(self._send_unsent)
        else:
            send_small(self, request)
        self._pending[call_id] = reply, result_decoder(type(call)), monotonic() + timeout
        if len(self._pending) > 1:
            self._poller.pause()
        elif call.repeatable:
            self._poller.on_request_sent()
        else:
            self._poller.on_write_sent()
        if self._sweeper is None:
            connection._sweep_later()
        return reply

    def frame_received(self, body):
        self.take_reply(body)

    def _send_unsent(self):
        unsent, self.unsent = self.unsent, []
        if unsent:
            send_small(self, unsent)

    cdef int take_frame(self, bytes body) except -1:
        return self.take_reply(body)

    cdef int take_reply(self, body) except -1:
        cdef tuple waiting
        try:
            if self._greeting is not None:
                (<object>self)._greeted(memoryview(body))
                return 0
            self._heard = True
            call_id, code, payload = decode_reply(body)
            waiting = self._pending.get(call_id)
            if waiting is None or code or waiting[0].done():
                (<object>self)._other_reply_received(call_id, code, payload)
            else:
                waiting[0].set_result(waiting[1].decode(payload))
            self._pending.pop(call_id, None)
        except UNDECODABLE as error:
            (<object>self).fail(Code.COMM_BROKEN_CONNECTION, f"bad reply: {error}")
        return 0
