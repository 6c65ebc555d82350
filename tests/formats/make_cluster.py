"""Makes the directory of a killed cluster, for test_killed_cluster.py: `python -m tests.formats.make_cluster NEW_DIR`.

A directory that is committed stands for what users have on their disks, so it is never made again. A new version
of a format gets a new one beside it.
"""

import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import hypercell
from hypercell.catalog.records import PLAIN_RANGE_BYTES
from tests.support.cluster import RealCluster

SESSION_SECONDS = 2
KEPT = ("hyperspace", "storage", "run/cluster.json")
LONG_ROW = "z" * PLAIN_RANGE_BYTES  # as a bound, it has the records of both ranges stored as zlib streams

CREATE = f"""CREATE TABLE t (a MAX_VERSIONS 2, b, old TIME_ORDER DESC, n COUNTER, INDEX a, QUALIFIER INDEX b,
    ACCESS GROUP one (a, old) COMPRESSOR 'zstd', ACCESS GROUP two (b, n) COMPRESSOR 'lz4') SPLIT AT ('{LONG_ROW}')"""


def write(table, prefix):
    for row in ("cells", "no column", "no family", "no row", "no version"):
        table.put(f"{prefix} {row}", {"a:x": "first", "b:p": "p", "b:q": "q"}, timestamp=1)
    for timestamp, value in [(2, "second"), (3, "third")]:
        table.put(f"{prefix} cells", {"a:x": value, "old": value}, timestamp=timestamp)
    table.put(f"{prefix} cells", {"a:long": "zstd" * 200, "b:long": "lz4" * 200}, timestamp=1)
    table.put(f"{prefix} no version", {"a:x": "second"}, timestamp=2)
    table.increment(f"{prefix} counters", "n:added", 5)
    table.increment(f"{prefix} counters", "n:set", 100)


def change(table, prefix):
    table.delete(f"{prefix} no column", ["b:p"])
    table.delete(f"{prefix} no family", ["b"])
    table.delete(f"{prefix} no row")
    table.delete(f"{prefix} no version", ["a:x"], timestamp=2)
    table.increment(f"{prefix} counters", "n:added", -7)
    table.put(f"{prefix} counters", {"n:set": "40"})
    table.increment(f"{prefix} counters", "n:set", 2)


def fill(db):
    """The same writes and changes lie in cell stores, in the log, and across both."""
    db.execute(CREATE)
    table = db.table("t")
    write(table, "stored")
    write(table, "both")
    db.execute("CREATE SNAPSHOT s FROM TABLE t")
    change(table, "stored")
    db.execute("COMPACT TYPE = MINOR TABLE t")
    change(table, "both")
    write(table, "logged")
    change(table, "logged")


def kill(cluster):
    """Hyperspace goes last, once the sessions have ended, so that no copy calls the ports that this cluster had."""
    pids = {process["role"]: process["pid"] for process in cluster.processes()}
    hyperspace = pids.pop("hyperspace")
    for pid in pids.values():
        os.kill(pid, signal.SIGKILL)
    time.sleep(3 * SESSION_SECONDS)
    os.kill(hyperspace, signal.SIGKILL)


def main(target):
    options = "--range-servers", "1", "--monitor-port", "0", "--set", f"session.timeout={SESSION_SECONDS}"
    with tempfile.TemporaryDirectory() as scratch:
        with RealCluster(scratch, *options) as cluster:
            with hypercell.connect(dir=scratch) as db:
                fill(db)
            kill(cluster)
        (target / "run").mkdir(parents=True)
        for name in KEPT:
            source = Path(scratch, name)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, target / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
