"""Tunes glibc's allocator for a server that churns through large buffers. With another C library, it does nothing."""

from __future__ import annotations

import ctypes

from hypercell.model.limits import MIB

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h
HEAP_BUFFER_BYTES = 4 * MIB
KEPT_FREE_BYTES = 16 * MIB

_libc = ctypes.CDLL(None)


def tune_allocator() -> None:
    """Keep freed batches and pages for reuse, to avoid page faults. Use one arena, so that all threads share them."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(M_MMAP_THRESHOLD, HEAP_BUFFER_BYTES)
        _libc.mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES)
        _libc.mallopt(M_ARENA_MAX, 1)


def return_free_memory() -> None:
    """Return free pages to the system, including those in the middle of the heap."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
