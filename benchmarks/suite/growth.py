"""Hypercell with ten times the rows, and with more range servers. Workloads keep their names, so that they pair up."""

from benchmarks.suite import cql_workloads, workloads
from benchmarks.suite.chat import Chat
from benchmarks.suite.meter import Runs
from benchmarks.suite.session import BATCH_ROWS, Session, loading
from benchmarks.suite.warming import await_idle
from tests.support.waiting import eventually

SETTLE_SECONDS = 20


def tenfold(session: Session) -> Runs:
    """The load goes into the full table, where it otherwise has an empty one."""
    scale, table = session.scale, session.loaded("tenfold", 10 * session.scale.rows)
    await_idle(session, SETTLE_SECONDS)
    yield from workloads.scans(session, table)
    yield from workloads.ycsb(session, table)
    for _ in range(scale.runs):
        yield workloads.LOAD, session.measure(table, BATCH_ROWS * table.fields, **loading(seconds=scale.seconds))
    session.verify(table)


def cql_tenfold(chat: Chat) -> Runs:
    table = chat.loaded("tenfold", 10 * chat.scale.messages)
    yield from cql_workloads.cql_reads(chat, table)
    yield from cql_workloads.posts(chat, table)
    for _ in range(chat.scale.runs):
        yield cql_workloads.LOAD, cql_workloads.load(chat, table)


def scaling(session: Session) -> Runs:
    """For a system whose tables are made in two halves."""
    system, scale = session.system, session.scale

    def is_spread(name: str) -> bool:
        return len({record.owner for record in system.ranges(name)} - {""}) == system.range_servers

    eventually(lambda: is_spread(session.records.name))
    yield from workloads.ycsb(session, letters="ACE", lone_letters="")
    for _ in range(scale.runs):
        table = session.create("bulk")
        eventually(lambda: is_spread("bulk"))
        yield workloads.LOAD, session.measure(table, BATCH_ROWS * table.fields, **loading(seconds=scale.seconds))
        session.verify(table)
        system.drop(table.name)
