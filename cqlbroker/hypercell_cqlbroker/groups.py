"""Runs the plain EXECUTEs of one turn of the event loop together, whichever connections they came from.

Python then works once for each statement, range and connection, and kernels do what each request needs.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from time import perf_counter_ns

from hypercell.cql.results import Result
from hypercell.cql.session import Session
from hypercell_cqlbroker.kernels.cql_request import Request
from hypercell_cqlbroker.kernels.cql_runs import by_connection
from hypercell_cqlbroker.statements import Statement
from hypercell_idl.typed_rows import Page

FinishPage = Callable[[Page], Result | None]


class RequestGroup:
    """The library's `Group`. It hands each answer to the connections that wait for it."""

    __slots__ = ("began", "consistency", "executions", "page_size", "session", "statement")

    def __init__(self, session: Session, statement: Statement, run: list[Request]) -> None:
        self.session, self.statement, self.executions = session, statement, run
        self.consistency, self.page_size = run[0].consistency, run[0].page_size
        self.began = perf_counter_ns()

    def start(self) -> None:
        try:
            self.session.start(self.statement.prepared, self)
        except Exception as error:
            self.fail(self.executions, error)

    def answer(self, executions: list[Request], result: Result | None) -> None:
        for connection, _, requests in by_connection(executions):
            connection.answer_alike(requests, self.statement, result)
        self.session.slow.ran(self.statement.prepared, self.began)

    def answer_pages(self, executions: list[Request], pages: list[Page], enough: int, finish: FinishPage) -> None:
        for connection, at, requests in by_connection(executions):
            connection.answer_pages(requests, self.statement, pages[at : at + len(requests)], enough, finish)
        self.session.slow.ran(self.statement.prepared, self.began)

    def fail(self, executions: list[Request], error: Exception) -> None:
        for connection, _, requests in by_connection(executions):
            connection.fail(requests, error)
        self.session.slow.ran(self.statement.prepared, self.began)


class Groups:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[tuple[Statement, int, int], RequestGroup] = {}  # a statement belongs to one user

    def add(self, session: Session, statement: Statement, run: list[Request], is_alone: bool) -> None:
        """The requests of a run agree in their statement and options. If it is all that the gateway has, it starts."""
        if is_alone:
            RequestGroup(session, statement, run).start()
            return
        if not self._waiting:
            self._loop.call_soon(self._start)
        if group := self._waiting.get(key := (statement, run[0].consistency, run[0].page_size)):
            group.executions += run
        else:
            self._waiting[key] = RequestGroup(session, statement, run)

    def _start(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for group in waiting.values():
            group.start()
