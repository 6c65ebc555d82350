"""Cells to and from Arrow. Importing a module of this package imports pyarrow, which is slow."""
