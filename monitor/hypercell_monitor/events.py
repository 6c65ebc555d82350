"""Describes splits, moves and failovers, and records them in the history."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from hypercell.catalog.records import name_of
from hypercell.metrics.reports import TableReport
from hypercell.model.units import counted
from hypercell_idl.metrics import RangeEvent, ServerMetrics
from hypercell_monitor.cluster_state import ClusterState
from hypercell_monitor.history import Event, History
from hypercell_monitor.table_text import quoted_row, span

MEMBERS_NOTE = "members"


class Members(Struct, array_like=True, frozen=True):
    live: list[str] = []  # incarnations
    active: str = ""  # the last known active master


def note_members(history: History, cluster: ClusterState) -> None:
    before = history.note(MEMBERS_NOTE, Members) or Members()
    live = [*(master.incarnation for master in cluster.masters), *(server.incarnation for server in cluster.servers)]
    now = Members(live, cluster.masters[0].incarnation if cluster.masters else before.active)
    if now != before:
        history.set_note(MEMBERS_NOTE, now)
        # By name, so that a restarted server is shown to leave before it joins again.
        ages = {server.name: server.metrics.uptime for server in cluster.servers if server.metrics}
        for incarnation, kind, text in _changes(before, now):
            time = cluster.time - ages.get(name_of(incarnation), 0)
            history.add_event(f"{incarnation}/{kind}", Event(time, kind, text))


def note_range_events(history: History, cluster: ClusterState, last: dict[str, ServerMetrics]) -> None:
    tables = {table.key: table for table in cluster.tables}
    for name, incarnation, _, _, _, metrics in cluster.servers:
        seen = last[incarnation].events[-1].number if incarnation in last and last[incarnation].events else 0
        for event in metrics.events if metrics else ():
            if event.number > seen and (event.table in tables or not event.table):
                history.add_event(f"{incarnation}/{event.number}", _worded(event, name, tables.get(event.table)))


def _changes(before: Members, now: Members) -> Iterator[tuple[str, str, str]]:
    yield from ((id, "left", f"{name_of(id)} left the cluster") for id in before.live if id not in now.live)
    yield from ((id, "joined", f"{name_of(id)} joined the cluster") for id in now.live if id not in before.live)
    if before.active and now.active != before.active:
        new, old = name_of(now.active), name_of(before.active)
        text = f"{new} is the active master again" if new == old else f"{new} took over from {old} as the active master"
        yield now.active, "failover", text


def _worded(event: RangeEvent, server: str, table: TableReport | None) -> Event:
    if table and event.kind == "split":
        return Event(
            event.time, "split", f"{server} split a range after {quoted_row(table, event.rows[0])}", table.path
        )
    if table and event.kind == "move":
        target = name_of(event.peer) or "the master"
        return Event(event.time, "move", f"{server} handed {span(table, *event.rows)} to {target}", table.path)
    text = f"{server} recovered {counted(event.ranges, 'range')} from the log of {name_of(event.peer)}"
    return Event(event.time, "failover", text)
