"""Lists the files that the catalog references. A survey is not atomic, so trust only what two surveys both show."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hypercell.catalog import records
from hypercell.catalog.connection import Connection
from hypercell.catalog.contents import named_snapshots, read_parts, read_ranges
from hypercell.catalog.records import SnapshotRecord, TableRecord
from hypercell.client.cluster import Cluster
from hypercell.model.errors import Corrupt, quote
from hypercell.model.ranges import END_ROW, ChangeFile, RangeRecord, StoreFile, covers_table
from hypercell_idl.backup import ListNames


class Rows(NamedTuple):
    """The rows in (start, end] of a table or a snapshot."""

    kind: Literal["table", "snapshot"]
    path: str
    start: bytes
    end: bytes

    def __str__(self) -> str:
        after = f" after {quote(self.start)}" if self.start else ""
        until = f" up to {quote(self.end)}" if self.end != END_ROW else ""
        return f"{self.kind} {self.path}, {f'rows{after}{until}' if after or until else 'all rows'}"


@dataclass
class Survey:
    tables: int = 0
    snapshots: int = 0
    stores: dict[str, StoreFile] = field(default_factory=dict)  # by path
    change_files: dict[str, ChangeFile] = field(default_factory=dict)
    logs: set[str] = field(default_factory=set)
    users: defaultdict[str, list[Rows]] = field(default_factory=lambda: defaultdict(list))  # by file or log
    faults: set[str] = field(default_factory=set)  # in the catalog itself

    @property
    def files(self) -> dict[str, StoreFile | ChangeFile]:
        return {**self.stores, **self.change_files}

    def add(self, kind: Literal["table", "snapshot"], path: str, ranges: list[RangeRecord]) -> None:
        for range in sorted(ranges, key=lambda range: range.end):
            self.stores |= {file.path: file for files in range.files.values() for file in files}
            self.change_files |= {file.path: file for file in range.change_files}
            logs = {range.log} - {""}
            self.logs |= logs
            for needed in range.paths | logs:
                self.users[needed].append(Rows(kind, path, range.start, range.end))


async def take_survey(cluster: Cluster) -> Survey:
    async def attempt() -> Survey:
        catalog, survey = cluster.catalog, Survey()
        await catalog.sync()
        unnamed = set(await catalog.children(records.TABLES))
        tables = (await cluster.call_master(ListNames())).tables
        await catalog.sync()
        for path, table in tables.items():
            try:
                survey.add("table", path, ranges := await read_ranges(catalog, table))
                if not ranges:
                    survey.faults.add(f"the name {path} stands for the table {table}, which is not in the catalog")
            except Corrupt as error:
                survey.faults.add(f"table {path}: {error.cause}")
        for table, stored in (
            await catalog.get_each(records.TABLES, [*unnamed - {*tables.values()}], TableRecord)
        ).items():
            if not stored.record.dropped:
                survey.faults.add(f"the table {table} has no name")
        snapshots = await named_snapshots(catalog)
        for id, snapshot in snapshots.values():
            try:
                await _add_snapshot(catalog, survey, id, snapshot.record)
            except Corrupt as error:
                survey.faults.add(f"snapshot {snapshot.record.path}: {error.cause}")
        for log in survey.logs - set(await catalog.children(records.LOGS)):
            survey.faults |= {f"{rows}: its log {log} is not in the catalog" for rows in survey.users[log]}
        survey.tables, survey.snapshots = len(tables), len(snapshots)
        return survey

    return await cluster.retry(attempt)


async def _add_snapshot(catalog: Connection, survey: Survey, id: str, snapshot: SnapshotRecord) -> None:
    parts = await read_parts(catalog, id)
    if not covers_table(parts):
        pinned = [range for range in await read_ranges(catalog, snapshot.table) if id in range.pins]
        made = await read_parts(catalog, id)  # again, for the pins that became parts meanwhile
        parts = [*{range.end: range for range in pinned + made}.values()]  # keep the files and logs of both
        if not covers_table(parts):
            survey.faults.add(f"snapshot {snapshot.path}: the catalog lacks some of its ranges ({id})")
    survey.add("snapshot", snapshot.path, parts)
