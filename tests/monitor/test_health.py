import asyncio
import re
import socket

import pytest

from hypercell.model.errors import Code
from hypercell.runtime.settings import Settings
from hypercell.supervisor.ports import reserve
from hypercell_monitor.cluster_state import ClusterState
from hypercell_monitor.expected import parse_expected, probe
from hypercell_monitor.history import History
from hypercell_monitor.observer import MonitorOptions, Observer
from tests.support.local import LocalCluster, put, schema_of
from tests.support.monitor import monitor_of
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE, until


async def becomes(monitor, **wanted):
    async def matches():
        status = await monitor.status()
        return wanted.items() <= status.items() and status

    return await until(matches)


def states(status):
    return {process["name"]: process["state"] for process in status["processes"]}


async def test_it_follows_the_active_master_and_says_when_there_is_none():
    async with LocalCluster(masters=2) as cluster, monitor_of(cluster.hyperspace, expect=["master/master1"]) as monitor:
        table = await cluster.create(schema_of(f={}))
        status = await becomes(monitor, health="ok", master="master1", standbys=["master2"])
        assert (
            status["summary"]
            == "The cluster is healthy: master1 is the active master, and 1 range server serves 1 range."
        )
        assert (await monitor.get("/healthz")).startswith("ok: ")

        await cluster.kill("master1")
        status = await becomes(monitor, master="master2", health="warning", faults=["master1 is down"])
        others = dict.fromkeys(["hyperspace", "rs1", "monitor"], "up")
        assert states(status) == {"master1": "down", "master2": "active", **others}
        assert "master2 took over from master1 as the active master" in (await monitor.page("/")).text

        await cluster.kill("master2")
        await put(table, (b"r", b"f", b"", b"v"))
        status = await becomes(monitor, master=None, health="critical")
        assert status["tables"][0]["cells"] == 1
        assert "there is no active master" in await monitor.get("/healthz", 503)
        assert "there is no active master" in (await monitor.page("/tables")).text
        assert await monitor.metric("hypercell_master_up") == 0

        await cluster.start("master1")
        await becomes(monitor, master="master1", health="ok")


async def test_faults_are_named():
    with reserve() as closed:
        expect = [f"thriftbroker/b@{closed}", "rangeserver/rs1"]
        async with (
            LocalCluster() as cluster,
            monitor_of(cluster.hyperspace, expect=[*expect, f"hyperspace/a@{cluster.hyperspace}"]) as monitor,
        ):
            await cluster.create(schema_of(f={}))
            await cluster.client.set_read_only(True)
            await becomes(monitor, health="warning", faults=["b is down", "writes are refused (SET READONLY)"])
            await cluster.kill("rs1")
            status = await becomes(monitor, health="critical", ranges_waiting=1)
            assert status["summary"] == (
                "The cluster is in trouble: no range server is running; rs1 is down; b is down; and 2 more."
            )
            assert (await monitor.page("/table", name="/t")).rows("ranges")[0]["Server"] == "waiting"
            assert (await monitor.page("/servers")).rows("servers")[0]["State"] == "down"
            assert "down" in (await monitor.page("/server", name="rs1")).text
            assert "o range server is named 'x'" in (await monitor.page("/server", 404, name="x")).text


async def test_a_process_whose_port_only_accepts_is_silent(monkeypatch):
    monkeypatch.setattr("hypercell_monitor.expected.ANSWER_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        process = parse_expected(f"dfsbroker/d@127.0.0.1:{frozen.getsockname()[1]}")

        async def state_once_connected():
            """On a busy machine, the time can be up before that."""
            return (state := (await probe(process)).state) != "down" and state

        assert await until(state_once_connected) == "silent"


@pytest.mark.parametrize(("catalog_error", "looks"), [("no answer", 1), ("", 2)])
async def test_a_caller_waits_for_a_silent_process_only_once(monkeypatch, catalog_error, looks):
    async def poll(self):
        self._state = ClusterState(await turns.get(), catalog_error)

    monkeypatch.setattr(Observer, "_poll_once", poll)
    monkeypatch.setattr("hypercell_monitor.observer.ANSWER_SECONDS", 0)
    turns = asyncio.Queue()
    observer = Observer(MonitorOptions("monitor", "", Settings(), ""), History(None))
    observer._poll.request()
    await asyncio.sleep(0)
    asking = asyncio.create_task(observer.state())
    turns.put_nowait(1)
    await asyncio.wait([asking], timeout=PATIENCE if looks == 1 else 0.5)
    turns.put_nowait(2)
    assert (await asking).time == looks


async def test_it_serves_without_a_catalog(monkeypatch):
    monkeypatch.setattr("hypercell_monitor.observer.ANSWER_SECONDS", 0.01)
    with reserve() as closed:
        async with monitor_of(closed, expect=["master/m"]) as monitor:
            status = await monitor.status()
            assert (status["master"], states(status)["m"]) == (None, "unknown")
            assert status["faults"] == [f"the catalog cannot be read (no answer from {closed})"]
            for route in ("/", "/tables", "/servers", "/heat", "/queries", "/events"):
                assert "the catalog cannot be read" in (await monitor.page(route)).text
            assert await monitor.metric("hypercell_catalog_up") == 0

            assert "is one of 15m, 1h, 24h, 7d, not '2h'" in (await monitor.page("/", 400, window="2h")).text
            for route in ("/", "/tables", "/servers", "/heat", "/queries"):
                text = (await monitor.page(route)).text
                assert ("cannot tell" in text, re.findall("no tables|0 tables|No range server|No slow", text)) == (
                    True,
                    [],
                )
            for route in ("/table", "/server"):
                assert "cannot tell whether there is a" in (await monitor.page(route, 503, name="x")).text
            assert "is no page /nowhere" in (await monitor.page("/nowhere", 404)).text


@pytest.mark.parametrize("text", ["rs1", "baker/b@127.0.0.1:1", "master/", "thriftbroker/b", "dfsbroker/d@nowhere"])
def test_a_bad_expectation_is_refused(text):
    with fails_with(Code.BAD_CONFIGURATION):
        parse_expected(text)


async def test_it_may_start_before_the_catalog_is_set_up():
    async with LocalCluster(servers=0, masters=0) as cluster, monitor_of(cluster.hyperspace) as monitor:
        assert (await monitor.status())["health"] == "critical"
        await cluster.start("master1", "rs1")
        await cluster.create(schema_of(f={}))
        assert [table["path"] for table in (await monitor.status())["tables"]] == ["/t"]
