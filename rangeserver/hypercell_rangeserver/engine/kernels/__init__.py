"""Cython kernels for per-cell work: the cell cache, blocks, merging, and the fold of versions and deletes."""
