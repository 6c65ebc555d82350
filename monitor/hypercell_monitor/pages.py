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
from hypercell_monitor.heatmap import LOADS, HeatMap, hottest_rows
from hypercell_monitor.history import CLUSTER, EVENT_KINDS, WINDOWS, Event, History
from hypercell_monitor.recorder import landmarks_note
from hypercell_monitor.slow_requests import SlowRequests
from hypercell_monitor.table_text import definition, row_texts, words_of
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
        self,
        cluster: ClusterState,
        history: History,
        slow: SlowRequests,
        query: Mapping[str, str],
        may_read: Callable[[str], bool],
    ) -> None:
        self.cluster = cluster
        self.history = history
        self.query = query
        self.tables = [table for table in cluster.tables if may_read(table.path)]
        self.words = words_of(*self.tables)
        self._slow = slow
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
        raise self.missing(Code.TABLE_NOT_FOUND, f"a table {path}", f"there is no table {path}")

    def events(self) -> list[Event]:
        return [event for event in self.history.events() if not event.table or self._may_read(event.table)]

    def slowest(self) -> list[tuple[SlowRequest, str, list[str]]]:
        """Each with its table's path and its servers' names."""
        paths = {table.key: table.path for table in self.tables}
        return [
            (request, paths[request.table], servers)
            for request, servers in self._slow.lines(self.cluster.time)
            if all(table in paths for table in (request.table, *request.other_tables))
        ]

    def matches(self, text: str) -> bool:
        """Whether it has each word of the search."""
        return all(word in text.casefold() for word in self.query.get("q", "").casefold().split())

    def missing(self, code: Code, what: str, cause: str) -> HypercellError:
        if error := self.cluster.catalog_error:
            cause = f"the monitor cannot tell whether there is {what}: the catalog cannot be read ({error})"
            return HypercellError(Code.CONNECT_ERROR_HYPERSPACE, cause)
        return HypercellError(code, cause)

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
    shown = *charts.loads(visit.words), charts.READ_LATENCY, charts.WRITE_LATENCY
    values = {"charts": visit.timeline.charts(CLUSTER, *shown), "events": visit.events()[:EVENTS_IN_OVERVIEW]}
    busiest = visit.busiest()
    return values | {"table": busiest} | (visit.heat(busiest, "all") if busiest else {})


def tables(visit: Visit) -> Values:
    order = visit.choice("sort", ["name", *_TABLE_ORDERS])
    listed = visit.tables if order == "name" else sorted(visit.tables, key=_TABLE_ORDERS[order], reverse=True)
    return {"listed": [table for table in listed if visit.matches(table.path)], "order": order}


def table(visit: Visit) -> Values:
    found = visit.table(visit.query.get("name", ""))
    starts = range(0, max(len(found.ranges), 1), RANGES_PER_PAGE)
    pages = [str(number + 1) for number in range(len(starts))]
    page = visit.choice("page", pages)
    ranges = found.ranges[starts[int(page) - 1] :][:RANGES_PER_PAGE]
    bounds = (row for each in ranges for row in (each.record.start, each.record.end))
    return visit.heat(found, "all") | {
        "table": found,
        "charts": visit.timeline.charts(f"table:{found.key}", *charts.loads(words_of(found)), charts.TRAFFIC),
        "definition": definition(found),
        "groups": [
            (group, GroupFormat.of(group.options), found.stored_in(group.name)) for group in found.schema.groups
        ],
        "ranges": ranges,
        "bounds": row_texts(found, bounds),
        "words": words_of(found),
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
        raise visit.missing(
            Code.RANGESERVER_NOT_FOUND, f"a range server '{name}'", f"no range server is named '{name}'"
        )
    shown = *charts.loads(visit.words), charts.READ_LATENCY, charts.WRITE_LATENCY
    busiest = sorted(visit.tables, key=lambda table: -table.counts.cells_read - table.counts.cells_written)
    held = ((table, sum(range.server == name for range in table.ranges)) for table in busiest)
    return {
        "process": process,
        "server": next((each for each in reversed(visit.cluster.servers) if each.name == name), None),
        "charts": visit.timeline.charts(
            f"server:{name}", *shown, charts.MEMORY, charts.HIT_RATES, charts.LOG, charts.BACKLOG
        ),
        "held": [(table, count) for table, count in held if count],
        "slowest": [each for each in visit.slowest() if name in each[2]][:SLOWEST_IN_DETAIL],
    }


def heat(visit: Visit) -> Values:
    load = visit.choice("load", LOADS)
    found = visit.table(visit.query["table"]) if "table" in visit.query else visit.busiest()
    if found is None:
        return {"table": None}
    subject, timeline = f"heat:{found.key}", visit.timeline
    return visit.heat(found, load) | {
        "table": found,
        "load": load,
        "loads": LOADS,
        "words": words_of(found),
        "hot_now": hottest_rows(found, timeline.latest(subject), load, evenly=True),
        "hot_in_window": hottest_rows(found, [*filter(None, timeline.points(subject))], load, evenly=False),
    }


def queries(visit: Visit) -> Values:
    load = visit.choice("load", LOADS)
    slowest = [each for each in visit.slowest() if load == "all" or each[0].is_write == (load == "writes")]
    slowest = [each for each in slowest if visit.matches(f"{each[0].text} {each[1]}")]
    return {"slowest": slowest[:SLOWEST], "load": load, "loads": LOADS}


def events(visit: Visit) -> Values:
    kind = visit.choice("kind", kinds := ["all", *EVENT_KINDS])
    found = [each for each in visit.events() if kind in ("all", each.kind)]
    found = [each for each in found if visit.matches(f"{each.kind} {each.table} {each.text}")]
    return {"events": found, "kind": kind, "kinds": kinds}
