from hypercell.model.kernels.buffer cimport Buffer, Slice
from hypercell.model.kernels.cell cimport Cell
from hypercell.typed.kernels.row_layout cimport RowLayout


cdef int check_mutation(RowLayout layout, const Cell* mutation, Buffer* scratch) except -1
cdef Slice atoms_of(const Cell* item) noexcept
