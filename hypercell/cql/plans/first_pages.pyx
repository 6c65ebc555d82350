"""The compiled half of `ReadShortcut` (shortcuts.py): binds a group's reads, sends them, and answers it."""

cimport cython

from hypercell.cql.options import STALE_LEVELS
from hypercell.model.errors import HypercellError


cdef class FirstPages:
    """`limit_marker` is the index of the marker that gives the LIMIT, or -1 if that is always `limit`."""

    cdef object template
    cdef int limit, limit_marker
    cdef bint has_replicas

    def __init__(self, template, int limit, int limit_marker, bint has_replicas):
        self.template, self.limit, self.limit_marker, self.has_replicas = template, limit, limit_marker, has_replicas

    def start(self, rows, group):
        if self.limit_marker < 0:
            self.look_up(rows, group, group.executions, self.limit)
            return
        by_limit = {}
        for execution in group.executions:
            by_limit.setdefault(integer_at(execution.wire_values(), self.limit_marker), []).append(execution)
        for limit, executions in by_limit.items():
            self.look_up(rows, group, executions, limit)

    cdef int look_up(self, rows, group, executions, int limit) except -1:
        cdef int page_size = group.page_size, wanted = page_size if 0 < page_size < limit else limit
        try:
            lookups = self.template.bind_each(executions, wanted) if limit > 0 else None
        except HypercellError:
            lookups = None
        if lookups is None:
            group.answer(executions, None)
            return 0
        cdef Answer answer = Answer.__new__(Answer)
        answer.shortcut, answer.group, answer.storage_id = self, group, rows.storage_id
        answer.wanted, answer.limit = wanted, limit
        may_be_stale = self.has_replicas and group.consistency in STALE_LEVELS
        rows.look_up_each(self.template, lookups, executions, answer, may_be_stale)
        return 0


@cython.final
cdef class Answer:
    """For the executions of a group that have the same limit. Calling it with their pages answers them."""

    cdef object shortcut, group, storage_id
    cdef int wanted, limit

    def __call__(self, executions, pages):
        if pages is None:
            self.group.answer(executions, None)
        else:
            self.group.answer_pages(executions, pages, self.limit, self.finish)

    def finish(self, page):
        return self.shortcut._result(self.storage_id, self.wanted, self.limit, page)


cdef object integer_at(values, int index):
    """Return 0 if that value is not an int."""
    at = 2
    for _ in range(index):
        at += 4 + max(0, int.from_bytes(values[at : at + 4], signed=True))
    return int.from_bytes(values[at + 4 : at + 8], signed=True) if int.from_bytes(values[at : at + 4]) == 4 else 0
