"""Hypercell: a Bigtable-style database that speaks Hypertable's Thrift API and HQL.

The public Python API is what `__all__` names, `hypercell.spark` and `hypercell.testing`. Every other submodule is
internal and may change. The names are imported when first used, because every service and command imports this package
too.
"""

import concurrent.futures.thread  # noqa: F401 - uvloop needs it, and it cannot load once the main thread has ended
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hypercell.api.analytics import ArrowOptions, LoadOptions
    from hypercell.api.batch import AsyncBatch, Batch
    from hypercell.api.change_objects import Change, ChangeBatch, RowChange
    from hypercell.api.changes import AsyncChanges, Changes
    from hypercell.api.cql_rows import AsyncRows, Rows
    from hypercell.api.database import AsyncDatabase, Database, connect, connect_async
    from hypercell.api.options import Column, ScanOptions, Where
    from hypercell.api.table import AsyncTable, Table
    from hypercell.api.typed_table import AsyncTypedTable, TypedTable
    from hypercell.api.values import Cell, Result, Timestamp
    from hypercell.cql.errors import (
        AlreadyExists,
        ConfigurationError,
        CqlError,
        CqlSyntaxError,
        InvalidRequest,
        ReadTimeout,
        Unauthorized,
        WriteTimeout,
    )
    from hypercell.cql.values import UNSET, Duration
    from hypercell.model.errors import Code, HypercellError

__all__ = [
    "UNSET",
    "AlreadyExists",
    "ArrowOptions",
    "AsyncBatch",
    "AsyncChanges",
    "AsyncDatabase",
    "AsyncRows",
    "AsyncTable",
    "AsyncTypedTable",
    "Batch",
    "Cell",
    "Change",
    "ChangeBatch",
    "Changes",
    "Code",
    "Column",
    "ConfigurationError",
    "CqlError",
    "CqlSyntaxError",
    "Database",
    "Duration",
    "HypercellError",
    "InvalidRequest",
    "LoadOptions",
    "ReadTimeout",
    "Result",
    "RowChange",
    "Rows",
    "ScanOptions",
    "Table",
    "Timestamp",
    "TypedTable",
    "Unauthorized",
    "Where",
    "WriteTimeout",
    "connect",
    "connect_async",
]

_HOMES = ("model.errors", "api.values", "api.options", "api.batch", "api.table", "api.database")  # the lightest first
_HOMES_OF_CQL = ("cql.errors", "cql.values", "api.cql_rows", "api.changes", "api.change_objects", "api.typed_table")

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        if name == "testing":
            return import_module(f"{__name__}.testing")
        if name in __all__:
            for home in (*_HOMES, *_HOMES_OF_CQL):
                if found := getattr(import_module(f"{__name__}.{home}"), name, None):
                    return globals().setdefault(name, found)
        raise AttributeError(f"module 'hypercell' has no attribute '{name}'")

    def __dir__():
        return sorted({*globals(), *__all__})
