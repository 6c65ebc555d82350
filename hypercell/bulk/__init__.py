"""Files and data frames, in and out, by one path.

    Hypertable's TSV ─────────────────────────────────────────────┐
    CSV, JSON Lines, Parquet, Arrow ──┬─> readers ─> conversions ─┴─> loader ─> packed cells
    data frames, Spark ───────────────┘  (batches)     (text)

`load_file` and `load_frame` import data; `export` and `arrow_scan` export it. `typed/` does both for typed tables.
pyarrow is slow to import, so the modules that hsh needs for TSV import those that use it lazily.
"""
