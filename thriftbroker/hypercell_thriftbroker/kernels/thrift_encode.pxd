from hypercell.model.kernels.buffer cimport Slice
from hypercell.model.kernels.packing cimport Families
from hypercell_thriftbroker.kernels.thrift_call cimport Call


cdef bytes small_cells_frame(Call call, encoding, Slice packed, Families families)
cdef bytes value_frame(Call call, Slice value)
