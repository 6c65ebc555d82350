"""Reads many rows, or single columns of them, from what is in memory."""

from cpython.time cimport monotonic_ns
from libc.stdint cimport int64_t

from types import CoroutineType

from hypercell.model.errors import Code, Unavailable
from hypercell.runtime import budget
from hypercell_rangeserver.engine.group_cursors import add_group_cursors
from hypercell_rangeserver.engine.kernels.scan import Scan
from hypercell_rangeserver.engine.tombstone_compaction import note_dead_steps

cdef enum:
    FRAMING_BYTES = 256  # more than a reply adds to the cells of all its rows
    ENOUGH_BYTES = 1024 * 1024  # once this much has been read, the other rows get no answer

cdef Py_ssize_t ROOM_BYTES = budget.FREE_BYTES - FRAMING_BYTES  # a reply with more cells could wait for memory


def read_points(view, list rows not None, dict columns not None, list durations not None):
    """Return the answer to a `GetRows`, and add the nanoseconds that each row took to `durations`.

    If there is one row, and it has to wait, return a coroutine for its cells instead.
    """
    cdef int64_t began = monotonic_ns(), ended
    cdef Py_ssize_t size, bytes_read = 0, room = ROOM_BYTES
    cdef bint is_lone = len(rows) == 1, is_full = False
    cdef list found = []
    cdef bytes row, start = view.tree.start, end = view.tree.end
    for row in rows:
        if not start < row <= end:
            raise Unavailable(Code.NOT_SERVING, "the row is not in this range")
    for row in rows:
        cells = None if is_full else read_point(view, row, columns.get(len(found)))
        if type(cells) is CoroutineType:
            if is_lone:
                return cells
            cells = cells.close()
        if cells is not None and not is_lone:
            size = len(cells)
            bytes_read += size
            if size <= room:
                room -= size
            else:  # one large row does not keep out the small ones after it
                cells, is_full = None, room < ROOM_BYTES // 4 or bytes_read >= ENOUGH_BYTES
        found.append(cells)
        ended = monotonic_ns()
        durations.append(ended - began)
        began = ended
    if len(rows) > 1:
        view.tree.load += len(rows) - 1  # the view has counted one
    return found


def small_cells(scan):
    """A large value is left to a scan, which moves it only once its caller has the memory for it."""
    cells = scan.whole_cells()
    return None if cells is None or len(cells) > ROOM_BYTES else cells


cdef object whole_cells = Scan.whole_cells


cdef object read_point(view, bytes row, tuple column):
    """The same as `view.read`, without its Python frames."""
    cdef list cursors = []
    tree = view.tree
    if column is None:
        selection, result = tree.layout.latest_versions, whole_cells
        intervals = [((row, 0, b""), (row + b"\0", 0, b""))]
    else:
        selection, result = tree.layout.latest_versions_of(column[0]), small_cells
        intervals = [((row, column[0], column[1]), (row, column[0], column[1] + b"\0"))]
    if view.tombstones is not None:
        return view.read(selection, intervals, None, result)
    families, is_bulk = selection.families, False
    for group in view.groups:
        if column is None or column[0] in group.ids:
            if not add_group_cursors(cursors, view, group, families, row, is_bulk):
                return view.read(selection, intervals, None, result)
    scan = Scan(cursors, view.retention, selection, intervals, None, view.now, tree.engine.settings.scan_page_size)
    hungry = scan.run()
    if not scan.finished:
        return view.finish(scan, hungry, result)
    if scan.dead_steps:
        note_dead_steps(tree, scan.dead_steps)
    return result(scan)
