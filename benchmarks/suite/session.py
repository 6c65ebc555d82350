"""A running system, with the tables that its workloads share."""

from dataclasses import dataclass
from functools import cached_property

from benchmarks.suite.meter import Figures, Work, figures_of, metered
from benchmarks.suite.programs import generate_load
from benchmarks.suite.scale import Scale
from benchmarks.suite.system import System

BATCH_ROWS = 500
LOADERS = 4
COUNTERS = 16


@dataclass
class Table:
    """By default it has YCSB's rows: ten values of 100 bytes."""

    name: str
    rows: int = 0
    fields: int = 10
    value_bytes: int = 100


def loading(rows: int = 0, **options: object) -> dict[str, object]:
    """The generator's options for a bulk load, of so many rows or for so many `seconds`."""
    return {"insert": 1, "batch": BATCH_ROWS, "operations": -(-rows // BATCH_ROWS), "clients": LOADERS, **options}


class Session:
    def __init__(self, system: System, scale: Scale) -> None:
        self.system = system
        self.scale = scale
        self._seed = 0

    def create(self, name: str, **shape: int) -> Table:
        self.system.create(name)
        return Table(name, **shape)

    def loaded(self, name: str, rows: int) -> Table:
        """Loaded, flushed, and read once, so that it is in the block cache."""
        table = self.create(name)
        self.generate(table, **loading(rows))
        self.system.flush(table.name)
        self.generate(table, scan=1, operations=1)
        return table

    @cached_property
    def records(self) -> Table:
        return self.loaded("records", self.scale.rows)

    @cached_property
    def counters(self) -> Table:
        self.system.create("counters", counters=True)
        return Table("counters", COUNTERS)

    def generate(self, table: Table, **options: object) -> Work:
        self._seed += 1
        server = {"dialect": self.system.dialect, "port": self.system.port}
        shape = {"rows": table.rows, "fields": table.fields, "value_bytes": table.value_bytes}
        work = generate_load(**server, table=table.name, **shape, seed=self._seed, **options)
        table.rows = work.rows
        return work

    def measure(self, table: Table, units_per_operation: int = 1, **options: object) -> Figures:
        with metered(self.system.pids) as usage:
            work = self.generate(table, **options)
        return figures_of(work, usage, units_per_operation)

    def verify(self, table: Table) -> None:
        """Fail if any batch of a load is missing."""
        self.generate(table, filtered_scan=1, operations=1)
