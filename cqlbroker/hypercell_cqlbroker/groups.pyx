"""Runs the plain EXECUTEs of one turn of the event loop together, whichever connections they came from.

Python then works once for each statement and range, and kernels do what each request needs.
"""

cimport cython

from hypercell_cqlbroker.kernels.cql_request cimport Request

from asyncio import get_running_loop
from time import perf_counter_ns


@cython.final
cdef class RequestGroup:
    """The library's `Group`. It hands each answer to the connections that wait for it."""

    cdef readonly list executions
    cdef readonly int consistency, page_size
    cdef object session, statement, began

    def __cinit__(self, session, statement, list run not None):
        cdef Request first = run[0]
        self.session, self.statement, self.executions = session, statement, run
        self.consistency, self.page_size, self.began = first.consistency, first.page_size, perf_counter_ns()

    def answer(self, list executions not None, result):
        cdef Py_ssize_t start, end = 0
        while end < len(executions):
            start, end = end, end_of_connection(executions, end)
            (<Request>executions[start]).connection.answer_alike(executions[start:end], self.statement, result)
        self.note_time()

    def answer_pages(self, list executions not None, list pages not None, enough, finish):
        cdef Py_ssize_t start, end = 0
        while end < len(executions):
            start, end = end, end_of_connection(executions, end)
            connection = (<Request>executions[start]).connection
            connection.answer_pages(executions[start:end], self.statement, pages[start:end], enough, finish)
        self.note_time()

    def fail(self, list executions not None, error):
        cdef Py_ssize_t start, end = 0
        while end < len(executions):
            start, end = end, end_of_connection(executions, end)
            (<Request>executions[start]).connection.fail(executions[start:end], error)
        self.note_time()

    cdef int start(self) except -1:
        try:
            self.session.start(self.statement.prepared, self)
        except Exception as error:
            self.fail(self.executions, error)
        return 0

    cdef int note_time(self) except -1:
        self.session.slow.ran(self.statement.prepared, self.began)
        return 0


cdef Py_ssize_t end_of_connection(list requests, Py_ssize_t at) except -1:
    """Return where the stretch of one connection's requests that starts here ends."""
    connection = (<Request?>requests[at]).connection
    while at < len(requests) and (<Request?>requests[at]).connection is connection:
        at += 1
    return at


@cython.final
cdef class Groups:
    cdef object loop
    cdef dict waiting  # by statement, which belongs to one user, and by options

    def __cinit__(self):
        self.loop, self.waiting = get_running_loop(), {}

    def add(self, session, statement, list run not None, bint is_alone):
        """The requests of a run agree in their statement and options. If it is all that the gateway has, it starts."""
        cdef Request first = run[0]
        cdef RequestGroup group
        if is_alone:
            group = RequestGroup.__new__(RequestGroup, session, statement, run)
            group.start()
            return
        if not self.waiting:
            self.loop.call_soon(self._start)
        key = statement, first.consistency, first.page_size
        group = self.waiting.get(key)
        if group is None:
            self.waiting[key] = RequestGroup.__new__(RequestGroup, session, statement, run)
        else:
            group.executions.extend(run)

    def _start(self):
        cdef RequestGroup group
        waiting, self.waiting = self.waiting, {}
        for group in waiting.values():
            group.start()
