"""The options of a table's Arrow methods, and what stands behind those. pyarrow is imported only when they are used."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, TypedDict, cast

from hypercell.api.connection import BlockingConnection, ClientConnection
from hypercell.api.options import ScanOptions, one_or_many, scan_spec
from hypercell.api.values import integer
from hypercell.client.mutator import Mutator
from hypercell.client.table import Table
from hypercell.model.cells import Cells
from hypercell.model.timestamps import DateOrder, Unit

if TYPE_CHECKING:
    import pyarrow as pa

    from hypercell.bulk.arrow_scan import ArrowScan
    from hypercell.bulk.load_frame import FrameLoad

PARALLEL_RANGES = 8


class ArrowOptions(ScanOptions, total=False):
    """A scan's options, and the form of its records."""

    wide: bool  # a record for each row and a field for each column, in place of a record for each cell
    text: bool  # strings in place of bytes
    types: Mapping[str, pa.DataType | str] | None  # by field
    parallel: int | None  # ranges that are read at once


class LoadOptions(TypedDict, total=False):
    """What the fields of some data stand for."""

    key: str  # the field that holds the row key; by default "row", or else the frame's index
    timestamp: str | None  # the field that holds the time of a record's cells
    timestamp_unit: Unit | None  # of a timestamp that is a number
    date_order: DateOrder | None  # of a timestamp such as 01/02/2024
    family: str | None  # of the fields whose names have no colon
    increment: bool  # add to counters, which are otherwise set


def arrow_scan(table: Table, options: ArrowOptions) -> ArrowScan:
    from hypercell.bulk.arrow_scan import ArrowScan, Form

    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    wide, text, types = given.pop("wide", False), given.pop("text", False), given.pop("types", {})
    parallel = integer(given.pop("parallel", PARALLEL_RANGES), "parallel")
    if "columns" in given:
        given["columns"] = one_or_many(given["columns"], "columns")
    # An empty scan forgets its columns, and the result still needs their fields.
    columns = scan_spec({"columns": given.get("columns")}).columns
    return ArrowScan(table, scan_spec(cast(ScanOptions, given)), Form(wide, text, dict(types), columns), parallel)


async def while_open(
    connection: ClientConnection, batches: AsyncGenerator[pa.RecordBatch]
) -> AsyncGenerator[pa.RecordBatch]:
    """Fail once the connection is closed, in place of reading on through new sockets."""
    async with aclosing(batches):
        async for batch in batches:
            yield batch
            connection.client()


def frame_load(table: Table, data: Any, options: LoadOptions) -> FrameLoad:
    """This blocks, as does each step through its cells."""
    from hypercell.bulk.load_frame import FrameLoad, Roles
    from hypercell.bulk.readers.frames import read_frame

    if unknown := options.keys() - LoadOptions.__annotations__.keys():
        raise TypeError(f"unknown option '{min(unknown)}'; there are {', '.join(LoadOptions.__annotations__)}")
    return FrameLoad(table.schema, table.families, read_frame(data), Roles(**options))


def cells_stored(load: FrameLoad) -> int:
    """End a call of `load_arrow`, whose caller gets any warning."""
    if load.findings.warning:
        warnings.warn(load.findings.warning, stacklevel=3)
    return load.cells


def write_all(connection: BlockingConnection, mutator: Mutator, batches: Iterable[Cells]) -> None:
    """Make each batch while those before it are sent. If making one fails, those before it are still stored."""
    try:
        for batch in batches:
            connection.run(mutator.load(batch))
    except Exception:
        connection.run(mutator.flush())
        raise
    connection.run(mutator.flush())


async def write_all_async(mutator: Mutator, batches: Iterator[Cells]) -> None:
    """The same, with the batches made on a thread."""
    try:
        while batch := await asyncio.to_thread(next, batches, None):
            await mutator.load(batch)
    except Exception:
        await mutator.flush()
        raise
    await mutator.flush()
