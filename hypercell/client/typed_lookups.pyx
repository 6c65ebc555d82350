"""Reads the first pages of partitions, with one call for each range, and no task or retry."""

cimport cython

from hypercell.client.replica_reads import ReplicaReads
from hypercell.runtime.eager_future import when_done
from hypercell.typed.kernels.parcels import lookup_parcels
from hypercell_idl.typed_rows import ReadRows

LOOKUPS_PER_CALL = 128


@cython.final
cdef class Lookups:
    cdef object locator, patience

    def __cinit__(self, locator, patience):
        self.locator, self.patience = locator, patience

    def look_up_each(self, template, list lookups not None, list tags not None, answered, bint may_be_stale=False):
        cdef Parcel parcel
        view = self.locator.current
        if view is None:
            answered(tags, None)
            return
        most = 1 if template.query.functions else LOOKUPS_PER_CALL
        replicas = ReplicaReads.of(self.locator) if may_be_stale else None
        for index, reads, own in lookup_parcels(lookups, tags, view.ends, most):
            place = view.locations[index]
            if replicas is not None and replicas.is_silent(place):
                answered(own, None)
                continue
            parcel = Parcel.__new__(Parcel)
            parcel.lookups, parcel.place, parcel.replicas, parcel.answered = self, place, replicas, answered
            parcel.generation, parcel.query = view.schema.generation, template.packed_query
            parcel.ask(reads, own)


@cython.final
cdef class Parcel:
    """The lookups that go to one range. Calling it with the future of the reply answers them."""

    cdef Lookups lookups
    cdef object place, replicas, answered, generation, query
    cdef list reads, tags  # those that have no page yet

    def __call__(self, reply):
        cdef list tags = self.tags, pages
        if reply.cancelled() or reply.exception() is not None:
            self.answered(tags, None)
            return
        pages = reply.result().pages
        if len(pages) != len(tags):  # the reply was full
            self.ask(self.reads[len(pages):], tags[len(pages):])
            tags = tags[:len(pages)]
        self.answered(tags, pages)

    cdef int ask(self, list reads, list tags) except -1:
        self.reads, self.tags = reads, tags
        call = ReadRows(self.place.range, self.generation, self.query, reads)
        reply = self.lookups.locator.call(self.place, call, self.lookups.patience)
        when_done(reply, self)
        if self.replicas is not None:
            self.replicas.cancel_if_silent(self.place, reply)
        return 0
