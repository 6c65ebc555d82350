"""The blocks of a change file: cells as they are, or as one LZ4 block if that is clearly smaller.

LZ4 is the reference library that the package `lz4` carries. It is called through its C interface, because the Python
one copies each result, and holds the GIL while it does.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.limits cimport INT_MAX
from libc.stdint cimport uint8_t

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, bytes_of, copy_to, extend, release, slice_at, slice_of, slice_of_view, view_of,
)

from lz4.block import _block

from hypercell.runtime.symbols import function_address


cdef enum:
    ACCELERATION = 32  # LZ4's; every write is compressed once more for this file, so speed counts for more than size
    LEAST_SAVING = 8  # compression must save 1 / this of a block
    SAMPLE_BYTES = 32 * 1024  # are tried first, so that little time goes into cells that do not compress


ctypedef int (*Compress)(const void* data, void* out, int size, int room, int acceleration) noexcept nogil
ctypedef int (*Decompress)(const void* data, void* out, int size, int room) noexcept nogil

cdef Compress compress_fast = <Compress><size_t>function_address(_block, "LZ4_compress_fast")
cdef Decompress decompress_safe = <Decompress><size_t>function_address(_block, "LZ4_decompress_safe")


def encode_into(list parts not None, uint8_t[::1] room not None):
    """Write the block for some cells at the start of `room`, which has their size. Return the size of the block."""
    cdef tuple held = tuple(parts)
    cdef size_t count = len(held), size = len(room), at
    cdef Buffer listed = Buffer(NULL, 0, 0, NULL), scratch = listed
    cdef Slice* slices
    if not 0 < size == sum(map(len, held)):
        raise ValueError("the room does not have the size of the cells")
    cdef uint8_t* block = &room[0]
    cdef uint8_t* out = block
    try:
        slices = <Slice*>extend(&listed, count * sizeof(Slice))
        for at in range(count):
            slices[at] = slice_of(held[at])
        with nogil:
            for at in range(count):
                out = copy_to(out, slices[at])
            if size <= SAMPLE_BYTES or shrinks(slice_at(block, SAMPLE_BYTES), &scratch):
                if shrinks(slice_at(block, size), &scratch):
                    size = copy_to(block, slice_at(scratch.data, scratch.size)) - block
        return size
    finally:
        release(&listed)
        release(&scratch)


cdef bint shrinks(Slice cells, Buffer* out) except -1 nogil:
    """Compress cells into `out`, and return whether that saves enough."""
    cdef size_t most = cells.size - cells.size // LEAST_SAVING - 1
    if cells.size > INT_MAX:
        return False
    out.size = 0
    cdef uint8_t* room = extend(out, most)
    out.size = compress_fast(cells.data, room, cells.size, most, ACCELERATION)
    return out.size > 0


def decode(data, Py_ssize_t size):
    """Raise ValueError unless this is a block with exactly `size` bytes of cells. Any input is safe."""
    view = view_of(data)
    cdef Slice block = slice_of_view(view)
    if <Py_ssize_t>block.size == size:
        return bytes_of(block)
    if not <Py_ssize_t>block.size < size <= INT_MAX:
        raise ValueError(f"it is not a block of {size} bytes")
    cdef bytes cells = PyBytes_FromStringAndSize(NULL, size)
    cdef char* out = PyBytes_AS_STRING(cells)
    cdef int written
    with nogil:
        written = decompress_safe(block.data, out, block.size, size)
    if written != size:
        raise ValueError(f"it is not a block of {size} bytes")
    return cells
