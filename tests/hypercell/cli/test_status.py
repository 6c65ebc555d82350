"""Versions, `status --hyperspace` and SHOW SETTINGS."""

import asyncio
import json
from dataclasses import replace

from msgspec.structs import replace as changed

import hypercell as api
from hypercell.catalog import records
from hypercell.catalog.census import Announcement
from hypercell.catalog.connection import Delete
from hypercell.client.processes import list_processes
from hypercell.hql.settings import settings_of
from hypercell.hql.syntax.parser import parse
from hypercell.model.release import RELEASE
from hypercell.runtime.tasks import Tasks
from hypercell_idl.processes import ProcessInfo
from tests.support.cluster import hypercell
from tests.support.local import LocalCluster
from tests.support.monitor import monitor_of
from tests.support.waiting import eventually, until


def test_status_by_hyperspace_lists_what_status_by_directory_does(cluster):
    supervisor, *services = cluster.processes()
    assert {process["version"] for process in (supervisor, *services)} == {RELEASE}
    command = "status", "--hyperspace", cluster.hyperspace, "--json"
    eventually(lambda: json.loads(hypercell(*command).stdout or "null") == {"processes": services})


async def test_the_exit_status_is_that_of_the_clusters_health():
    async def status():
        """A master that stalls for two seconds is rightly called silent."""
        done = await asyncio.to_thread(hypercell, "status", "--hyperspace", cluster.hyperspace)
        return "master1 does not answer" not in done.stderr and done

    async with LocalCluster(servers=0) as cluster:
        done = await until(status)
    assert (done.returncode, done.stderr) == (2, "critical: no range server is running\n")
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["NAME", "hyperspace", "master1"]


def test_a_cluster_that_cannot_be_asked_is_critical(tmp_path):
    done = hypercell("status", "--dir", tmp_path, "--check")
    assert (done.returncode, done.stdout, done.stderr.startswith("critical: no cluster has been")) == (2, "", True)


async def test_show_settings_gives_each_value_with_the_processes_that_use_it():
    def shown(statement):
        return [line.split(None, 4) for line in settings_of(processes, parse(statement.encode(), ())).lines[1:]]

    async with LocalCluster(servers=2, request_timeout=600) as cluster:
        cluster.settings = replace(cluster.settings, memory_budget=2 * 10**9, cql_retire_timeout=90)
        await cluster.start("rs3")
        await cluster.start_gateway()

        async def listed():
            processes[:] = await list_processes(cluster.client.cluster, with_settings=True)
            return len(processes) == 6 and all(process.pid for process in processes)

        processes = []
        await until(listed)
    assert shown("SHOW SETTINGS LIKE 'Memory.b%'") == [
        ["memory.budget", "1GiB", "1GiB", "no", "rs1, rs2"],
        ["memory.budget", "2GB", "1GiB", "yes", "rs3"],
    ]
    assert shown("show changed settings") == [
        ["cql.retire_timeout", "90s", "1d", "yes", "cqlbroker"],
        ["memory.budget", "2GB", "1GiB", "yes", "rs3"],
    ]
    assert shown("SHOW SETTINGS LIKE 'memory*'") == []
    processes.append(ProcessInfo("rangeserver", "rs4", "h:1"))
    assert shown("SHOW CHANGED SETTINGS LIKE '%budget'")[1] == ["memory.budget", "unknown", "1GiB", "-", "rs4"]


def test_show_settings_works_in_a_keyspace(cluster):
    script = """CREATE KEYSPACE settings_shown WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
    USE settings_shown; SHOW CHANGED SETTINGS LIKE 'thrift%'; DROP KEYSPACE settings_shown;"""
    with api.connect(dir=cluster.dir) as db:
        expected = ["log.max_size", "512MiB"]  # it is unknown while the range server stalls
        eventually(lambda: db.execute("SHOW SETTINGS LIKE 'log.max%'").lines[1].split()[:2] == expected)
    done = cluster.hsh(script, "--format", "json")
    expected = {"setting": "thrift.files_dir", "value": str(cluster.dir / "files"), "default": "", "changed": True}
    assert json.loads(done.stdout) == expected | {"processes": "thriftbroker"}


async def test_a_broker_stays_listed_once_and_a_retiring_one_beside_it():
    async def lists(*names):
        found = await list_processes(cluster.client.cluster)
        return [each.name for each in found if each.role == "thriftbroker"] == [*names]

    tasks, first = Tasks(), ProcessInfo("thriftbroker", "a", "h:1", "h", RELEASE, 1)
    async with LocalCluster() as cluster:
        try:
            old = Announcement(cluster.catalog, first, tasks)
            await until(lambda: lists("a"))
            Announcement(cluster.catalog, changed(first, name="b", pid=2), tasks)
            await until(lambda: lists("b"))
            old.retire()
            await until(lambda: lists("b", "a-retiring-1"))
            await wipe_once(cluster.catalog)
            await until(lambda: lists("b", "a-retiring-1"))
        finally:
            await tasks.close()


async def wipe_once(catalog):
    names = await catalog.children(records.PROCESSES)
    await catalog.commit([Delete(f"{records.PROCESSES}/{name}") for name in names])


async def test_the_monitor_shows_each_version():
    async with LocalCluster() as cluster:
        gateway = await cluster.start_gateway()
        async with monitor_of(cluster.hyperspace, expect=[f"cqlbroker/alias@{gateway}"]) as monitor:
            expected = dict.fromkeys(["hyperspace", "master1", "rs1", "alias", "monitor"], RELEASE)

            async def shows_all():
                status = {each["name"]: each["version"] for each in (await monitor.status())["processes"]}
                page = {row["Name"]: row["Version"] for row in (await monitor.page("/")).rows("processes")}
                samples = [each.labels for each in await monitor.samples() if each.name == "hypercell_process_info"]
                return status == page == {each["name"]: each["version"] for each in samples} == expected

            await until(shows_all)
