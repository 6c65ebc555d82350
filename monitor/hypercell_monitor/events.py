"""Describes splits, merges, moves, arrivals and departures, and records them in the history."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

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
    seen_at: float = 0
    silent_since: dict[str, float] = {}  # by incarnation


def note_members(history: History, cluster: ClusterState, *, was_watching: bool) -> None:
    before = history.note(MEMBERS_NOTE, Members) or Members()
    # A process that was killed stays in the catalog for a while, even beside its successor.
    masters = {master.name: master.incarnation for master in cluster.masters}
    newest = {server.name: server.incarnation for server in cluster.servers}
    servers = [server for server in cluster.servers if server.metrics or newest[server.name] == server.incarnation]
    now = Members(
        [*masters.values(), *(server.incarnation for server in servers)],
        cluster.masters[0].incarnation if cluster.masters else before.active,
        cluster.time,
        {s.incarnation: before.silent_since.get(s.incarnation, cluster.asked_at) for s in servers if not s.metrics},
    )
    history.set_note(MEMBERS_NOTE, now)
    for source, event in _changes(before, now, cluster, was_watching):
        history.add_event(source, event)


def note_range_events(history: History, cluster: ClusterState, last: dict[str, ServerMetrics]) -> None:
    tables = {table.key: table for table in cluster.tables}
    for name, incarnation, _, _, _, metrics in cluster.servers:
        if metrics is None:
            continue
        seen = last[incarnation].events[-1].number if incarnation in last and last[incarnation].events else 0
        for event in metrics.events:
            if event.number > seen and (event.table in tables or not event.table):
                timed = replace(event, time=event.time + cluster.clock_offset(metrics))
                history.add_event(f"{incarnation}/{event.number}", _worded(timed, name, tables.get(event.table)))


def _changes(before: Members, now: Members, cluster: ClusterState, was_watching: bool) -> Iterator[tuple[str, Event]]:
    """Of two events with the same time, the earlier comes first."""
    # A time that is worked out from an uptime is early by the call's delay, but must not pass the last poll's events.
    earliest = before.seen_at if was_watching else 0
    for id in (id for id in before.live if id not in now.live):
        kind, text = ("stopped", "stopped as planned") if id in cluster.stopped else ("left", "left the cluster")
        time = min(before.silent_since.get(id, cluster.asked_at), max(min(_signs_of_end(id, cluster)), earliest))
        if not was_watching and 0 < before.seen_at < time:
            time, text = before.seen_at, f"{text} (last seen at this time)"
        yield f"{id}/left", Event(time, kind, f"{name_of(id)} {text}")
    ages = {server.incarnation: server.metrics.uptime for server in cluster.servers if server.metrics}
    for id in (id for id in now.live if id not in before.live):
        text = f"{name_of(id)} joined the cluster" + " (first seen at this time)" * (
            not was_watching and id not in ages
        )
        yield f"{id}/joined", Event(max(cluster.asked_at - ages.get(id, 0), earliest), "joined", text)
    if before.active and now.active != before.active:
        new, old = name_of(now.active), name_of(before.active)
        text = f"{new} is the active master again" if new == old else f"{new} took over from {old} as the active master"
        kind = "handover" if before.active in cluster.stopped else "failover"
        yield f"{now.active}/failover", Event(cluster.asked_at, kind, text)


def _signs_of_end(incarnation: str, cluster: ClusterState) -> Iterator[float]:
    """Yield times by which it had ended: now, when its successor joined, and when its log was replayed."""
    yield cluster.asked_at
    for name, _, _, _, _, metrics in cluster.servers:
        if metrics:
            if name == name_of(incarnation):
                yield cluster.asked_at - metrics.uptime
            recoveries = (event for event in metrics.events if (event.kind, event.peer) == ("recovery", incarnation))
            yield from (event.time + cluster.clock_offset(metrics) for event in recoveries)


def _worded(event: RangeEvent, server: str, table: TableReport | None) -> Event:
    if table and event.kind == "split":
        return Event(
            event.time, "split", f"{server} split a range after {quoted_row(table, event.rows[0])}", table.path
        )
    if table and event.kind == "merge":
        return Event(event.time, "merge", f"{server} merged two ranges into {span(table, *event.rows)}", table.path)
    if table and event.kind == "move":
        target = name_of(event.peer) or "the master"
        return Event(event.time, "move", f"{server} handed {span(table, *event.rows)} to {target}", table.path)
    text = f"{server} recovered {counted(event.ranges, 'range')} from the log of {name_of(event.peer)}"
    return Event(event.time, "failover", text)
