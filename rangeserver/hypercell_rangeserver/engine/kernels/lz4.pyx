"""LZ4 frames, as Arrow keeps its buffers in them, by the reference library that the package `lz4` carries.

It is called through its C interface, because the Python one would take the GIL a dozen times for each block.
"""

from lz4.frame import _frame

from hypercell.runtime.symbols import function_address


cdef enum:
    LZ4F_VERSION = 100


ctypedef unsigned (*IsError)(size_t code) noexcept nogil
ctypedef size_t (*CompressFrame)(void* out, size_t room, const void* data, size_t size, void* options) noexcept nogil
ctypedef size_t (*CreateContext)(void** context, unsigned version) noexcept nogil
ctypedef size_t (*FreeContext)(void* context) noexcept nogil
ctypedef size_t (*Decompress)(
    void* context, void* out, size_t* out_size, const void* frame, size_t* frame_size, void* options
) noexcept nogil

cdef IsError is_error = <IsError><size_t>function_address(_frame, "LZ4F_isError")
cdef CompressFrame compress_frame = <CompressFrame><size_t>function_address(_frame, "LZ4F_compressFrame")
cdef CreateContext create_context = <CreateContext><size_t>function_address(_frame, "LZ4F_createDecompressionContext")
cdef FreeContext free_context = <FreeContext><size_t>function_address(_frame, "LZ4F_freeDecompressionContext")
cdef Decompress decompress_frame = <Decompress><size_t>function_address(_frame, "LZ4F_decompress")


cdef uint8_t* compress(Slice data, uint8_t* out) except NULL nogil:
    cdef size_t size = compress_frame(out, frame_bound(data.size), data.data, data.size, NULL)
    if is_error(size):
        with gil:
            raise MemoryError()
    return out + size


cdef bint decompress(Slice frame, uint8_t* out, size_t size) except -1 nogil:
    cdef void* context
    cdef size_t written = size, taken = frame.size
    if is_error(create_context(&context, LZ4F_VERSION)):
        with gil:
            raise MemoryError()
    cdef size_t missing = decompress_frame(context, out, &written, frame.data, &taken, NULL)
    free_context(context)
    return missing == 0 and written == size
