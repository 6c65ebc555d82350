"""Kernels between packed cells and files: TSV, CSV and Arrow arrays."""
