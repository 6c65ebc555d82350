"""Hypercell's results, set against HBase's."""

from statistics import median
from typing import NamedTuple

from benchmarks.suite.results import Results, Workload
from benchmarks.suite.workloads import LOAD, LOAD_WITHOUT_SYNC

THROUGH_THRIFT = "bulk", "scans", "ycsb", "counters", "large", "cold"


class Ratio(NamedTuple):
    """That of the medians, and those of the least and the most favourable pairs of runs."""

    middle: float
    low: float
    high: float


class Comparison(NamedTuple):
    name: str
    ours: Workload
    hbase: Workload
    unsynced: Workload | None  # ours with no more durability than HBase's, if the workload writes

    @property
    def ratio(self) -> Ratio:
        return ratio_of(self.ours["rate"], self.hbase["rate"])

    @property
    def unsynced_ratio(self) -> Ratio | None:
        return self.unsynced and ratio_of(self.unsynced["rate"], self.hbase["rate"])


def ratio_of(above: list[float], below: list[float]) -> Ratio:
    return Ratio(median(above) / median(below), min(above) / max(below), max(above) / min(below))


def comparisons(results: Results) -> list[Comparison]:
    ours, hbase, unsynced = (results.of(system, *THROUGH_THRIFT) for system in ("hypercell", "hbase", "unsynced"))
    unsynced[LOAD] = ours.get(LOAD_WITHOUT_SYNC)
    return [Comparison(name, ours[name], hbase[name], unsynced.get(name)) for name in ours if name in hbase]


def peak_memory(compared: list[Comparison]) -> tuple[float, float]:
    """The most MiB that Hypercell had resident in any run, and that HBase had."""
    return max(max(c.ours["resident_mib"]) for c in compared), max(max(c.hbase["resident_mib"]) for c in compared)
