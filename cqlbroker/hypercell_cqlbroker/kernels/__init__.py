"""Kernels for the frames and messages of the native protocol."""
