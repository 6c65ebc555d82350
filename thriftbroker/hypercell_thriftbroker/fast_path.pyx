"""The compiled path of small reads and writes. The calls of one turn of the event loop reach each table as one batch.

A connection runs one call at a time, so it holds that call's state itself:

    idle ──`gather`──> in a batch ──the range's answer──> replied, and idle again
                            └──anything else──> handed to the general path (connection.py)

Only a call that is sure to be valid is gathered. So errors, retries and large replies are all the general path's, and
this one has no policy of its own.
"""

cimport cython
from libc.stdint cimport uint8_t
from libc.string cimport memchr

from hypercell.model.kernels.buffer cimport Slice, bytes_of, slice_at, slice_of
from hypercell.model.kernels.cell cimport Cell, take_cell
from hypercell.model.kernels.packing cimport Families, Packer
from hypercell.model.kernels.routing cimport find_range
from hypercell.rpc.frame_splitter cimport FrameSplitter
from hypercell.rpc.sending cimport send_small
from hypercell_thriftbroker.kernels.thrift_call cimport Argument, Call, find_arguments
from hypercell_thriftbroker.kernels.thrift_decode cimport pack_argument
from hypercell_thriftbroker.kernels.thrift_encode cimport small_cells_frame, value_frame
from hypercell_thriftbroker.kernels.thrift_wire cimport take_i64, take_string

from asyncio import get_running_loop

from hypercell.model.cells import Cells
from hypercell.model.errors import HypercellError
from hypercell.runtime import budget
from hypercell.runtime.eager_future import EagerFuture, when_done
from hypercell_idl import rangeserver
from hypercell_thriftbroker.names import path_below

cdef Py_ssize_t FREE_BYTES = budget.FREE_BYTES  # a call, its cells or a reply that is larger needs a claim
cdef Py_ssize_t ROWS_PER_CALL = rangeserver.MAX_ROWS_PER_GET

cdef enum:
    MAX_ARGUMENTS = 4
    WRITE_BATCH_BYTES = 1024 * 1024  # past this, the next write starts another batch


cpdef enum Kind:  # the first two arguments are a namespace and a table
    GET_ROW  # then a row
    GET_CELL  # a row and a column
    SET_CELLS  # cells


@cython.final
cdef class Shortcut:
    """A method that this path knows."""

    cdef Kind kind
    cdef object encoding  # of the cells that it returns
    cdef int form  # of the cells that it takes
    cdef int count
    cdef int wire_types[MAX_ARGUMENTS]

    def __cinit__(self, Kind kind, method):
        self.kind, self.encoding, self.count = kind, method.encoding, len(method.parameters)
        if self.count != (4 if kind == GET_CELL else 3):
            raise TypeError("the method has other parameters")
        for index, (wire_type, default, _) in enumerate(method.parameters):
            self.wire_types[index], self.form = wire_type, getattr(default, "form", 0)

    cdef bint has_arguments(self, Call call, Argument* found) except -1:
        """Check the whole message. Return whether it has every argument, with the type in the IDL."""
        cdef int index
        find_arguments(call.fields, found, self.count)
        for index in range(self.count):
            if found[index].kind != self.wire_types[index]:
                return False
        return True


