"""A table's change feed as a streaming source. A micro-batch has a partition for each range that has changes.

An offset holds a cursor. Spark does not store a query's initial offset, and asks for it again if the first micro-batch
is repeated. So that offset is empty, and the one that ends the first micro-batch also says where it starts.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, get_args

from pyspark.sql import types
from pyspark.sql.datasource import DataSource, DataSourceStreamReader, InputPartition

import hypercell
from hypercell.api.database import Database
from hypercell.bulk.changes import Fields, fields_of, records_of
from hypercell.bulk.typed.arrow_rows import ArrowColumns
from hypercell.client.feed import Feed, Start, first_cursor, locate_feed
from hypercell.client.locator import Locator
from hypercell.model.cursor import Cursor
from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import END_ROW
from hypercell.spark.options import CONNECT, Options, Parsers
from hypercell.spark.schemas import arrow_schema, column_type

Offset = dict[str, str]


def _start(text: str) -> str:
    if text not in get_args(Start):
        raise ValueError("expected oldest, now or rows")
    return text


CHANGES: Parsers = {"start": _start, "after": Cursor.parse}


class ChangeSource(DataSource):
    @classmethod
    def name(cls) -> str:
        return "hypercell_changes"

    def schema(self) -> types.StructType:
        fields = _fields(Options(self.options, CHANGES))
        return types.StructType([types.StructField(name, column_type(type)) for name, type in fields.items()])

    def streamReader(self, schema: types.StructType) -> DataSourceStreamReader:
        return ChangeReader(Options(self.options, CHANGES), schema)


class ChangeReader(DataSourceStreamReader):
    def __init__(self, options: Options, schema: types.StructType) -> None:
        self._options, self._schema, self._fields = options, schema, _fields(options)
        if unknown := [name for name in schema.names if name not in self._fields]:
            raise ValueError(f"a change has no field '{unknown[0]}'; there are {', '.join(self._fields)}")
        self._origin: Cursor | None = options.of(CHANGES).get("after")
        self._db: Database | None = None  # only where Spark plans

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_db": None}

    def initialOffset(self) -> Offset:
        return {}

    def latestOffset(self, start: Offset | None = None, limit: object = None) -> Offset:
        """Before 4.2, Spark passes no `start`."""
        db = self._db = self._db or hypercell.connect(**self._options.of(CONNECT))
        locator = _locate(db, self._options)
        if not start and self._origin is None:
            self._origin = db._connection.run(first_cursor(locator, self._options.of(CHANGES).get("start", "oldest")))
        latest = str(db._connection.run(first_cursor(locator, "now")))
        if not start:
            return {"cursor": latest, "origin": str(self._origin)}
        return start if start["cursor"] == latest else {"cursor": latest}

    def partitions(self, start: Offset, end: Offset) -> list[InputPartition]:
        cursor, until = Cursor.parse(start["cursor"] if start else end["origin"]), Cursor.parse(end["cursor"])
        return [
            InputPartition((cursor.only(first, span.end), until.only(first, span.end), (first, span.end)))
            for first, span in cursor.within(b"", END_ROW)
            if cursor.copying or cursor.table != until.table or span != until.after_row(first)
        ]

    def read(self, partition: InputPartition) -> Iterator[Any]:
        if partition is None or partition.value is None:  # Spark's stand-in for no partitions
            return
        names, wanted = self._schema.names, arrow_schema(self._schema)
        columns = ArrowColumns(names, [self._fields[name] for name in names])
        with hypercell.connect(**self._options.of(CONNECT)) as db:
            feed = Feed(_locate(db, self._options), *partition.value)
            while delivery := db._connection.run(feed.next()):
                for records in records_of(delivery):
                    if records.fields != self._fields:
                        cause = "the table's columns were altered; start the query again, to go on with the new ones"
                        raise HypercellError(Code.BAD_SCHEMA, cause)
                    yield columns.convert(records.to_arrow().select(names), wanted)

    def stop(self) -> None:
        if self._db:
            self._db.close()


def _locate(db: Database, options: Options) -> Locator:
    async def locate() -> Locator:
        return await locate_feed(db._database._connection.client().cluster, db._database._resolve(options.table))

    return db._connection.run(locate())


def _fields(options: Options) -> Fields:
    with hypercell.connect(**options.of(CONNECT)) as db:
        return fields_of(_locate(db, options).view.schema)
