"""Files and data frames, in and out, by one path.

    Hypertable's TSV ─────────────────────────────────────────────┐
    CSV, JSON Lines, Parquet, Arrow ──┬─> readers ─> conversions ─┴─> loader ─> packed cells
    data frames, Spark ───────────────┘  (batches)     (text)

`load_file` and `load_frame` are the ways in; `export` and `arrow_scan` are the ways out.
pyarrow is slow to import, so the modules that hsh needs for TSV reach those that use it only inside a function.
"""
