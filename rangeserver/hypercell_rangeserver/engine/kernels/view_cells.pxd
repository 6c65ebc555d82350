# How the changes to a materialized view are logged by its table's range, and how the view stores them.
#
# An *update* is a cell (`cell.pxd`) in the log entry of the write that caused it. Caches skip it, as its family is 0.
#
#   op           row                    qualifier       timestamp                            value
#   VIEW_UPDATE  the table's partition  the view's id   the revision up to which the range   cells of the view, with
#                                                       knew its updates to be applied       0 as their revision
#
# The view's cells are those of any typed table (`fragment.pxd`), with two differences.
#
# 1. Their timestamps are *versions*: the update's revision, or one less in a tombstone that clears the row first. A row
#    of a view comes from just one row of the table, whose revisions only grow. So the fold keeps the latest update, in
#    whatever order and however often they come, and users' timestamps play no part.
# 2. A row always has a liveness value, which expires when the row leaves the view. Nothing else in the row outlasts it.
#    So what WRITETIME and TTL give is kept in front of each column's value, in the pieces of `varint.pxd`:
#
#      version / 1000 - write time, as 2n or -2n - 1 | own expiry | the value
#
#    The own expiry is 0 for that of the stamp, 1 for never, or n + 1 for n seconds after that of the stamp.

from libc.stdint cimport int64_t, uint64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, append
from hypercell.typed.kernels.fragment cimport MAX_SECONDS, NEVER, VALUE, Atom, Stamp
from hypercell.typed.kernels.varint cimport Unpacker, put_number, rest_of, take_at_most, take_number, unpack


cdef enum:
    VIEW_UPDATE = 48


cdef inline int wrap_value(
    Buffer* out, const Stamp* stamp, int64_t written, int64_t expires, Slice value
) except -1 nogil:
    """`stamp` is the view's. `written` and `expires` are those that the value has in the table."""
    cdef uint64_t age = <uint64_t>(stamp.timestamp // 1000) - <uint64_t>written
    put_number(out, age << 1 ^ <uint64_t>(<int64_t>age >> 63))
    put_number(out, 0 if expires == stamp.expires else 1 if expires == NEVER else expires - stamp.expires + 1)
    return append(out, value)


cdef inline void unwrap_value(Atom* atom) noexcept nogil:
    """Make a live atom of a view what it is in the table. Any bytes are safe."""
    if atom.kind != VALUE or atom.column == 0:
        return
    cdef Unpacker value = unpack(atom.value)
    cdef uint64_t age = take_number(&value)
    cdef int64_t expiry = take_at_most(&value, MAX_SECONDS)
    atom.stamp.timestamp = <int64_t>(<uint64_t>(atom.stamp.timestamp // 1000) - (age >> 1 ^ -(age & 1)))
    if expiry and atom.stamp.expires != NEVER:
        atom.stamp.expires = NEVER if expiry == 1 else atom.stamp.expires + expiry - 1
    atom.value = rest_of(&value)
