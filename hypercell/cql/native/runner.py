"""Runs statements for a program that is its own gateway."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from hypercell.client.client import Client
from hypercell.client.user_catalog import UserCatalog
from hypercell.cql.errors import InvalidRequest, Unprepared
from hypercell.cql.failures import protocol_error
from hypercell.cql.native.backend import NativeBackend, NativeUserBackend
from hypercell.cql.native.cluster_view import ClusterView, UserView
from hypercell.cql.options import Consistency, Options
from hypercell.cql.prepared import Prepared
from hypercell.cql.results import Result, Rows
from hypercell.cql.schema import Schema
from hypercell.cql.session import Session
from hypercell.cql.values import Value
from hypercell.model.errors import HypercellError
from hypercell.model.limits import KIB
from hypercell.model.replicas import Staleness
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import SharedRun

PAGE_ROWS = 5000
BULK_PAGE_ROWS = 100_000  # for a result that becomes a file or a data frame
CACHED_CHARACTERS = 256 * KIB  # of prepared statements; past it, the one that was used longest ago goes
OVERHEAD_CHARACTERS = 128  # that each statement counts for, beside its text

Bind = Callable[[Prepared], Sequence[Value]]  # may be called again, if the markers' types have changed


def no_values(prepared: Prepared) -> Sequence[Value]:
    return ()


class Execution(NamedTuple):
    """A statement that has run. The servers hold nothing for it, so its later pages can be read at any time."""

    session: Session
    prepared: Prepared
    options: Options
    first: Result

    async def pages(self, page_size: int | None = None) -> AsyncGenerator[Rows]:
        """Give the first page, if the statement gives rows, and then read each of the others when it is asked for."""
        page = self.first if isinstance(self.first, Rows) else None
        while page:
            yield page
            page = await self.after(page, page_size)

    async def after(self, page: Rows, page_size: int | None = None) -> Rows | None:
        if page.paging_state is None:
            return None
        options = replace(self.options, paging_state=page.paging_state, page_size=page_size or self.options.page_size)
        with suppress(Unprepared):
            following = await self.session.execute(self.prepared, options)
            if isinstance(following, Rows) and following.columns == page.columns:
                return following
        raise InvalidRequest("the table's columns were changed between two pages; run the statement again")


class Runner:
    """It belongs to the client's event loop, has the client's rights, and ends when the client is closed.

    The schema is read at the first call, and again when a statement or a range server shows that it has changed.
    """

    def __init__(self, client: Client, clock: Clock | None = None) -> None:
        is_user = isinstance(client.cluster.catalog, UserCatalog)
        self._view = (UserView if is_user else ClusterView)(client, clock or Clock())
        self.backend = (NativeUserBackend if is_user else NativeBackend)(self._view)
        self.session = Session(self.backend)
        self._reload = SharedRun(self._load, client.cluster.tasks)
        self._is_loaded = False
        self._statements: OrderedDict[tuple[str, str | None], Prepared] = OrderedDict()
        self._characters = 0

    async def schema(self) -> Schema:
        """Return the schema with every change that was made before this call."""
        try:
            await self._reload()
        except HypercellError as error:
            raise protocol_error(error, Consistency.ONE, None) from None
        return self.backend.schema

    async def prepare(self, text: str, keyspace: str | None = None) -> Prepared:
        key = text, keyspace
        if (cached := self._statements.get(key)) and cached.is_current(self.backend.schema):
            self._statements.move_to_end(key)
            return cached
        if not self._is_loaded:
            await self.schema()
        prepared = await self.session.prepare(text, keyspace)
        if prepared.tables:  # the others are not worth keeping, and one may hold a password
            self._keep(key, prepared)
        return prepared

    async def run(
        self, text: str, keyspace: str | None = None, bind: Bind = no_values, stale: float | None = None
    ) -> Result:
        """Return the whole result at once."""
        return (await self.start(text, keyspace, bind, page_size=0, stale=stale)).first

    async def pages(
        self, text: str, keyspace: str | None = None, bind: Bind = no_values, page_size: int = PAGE_ROWS
    ) -> AsyncGenerator[Rows]:
        async for page in (await self.start(text, keyspace, bind, page_size)).pages():
            yield page

    async def start(
        self,
        text: str,
        keyspace: str | None = None,
        bind: Bind = no_values,
        page_size: int = PAGE_ROWS,
        stale: float | None = None,
    ) -> Execution:
        """Run a statement as far as its first page. A SELECT accepts a read replica that is up to `stale` s old."""
        staleness = Staleness(stale) if stale else None
        while True:
            prepared = await self.prepare(text, keyspace)
            try:
                values = bind(prepared)
            except InvalidRequest:  # the values may suit a table that another client has just changed
                if prepared.is_current(await self.schema()):
                    raise
                continue
            options = Options(values, page_size if prepared.plan.can_be_paged else 0, staleness=staleness)
            with suppress(Unprepared):  # nothing was applied, and the schema is now newer
                return Execution(self.session, prepared, options, await self.session.execute(prepared, options))

    async def _load(self) -> None:
        await (self._view.reload_schema() if self._is_loaded else self._view.load())
        self._is_loaded = True

    def _keep(self, key: tuple[str, str | None], prepared: Prepared) -> None:
        if self._statements.pop(key, None) is None:
            self._characters += len(prepared.text) + OVERHEAD_CHARACTERS
        self._statements[key] = prepared
        if len(prepared.text) > CACHED_CHARACTERS // 2:
            self._statements.move_to_end(key, last=False)  # so that it does not push all the others out
        while self._characters > CACHED_CHARACTERS:
            self._characters -= len(self._statements.popitem(last=False)[1].text) + OVERHEAD_CHARACTERS
