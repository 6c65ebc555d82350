"""Commits and failures on HDFS: three DataNodes on loopback, with Hadoop's default settings.

It needs `.ci/install-storage`. It times the DFS broker's backend, without the RPC from a range server. A pause is the
time from the failure until the call succeeds, with retries in a new segment, as a range server makes them.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

from hypercell.model.errors import Unavailable
from hypercell.runtime.settings import Settings
from hypercell_dfsbroker.backend import Backend
from hypercell_dfsbroker.service import open_backend
from tests.support.hdfs import Hdfs

RECORD = memoryview(bytes(200))
FILE = memoryview(bytes(2**20))
COMMITS = 1000
LOGS = 6  # so that the failed node is in various places of their pipelines
PATIENCE_SECONDS = 180


class Log:
    def __init__(self, backend: Backend, name: str) -> None:
        self._append, self._segment, self._length = partial(backend.logs.append, name), 1, 0
        self.commit()

    def commit(self) -> None:
        try:
            self._append(self._segment, self._length, RECORD, True)
        except Unavailable:
            self._segment, self._length = self._segment + 1, 0
            raise
        self._length += len(RECORD)


def seconds_for(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    while time.perf_counter() < started + PATIENCE_SECONDS:
        with suppress(Unavailable):
            call()
            return time.perf_counter() - started
        time.sleep(0.1)
    raise TimeoutError(f"no success in {PATIENCE_SECONDS} s")


def print_latency(label: str, log: Log) -> None:
    cuts = statistics.quantiles([seconds_for(log.commit) for _ in range(COMMITS)], n=100)
    print(f"commit, {label}: median {cuts[49] * 1000:.2f} ms, 99th percentile {cuts[98] * 1000:.2f} ms", flush=True)


def measure(hdfs: Hdfs, ours: Backend, theirs: Backend, failure: str) -> None:
    logs, numbers = [Log(ours, f"log{number}") for number in range(LOGS)], itertools.count()
    Log(ours, "orphan")
    for number in range(LOGS):
        ours.put(f"old{number}", FILE)
    for _ in range(COMMITS):  # for Java's compiler
        seconds_for(logs[0].commit)
    print_latency("three DataNodes", logs[0])
    calls: dict[str, list[Callable[[], object]]] = {
        "commit": [log.commit for log in logs],
        "new file": [lambda: ours.put(f"new{next(numbers)}", FILE)] * LOGS,
        "read": [partial(theirs.read, f"old{number}", 0, len(FILE)) for number in range(LOGS)],
        "fence from another broker": [partial(theirs.logs.fence, "orphan")],
    }
    with ThreadPoolExecutor(4 * LOGS) as pool, hdfs.victim_killed() if failure == "killed" else hdfs.victim_frozen():
        pauses = {kind: [pool.submit(seconds_for, call) for call in each] for kind, each in calls.items()}
        for kind, each in pauses.items():
            print(f"longest pause, one {failure}, {kind}: {max(pause.result() for pause in each):.1f} s", flush=True)
        print_latency(f"one {failure}", logs[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("failure", choices=["killed", "frozen"])
    failure = parser.parse_args().failure
    with tempfile.TemporaryDirectory() as folder, Hdfs(folder, settings={}) as hdfs:
        os.environ.update(hdfs.env)
        start = partial(open_backend, f"{hdfs.url}/bench", Settings())
        with closing(start()) as ours, closing(start()) as theirs:
            measure(hdfs, ours, theirs, failure)


if __name__ == "__main__":
    main()
