"""Hypertable's Thrift API, as a thin layer over the native client.

A `connection` takes calls in order and looks each up in `methods`. The `codec` decodes its arguments
as the IDL says, a function in `api` does the work for the `caller`, and the codec encodes what it
returns. `failures` turns whatever it raises into a ClientException. Small reads and writes skip
all that: `fast_path` runs them in batches.
"""
