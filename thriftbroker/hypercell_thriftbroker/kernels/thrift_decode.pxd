from hypercell.model.kernels.buffer cimport Slice
from hypercell.model.kernels.packing cimport Packer


cdef int pack_argument(Slice encoded, int form, Packer packer, size_t most_bytes) except -1
