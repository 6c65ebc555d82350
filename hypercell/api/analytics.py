"""The options and helpers of a table's Arrow methods. pyarrow is imported only when they are used."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, TypeVar, cast

from hypercell.api.connection import BlockingConnection, ClientConnection
from hypercell.api.options import ScanOptions, check_names, one_or_many, scan_spec
from hypercell.api.values import integer
from hypercell.client.mutator import Mutator
from hypercell.client.table import Table
from hypercell.model.cells import Cells
from hypercell.model.timestamps import DateOrder, Unit

if TYPE_CHECKING:
    import pyarrow as pa

    from hypercell.bulk.arrow_scan import ArrowScan
    from hypercell.bulk.load_frame import FrameLoad

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)

PARALLEL_RANGES = 8


class ArrowOptions(ScanOptions, total=False):
    """A scan's options, and the form of its records."""

    wide: bool  # one record per row and one field per column, instead of one record per cell
    text: bool  # strings instead of bytes
    types: Mapping[str, pa.DataType | str] | None  # by field
    parallel: int | None  # how many ranges are read concurrently


class LoadOptions(TypedDict, total=False):
    """How the fields of the data map to cells."""

    key: str  # the field that holds the row key; by default "row", or else the frame's index
    timestamp: str | None  # the field that holds the time of a record's cells
    timestamp_unit: Unit | None  # for numeric timestamps
    date_order: DateOrder | None  # for dates such as 01/02/2024
    family: str | None  # the family for fields whose names have no colon
    increment: bool  # add to counters, which are otherwise set


def arrow_scan(table: Table, options: ArrowOptions) -> ArrowScan:
    from hypercell.bulk.arrow_scan import ArrowScan, Form

    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    wide, text, types = given.pop("wide", False), given.pop("text", False), given.pop("types", {})
    parallel = integer(given.pop("parallel", PARALLEL_RANGES), "parallel")
    if "columns" in given:
        given["columns"] = one_or_many(given["columns"], "columns")
    # The spec of an empty scan has no columns, but the result still needs a field for each.
    columns = scan_spec({"columns": given.get("columns")}).columns
    return ArrowScan(table, scan_spec(cast(ScanOptions, given)), Form(wide, text, dict(types), columns), parallel)


async def while_open(
    connection: ClientConnection, batches: AsyncGenerator[pa.RecordBatch]
) -> AsyncGenerator[pa.RecordBatch]:
    """Fail once the connection is closed, instead of reconnecting and reading on."""
    async with aclosing(batches):
        async for batch in batches:
            yield batch
            connection.client()


def frame_load(table: Table, data: Any, options: LoadOptions) -> FrameLoad:
    """This call blocks, and so does iterating over the result."""
    from hypercell.bulk.load_frame import FrameLoad, Roles
    from hypercell.bulk.readers.frames import read_frame

    check_names(options, LoadOptions)
    return FrameLoad(table.schema, table.families, read_frame(data), Roles(**options))


def cells_stored(load: FrameLoad) -> int:
    """Issue the load's warning, if any, to the caller of `load_arrow`, and return the number of cells."""
    if load.findings.warning:
        warnings.warn(load.findings.warning, stacklevel=3)
    return load.cells


class Sink(Protocol[T_contra]):
    async def load(self, batch: T_contra, /) -> None: ...

    async def flush(self) -> None: ...


def write_all(connection: BlockingConnection, mutator: Sink[T], batches: Iterable[T]) -> None:
    """Build each batch while earlier ones are sent. If building one fails, the earlier ones are still stored."""
    try:
        for batch in batches:
            connection.run(mutator.load(batch))
    except Exception:
        connection.run(mutator.flush())
        raise
    connection.run(mutator.flush())


async def write_all_async(mutator: Mutator, batches: Iterator[Cells]) -> None:
    """Like `write_all`, but the batches are built on a worker thread."""
    try:
        while batch := await asyncio.to_thread(next, batches, None):
            await mutator.load(batch)
    except Exception:
        await mutator.flush()
        raise
    await mutator.flush()
