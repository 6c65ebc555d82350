"""Cython kernels: buffers in, buffers out, with no sockets, files or clocks."""
