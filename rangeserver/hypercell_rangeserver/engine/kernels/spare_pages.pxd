from hypercell_rangeserver.engine.kernels.arena cimport Spares


cdef Spares* shared_spares() noexcept
