"""Turns stored typed rows into cells that look like those of the commit log: each with one timestamp and one expiry."""

from libc.stdint cimport INT64_MAX, int64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, append, contents, extend, release, slice_at, take_bytes
from hypercell.model.kernels.cell cimport Cell, append_cell
from hypercell.typed.kernels.fragment cimport (
    RANGE_DELETION, ROW_FRAGMENT, TOMBSTONE, Atom, Fragment, FragmentReader, FragmentWriter, fragment_of, next_atom,
    put_atom, read_fragment, write_fragment,
)
from hypercell.typed.kernels.row_layout cimport RowLayout, column_info
from hypercell.typed.kernels.varint cimport Unpacker, rest_of, take_sized, unpack
from hypercell_rangeserver.engine.kernels.block cimport view_at
from hypercell_rangeserver.engine.kernels.blockreader cimport Block


def as_writes(list blocks not None, RowLayout layout not None):
    """The parts of one stored cell come in the order of their timestamps."""
    cdef Buffer out = Buffer(NULL, 0, 0, NULL), atoms = Buffer(NULL, 0, 0, NULL), value = Buffer(NULL, 0, 0, NULL)
    cdef Block block
    cdef Cell cell
    cdef int at
    try:
        for block in blocks:
            for at in range(block.columns.count if block is not None else 0):
                view_at(&block.columns, at, &cell)
                put_parts(&out, cell, layout, &atoms, &value)
        return take_bytes(&out)
    finally:
        release(&out)
        release(&atoms)
        release(&value)


cdef int put_parts(Buffer* out, Cell cell, RowLayout layout, Buffer* atoms, Buffer* value) except -1:
    cdef Fragment fragment = fragment_of(&cell)
    cdef Unpacker packed = unpack(cell.value)
    if cell.op == RANGE_DELETION:
        take_sized(&packed)
        fragment.atoms = rest_of(&packed)
    cdef Slice bound = slice_at(cell.value.data, cell.value.size - fragment.atoms.size)
    cdef FragmentReader reader = read_fragment(&fragment)
    cdef FragmentWriter writer
    cdef Atom atom
    atoms.size = 0
    while next_atom(&reader, &atom):
        (<Atom*>extend(atoms, sizeof(Atom)))[0] = atom
    parts = by_stamp(<const Atom*>atoms.data, atoms.size // sizeof(Atom), layout if cell.op == ROW_FRAGMENT else None)
    for key in sorted(parts):
        value.size, cell.timestamp, cell.order = 0, key[0], 0
        append(value, bound)
        writer = write_fragment(value, cell.timestamp, cell.revision)
        for at in parts[key]:
            put_atom(&writer, <const Atom*>atoms.data + <size_t>at)
        cell.value = contents(value)
        append_cell(out, &cell)
    return 0


cdef dict by_stamp(const Atom* atoms, size_t count, RowLayout layout):
    """Return the atoms' places by timestamp, whether they delete the row, and expiry. `layout` is for a row's own cell.

    A column's tombstone goes with values of its timestamp. That of a collection goes with those of the next, as it does
    when a statement sets the collection.
    """
    cdef dict parts = {}, expiries = {}
    cdef int64_t timestamp
    cdef size_t at
    for at in range(count):
        if atoms[at].kind != TOMBSTONE:
            expiries.setdefault(atoms[at].stamp.timestamp, atoms[at].stamp.expires)
    for at in range(count):
        timestamp, expires = atoms[at].stamp.timestamp, atoms[at].stamp.expires
        if atoms[at].kind == TOMBSTONE:
            if layout is not None and column_info(layout, atoms[at].column).has_elements and timestamp < INT64_MAX:
                timestamp += 1
            expires = expiries.get(timestamp, expires)
        parts.setdefault((timestamp, atoms[at].kind == TOMBSTONE and atoms[at].column == 0, expires), []).append(at)
    return parts
