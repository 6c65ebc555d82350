# The engine's row key for a partition. Row keys compare as Cassandra orders partitions: by token, and then by key.
#
#   row key        the token + 2^63, in ten digits (`key_bytes.pxd`) of which the last has one bit |
#                  the partition key, seven bits to a digit, padded with zeros
#   partition key  the value of its only column, or for each of several: u16 size | value | 00
#
# Every byte is a digit, 40 to bf. The bounds of a token are its ten digits, alone and followed by ff.
# Partition keys are the same only if their bytes are, so the decimals 1.0 and 1.00 are two partitions.
# The format's version is that of the files that hold the keys.

from libc.stdint cimport int64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice


cdef enum:
    TOKEN_BYTES = 10


cdef int append_partition_key(Buffer* out, const Slice* values, size_t count) except -1 nogil
cdef int append_row_key(Buffer* out, Slice partition_key) except -1 nogil
cdef int64_t token_of_row(Slice row) except? -1 nogil
cdef int decode_row_key(Slice row, size_t count, Buffer* out) except -1 nogil
