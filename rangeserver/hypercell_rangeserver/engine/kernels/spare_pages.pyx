"""Huge pages that another thread has touched, for all the cell caches of the process. The GIL guards them."""

from hypercell_rangeserver.engine.kernels.arena cimport HUGE_PAGE_BYTES, add_spare, touched_page

cdef Spares spares


cdef Spares* shared_spares() noexcept:
    return &spares


def prepare_memory(size_t size):
    """Keep `size` bytes ready for large caches to grow into. This is slow, and may run on any thread."""
    cdef void* page
    while spares.count * HUGE_PAGE_BYTES < size:
        with nogil:
            page = touched_page()
        if page == NULL:
            return
        add_spare(&spares, page)
