"""How much each part does."""

from dataclasses import dataclass, field


def _size(default: float, meaning: str):
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True)
class Scale:
    runs: int = _size(3, "runs of each workload")
    seconds: float = _size(5.0, "length of one run")
    rows: int = _size(100_000, "rows of 1 KB in the table that is read and scanned")
    messages: int = _size(300_000, "rows of 100 bytes in the table of the CQL workloads")
    large_values: int = _size(200, "values of 1 MB that the writes go round")
    memory_mib: int = _size(1024, "each system's memory for unflushed cells and cached blocks")
    cold_memory_mib: int = _size(128, "the same, under a table ten times as large")
    warm_seconds: float = _size(150.0, "longest warm-up; it ends sooner once no JIT compiler is busy")
    offered_rate: int = _size(1000, "operations a second, where the rate is fixed")
    paced_seconds: float = _size(5.0, "length of one run at that rate")
    steady_seconds: float = _size(600.0, "length of the steady writes, which is cut into 60 windows")
    steady_rows: int = _size(2_000_000, "rows of 1 KB that the steady writes go round")

    @property
    def warm_run_seconds(self) -> float:
        """The length of a run that does not count."""
        return min(self.seconds, 1)


# Enough to see that every part works, and no more.
TINY = Scale(
    runs=1,
    seconds=0.1,
    rows=2000,
    messages=2000,
    large_values=8,
    cold_memory_mib=4,
    warm_seconds=0.1,
    offered_rate=200,
    paced_seconds=0.5,
    steady_seconds=3.0,
    steady_rows=20_000,
)
