"""Separates increments from other packed cells. Increments are the only writes that are not idempotent."""

from hypercell.model.kernels.buffer cimport Buffer, Slice, bytes_of, contents, release, slice_of
from hypercell.model.kernels.cell cimport ADD, SET, Cell, append_cell, take_cell


def split_increments(bytes packed, bint as_totals=False):
    """Return (other cells, increments). With `as_totals`, increments become SETs and go with the other cells."""
    cdef Slice rest = slice_of(packed)
    cdef Buffer others = Buffer(NULL, 0, 0, NULL), increments = Buffer(NULL, 0, 0, NULL)
    cdef Cell cell
    try:
        with nogil:
            while take_cell(&rest, &cell):
                if cell.op == ADD and as_totals:
                    cell.op = SET
                append_cell(&increments if cell.op == ADD else &others, &cell)
        return bytes_of(contents(&others)), bytes_of(contents(&increments))
    finally:
        release(&others)
        release(&increments)
