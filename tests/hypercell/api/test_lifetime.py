"""Closing, forking, interrupting and exiting."""

import asyncio
import contextlib
import gc
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hypercell
from hypercell import HypercellError
from hypercell.client.locator import Locator
from hypercell.client.scanner import Scanner
from hypercell.cluster_dir.pidfile import PidFile, living
from hypercell.rpc.address import split_address
from hypercell.supervisor.ports import reserve
from hypercell.testing import TemporaryCluster
from tests.support.cluster import HSH, RealCluster
from tests.support.cql_wire import connected
from tests.support.waiting import PATIENCE, eventually, until


@pytest.fixture(scope="module")
def own():
    with TemporaryCluster(settings={"scan.page_size": 100, "session.timeout": 60}) as cluster:
        db = cluster.connect()
        db.execute("CREATE TABLE t (f)")
        with db.table("t").batch() as batch:
            for number in range(100):
                batch.put(f"{number:02}", {"f": "x"})
        yield cluster
    assert not cluster.dir.exists()
    with pytest.raises(HypercellError, match="closed"):
        db.tables()


@contextlib.contextmanager
def frozen_server(cluster):
    server = PidFile.of(cluster.dir, "rangeserver", "rs1")
    server.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.signal(signal.SIGCONT)


@pytest.fixture
def sent(monkeypatch):
    """The calls made to range servers."""
    calls, call = [], Locator.call
    monkeypatch.setattr(Locator, "call", lambda *arguments: calls.append(arguments[2]) or call(*arguments))
    return calls


def python(program, *arguments, **options):
    command = [sys.executable, "-W", "error", "-c", f"if True:{program}", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def test_nothing_works_after_close(own):
    db = own.connect()
    table = db.table("t")
    rows, batch = table.scan(), table.batch().__enter__()
    next(rows)
    db.close()
    db.close()
    for call in [db.tables, lambda: table.get("r"), lambda: list(rows), lambda: batch.put("r", {"f": ""}), batch.flush]:
        with pytest.raises(HypercellError, match="the connection is closed"):
            call()


def test_close_ends_the_calls_of_other_threads(own, sent):
    db = own.connect()
    table = db.table("t")
    calls = [lambda: table.get("r"), lambda: table.delete("r"), lambda: list(table.scan())]
    with frozen_server(own), ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(call) for call in calls]
        eventually(lambda: len(sent) >= 3)
        db.close()
        assert ["closed" in str(each.exception(PATIENCE)) for each in waiting] == [True] * 3


async def test_close_ends_the_calls_of_other_tasks(own):
    db = await hypercell.connect_async(dir=own.dir)
    table = await db.table("t")
    with frozen_server(own):
        calls = [table.get("r"), table.delete("r"), table.check_and_put("r", "f", "no", {"f": ""}), anext(table.scan())]
        waiting = asyncio.gather(*calls, return_exceptions=True)
        await asyncio.sleep(0)
        await db.close()
        assert ["closed" in str(error) for error in await waiting] == [True] * 4


def test_a_call_gives_up_after_the_timeout(own):
    with hypercell.connect(dir=own.dir, timeout=PATIENCE) as db:
        table = db.table("t")
        cluster = table._table._table._locator.cluster
        assert cluster.timeout == PATIENCE
        cluster.timeout = 1  # only now, since connecting and opening must not give up
        with frozen_server(own), pytest.raises(HypercellError, match="gave up after 1 s"):
            table.delete("r")


def test_an_abandoned_scan_frees_itself(own):
    def scanners():
        gc.collect()
        return {each for each in gc.get_objects() if type(each) is Scanner}

    table, before = own.connect().table("t"), scanners()
    rows = table.scan()
    next(rows)
    assert len(scanners() - before) == 1
    del rows
    eventually(lambda: scanners() <= before)


@pytest.mark.parametrize("method", ["scan", "cells", "scan_arrow"])
async def test_a_scan_goes_on_after_waits_for_it_have_timed_out(own, method):
    async with hypercell.connect_async(dir=own.dir) as db:
        items, found = getattr(await db.table("t"), method)(), []
        with frozen_server(own), pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(items), 0.05)
        for patience in itertools.cycle([0, 0.0001, PATIENCE]):
            with contextlib.suppress(TimeoutError):
                if (item := await asyncio.wait_for(anext(items, None), patience)) is None:
                    break
                found.append(item)
        assert sum(item.num_rows if method == "scan_arrow" else 1 for item in found) == 100


@pytest.mark.parametrize("method", ["scan", "cells", "scan_arrow"])
async def test_a_scan_that_has_failed_never_seems_to_have_ended(own, method):
    async with hypercell.connect_async(dir=own.dir) as db:
        with hypercell.connect(dir=own.dir) as blocking:
            await db.execute("CREATE TABLE gone (f)")
            awaited, waited = getattr(await db.table("gone"), method)(), getattr(blocking.table("gone"), method)()
            await db.execute("DROP TABLE gone")
            for cause in ("no table", "cut short"):
                with pytest.raises(HypercellError, match="no table"):
                    await anext(awaited)
                with pytest.raises(HypercellError, match=cause):
                    next(waited)


