"""The tables of the CQL workloads, on a running system. loadgen/messages.h says what a chat history holds."""

from dataclasses import dataclass
from functools import cached_property

from benchmarks.suite.meter import Figures, Work, figures_of, metered
from benchmarks.suite.programs import generate_load
from benchmarks.suite.scale import Scale
from benchmarks.suite.system import CqlSystem

KEYSPACE = "bench"
BATCH_MESSAGES = 100
LOADERS = 16
PAGES = 1000
HISTORY = (
    "(channel bigint, bucket int, id bigint, author bigint, content text, PRIMARY KEY ((channel, bucket), id))"
    " WITH CLUSTERING ORDER BY (id DESC)"
)
SEATS = "(section bigint, seat bigint, PRIMARY KEY (section, seat))"
VIEWS = "(page bigint PRIMARY KEY, total counter)"


@dataclass
class TypedTable:
    """The fields are options of the load generator."""

    table: str
    rows: int = 0
    posts: int = 0
    channels: int = 0


class Chat:
    def __init__(self, system: CqlSystem, scale: Scale) -> None:
        self.system = system
        self.scale = scale
        self._seed = 0
        replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}"
        self._query(f"CREATE KEYSPACE IF NOT EXISTS {KEYSPACE} WITH replication = {replication}")

    def create(self, name: str, definition: str = HISTORY, rows: int = 0) -> TypedTable:
        self._query(f"CREATE TABLE {KEYSPACE}.{name} {definition}")
        return TypedTable(f"{KEYSPACE}.{name}", rows)

    def drop(self, table: TypedTable) -> None:
        self._query(f"DROP TABLE {table.table}")

    def loaded(self, name: str, messages: int) -> TypedTable:
        table = self.create(name)
        self.generate(table, insert=1, clients=LOADERS, operations=-(-messages // BATCH_MESSAGES))
        table.channels = table.rows // BATCH_MESSAGES
        return table

    @cached_property
    def history(self) -> TypedTable:
        return self.loaded("history", self.scale.messages)

    @cached_property
    def seats(self) -> TypedTable:
        return self.create("seats", SEATS)

    @cached_property
    def views(self) -> TypedTable:
        return self.create("views", VIEWS, PAGES)

    def generate(self, table: TypedTable, **options: object) -> Work:
        self._seed += 1
        work = generate_load(dialect="cql", port=self.system.cql_port, **vars(table), seed=self._seed, **options)
        table.rows = work.rows
        table.posts += work.operations * ("post" in options)
        return work

    def measure(self, table: TypedTable, units_per_operation: int = 1, **options: object) -> Figures:
        with metered(self.system.pids) as usage:
            work = self.generate(table, **options, seconds=self.scale.seconds)
        return figures_of(work, usage, units_per_operation)

    def verify(self, table: TypedTable) -> None:
        """Fail if a message that was acknowledged is missing."""
        self.generate(table, aggregate=1, operations=1)

    def _query(self, statement: str) -> None:
        generate_load(dialect="cql", port=self.system.cql_port, query=1, statement=statement, operations=1)
