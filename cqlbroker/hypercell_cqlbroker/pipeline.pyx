"""The compiled half of a client's connection (connection.py): the way of plain EXECUTEs, from bytes to bytes.

It decodes what arrives, hands runs of like requests to `groups.pyx`, and encodes their answers. Whatever is unusual
goes to a method of the Python subclass.
"""

from hypercell.rpc.polling cimport Poller
from hypercell.rpc.sending cimport send_small
from hypercell_cqlbroker.kernels.cql_request cimport Request

from functools import partial

from hypercell.cql.errors import Unprepared
from hypercell.cql.results import Rows, Void
from hypercell.model.limits import KIB
from hypercell.rpc.polling import POLLER
from hypercell.runtime import budget
from hypercell_cqlbroker.kernels.cql_decoder import Decoder
from hypercell_cqlbroker.kernels.cql_encoder import Encoder
from hypercell_cqlbroker.kernels.cql_runs import runs_of
from hypercell_idl.typed_rows import Page

cdef Py_ssize_t FREE_BYTES = budget.FREE_BYTES
cdef Py_ssize_t MAX_UNREAD_BYTES = 128 * KIB  # of replies without a claim; past it, all but tiny ones need one
cdef Py_ssize_t TINY_BYTES = 256  # a reply of this size takes less memory than its request did
cdef Poller poller = POLLER


cdef class Pipeline:
    cdef public object conversation
    cdef public object _receive_buffer
    cdef readonly object _memory, _decoder, _encoder
    cdef public object _input_claim  # for the large request that is being decoded
    cdef public Py_ssize_t _weight  # of the requests that have no answer yet
    cdef public object _waiting  # requests, for their turn to become jobs
    cdef public bint _input_ended
    cdef public Request _last_word  # the fatal error, which is sent once all else is answered
    cdef object groups

    def __init__(self, memory, groups):
        self._memory, self.groups, self._decoder, self._encoder = memory, groups, Decoder(), Encoder()

    def get_buffer(self, sizehint):
        return self._receive_buffer

    def buffer_updated(self, Py_ssize_t nbytes):
        poller.on_received()
        if self._input_claim is not None:
            (<object>self).pace.moved += nbytes
            poller.pause()
        self._decoder.feed(self._receive_buffer[:nbytes])
        self.decode()

    def regulate_input(self):
        self.regulate()

    def answer_alike(self, list requests not None, statement, result):
        """This and `answer_pages` are for `groups.pyx`."""
        if type(result) is Void:
            self._encoder.all_done(requests)
            self.answered(requests)
        elif type(result) is Rows:
            metadata = statement.outcome_metadata(result.columns, (<Request?>requests[0]).version)
            pages = [Page(result.data, result.count, None)] * len(requests)
            self.answer_rows(requests, statement, metadata, pages, 0, partial(the_same, result))
        else:
            self.queue_each(requests)

    def answer_pages(self, list requests not None, statement, list pages not None, enough, finish):
        metadata = statement.metadata[(<Request?>requests[0]).version]
        self.answer_rows(requests, statement, metadata, pages, enough, finish)

    def _decode(self):
        self.decode()

    def _room_for(self, Py_ssize_t size):
        """Return what a reply of this size has to claim. Up to FREE_BYTES, that is nothing."""
        return size if size <= self.free_reply_bytes() else max(size, FREE_BYTES + 1)

    def _send_gathered(self):
        self.send_gathered()

    cdef int decode(self) except -1:
        cdef object connection = self, decoder = self._decoder, memory = self._memory
        cdef Py_ssize_t allowance
        cdef list requests, run
        while True:
            claim, allowance = self._input_claim, 0
            if not (self._waiting or connection.outbox.is_busy):
                allowance = max(FREE_BYTES - self._weight, <Py_ssize_t>memory.spare_bytes)
            requests = decoder.decode(allowance, 0 if claim is None else claim.size)
            if requests and claim is not None:
                (<Request?>requests[0]).claim, self._input_claim = claim, None
            self.weigh(requests, 1)
            for run in runs_of(requests, self):
                if (<Request?>run[0]).is_groupable:
                    self.receive_run(run)
                else:
                    connection._receive_alone(run[0])
            if decoder.is_empty or not (requests or (decoder.wanted_room and connection._claim_room())):
                return self.regulate()

    cdef int regulate(self) except -1:
        cdef bint wanted = not (self._input_ended or self._decoder.is_blocked or self._decoder.wanted_room)
        if wanted != <bint>(<object>self).is_reading:
            (<object>self).set_reading(wanted)
        return 0

    cdef int receive_run(self, list run) except -1:
        """The common requests run with no task. Whatever is unusual about one makes it a job after all."""
        cdef Request first = run[0], request
        cdef bint is_alone
        principal = self.conversation.principal
        statement = principal.ready_statement(first.id)
        if statement is None or statement.prepared.plan.shortcut is None:
            return self.queue_each(run)
        try:
            if first.skips_metadata and first.version < 5 and not self.conversation.known_columns.may_skip(statement):
                for request in run:
                    request.skips_metadata = False
        except Unprepared as error:
            (<object>self).fail(run, error)
        else:
            is_alone = self._memory.spare_bytes + first.weight == self._memory.spare_when_idle
            self.groups.add(principal.session, statement, run, is_alone)
        return 0

    cdef int queue_each(self, list requests) except -1:
        for request in requests:
            (<object>self)._queue(request)
        return 0

    cdef int answer_rows(self, list requests, statement, metadata, list pages, enough, finish) except -1:
        cdef Py_ssize_t start, at = 0
        while at < len(requests):
            start = at
            at = self._encoder.pages(requests, pages, at, metadata, enough, self.free_reply_bytes())
            if at > start:
                self.answered(requests[start:at])
            else:
                (<object>self)._finish_plain(requests[at], statement, partial(finish, pages[at]))
                at += 1
        return 0

    cdef Py_ssize_t free_reply_bytes(self) except -1:
        """Return the size of the largest reply that needs no claim just now."""
        return TINY_BYTES if <Py_ssize_t>(<object>self).outbox.unclaimed_bytes > MAX_UNREAD_BYTES else FREE_BYTES

    cdef int answered(self, list requests) except -1:
        """Their replies are in the encoder, and they have no claims."""
        self.weigh(requests, -1)
        if not self._weight or <Py_ssize_t>self._encoder.size > FREE_BYTES:
            self.send_gathered()
        if self._weight or self._input_ended or self._last_word is not None or self._decoder.is_blocked:
            (<object>self)._flush_soon()
        return 0

    cdef int weigh(self, list requests, int sign) except -1:
        """Count requests as under way (1), or as answered (-1)."""
        cdef Request request
        cdef Py_ssize_t weight = 0
        for request in requests:
            weight += sign * <Py_ssize_t>request.weight
        self._weight += weight
        self._memory.spare_bytes -= weight
        return 0

    cdef int send_gathered(self) except -1:
        return send_small(self, self._encoder.take()) if self._encoder.size else 0


def the_same(result, page):
    return result
