"""Kernels between packed cells and Thrift's binary protocol."""
