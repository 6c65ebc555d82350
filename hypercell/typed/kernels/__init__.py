"""Kernels for typed values, keys, and the requests that carry them."""
