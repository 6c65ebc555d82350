"""Scratch clusters, and readings of time, memory and CPU."""

import os
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from hypercell.client.client import Client
from tests.support.cluster import RealCluster


@contextmanager
def scratch_cluster(*options: str) -> Iterator[RealCluster]:
    with tempfile.TemporaryDirectory() as directory, RealCluster(directory, *options) as cluster:
        yield cluster


@asynccontextmanager
async def client_of(cluster: RealCluster) -> AsyncIterator[Client]:
    client = await Client.connect(cluster.hyperspace)
    try:
        yield client
    finally:
        await client.close()


class Times(list[float]):
    """Seconds, from several runs."""

    @contextmanager
    def measure(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.append(time.perf_counter() - started)

    @property
    def median(self) -> float:
        return statistics.median(self)

    def __str__(self) -> str:
        spread = f" ({min(self):.3g} to {max(self):.3g} in {len(self)} runs)" if len(self) > 1 else ""
        return f"{self.median:.3g} s{spread}"


def check(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"wrong answer: {what}")


def peak_resident_bytes(pid: int) -> int:
    (line,) = (line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) * 1024


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
