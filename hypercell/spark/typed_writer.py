"""Writes each partition of a frame to a typed table, from its executor. A task that is repeated writes the same."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from hypercell.api.analytics import write_all
from hypercell.api.typed_options import WriteOptions, load_spec
from hypercell.bulk.readers.batches import Input, numbered
from hypercell.bulk.typed.load_frame import TypedFrameLoad
from hypercell.model.errors import Code, HypercellError
from hypercell.model.typed_schema import TypedTable
from hypercell.spark.options import TYPED_WRITE, Options
from hypercell.spark.schemas import arrow_schema

SAMPLED_KEYS = 4096  # of each task


@dataclass
class KeySample(WriterCommitMessage):
    """The keys with the least digests, so tasks that share many keys share some of these."""

    digests: bytes  # 64 bits each


class TypedWriter(DataSourceArrowWriter):
    def __init__(self, options: Options, schema: StructType, table: TypedTable) -> None:
        self._options = options
        self._fields = arrow_schema(schema)
        self._spec = load_spec(options.of(TYPED_WRITE), WriteOptions)
        self._load(table, ())  # fields that do not fit fail the job before it starts

    def write(self, iterator: Iterator[Any]) -> KeySample:
        with self._options.connected_typed() as (connection, typed):
            table, sender = connection.run(typed._for_writing())
            write_all(connection, sender, load := self._load(table, iterator))
        return KeySample(array("Q", load.loader.least_digests(0 if self._spec.keep_last else SAMPLED_KEYS)).tobytes())

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        digests = array("Q", b"".join(message.digests for message in messages if isinstance(message, KeySample)))
        if len({*digests}) < len(digests):
            cause = (
                "rows in different partitions of the frame have the same primary key, and only one of each was kept; "
                "drop the duplicates first, or give `keep_last` if any one will do"
            )
            raise HypercellError(Code.BAD_KEY, cause)

    def _load(self, table: TypedTable, batches: Iterable[Any]) -> TypedFrameLoad:
        return TypedFrameLoad(table, Input(self._fields, numbered(batches)), self._spec)
