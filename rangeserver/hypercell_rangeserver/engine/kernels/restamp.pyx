"""Corrects timestamps that a clock running ahead put in the future (see lifecycle/restamping.py)."""

from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from hypercell.model.kernels.buffer cimport Buffer, Slice, bytes_of, contents, release, slice_at, slice_of
from hypercell.model.kernels.cell cimport BY_REVISION, OLDEST_FIRST, SET, Cell, append_cell, take_cell
from hypercell.model.kernels.packing cimport Families

from hypercell.model.units import SECOND
from hypercell.runtime.clock import TOLERANCE


cdef class Restamper:
    """Takes the pages of one scan, in order, and returns their cells as new writes.

    A timestamp was assigned by the clock if it is close to its cell's revision. Such timestamps that are not yet past
    move into the second before `now`, a nanosecond apart, so that versions keep their order. Others stay. One column
    can have both kinds, as in a table that was copied or restamped before. To keep the version that reads return: under
    newest-first order, all versions after one that moved also move; under oldest-first order, all versions after one
    that stayed also stay.
    """

    cdef Families families
    cdef int64_t now, earliest, tolerance, moved
    cdef tuple decided  # the last column whose remaining future versions all move, or all stay

    def __init__(self, Families families not None, int64_t now):
        self.families, self.now, self.earliest, self.tolerance = families, now, now - SECOND, TOLERANCE

    def restamp(self, bytes page):
        cdef Slice rest = slice_of(page)
        cdef Buffer out = Buffer(NULL, 0, 0, NULL)
        cdef Cell cell
        cdef int64_t total
        try:
            while take_cell(&rest, &cell):
                cell.order = self.families.orders[cell.family]
                if cell.order == BY_REVISION:
                    total = int(bytes_of(cell.value))
                    cell.op, cell.value = SET, slice_at(&total, sizeof(total))
                if cell.timestamp >= self.earliest and self.moves(&cell):
                    self.moved += 1
                    cell.timestamp = self.earliest + self.moved if cell.order == OLDEST_FIRST else self.now - self.moved
                append_cell(&out, &cell)
            return bytes_of(contents(&out))
        finally:
            release(&out)

    cdef bint moves(self, Cell* cell) except -1:
        cdef bint is_newest_first = cell.order != OLDEST_FIRST
        cdef bint is_from_clock = llabs(cell.timestamp - cell.revision) <= self.tolerance
        column = (bytes_of(cell.row), cell.family, bytes_of(cell.qualifier))
        if is_from_clock == is_newest_first:
            self.decided = column
        return is_newest_first if column == self.decided else is_from_clock
