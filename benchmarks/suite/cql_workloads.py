"""The workloads that go through CQL. Each function yields one run at a time, with the name of its workload."""

from itertools import product

from benchmarks.suite.chat import BATCH_MESSAGES, LOADERS, Chat, TypedTable
from benchmarks.suite.meter import Figures, Runs, count_syncs
from benchmarks.suite.warming import await_idle, repeat_until_compiled

CROWD = 128
IN_FLIGHT = (1, CROWD)
LOAD = "Load in batches"
WHOLE_TABLE = {"Scan": {"scan": 1}, "Count and sum": {"aggregate": 1}}
SMALL_READS = {
    **{f"Read a row, {clients} in flight": {"read": 1, "clients": clients} for clients in IN_FLIGHT},
    "Newest 50 rows, 16 in flight": {"newest": 1, "clients": 16},
}
POSTS = {f"Write a row, {clients} in flight": {"post": 1, "clients": clients} for clients in IN_FLIGHT}


def warm_up(chat: Chat, with_reads: bool = True) -> None:
    """Take every path. The history that this uses is then dropped."""
    table, seconds = chat.loaded("warm", chat.scale.messages // 3), chat.scale.warm_run_seconds / 2
    loaded = chat.create("warm_loads")

    def take_every_path() -> None:
        if with_reads:
            for options in (*WHOLE_TABLE.values(), *SMALL_READS.values()):
                chat.generate(table, **options, seconds=seconds)
        for options in POSTS.values():
            chat.generate(table, **options, seconds=seconds)
        chat.generate(loaded, insert=1, clients=LOADERS, seconds=seconds)
        chat.generate(chat.seats, claim=1, clients=CROWD, seconds=seconds)
        chat.generate(chat.views, increment=1, clients=CROWD, seconds=seconds)

    repeat_until_compiled(chat, take_every_path)
    chat.drop(table)
    chat.drop(loaded)


def cql_reads(chat: Chat, table: TypedTable | None = None) -> Runs:
    table = table or chat.history
    await_idle(chat, 10)
    chat.generate(table, scan=1, operations=1)  # fills the caches
    for _ in range(chat.scale.runs):
        for name, options in WHOLE_TABLE.items():
            yield name, chat.measure(table, table.rows + table.posts, **options)
        for name, options in SMALL_READS.items():
            yield name, chat.measure(table, **options)


def cql_writes(chat: Chat) -> Runs:
    yield from posts(chat, chat.history)
    for _ in range(chat.scale.runs):
        yield f"IF NOT EXISTS, {CROWD} in flight", chat.measure(chat.seats, claim=1, clients=CROWD)
        yield f"Increment, {CROWD} in flight", chat.measure(chat.views, increment=1, clients=CROWD)
    for _ in range(chat.scale.runs):
        table = chat.create("bulk")
        yield LOAD, load(chat, table)
        chat.drop(table)


def posts(chat: Chat, table: TypedTable) -> Runs:
    for _, (name, options) in product(range(chat.scale.runs), POSTS.items()):
        yield name, chat.measure(table, **options)
    chat.verify(table)


def load(chat: Chat, table: TypedTable) -> Figures:
    figures = chat.measure(table, BATCH_MESSAGES, insert=1, clients=LOADERS)
    chat.verify(table)
    return figures


def cql_syncs(chat: Chat, durable: bool = False) -> Runs:
    table = chat.history
    yield "Single writes", count_syncs(chat.system.pids, lambda: chat.generate(table, post=1, operations=100), durable)
