"""Gathers the metrics of a whole cluster, from the catalog and each range server. It needs no master."""

from __future__ import annotations

import asyncio
from collections import Counter
from contextlib import closing
from typing import NamedTuple

from hypercell.catalog.connection import Connection
from hypercell.catalog.members import Member
from hypercell.catalog.names import tables_below
from hypercell.catalog.records import name_of
from hypercell.catalog.view import RangeState, View
from hypercell.metrics.reports import RangeReport, ServerReport, TableReport
from hypercell.metrics.totals import total
from hypercell.model.errors import Unavailable
from hypercell.rpc.handshake import ReleaseMismatch
from hypercell_idl.metrics import Counts, GetMetrics, ServerMetrics

ANSWER_SECONDS = 2  # a server that takes longer counts as silent
TRIES = 3  # attempts to get a survey in which the catalog and the servers agree


class Survey(NamedTuple):
    servers: list[ServerReport]  # the live ones, by name
    tables: list[TableReport]  # by path


async def survey(catalog: Connection) -> Survey:
    for _ in range(TRIES):
        with closing(Surveyor(catalog, watching=False)) as surveyor:
            await surveyor.read_catalog()
            answers = await surveyor.ask_servers()
        if not surveyor.is_behind(answers):
            break
    return surveyor.add_up(answers)


class Surveyor:
    """With `watching`, it can be reused for many surveys, and reads only what changed. Calls must not overlap."""

    def __init__(self, catalog: Connection, *, watching: bool) -> None:
        self.view = View(catalog, (lambda: None) if watching else None)
        self._catalog = catalog
        self._paths: dict[str, str] = {}  # by table
        self._named_at = -1  # how many updates of tables the view had seen when `_paths` was read

    def close(self) -> None:
        self.view.servers.close()

    async def read_catalog(self) -> None:
        await self._catalog.sync()
        await self.view.refresh(without=(self.view.snapshots, self.view.logs))
        tables = self.view.tables.children
        if self.view.tables.updates != self._named_at:  # a rename changes the table's record too
            self._paths = {name.table: path for path, name in (await tables_below(self._catalog, "/")).items()}
            unnamed = any(not stored.record.dropped and key not in self._paths for key, stored in tables.items())
            self._named_at = -1 if unnamed else self.view.tables.updates

    async def ask_servers(self, heat_for: str = "") -> dict[str, ServerMetrics]:
        """Return the answers by incarnation."""

        async def ask(server: Member) -> ServerMetrics | None:
            try:
                return await server.channel.call(GetMetrics(heat_for), ANSWER_SECONDS)
            except (Unavailable, ReleaseMismatch):
                return None

        answers = await asyncio.gather(*map(ask, self.view.servers.live.values()))
        return {answer.incarnation: answer for answer in answers if answer}

    def add_up(self, answers: dict[str, ServerMetrics]) -> Survey:
        view = self.view
        held = Counter(range.record.owner for range in view.live_ranges())
        servers = [
            ServerReport(name, id, channel.address, held[id], id in view.draining.children, answers.get(id))
            for id, (name, channel, _) in view.servers.live.items()
        ]
        servers.sort(key=lambda server: (len(server.name), server.name))
        tables = []
        for key, (table, _) in view.tables.children.items():
            if key in self._paths and not table.dropped:
                ranges = [
                    self._range(each, answers) for each in sorted(view.ranges_of(key), key=lambda r: r.record.end)
                ]
                by_server = {s.name: s.metrics.tables[key] for s in servers if s.metrics and key in s.metrics.tables}
                counts = total(Counts, (metrics.counts for metrics in by_server.values()))
                tables.append(TableReport(self._paths[key], key, table.schema, ranges, by_server, counts))
        return Survey(servers, sorted(tables, key=lambda table: table.path))

    def _range(self, range: RangeState, answers: dict[str, ServerMetrics]) -> RangeReport:
        owner = range.record.owner
        server = self.view.servers.live[owner].name if self.view.is_served(range) else None
        holders = answers.items() if self.view.table(range.table).schema.replica_count else ()
        replicas = tuple((name_of(id), each.replicas[range.id]) for id, each in holders if range.id in each.replicas)
        metrics = answers[owner].ranges.get(range.id) if owner in answers else None
        return RangeReport(range.record, server, metrics, replicas)

    def is_behind(self, answers: dict[str, ServerMetrics]) -> bool:
        """Whether a flush or split came between reading the catalog and the servers, so that cells are missed."""
        versions = {range.id: range.version for range in self.view.live_ranges()}
        return any(versions.get(id) != range.version for each in answers.values() for id, range in each.ranges.items())
