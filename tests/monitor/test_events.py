"""Arrivals and departures have their true order, times and kinds."""

import re
from contextlib import closing
from types import SimpleNamespace

import pytest

from hypercell.metrics.reports import ServerReport
from hypercell_monitor.cluster_state import ClusterState
from hypercell_monitor.events import note_members
from hypercell_monitor.history import History
from tests.support.local import LocalCluster, put, schema_of
from tests.support.monitor import monitor_of
from tests.support.waiting import until

OLD, NEW = "rs1-0000000001", "rs1-0000000002"
SILENT = None
# The polls after the first, at 1000: each one's time, and the uptime of each incarnation. Then when the old one left.
RESTARTS = {
    "between two polls": ({1010: {NEW: 3}}, 1007),
    "beside its old node": ({1010: {OLD: SILENT, NEW: 3}, 1015: {NEW: 8}}, 1007),
    "after a silence": ({1002: {OLD: SILENT}, 1005: {OLD: SILENT}, 1010: {NEW: 3}}, 1002),
    "after a silence that ended": ({1002: {OLD: SILENT}, 1003: {OLD: 103}, 1005: {}, 1010: {NEW: 3}}, 1005),
}


def events_of(polls, was_watching=True):
    with closing(History(None)) as history, history.changing():
        for time, uptimes in ({1000: {OLD: 100}} | polls).items():
            servers = [
                ServerReport("rs1", id, "", 0, False, uptime and SimpleNamespace(uptime=uptime, events=[]))
                for id, uptime in uptimes.items()
            ]
            note_members(history, ClusterState(time, servers=servers), was_watching=was_watching)
        return [(event.time, event.kind) for event in history.events()]


@pytest.mark.parametrize("when", RESTARTS)
def test_a_server_that_was_killed_leaves_before_it_joins_again(when):
    polls, left = RESTARTS[when]
    assert events_of(polls) == [(1007, "joined"), (left, "left"), (900, "joined")]


@pytest.mark.parametrize("seen", [{}, {OLD: 105}])
def test_a_slow_answer_does_not_put_a_restart_before_the_last_poll(seen):
    assert events_of({1005: seen, 1010: {NEW: 6}}) == [(1005, "joined"), (1005, "left"), (900, "joined")]


def test_a_server_that_left_with_the_monitor_has_the_time_when_it_was_last_seen():
    assert events_of({9000: {NEW: 3}}, was_watching=False) == [(8997, "joined"), (1000, "left"), (900, "joined")]


async def test_a_merge_is_an_event():
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace) as monitor:
        await cluster.create(schema_of(f={}), split_rows=[b"m"])
        await until(cluster.merge)
        assert "rs1 merged two ranges into all rows" in (await monitor.page("/events", kind="merge")).text


async def test_a_planned_restart_is_no_failover_and_a_crash_is_one():
    async def newest(count, **query):
        text = (await monitor.page("/events", **query)).text
        return re.findall(r"\d\d\+00:00(\w+)\s+(\w+)", text)[:count][::-1]

    async with LocalCluster(masters=2) as cluster, monitor_of(cluster.hyperspace) as monitor:
        table = await cluster.create(schema_of(f={}))
        await put(table, (b"r", b"f", b"", b"v"))
        await cluster.restart("rs1")
        await put(table, (b"r", b"f", b"", b"v"))
        assert await newest(2) == [("stopped", "rs1"), ("joined", "rs1")]
        await cluster.stop("master1")
        assert await newest(2) == [("stopped", "master1"), ("handover", "master2")]
        assert await newest(9, kind="failover") == []

        await cluster.start("master1")
        assert await newest(1) == [("joined", "master1")]
        await cluster.kill("master2")
        assert await newest(2) == [("left", "master2"), ("failover", "master1")]
        await cluster.kill("rs1")
        await cluster.start("rs1")
        await put(table, (b"r", b"f", b"", b"v"))
        assert await newest(3) == [("left", "rs1"), ("joined", "rs1"), ("failover", "rs1")]
        assert await newest(9, q="LEFT master") == [("left", "master2")]
