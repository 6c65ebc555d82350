"""`/sys/METADATA`: the catalog's ranges, as a table that can only be read.

A row is `<table id>:<last row of the range>`, and a table's last range ends at 0xff 0xff.

    StartRow        the row after which the range starts
    Location        the name of its server; empty while it has none
    Files:<group>   the cell stores of an access group, oldest first, with `;` between them
    Size            the bytes of its cells in those files, uncompressed
    Path            of its table

Nothing stores these cells. The client makes them for each call, and runs a range server's scan kernel over them.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from typing import Any, TypeVar

from hypercell.catalog import records
from hypercell.catalog.names import tables_below
from hypercell.catalog.records import END_ROW, METADATA_NAME, METADATA_PATH, NameRecord, RangeRecord, TableRecord
from hypercell.client.cluster import Cluster
from hypercell.client.locator import Location, Locator, TableView
from hypercell.errors import Code, HypercellError, Unavailable
from hypercell.kernels.batch import rows_of, stamp
from hypercell.kernels.cellcache import CellCache
from hypercell.kernels.packing import Families, Packer
from hypercell.kernels.retention import Retention
from hypercell.kernels.reversal import Reversal, without_counts
from hypercell.kernels.scan import Scan
from hypercell.kernels.selection import Selection
from hypercell.limits import MAX_BATCH_BYTES, MAX_KEY_BYTES, MIB
from hypercell.positions import after_row, before_row, union, whole_rows, within
from hypercell.regexps import compile_regex
from hypercell.row_tests import clauses_of, passing_filter
from hypercell.schema import AccessGroup, Family, Schema
from idl.call import Call
from idl.rangeserver import Compact, GetRow, Interval, Progress, ScanFilter, ScanPage

T = TypeVar("T")

PAGE_BYTES = 16 * MIB  # large, since each page reads the catalog again

_IDS = {"StartRow": 1, "Location": 2, "Files": 3, "Size": 4, "Path": 5}
_SCHEMA = Schema((AccessGroup("default", tuple(Family(name, id=id) for name, id in _IDS.items())),))
_EVERYTHING = ScanFilter({id: [] for id in _IDS.values()})


class MetadataLocator(Locator):
    """One range, whose calls are answered here."""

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
            case ScanPage() if call.filter.reverse:
                whole = await self._scan(without_counts(call.filter), call.intervals, page_bytes=MAX_BATCH_BYTES)
                if (cells := whole.whole_cells()) is None:
                    raise HypercellError(Code.LIMIT_EXCEEDED, f"{METADATA_PATH} is too large to scan in reverse")
                reversal = Reversal(call.filter, call.progress)
                reversal.add_stretch(cells)
                return reversal.page(None)
            case ScanPage():
                return (await self._scan(call.filter, call.intervals, call.progress)).page()
            case GetRow():
                return (await self._scan(_EVERYTHING, [(before_row(call.row), after_row(call.row))])).whole_cells()
            case Compact():
                return None
        raise HypercellError(Code.INVALID_OPERATION, f"{METADATA_PATH} is a view of the catalog, and takes no writes")

    async def _scan(
        self,
        wanted: ScanFilter,
        intervals: list[Interval],
        progress: Progress | None = None,
        page_bytes: int = PAGE_BYTES,
    ) -> Scan:
        packed, now = stamp(await self._cells(intervals), self.view.families, b"", END_ROW, 0)
        cache = CellCache([list(_IDS.values())])
        cache.insert(packed)
        keep_all = Retention(dict.fromkeys(_IDS.values(), ((0, 0, 0),)))

        async def run(wanted: ScanFilter, intervals: list[Interval], progress: Progress | None, size: int) -> Scan:
            cursors = [cursor] if (cursor := cache.cursor(0)) else []
            scan = Scan(cursors, keep_all, Selection(wanted, compile_regex), intervals, progress, now, size)
            while not scan.finished:
                scan.run()
                await asyncio.sleep(0)
            return scan

        for clause in clauses_of(wanted):
            passing = await run(
                passing_filter(clause, wanted), union(map(whole_rows, intervals)), None, MAX_BATCH_BYTES
            )
            intervals = within(sorted(rows_of(passing.page().cells)), intervals)
        return await run(wanted, intervals, progress, page_bytes)

    async def _cells(self, intervals: list[Interval]) -> bytes:
        """Return at least those in the intervals. The ranges of other tables are not read."""
        await self.cluster.catalog.sync()
        await self.cluster.reload_members()
        first, last = intervals[0][0][0], intervals[-1][1][0]
        tables = (await tables_below(self.cluster.catalog, "/")).items()
        met = [
            (path, name)
            for path, name in tables
            if first < f"{name.number};".encode() and f"{name.number}:".encode() <= last
        ]
        return b"".join(await asyncio.gather(*(self._cells_of(path, name) for path, name in met)))

    async def _cells_of(self, path: str, name: NameRecord) -> bytes:
        catalog, node = self.cluster.catalog, records.table_node(name.table)
        found = await catalog.get_each(node, await catalog.children(node), RangeRecord)
        table = await catalog.get(node, TableRecord)
        if table is None or table.record.dropped:
            return b""
        ranges = [record for record, _ in found.values()]
        if not records.covers_table(ranges):
            raise Unavailable(Code.BUSY, f"the ranges of {path} changed while they were read")
        packer = Packer(self.view.families)
        for range in ranges:
            row = (f"{name.number}:".encode() + range.end)[:MAX_KEY_BYTES]
            changed_at = max(range.highest_revision, table.record.schema.generation)
            for family, qualifier, value in self._columns(path, range):
                packer.add(row, family, qualifier, value, changed_at)
        return packer.take()

    def _columns(self, path: str, range: RangeRecord) -> Iterator[tuple[bytes, bytes, bytes]]:
        server = self.cluster.servers.live.get(range.owner)
        yield b"StartRow", b"", range.start
        yield b"Location", b"", server.name.encode() if server else b""
        for group, files in range.files.items():
            if files:
                yield b"Files", group.encode(), ";".join(file.path for file in files).encode()
        yield b"Size", b"", b"%d" % range.cell_bytes
        yield b"Path", b"", path.encode()
