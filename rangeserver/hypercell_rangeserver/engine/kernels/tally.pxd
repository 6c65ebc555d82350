# Running totals of a counter's changes in a cell cache, so that a read can take any stretch of them in one step.
#
# A streak is a series of changes to one counter with nothing else on that column between them. Each change has a
# tally just before its record. A tally is never altered, so it serves a reader at any moment.

from libc.stdint cimport int64_t, uint8_t, uint64_t

from hypercell.model.kernels.buffer cimport load64, slice_at
from hypercell.model.kernels.cell cimport ADD, SET, Cell


cdef struct Tally:
    Tally* first  # of its streak
    int64_t last_revision  # in the first: where the streak ends so far
    uint64_t total  # of a counter that was 0 before the streak
    int64_t greatest_timestamp
    int64_t last_set  # the revision of the streak's last SET, or 0


cdef inline bint has_tally(const Cell* cell) noexcept nogil:
    return (cell.op == ADD or cell.op == SET) and cell.value.size == sizeof(uint64_t)


cdef inline Tally* tally_of(const uint8_t* record) noexcept nogil:
    return <Tally*>record - 1


cdef inline void start_tally(Tally* tally, const Cell* change, const Tally* before) noexcept nogil:
    """`before` belongs to the last change of a streak that this one goes on with, or is NULL."""
    tally[0] = before[0] if before else Tally(tally, 0, 0, change.timestamp, 0)
    if change.op == SET:
        tally.total, tally.last_set = 0, change.revision
    tally.total += load64(change.value.data)
    tally.greatest_timestamp = max(tally.greatest_timestamp, change.timestamp)
    tally.first.last_revision = change.revision


cdef inline void sum_since(Cell* change, const Tally* tally, const Tally* earlier, uint64_t* amount) noexcept nogil:
    """Make a change stand for all since an earlier one of its streak. Its value will lie in `amount`."""
    change.op = ADD if tally.last_set == earlier.last_set else SET
    amount[0] = tally.total - earlier.total if change.op == ADD else tally.total
    change.value, change.timestamp = slice_at(amount, sizeof(uint64_t)), tally.greatest_timestamp