async def test_a_scan_that_is_closed_or_abandoned_in_a_wait_leaves_no_task(own):
    async with hypercell.connect_async(dir=own.dir) as db:
        table = await db.table("t")
        closed, abandoned, tasks = table.scan(), table.scan(), asyncio.all_tasks()
        with frozen_server(own):
            waits = [asyncio.ensure_future(anext(items)) for items in (closed, abandoned)]
            await asyncio.wait(waits, timeout=0.05)
            for wait in waits:
                wait.cancel()
            await asyncio.wait(waits)
            await closed.aclose()
            del abandoned, waits, wait
            await until(lambda: gc.collect() >= 0 and asyncio.all_tasks() <= tasks)
        assert await anext(closed, None) is None
    with hypercell.connect(dir=own.dir) as db, contextlib.closing(db.table("t").scan()) as rows:
        next(rows)
    assert list(rows) == []


@pytest.mark.long
def test_connections_to_a_directory_find_its_cluster_after_it_is_started_anew(tmp_path):
    def say(statement):
        shell.stdin.write(statement + "\n")
        shell.stdin.flush()
        return shell.stdout.readline().split()

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with RealCluster(tmp_path / "data") as cluster, hypercell.connect(dir=cluster.dir, timeout=PATIENCE) as db:
        db.execute("CREATE TABLE t (f)")
        (table := db.table("t")).put("r", {"f": "1"})
        with subprocess.Popen([HSH, "--dir", cluster.dir, "--batch"], **pipes) as shell:
            assert say("SELECT * FROM t;") == ["r", "f", "1"]
            old = cluster.hyperspace
            cluster.down()
            with reserve(split_address(old)[1]):
                cluster.up()
            table.put("r", {"f": "2"})
            assert say("SELECT * FROM t MAX_VERSIONS 1;") == ["r", "f", "2"]
        cluster.down()
        shutil.rmtree(cluster.dir)
        cluster.up()
        db.execute("CREATE TABLE t (f)")
        assert table.get("r") == {}


def test_a_connection_lasts_as_long_as_something_uses_it(own):
    before, files = set(threading.enumerate()), len(os.listdir("/proc/self/fd"))
    table = hypercell.connect(dir=own.dir).table("t")
    gc.collect()
    assert table.get("00") == {"f": b"x"}
    del table
    eventually(lambda: set(threading.enumerate()) <= before and len(os.listdir("/proc/self/fd")) <= files)


def test_fork_and_exit_with_everything_left_open(own):
    program = """
        import atexit, os, sys, hypercell

        @atexit.register
        def late():
            try:
                db.tables()
            except hypercell.HypercellError as error:
                print(error.cause, flush=True)

        db = hypercell.connect(dir=sys.argv[1])
        table = db.table("t")
        rows = table.scan()
        next(rows)
        if os.fork() == 0:
            db.close()
            print(hypercell.connect(dir=sys.argv[1]).table("t").get("00"), flush=True)
            sys.exit()
        print(os.wait()[1], next(rows)[0], table.get("99"))
    """
    printed, errors = python(program, own.dir).communicate(timeout=PATIENCE)
    assert errors == ""
    assert printed.splitlines() == [
        "{'f': b'x'}",
        "a connection cannot be used after a fork; connect again in the child",
        "0 b'01' {'f': b'x'}",
        "the connection is closed",
    ]


def test_a_thread_may_go_on_after_the_main_one_has_ended(own):
    program = """
        import sys, threading, hypercell

        def work():
            threading.main_thread().join()
            print(hypercell.connect(dir=sys.argv[1]).execute("EXISTS TABLE t").lines)

        threading.Thread(target=work).start()
    """
    assert python(program, own.dir).communicate(timeout=PATIENCE) == ("['true']\n", "")


def test_ctrl_c_interrupts_a_call_and_leaves_the_connection_usable(own):
    program = """
        import signal, sys, hypercell
        signal.signal(signal.SIGINT, signal.default_int_handler)
        table = hypercell.connect(dir=sys.argv[1]).table("t")
        try:
            print("asking", flush=True)
            table.get("00")
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        print(table.get("00"))
    """
    with frozen_server(own):
        child = python(program, own.dir)
        assert child.stdout.readline() == "asking\n"
        eventually(lambda: Path(f"/proc/{child.pid}/stat").read_text().split()[2] == "S")
        child.send_signal(signal.SIGINT)
        assert child.stdout.readline() == "interrupted\n"
    assert child.communicate(timeout=PATIENCE) == ("{'f': b'x'}\n", "")


def test_a_temporary_cluster_stops_when_its_owner_is_killed(tmp_path):
    program = """
        from hypercell.testing import TemporaryCluster
        with TemporaryCluster() as cluster:
            print(cluster.dir, flush=True)
            input()
    """
    with python(program, stdin=subprocess.PIPE, env={**os.environ, "TMPDIR": str(tmp_path)}) as owner:
        directory = Path(owner.stdout.readline().strip())
        assert living(directory)
        owner.kill()
    eventually(lambda: not living(directory))


def test_a_temporary_cluster_says_why_it_did_not_start():
    with pytest.raises(HypercellError, match=r"did not start: .*did you mean 'range\.split_size'"):
        TemporaryCluster(settings={"range.split": 1}).__enter__()


async def test_a_temporary_cluster_serves_cql(own):
    async with connected(f"127.0.0.1:{own.cql_port}") as client:
        assert await client.select("SELECT rpc_port FROM system.local") == [(own.cql_port,)]
