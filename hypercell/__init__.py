"""Hypercell: a Bigtable-style database that speaks Hypertable's Thrift API and HQL.

The public Python API is what `__all__` names. Every submodule is internal and may change.
"""

__all__: list[str] = []
