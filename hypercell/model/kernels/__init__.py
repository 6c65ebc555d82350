"""Kernels for packed cells. Like all kernels, they take and return buffers, and do no I/O."""
