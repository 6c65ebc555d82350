"""`/sys/METADATA`: the catalog's ranges, as a table that can only be read.

A row is `<table id>:<last row of the range>`, and a table's last range ends at 0xff 0xff.

    StartRow        the row after which the range starts
    Location        the name of its server; empty while it has none
    Files:<group>   the cell stores of an access group, oldest first, with `;` between them
    Size            the bytes of its cells in those files, uncompressed
    Path            of its table

Nothing stores these cells. The client makes them for each call, so they can be read while no range server runs.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

from hypercell.catalog import records
from hypercell.catalog.contents import ranges_below
from hypercell.catalog.names import tables_below
from hypercell.catalog.records import METADATA_NAME, METADATA_PATH, NameRecord, TableRecord
from hypercell.client.cluster import Cluster
from hypercell.client.locator import Location, Locator, TableView
from hypercell.client.plain_scan import PlainCell, PlainRow, rows_within, scan
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.kernels.batch import stamp
from hypercell.model.kernels.packing import Families, Packer
from hypercell.model.limits import MAX_KEY_BYTES
from hypercell.model.positions import after_row, before_row
from hypercell.model.ranges import END_ROW, RangeRecord, covers_table
from hypercell.model.schema import AccessGroup, Family, Schema
from hypercell_idl.call import Call
from hypercell_idl.rangeserver import Compact, GetRow, GetRows, Interval, Page, ScanPage

T = TypeVar("T")

_IDS = {"StartRow": 1, "Location": 2, "Files": 3, "Size": 4, "Path": 5}
_SCHEMA = Schema((AccessGroup("default", tuple(Family(name, id=id) for name, id in _IDS.items())),))
_NAMES = {id: name.encode() for name, id in _IDS.items()}


class MetadataLocator(Locator):
    """A locator with one fake range, whose calls are answered in the client."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, METADATA_PATH)
        whole = [Location("", b"", END_ROW, "")]
        self.view = TableView(METADATA_NAME.table, METADATA_NAME.number, _SCHEMA, Families(_SCHEMA), whole, [END_ROW])
        self.exists = True

    def call(self, location: Location, call: Call[T], timeout: float) -> asyncio.Future[T]:
        return self.cluster.tasks.start(self._answer(call))

    async def _read(self) -> None:
        """Neither the schema nor the range ever changes."""

    async def _answer(self, call: Call[Any]) -> Any:
        match call:
            case ScanPage():
                cells, progress, limit_reached = scan(await self._cells(call.intervals), call.filter, call.progress)
                return Page(self._packed(cells), progress, None, limit_reached)
            case GetRow():
                return await self._point(call.row, None)
            case GetRows():
                return await asyncio.gather(
                    *(self._point(row, call.columns.get(at)) for at, row in enumerate(call.rows))
                )
            case Compact():
                return None
        raise HypercellError(Code.INVALID_OPERATION, f"{METADATA_PATH} is a view of the catalog, and takes no writes")

    async def _point(self, row: bytes, column: tuple[int, bytes] | None) -> bytes:
        found = await self._cells([(before_row(row), after_row(row))])
        cells = (cell for each in found for cell in each.wanted)
        return self._packed(cell for cell in cells if column in (None, (cell.family, cell.qualifier)))

    def _packed(self, cells: Iterable[PlainCell]) -> bytes:
        packer = Packer(self.view.families)
        for row, family, qualifier, value, timestamp in cells:
            packer.add(row, _NAMES[family], qualifier, value, timestamp)
        return stamp(packer.take(), self.view.families, b"", END_ROW, 0)[0]

    async def _cells(self, intervals: list[Interval]) -> list[PlainRow]:
        """The ranges of tables that lie outside the intervals are not read."""
        await self.cluster.catalog.sync()
        await self.cluster.reload_members()
        first, last = intervals[0][0][0], intervals[-1][1][0]
        tables = (await tables_below(self.cluster.catalog, "/")).items()
        met = [
            (path, name)
            for path, name in tables
            if first < f"{name.number};".encode() and f"{name.number}:".encode() <= last
        ]
        return rows_within(chain(*await asyncio.gather(*(self._cells_of(*each) for each in met))), intervals)

    async def _cells_of(self, path: str, name: NameRecord) -> list[PlainCell]:
        catalog, node = self.cluster.catalog, records.table_node(name.table)
        found = await ranges_below(catalog, node)
        table = await catalog.get(node, TableRecord)
        if table is None or table.record.dropped:
            return []
        ranges = [record for record, _ in found.values()]
        if not covers_table(ranges):
            raise Unavailable(Code.BUSY, f"the ranges of {path} changed while they were read")
        cells = []
        for range in ranges:
            row = (f"{name.number}:".encode() + range.end)[:MAX_KEY_BYTES]
            changed_at = max(range.highest_revision, table.record.schema.generation)
            for family, qualifier, value in self._columns(path, range):
                cells.append(PlainCell(row, _IDS[family], qualifier, value, changed_at))
        return cells

    def _columns(self, path: str, range: RangeRecord) -> Iterator[tuple[str, bytes, bytes]]:
        server = self.cluster.servers.live.get(range.owner)
        yield "StartRow", b"", range.start
        yield "Location", b"", server.name.encode() if server else b""
        for group, files in range.files.items():
            if files:
                yield "Files", group.encode(), ";".join(file.path for file in files).encode()
        yield "Size", b"", b"%d" % range.cell_bytes
        yield "Path", b"", path.encode()