cdef class FastPath(FrameSplitter):
    """The compiled half of `Connection`."""

    cdef public object _running  # None while no call runs; a `Call` while this path has it
    cdef public object _waiting
    cdef public bint _input_ended, _lost
    cdef public Batches _batches  # None until the peer is known
    cdef public dict _namespaces  # the caller's paths, by handle
    cdef Shortcut shortcut  # of the running call
    cdef bint is_bare_family  # whether the column that it reads has no colon
    cdef size_t cells_end  # where the cells that it writes end in their batch

    cdef int take_frame(self, bytes body) except -1:
        cdef object connection = self
        if self._running is not None or self._waiting or connection.outbox.is_busy or connection.transport.is_closing():
            connection.frame_received(memoryview(body))
        elif not self._gather(body):
            connection._start(memoryview(body))
        return 0

    cpdef bint _gather(self, body) except -1:
        """If this is a call for the fast path, add it to a batch and return True. Otherwise change nothing."""
        cdef Argument[MAX_ARGUMENTS] arguments
        cdef Call call
        cdef bint is_taken
        if self._batches is None or len(body) > FREE_BYTES:
            return False
        try:
            call = Call.__new__(Call, body)
            self.shortcut = self._batches.shortcuts.get(call.name)
            if self.shortcut is None or not self.shortcut.has_arguments(call, arguments):
                return False
            namespace = self._namespaces.get(take_i64(&arguments[0].value))
            if namespace is None:
                return False
            path = path_below(namespace, bytes_of(string_in(arguments[1])))
            if self.shortcut.kind == SET_CELLS:
                is_taken = self._batches.add_write(path, self, arguments[2].value)
            else:
                is_taken = self._batches.add_read(path, self, &arguments[2])
        except (ValueError, HypercellError):
            return False
        if is_taken:
            self._running = call
        return is_taken

    cdef int reply(self, bytes frame) except -1:
        self._running = None
        send_small(self, (frame,))
        if self._lost or self._input_ended or not (<object>self).is_reading:
            (<object>self)._call_ended()
        return 0

    cdef bytes read_reply(self, bytes packed, Families families):
        """Return the frame that answers the running read with these cells, or None if the general path must."""
        cdef Slice cells = slice_of(packed), value = slice_at(NULL, 0)
        cdef Cell cell
        if len(packed) > FREE_BYTES:
            return None
        try:
            if self.shortcut.kind == GET_ROW:
                frame = small_cells_frame(self._running, self.shortcut.encoding, cells, families)
                return frame if len(frame) <= FREE_BYTES else None
            if take_cell(&cells, &cell):
                value = cell.value
            elif self.is_bare_family:  # it is an error if the family has other columns
                return None
        except ValueError:
            return None
        frame = value_frame(self._running, value)
        return frame if len(frame) <= FREE_BYTES else None

    cdef object frame(self):
        return (<Call>self._running).frame


cdef inline Slice string_in(Argument argument) except *:
    cdef Slice text
    take_string(&argument.value, &text)
    return text


@cython.final
cdef class Batches:
    """The batches that one user's connections are filling in this turn.

    `readable` and `writable` return the table at a path if it is cached and the user has that right, and else None.
    """

    cdef dict shortcuts  # by the name of the method
    cdef object readable, writable
    cdef object loop
    cdef dict reads, writes  # by path

    def __cinit__(self, dict shortcuts not None, readable, writable):
        self.shortcuts, self.readable, self.writable = shortcuts, readable, writable
        self.loop, self.reads, self.writes = get_running_loop(), {}, {}

    cdef bint add_read(self, str path, FastPath connection, const Argument* key) except -1:
        cdef TableReads batch = self.reads.get(path)
        if batch is None:
            table = self.readable(path)
            if table is None:
                return False
            batch = self.reads[path] = TableReads.__new__(TableReads, table)
            self.loop.call_soon(self._send_reads, path)
        return batch.add(connection, key)

    cdef bint add_write(self, str path, FastPath connection, Slice cells) except -1:
        cdef TableWrites batch = self.writes.get(path)
        if batch is None or batch.packer.packed.size > WRITE_BATCH_BYTES:
            table = self.writable(path)
            if table is None:
                return False
            batch = self.writes[path] = TableWrites.__new__(TableWrites, table)
            self.loop.call_soon(self._send_writes, path, batch)
        return batch.add(connection, cells)

    def _send_reads(self, path):
        cdef RangeReads reads
        for reads in (<TableReads>self.reads.pop(path)).calls:
            reads.send()

    def _send_writes(self, path, TableWrites batch not None):
        self.writes.pop(path, None)
        batch.send()


