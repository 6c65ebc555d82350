"""Sorts the mutations or lookups of many callers into *parcels*: what goes to one range in one call.

Each comes with a tag, by which its caller knows it. `ends` is the last row of each range, in order.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t

from hypercell.model.kernels.buffer cimport Slice, bytes_of, copy_to, slice_at, slice_of
from hypercell.model.kernels.cell cimport Cell, Header, take_cell
from hypercell.model.kernels.routing cimport find_range
from hypercell.typed.kernels.row_calls cimport NEEDS_READ

from hypercell_idl.typed_rows import MAX_NUMBERED_MUTATIONS

cdef Py_ssize_t MOST_NUMBERED = MAX_NUMBERED_MUTATIONS


def mutation_parcels(list mutations not None, list tags not None, list ends not None):
    """Return (range's index, whether they need a read, mutations, tags). Those that need one are numbered from 0."""
    cdef dict open_parcels = {}
    cdef Py_ssize_t at
    cdef list parcels = [], parcel
    cdef Slice rest
    cdef Cell cell
    for at, mutation in enumerate(mutations):
        rest = slice_of(mutation)
        if not take_cell(&rest, &cell) or rest.size:
            raise ValueError("there must be exactly one mutation")
        index, reads = find_range(ends, cell.row), cell.family & NEEDS_READ != 0
        parcel = open_parcels.get(2 * index + reads)
        if parcel is None or (reads and len(parcel[3]) == MOST_NUMBERED):
            parcel = open_parcels[2 * index + reads] = [index, reads, [], []]
            parcels.append(parcel)
        (<list>parcel[2]).append(mutation)
        (<list>parcel[3]).append(tags[at])
    return [(parcel[0], parcel[1], joined(parcel[2], parcel[1]), parcel[3]) for parcel in parcels]


cdef bytes joined(list mutations, bint are_numbered):
    if not are_numbered:
        return b"".join(mutations)
    cdef bytes packed = PyBytes_FromStringAndSize(NULL, sum(map(len, mutations)))
    cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(packed)
    cdef Header* header
    cdef Py_ssize_t number
    for number in range(len(mutations)):
        header = <Header*>out
        out = copy_to(out, slice_of(mutations[number]))
        header.revision = number
    return packed


def each_mutation(bytes packed):
    cdef Slice rest = slice_of(packed)
    cdef const uint8_t* start = rest.data
    cdef list mutations = []
    cdef Cell cell
    while take_cell(&rest, &cell):
        mutations.append(bytes_of(slice_at(start, rest.data - start)))
        start = rest.data
    return mutations


def lookup_parcels(list lookups not None, list tags not None, list ends not None, Py_ssize_t most):
    """Each lookup is a row key and a packed read. Return (range's index, at most so many reads, tags)."""
    cdef dict open_parcels = {}
    cdef Py_ssize_t at
    cdef list parcels = []
    cdef tuple parcel
    for at, (row, read) in enumerate(lookups):
        index = find_range(ends, slice_of(row))
        parcel = open_parcels.get(index)
        if parcel is None or len(parcel[2]) == most:
            parcel = open_parcels[index] = index, [], []
            parcels.append(parcel)
        (<list>parcel[1]).append(read)
        (<list>parcel[2]).append(tags[at])
    return parcels
