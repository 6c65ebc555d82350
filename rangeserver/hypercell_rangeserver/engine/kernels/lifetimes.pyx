"""When a value of a typed table expires, and when a tombstone *lapses*, which is when it stops hiding late writes.

Time is counted in whole seconds, as in Cassandra. A tombstone hides what arrives up to the end of the second that lies
`gc_grace_seconds` after its own.
"""

cimport cython
from libc.stdint cimport INT64_MIN

from hypercell.model.kernels.buffer cimport extend, release
from hypercell.typed.kernels.fragment cimport MAX_SECONDS, NS_PER_SECOND


@cython.final
cdef class Lifetimes:
    """Immutable, so threads may share it."""

    def __cinit__(self, graces=((0, 0),), credits=()):
        """`graces` has each ALTER's revision and `gc_grace_seconds`, oldest first. Each holds from the next second."""
        for revision, seconds in graces:
            since = revision // NS_PER_SECOND + 1 if self.graces.size else INT64_MIN
            (<Grace*>extend(&self.graces, sizeof(Grace)))[0] = Grace(since, min(seconds, MAX_SECONDS))
        if not self.graces.size:
            raise ValueError("there is no gc_grace_seconds")
        for since, until, extra in credits:
            (<Credit*>extend(&self.credits, sizeof(Credit)))[0] = Credit(
                since // NS_PER_SECOND, until // NS_PER_SECOND, -(-extra // NS_PER_SECOND)
            )

    def __dealloc__(self):
        release(&self.graces)
        release(&self.credits)

    cdef int64_t lapse(self, int64_t arrived) noexcept nogil:
        """A later arrival never lapses earlier, and a longer grace brings back no tombstone that has lapsed."""
        cdef const Grace* grace = <const Grace*>self.graces.data
        cdef const Grace* last = <const Grace*>(self.graces.data + self.graces.size) - 1
        while grace < last and max(arrived + grace.seconds + 1, grace.since) >= grace[1].since:
            grace += 1
        return self.credited(arrived, max(arrived + grace.seconds + 1, grace.since))

    cdef int64_t credited(self, int64_t arrived, int64_t deadline) noexcept nogil:
        """What arrived while the cluster's time was behind, and lasted until that was put right, gets the time back."""
        cdef const Credit* credits = <const Credit*>self.credits.data
        cdef size_t at
        for at in range(self.credits.size // sizeof(Credit)):
            if credits[at].since <= arrived <= credits[at].until < deadline:
                deadline += credits[at].extra
                arrived += credits[at].extra
        return deadline
