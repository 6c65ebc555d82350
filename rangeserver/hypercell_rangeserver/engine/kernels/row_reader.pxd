cimport cython
from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.model.kernels.cell cimport Cell
from hypercell.typed.kernels.fragment cimport Atom
from hypercell.typed.kernels.row_layout cimport ElementKey, RowLayout
from hypercell_rangeserver.engine.kernels.key_tree cimport Newest
from hypercell_rangeserver.engine.kernels.lifetimes cimport Lifetimes
from hypercell_rangeserver.engine.kernels.row_fold cimport RowFold
from hypercell_rangeserver.engine.kernels.row_merge cimport RowMerge
from hypercell_rangeserver.engine.kernels.row_selectors cimport Level, RowSelectors


cdef enum Event:
    NO_EVENT
    PAUSED  # for a block, or since it has taken its steps
    PARTITION  # its key and its static row are in the selectors
    LIVE_ROW  # and so is this
    DEAD_ROW
    PARTITION_END
    EXHAUSTED


cdef enum Phase:
    BETWEEN_PARTITIONS
    AT_ROW
    IN_ELEMENTS
    BETWEEN_SLICES
    BETWEEN_ROWS
    ENDING_PARTITION
    LEAVING_PARTITION
    FINISHED


@cython.final
cdef class RowReader:
    cdef RowLayout layout
    cdef Lifetimes lifetimes
    cdef RowMerge merge
    cdef RowFold fold
    cdef RowSelectors selectors
    cdef int64_t present  # the second of the read
    cdef int64_t now  # the one by which expiry is judged
    cdef int64_t steps
    cdef int64_t dead_steps  # those spent on keys that a compaction would drop

    # What to read.
    cdef Buffer bounds  # the start and the end of each slice, as slices in the form of `fragment.pxd`
    cdef int direction
    cdef Slice end_row  # of an interval of partitions; null for just one
    cdef Buffer after  # if not empty, only what lies beyond this bound is read of the current partition

    # For a conditional write: the greatest timestamp in force among the selectors' columns, if over `floor`.
    cdef bint seeks_newest
    cdef bint touches_all[2]  # the columns of the static row, and of the others
    cdef int64_t floor, newest

    # Where it is.
    cdef Phase phase
    cdef Buffer partition, key
    cdef Level level  # of the current row
    cdef bint is_live, static_is_live
    cdef size_t slices_begun
    cdef Slice slice_start, slice_end
    cdef bint is_placed, has_deletions, has_cover, must_advance, must_skip
    cdef Buffer boundary  # of the cover
    cdef Buffer skip_bound
    cdef Newest skip_limit
    cdef Py_ssize_t row_hider
    cdef int unwanted
    cdef Buffer partition_values, clustering_values, scratch
    cdef bint is_spelt

    cdef void set_time(self, int64_t revision, int64_t now) noexcept
    cdef int open_partition(self, Slice row) except -1 nogil
    cdef int open_interval(self, Slice start, Slice end, bint starts_inside) except -1 nogil
    cdef int resume_after(self, Slice key) except -1 nogil
    cdef int skip_to(self, Slice key) except -1 nogil
    cdef void leave_partition(self) noexcept nogil
    cdef int next(self, int64_t pause_at) except -1 nogil
    cdef int note_deletions(self, Slice end) except -1 nogil
    cdef int find_partition(self) except -1 nogil
    cdef int pass_partition(self) except -1 nogil
    cdef int enter_partition(self) except -1 nogil
    cdef int begin_slice(self) except -1 nogil
    cdef int find_row(self) except -1 nogil
    cdef int update_cover(self, Slice key, bint backward) except -1 nogil
    cdef int begin_row(self) except -1 nogil
    cdef int take_atoms(self, bint must_copy) except -1 nogil
    cdef int next_element(self) except -1 nogil
    cdef int take_element(self, const ElementKey* key) except -1 nogil
    cdef int pass_element(self, const ElementKey* key) except -1 nogil
    cdef int64_t time_to_live(self, const Atom* atom) noexcept nogil
    cdef int note_live(self, const Atom* atom) except -1 nogil
    cdef void note_fold(self) noexcept nogil
    cdef void plan_skip(self, size_t hider) noexcept nogil
    cdef int end_static_row(self) except -1 nogil
    cdef int end_row_and_move(self) except -1 nogil
    cdef const Cell* top_in_partition(self) noexcept nogil
