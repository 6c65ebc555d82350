"""Leads a reader from one hit of an index to the next.

The reader still merges and folds each of those rows, and the scan still tests it. So a stale hit costs only time.
"""

cimport cython

from hypercell.model.kernels.buffer cimport assign, compare_slices, contents, release, same
from hypercell.model.kernels.cell cimport Cell
from hypercell.typed.kernels.fragment cimport ELEMENT, first_bound
from hypercell.typed.kernels.key_bytes cimport AFTER, put_byte
from hypercell.typed.kernels.row_layout cimport ElementKey
from hypercell.typed.kernels.varint cimport null_slice
from hypercell_rangeserver.engine.kernels.row_reader cimport (
    DEAD_ROW, ENDING_PARTITION, EXHAUSTED, LIVE_ROW, NO_EVENT, PARTITION, PARTITION_END, PAUSED,
)


@cython.final
cdef class Guide:
    """The reader must go forward, and have been opened. Unless the index `finds_rows`, a hit is a whole partition."""

    def __cinit__(self, RowReader reader not None, list sources not None, bint finds_rows):
        self.reader, self.hits, self.finds_rows, self.end_row = reader, RowMerge(sources), finds_rows, reader.end_row
        self.hits.choose(null_slice())

    def __dealloc__(self):
        release(&self.goal)

    cdef int start_at(self, Slice row) except -1 nogil:
        """Call unless the reader has entered a partition, which is then read first."""
        self.reader.merge.choose(null_slice())
        return self.move_on(row, null_slice(), OPEN_PARTITION)

    cdef int next(self, int64_t pause_at) except -1 nogil:
        """As `RowReader.next`."""
        self.pass_last_event()
        if self.hits.waiting:
            return PAUSED
        if self.errand == OPEN_PARTITION:
            if self.hits.top == NULL or compare_slices(self.hits.top.row, self.end_row) >= 0:
                return EXHAUSTED
            self.reader.open_partition(self.hits.top.row)
        elif self.errand == SKIP_TO_ROW:
            self.skip_to_row()
        self.errand, self.last_event = NO_ERRAND, self.reader.next(pause_at)
        return self.last_event

    cdef int pass_last_event(self) except -1 nogil:
        """Move the hits past what the reader gave. This waits for the next call, since the page may have ended."""
        cdef Slice partition = contents(&self.reader.partition)
        cdef int event = self.last_event
        self.last_event = NO_EVENT
        if event == PARTITION_END and self.end_row.data:
            assign(&self.goal, partition)
            put_byte(&self.goal, 0)
            return self.move_on(contents(&self.goal), null_slice(), OPEN_PARTITION)
        if not self.finds_rows or self.reader.phase == ENDING_PARTITION:
            return 0
        if event == PARTITION:
            assign(&self.goal, contents(&self.reader.after) if self.reader.after.size else first_bound())
        elif event == LIVE_ROW or event == DEAD_ROW:
            assign(&self.goal, contents(&self.reader.key))
            put_byte(&self.goal, AFTER)
        else:
            return 0
        return self.move_on(partition, contents(&self.goal), SKIP_TO_ROW)

    cdef int move_on(self, Slice row, Slice qualifier, Errand errand) except -1 nogil:
        self.errand = errand
        if self.is_placed:
            return self.hits.move_on(row, qualifier)
        self.is_placed = True
        return self.hits.seek(row, qualifier, 1)

    cdef int skip_to_row(self) except -1 nogil:
        cdef const Cell* hit = self.hits.top
        cdef ElementKey element
        if hit == NULL or not same(hit.row, contents(&self.reader.partition)):
            self.reader.leave_partition()
            return 0
        if hit.op != ELEMENT:
            return self.reader.skip_to(hit.qualifier)
        self.reader.layout.split_element(hit.qualifier, &element, &self.goal)
        return self.reader.skip_to(element.row)
