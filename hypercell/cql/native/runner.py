"""Runs statements for a program that is its own gateway."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import AsyncGenerator, Callable, Sequence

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
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import SharedRun

PAGE_ROWS = 5000
CACHED_CHARACTERS = 256 * KIB  # of prepared statements; past it, the one that was used longest ago goes
OVERHEAD_CHARACTERS = 128  # that each statement counts for, beside its text

Bind = Callable[[Prepared], Sequence[Value]]  # may be called again, if the markers' types have changed


def no_values(prepared: Prepared) -> Sequence[Value]:
    return ()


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

    async def run(self, text: str, keyspace: str | None = None, bind: Bind = no_values, page_size: int = 0) -> Result:
        """Return the first page, which by default has all the rows."""
        return (await self._first_page(text, keyspace, bind, page_size))[2]

    async def pages(
        self, text: str, keyspace: str | None = None, bind: Bind = no_values, page_size: int = PAGE_ROWS
    ) -> AsyncGenerator[Result]:
        """Give at least one result. If that is `Rows`, more with the same columns may follow, each when asked for."""
        prepared, options, page = await self._first_page(text, keyspace, bind, page_size)
        yield page
        while isinstance(page, Rows) and page.paging_state:
            columns = page.columns
            page = await self.session.execute(prepared, replace(options, paging_state=page.paging_state))
            if not isinstance(page, Rows) or page.columns != columns:
                raise InvalidRequest("the table's columns were changed between two pages; run the statement again")
            yield page

    async def _first_page(
        self, text: str, keyspace: str | None, bind: Bind, page_size: int
    ) -> tuple[Prepared, Options, Result]:
        """Values that are refused may suit a table that another client has just changed, so look before giving up."""
        while True:
            prepared = await self.prepare(text, keyspace)
            try:
                values = bind(prepared)
            except InvalidRequest:
                if prepared.is_current(await self.schema()):
                    raise
                continue
            options = Options(values, page_size if prepared.plan.can_be_paged else 0)
            try:
                return prepared, options, await self.session.execute(prepared, options)
            except Unprepared:  # nothing was applied, and the schema is now newer
                continue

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
