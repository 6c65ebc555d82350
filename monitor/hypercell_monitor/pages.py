"""What each page shows. A page is a function from a visit to the values of the template that has its name."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

from hypercell.metrics.reports import TableReport
from hypercell.model.errors import Code, HypercellError
from hypercell.model.group_format import GroupFormat
from hypercell.model.paths import resolve
from hypercell_idl.metrics import SlowRequest
from hypercell_monitor import timeline as charts
from hypercell_monitor.cluster_state import ClusterState
from hypercell_monitor.heatmap import LOADS, HeatMap
from hypercell_monitor.history import CLUSTER, WINDOWS, Event, History
from hypercell_monitor.recorder import landmarks_note
from hypercell_monitor.table_text import definition
from hypercell_monitor.timeline import Timeline

EVENTS_IN_OVERVIEW = 8
SLOWEST = 50
SLOWEST_IN_DETAIL = 5
RANGES_PER_PAGE = 100

Values = dict[str, Any]

_TABLE_ORDERS: dict[str, Callable[[TableReport], float]] = {
    "ranges": lambda table: len(table.ranges),
    "cells": lambda table: table.contents.cells,
    "disk": lambda table: table.stored.disk_bytes,
    "memory": lambda table: table.memory_bytes,
    "writes": lambda table: table.counts.cells_written,
    "reads": lambda table: table.counts.cells_read,
}


class Visit:
    """One request's view of the cluster. Everything about a table is filtered by `may_read`, which takes its path."""

    def __init__(
        self, cluster: ClusterState, history: History, query: Mapping[str, str], may_read: Callable[[str], bool]
    ) -> None:
        self.cluster = cluster
        self.history = history
        self.query = query
        self.tables = [table for table in cluster.tables if may_read(table.path)]
        self._may_read = may_read

    @cached_property
    def timeline(self) -> Timeline:
        windows = {window.name: window for window in WINDOWS}
        return Timeline(self.history, windows[self.choice("window", windows)], self.cluster.time)

    def choice(self, name: str, options: Collection[str]) -> str:
        """The first option is the default."""
        if (chosen := self.query.get(name, next(iter(options)))) not in options:
            raise HypercellError(Code.INVALID_ARGUMENT, f"'{name}' is one of {', '.join(options)}, not '{chosen}'")
        return chosen

    def table(self, name: str) -> TableReport:
        path = resolve("/", name)
        for table in self.tables:
            if table.path == path:
                return table
        raise HypercellError(Code.TABLE_NOT_FOUND, f"there is no table {path}")

    def events(self) -> list[Event]:
        return [event for event in self.history.events() if not event.table or self._may_read(event.table)]

    def slowest(self) -> list[tuple[SlowRequest, str, str]]:
        """Each with its table's path and its server's name."""
        paths = {table.key: table.path for table in self.tables}
        found = [
            (request, paths[request.table], server.name)
            for server in self.cluster.servers
            for request in (server.metrics.slow if server.metrics else ())
            if request.table in paths
        ]
        return sorted(found, key=lambda each: -each[0].seconds)

    def heat(self, table: TableReport, load: str) -> Values:
        landmarks = self.history.note(landmarks_note(table.key), list[bytes]) or []
        heat = HeatMap(table, landmarks, self.timeline.points(f"heat:{table.key}"), load)
        return {"heat": heat, "heat_data": heat.data(self.timeline.times, self.timeline.window.step)}

    def busiest(self) -> TableReport | None:
        def load(table: TableReport) -> tuple[int, int]:
            now, ever = self.timeline.recent(f"table:{table.key}").counts, table.counts
            return now.reads + now.cells_read + now.cells_written, ever.reads + ever.cells_read + ever.cells_written

        return max(self.tables, key=load, default=None)


def overview(visit: Visit) -> Values:
    shown = charts.READS, charts.WRITES, charts.READ_LATENCY, charts.WRITE_LATENCY
    values = {"charts": visit.timeline.charts(CLUSTER, *shown), "events": visit.events()[:EVENTS_IN_OVERVIEW]}
    busiest = visit.busiest()
    return values | {"table": busiest} | (visit.heat(busiest, "all") if busiest else {})


def tables(visit: Visit) -> Values:
    order = visit.choice("sort", ["name", *_TABLE_ORDERS])
    listed = visit.tables if order == "name" else sorted(visit.tables, key=_TABLE_ORDERS[order], reverse=True)
    return {"listed": listed, "order": order}


def table(visit: Visit) -> Values:
    found = visit.table(visit.query.get("name", ""))
    starts = range(0, max(len(found.ranges), 1), RANGES_PER_PAGE)
    pages = [str(number + 1) for number in range(len(starts))]
    page = visit.choice("page", pages)
    loads = (charts.TYPED_READS, charts.TYPED_WRITES) if found.schema.typed else (charts.READS, charts.WRITES)
    return visit.heat(found, "all") | {
        "table": found,
        "charts": visit.timeline.charts(f"table:{found.key}", *loads, charts.TRAFFIC),
        "definition": definition(found),
        "groups": [
            (group, GroupFormat.of(group.options), found.stored_in(group.name)) for group in found.schema.groups
        ],
        "ranges": found.ranges[starts[int(page) - 1] :][:RANGES_PER_PAGE],
        "pages": pages,
        "page": page,
        "slowest": [each for each in visit.slowest() if each[1] == found.path][:SLOWEST_IN_DETAIL],
    }


def servers(visit: Visit) -> Values:
    return {"down": [each for each in visit.cluster.processes if each.role == "rangeserver" and each.state == "down"]}


def server(visit: Visit) -> Values:
    name = visit.query.get("name", "")
    process = next((each for each in visit.cluster.processes if (each.role, each.name) == ("rangeserver", name)), None)
    if process is None:
        raise HypercellError(Code.RANGESERVER_NOT_FOUND, f"no range server is named '{name}'")
    shown = charts.READS, charts.WRITES, charts.READ_LATENCY, charts.WRITE_LATENCY
    held = ((table, sum(range.server == name for range in table.ranges)) for table in visit.tables)
    return {
        "process": process,
        "server": next((each for each in reversed(visit.cluster.servers) if each.name == name), None),
        "charts": visit.timeline.charts(
            f"server:{name}", *shown, charts.MEMORY, charts.HIT_RATES, charts.LOG, charts.BACKLOG
        ),
        "held": [(table, count) for table, count in held if count],
        "slowest": [each for each in visit.slowest() if each[2] == name][:SLOWEST_IN_DETAIL],
    }


def heat(visit: Visit) -> Values:
    load = visit.choice("load", LOADS)
    found = visit.table(visit.query["table"]) if "table" in visit.query else visit.busiest()
    return {"table": found, "load": load, "loads": LOADS} | (visit.heat(found, load) if found else {})


def queries(visit: Visit) -> Values:
    load = visit.choice("load", LOADS)
    slowest = [each for each in visit.slowest() if load == "all" or each[0].is_write == (load == "writes")]
    return {"slowest": slowest[:SLOWEST], "load": load, "loads": LOADS}


def events(visit: Visit) -> Values:
    return {"events": visit.events()}
