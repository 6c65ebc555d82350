"""Files and data frames as Arrow batches. Nothing here knows of cells or tables. These modules import pyarrow."""
