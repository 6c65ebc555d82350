from hypercell.model.kernels.buffer cimport Buffer, Slice


cdef int analyse_into(Buffer* out, Slice text, int analysis) except -1 nogil
