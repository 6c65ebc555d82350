"""Writes each partition from its executor, except for increments.

Spark may run a task several times, even concurrently, and passes `commit` the message of only one attempt. So
increments are sent in that message, and the driver applies them once, after every task has succeeded.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import zstandard
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from hypercell.api.analytics import write_all
from hypercell.bulk.kernels.increments import split_increments
from hypercell.bulk.load_frame import FrameLoad, Roles
from hypercell.bulk.readers.batches import Input, numbered
from hypercell.client.table import Table
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError
from hypercell.model.kernels.packing import Families
from hypercell.model.limits import MIB
from hypercell.model.schema import Schema
from hypercell.spark.options import WRITE, Options
from hypercell.spark.schemas import arrow_schema

MAX_HELD_BYTES = 64 * MIB  # of one task's increments, compressed; past this the task fails


@dataclass
class Increments(WriterCommitMessage):
    schema: Schema  # that they were packed for
    batches: list[bytes] = field(default_factory=list)
    size: int = 0

    def withhold(self, batches: Iterable[Cells]) -> Iterator[Cells]:
        """Keep the increments, and yield the other cells."""
        for packed, families in batches:
            others, increments = split_increments(packed)
            if increments:
                self.batches.append(zstandard.compress(increments, 1))
                self.size += len(self.batches[-1])
            if self.size > MAX_HELD_BYTES:
                cause = "a task has over 64 MiB of increments for the driver to apply; sum them by counter first"
                raise HypercellError(Code.LIMIT_EXCEEDED, cause)
            yield Cells(others, families)

    def cells(self) -> Iterator[Cells]:
        families = Families(self.schema)
        return (Cells(zstandard.decompress(batch), families) for batch in self.batches)


class Writer(DataSourceArrowWriter):
    def __init__(self, options: Options, schema: StructType) -> None:
        self._options = options
        self._fields = arrow_schema(schema)
        with options.connected() as (_, table):
            self._load(table, ())  # fields that do not fit fail the job before it starts

    def write(self, iterator: Iterator[Any]) -> Increments:
        with self._options.connected() as (connection, table):
            increments = Increments(table.schema)
            write_all(connection, table.mutator(), increments.withhold(self._load(table, iterator)))
        return increments

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        if held := [message for message in messages if isinstance(message, Increments) and message.batches]:
            with self._options.connected() as (connection, table):
                write_all(connection, table.mutator(), (cells for message in held for cells in message.cells()))

    def _load(self, table: Table, batches: Iterable[Any]) -> FrameLoad:
        data = Input(self._fields, numbered(batches))
        return FrameLoad(table.schema, table.families, data, Roles(**self._options.of(WRITE)))
