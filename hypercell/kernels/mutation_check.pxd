from hypercell.kernels.buffer cimport Buffer, Slice
from hypercell.kernels.cell cimport Cell
from hypercell.kernels.row_layout cimport RowLayout


cdef int check_mutation(RowLayout layout, const Cell* mutation, Buffer* scratch) except -1
cdef Slice atoms_of(const Cell* item) noexcept
