"""What the workloads need of a database."""

from typing import Protocol

MIDDLE_KEY = "useri"  # half of the load generator's rows sort before this


class CqlSystem(Protocol):
    """One that is running."""

    cql_port: int
    pids: list[int]  # of all its processes


class System(Protocol):
    """One that is running, and speaks Thrift. A table has one family, `f`, with one version and LZ4."""

    dialect: str  # of the load generator
    port: int
    pids: list[int]  # of all its processes

    def create(self, table: str, *, counters: bool = False) -> None: ...

    def drop(self, table: str) -> None: ...

    def flush(self, table: str) -> None:
        """Return once all its cells are in files."""

    def stored_bytes(self, table: str) -> int:
        """The size of those files, without the log."""