@cython.final
cdef class TableReads:
    cdef object table, view
    cdef list ends
    cdef Families families
    cdef list calls
    cdef dict latest  # of `calls`, by the index of its range

    def __cinit__(self, table):
        self.table, self.view, self.calls, self.latest = table, table.view, [], {}
        self.ends, self.families = self.view.ends, self.view.families

    cdef bint add(self, FastPath connection, const Argument* key) except -1:
        cdef Slice row = string_in(key[0])
        cdef tuple column = None
        if row.size == 0 or memchr(row.data, 0, row.size) or (row.size >= 2 and row.data[0] == row.data[1] == 0xff):
            return False
        if connection.shortcut.kind == GET_CELL:
            column = self.column_of(connection, string_in(key[1]))
            if column is None:
                return False
        cdef RangeReads reads = self.reads_of(find_range(self.ends, row))
        if column is not None:
            reads.columns[len(reads.rows)] = column
        reads.rows.append(bytes_of(row))
        reads.connections.append(connection)
        return True

    cdef tuple column_of(self, FastPath connection, Slice name):
        """Return the family's id and the qualifier of `family` or `family:qualifier`, or None if that is no column."""
        cdef const uint8_t* colon = <const uint8_t*>memchr(name.data, c":", name.size)
        cdef size_t size = <size_t>(colon - name.data) if colon else name.size
        cdef int family = self.families.find(slice_at(name.data, size))
        if not family or memchr(name.data, 0, name.size):
            return None
        connection.is_bare_family = colon == NULL
        return family, bytes_of(slice_at(colon + 1, name.size - size - 1)) if colon else b""

    cdef RangeReads reads_of(self, Py_ssize_t index):
        cdef RangeReads reads = self.latest.get(index)
        if reads is None or len(reads.rows) == ROWS_PER_CALL:
            reads = self.latest[index] = RangeReads.__new__(RangeReads)
            reads.table, reads.view, reads.families, reads.index = self.table, self.view, self.families, index
            reads.connections, reads.rows, reads.columns = [], [], {}
            self.calls.append(reads)
        return reads


@cython.final
cdef class RangeReads:
    """One `GetRows`. Calling it with the future of that answers its connections."""

    cdef object table, view
    cdef Families families
    cdef Py_ssize_t index
    cdef list connections, rows
    cdef dict columns

    cdef int send(self) except -1:
        try:
            when_done(self.table.try_get_rows(self.view, self.index, self.rows, self.columns), self)
        except HypercellError:
            self.answer(None)
        return 0

    def __call__(self, reply):
        found = None if reply.cancelled() or reply.exception() else reply.result()
        self.answer(found if found is not None and len(found) == len(self.rows) else None)

    cdef int answer(self, list found) except -1:
        """`found` is None if the call failed."""
        cdef FastPath connection
        cdef bint may_have_missed = found is not None and len(found) > 1  # a lone read waits for its blocks
        cdef Py_ssize_t at
        for at, connection in enumerate(self.connections):
            packed = None if found is None else found[at]
            frame = None if packed is None else connection.read_reply(packed, self.families)
            if frame is not None:
                connection.reply(frame)
            elif connection.shortcut.kind == GET_CELL or (packed is None and may_have_missed):
                (<object>connection)._start_over(connection.frame())
            else:
                (<object>connection)._finish_row(connection.frame(), self.table, self.rows[at], packed, self.families)
        return 0


@cython.final
cdef class TableWrites:
    """One write of the cells of many calls. Calling it acknowledges them all."""

    cdef object table
    cdef Packer packer
    cdef list connections
    cdef bytes packed  # once it is sent

    def __cinit__(self, table):
        self.table, self.packer, self.connections = table, Packer.__new__(Packer, table.families), []

    cdef bint add(self, FastPath connection, Slice cells) except -1:
        """Take all of a call's cells, or none."""
        cdef size_t start = self.packer.packed.size
        cdef bint is_taken = False
        try:
            pack_argument(cells, connection.shortcut.form, self.packer, start + FREE_BYTES)
            is_taken = 0 < <Py_ssize_t>(self.packer.packed.size - start) <= FREE_BYTES
        finally:
            if not is_taken:
                self.packer.packed.size = start
        if is_taken:
            connection.cells_end = self.packer.packed.size
            self.connections.append(connection)
        return is_taken

    cdef int send(self) except -1:
        cells, self.packer = Cells(self.packer.take(), self.packer.families), None
        if self.connections:
            self.packed = cells.packed
            when_done(self.table.write_together(cells, self.separate), self)
        return 0

    def __call__(self, _written):
        cdef FastPath connection
        for connection in self.connections:
            connection.reply((<Call>connection._running).empty_reply())

    def separate(self):
        """Hand each call to the general path. Return its cells, and the future that it now waits for."""
        cdef FastPath connection
        cdef size_t start = 0
        calls = []
        for connection in self.connections:
            done = EagerFuture()
            calls.append((self.packed[start : connection.cells_end], done))
            start = connection.cells_end
            (<object>connection)._take_over(connection.frame(), done)
        return calls
