"""Typed tables to and from Arrow, and through Arrow to and from files. All but `sending` import pyarrow.

    frames, files, Spark ─> readers ─> fitting ─> kernels/row_packer ─> mutations
    pages of a SELECT ─> kernels/row_columns ─> arrow_rows ─> frames, Spark, export

Both kernels exchange one Arrow type for each CQL type, its *plain type* (`arrow_types.py`), which holds every value.
"""
