"""Compare-and-set on real processes."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import hypercell
from tests.support.cluster import RealCluster
from tests.support.waiting import eventually

THREADS, UPDATES, KILLS = 8, 30, 2


def test_eight_threads_lose_no_update_through_kills_of_the_range_server(tmp_path):
    """Each appends its own marks to one cell, so a swap that is lost, repeated or wrongly answered shows in it."""
    with RealCluster(tmp_path, "--range-servers", "2") as cluster, hypercell.connect(dir=tmp_path) as db:
        db.execute("CREATE TABLE t (f MAX_VERSIONS 1, n COUNTER)")
        table, totals, conflicts, killed = db.table("t"), [], [], []

        def update(thread):
            marks = []
            while len(killed) < KILLS or len(marks) < UPDATES:
                old, mark = table.get("row").get("f"), b"%d.%d " % (thread, len(marks))
                if table.check_and_put("row", "f", old, {"f": (old or b"") + mark}):
                    marks.append(mark.strip())
                    totals.append(table.increment("row", "n"))
                else:
                    conflicts.append(mark)
            return marks

        def owner():
            cells = db.execute("SELECT Location FROM 'sys/METADATA'").cells
            return cluster.process(cells[0].value.decode())["pid"]

        with ThreadPoolExecutor(THREADS) as pool:
            threads = [pool.submit(update, thread) for thread in range(THREADS)]
            try:
                for _ in range(KILLS):
                    goal = len(totals) + 2 * THREADS  # more than can have been answered by the server before
                    eventually(lambda goal=goal: len(totals) > goal)
                    os.kill(pid := owner(), signal.SIGKILL)
                    killed.append(pid)
            finally:
                killed += [None] * KILLS
        marks = [mark for thread in threads for mark in thread.result()]
        assert sorted(table.get("row")["f"].split()) == sorted(marks)
        assert sorted(totals) == list(range(1, len(marks) + 1))
        assert conflicts
