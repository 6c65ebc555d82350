"""Writes the update (`view_cells.pxd`) that takes a view from one image of a table's row to another."""

cimport cython

from hypercell.model.kernels.buffer cimport append, assign, compare_slices, contents, extend, release, same, slice_of
from hypercell.model.kernels.cell cimport Header
from hypercell.typed.kernels.fragment cimport (
    ELEMENT, ROW_FRAGMENT, ROWS_FAMILY, TOMBSTONE, VALUE, Atom, new_atom, put_atom, write_fragment,
)
from hypercell.typed.kernels.varint cimport null_slice
from hypercell_rangeserver.engine.kernels.view_cells cimport VIEW_UPDATE, wrap_value
from hypercell_rangeserver.engine.kernels.view_projection cimport LEFT_OUT, SHOWN, selects

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_FRAME_BYTES

cdef size_t MOST_BYTES = MAX_FRAME_BYTES


@cython.final
cdef class ViewDiff:
    """For each row and view, call `place` and then `put_update`."""

    def __cinit__(self, int64_t version, int64_t applied):
        self.version, self.applied = version, applied

    def __dealloc__(self):
        release(&self.out)
        release(&self.value)
        release(&self.spelling)
        release_row(&self.old)
        release_row(&self.new)

    cdef int place(self, Projection view, RowImage before, RowImage after) except -1:
        """Without `before`, the view is taken to have nothing of the row that `after` lacks."""
        self.view, self.before, self.after, self.old.standing = view, before, after, LEFT_OUT
        if before is not None:
            view.place(before, &self.old)
        return view.place(after, &self.new)

    cdef bint keeps_key(self) noexcept:
        return self.old.standing == SHOWN and self.new.standing == SHOWN and (
            same(contents(&self.old.row), contents(&self.new.row))
            and same(contents(&self.old.qualifier), contents(&self.new.qualifier))
        )

    cdef bint needs_all_values(self) noexcept:
        """A new row does, and so does one whose values were cut short by an expiry that has now changed."""
        if self.keeps_key():
            return self.old.expires != self.new.expires and not self.view.needs_row_expiry
        return self.new.standing == SHOWN

    cdef int put_update(self, Extent extent) except -1:
        cdef size_t start = self.out.size
        cdef Slice partition = self.after.partition, id = slice_of(self.view.packed_id)
        cdef bint has_cells = False
        (<Header*>extend(&self.out, sizeof(Header)))[0] = Header(
            VIEW_UPDATE, 0, 0, 0, partition.size, id.size, 0, self.applied, self.version
        )
        append(&self.out, partition)
        append(&self.out, id)
        if self.old.standing == SHOWN and not self.keeps_key():
            self.begin_cell(ROW_FRAGMENT, &self.old, null_slice())
            self.put_tombstone(0, self.version)
            end_cell(&self.out, self.cell_at)
            has_cells = True
        if self.new.standing == SHOWN:
            has_cells |= self.put_row(ALL_VALUES if extent == WHAT_CHANGED and self.needs_all_values() else extent)
        end_cell(&self.out, start)
        if not has_cells:
            self.out.size = start
        return 0

    cdef bint put_row(self, Extent extent) except -1:
        """Return whether it differs from what the view has."""
        cdef bint is_update = self.keeps_key()
        cdef bint differs = extent != WHAT_CHANGED or self.old.expires != self.new.expires or not same(
            contents(&self.old.spelling), contents(&self.new.spelling)
        )
        cdef const Item* new = self.after.items
        cdef const Item* new_end = new + self.after.count
        cdef const Item* old = self.before.items if is_update and extent != AFTER_CLEARING else NULL
        cdef const Item* old_end = old + self.before.count if old else NULL
        cdef Atom liveness = new_atom(0, VALUE, self.version, 0)
        cdef int order
        self.begin_cell(ROW_FRAGMENT, &self.new, null_slice())
        if is_update and extent == AFTER_CLEARING:
            self.put_tombstone(0, self.version - 1)
        liveness.stamp.expires = self.new.expires
        if self.new.needs_spelling:
            liveness.spelling = contents(&self.new.spelling)
        put_atom(&self.writer, &liveness)
        while old != old_end or new != new_end:
            order = 1 if old == old_end else -1 if new == new_end else compare_items(old, new)
            if selects(self.view, old.column if order < 0 else new.column):
                if order or extent != WHAT_CHANGED or not is_unchanged(old, new):
                    self.put_item(old if order < 0 else new, order < 0)
                    differs = True
            old, new = old + (order <= 0), new + (order >= 0)
        end_cell(&self.out, self.cell_at)
        return differs

    cdef int put_item(self, const Item* item, bint is_gone) except -1:
        cdef Atom atom = new_atom(item.column, VALUE, self.version, 0)
        if self.out.size + item.value.size > MOST_BYTES:
            cause = f"the changes to the view {self.view.name} would take over {MOST_BYTES} bytes"
            raise HypercellError(Code.LIMIT_EXCEEDED, cause)
        if item.element.size:
            end_cell(&self.out, self.cell_at)
            self.begin_cell(ELEMENT, &self.new, item.element)
        if is_gone:
            return self.put_tombstone(item.column, self.version)
        atom.stamp.expires, self.value.size = min(item.expires, self.new.expires), 0
        wrap_value(&self.value, &atom.stamp, item.timestamp, item.expires, item.value)
        atom.value = contents(&self.value)
        if item.spelling.size:
            assign(&self.spelling, contents(&self.new.spelling))
            append(&self.spelling, item.spelling)
            atom.spelling = contents(&self.spelling)
        return put_atom(&self.writer, &atom)

    cdef int put_tombstone(self, size_t column, int64_t version) except -1:
        cdef Atom atom = new_atom(column, TOMBSTONE, version, 0)
        return put_atom(&self.writer, &atom)

    cdef int begin_cell(self, uint8_t op, const ViewRow* row, Slice element) except -1:
        self.cell_at = self.out.size
        (<Header*>extend(&self.out, sizeof(Header)))[0] = Header(
            op, 0, ROWS_FAMILY, 0, row.row.size, row.qualifier.size + element.size, 0, self.version, 0
        )
        append(&self.out, contents(&row.row))
        append(&self.out, contents(&row.qualifier))
        append(&self.out, element)
        self.writer = write_fragment(&self.out, self.version, 0)
        self.writer.fixes_expiry = True
        return 0


cdef inline void end_cell(Buffer* out, size_t start) noexcept:
    """All that follows the keys of the cell at `start` is its value."""
    cdef Header* header = <Header*>(out.data + start)
    header.value_size = out.size - start - sizeof(Header) - header.row_size - header.qualifier_size


cdef inline int compare_items(const Item* a, const Item* b) noexcept:
    return compare_slices(a.element, b.element) or (a.column > b.column) - (a.column < b.column)


cdef inline bint is_unchanged(const Item* a, const Item* b) noexcept:
    return a.timestamp == b.timestamp and a.expires == b.expires and same(a.value, b.value) and (
        same(a.spelling, b.spelling)
    )


cdef void release_row(ViewRow* row) noexcept:
    release(&row.row)
    release(&row.qualifier)
    release(&row.spelling)
