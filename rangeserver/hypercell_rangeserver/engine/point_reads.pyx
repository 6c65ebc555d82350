"""Reads many rows, or single columns of them, from what is in memory."""

from cpython.time cimport monotonic_ns
from libc.stdint cimport int64_t

from types import CoroutineType

from hypercell.model.errors import Code, Unavailable
from hypercell_rangeserver.engine.kernels.blockreader import StoreCursor
from hypercell_rangeserver.engine.kernels.scan import Scan
from hypercell_rangeserver.engine.tombstone_compaction import note_dead_steps

cdef enum:
    ENOUGH_BYTES = 1024 * 1024  # once the answers take this much, the other rows get none


def read_points(view, list rows not None, dict columns not None, list durations not None):
    """Return the answer to a `GetRows`, and add the nanoseconds that each row took to `durations`.

    If there is one row, and it has to wait, return a coroutine for its cells instead.
    """
    cdef int64_t began = monotonic_ns(), ended
    cdef Py_ssize_t size = 0
    cdef list found = [], sources = plain_sources(view)
    cdef bytes row, start = view.tree.start, end = view.tree.end
    for row in rows:
        if not start < row <= end:
            raise Unavailable(Code.NOT_SERVING, "the row is not in this range")
    for row in rows:
        cells = read_point(view, sources, row, columns.get(len(found))) if size < ENOUGH_BYTES else None
        if type(cells) is CoroutineType:
            if len(rows) == 1:
                return cells
            cells = cells.close()
        found.append(cells)
        size += 0 if cells is None else len(cells)
        ended = monotonic_ns()
        durations.append(ended - began)
        began = ended
    if len(rows) > 1:
        view.tree.load += len(rows) - 1  # the view has counted one
    return found


cdef list plain_sources(view):
    """Return each store as (store, None), and each cache as (cache, group). None if `view.read` has more to do."""
    cdef list sources = []
    if view.tombstones is not None:
        return None
    for group in view.groups:
        for store in view.stores[group.name]:
            if not store.loaded:
                return None
            sources.append((store, None))
        for cache in view.caches:
            sources.append((cache, group.number))
    return sources


cdef object read_point(view, list sources, bytes row, tuple column):
    """The same as `view.read`, with the sources looked up once for all rows."""
    cdef list cursors = []
    tree = view.tree
    selection = tree.layout.latest_versions
    if column is None:
        intervals = [((row, 0, b""), (row + b"\0", 0, b""))]
    else:
        intervals = [((row, column[0], column[1]), (row, column[0], column[1] + b"\0"))]
    if sources is None:
        return view.read(selection, intervals, None, Scan.whole_cells)
    for source, group in sources:
        if group is not None:
            if (cursor := source.cursor(group)) is not None:
                cursors.append(cursor)
        elif source.index.may_hold(row, selection.families):
            cursors.append(StoreCursor(source, source.index, source.blocks, True, False, row))
    scan = Scan(cursors, view.retention, selection, intervals, None, view.now, tree.engine.settings.scan_page_size)
    hungry = scan.run()
    if not scan.finished:
        return view.finish(scan, hungry)
    if scan.dead_steps:
        note_dead_steps(tree, scan.dead_steps)
    return scan.whole_cells()
