"""The way to the ranges of views, and what those do with the updates that reach them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Container
from typing import Any

from hypercell.client.cluster import Cluster
from hypercell.client.locator import Location, Locator
from hypercell.model.errors import Code, HypercellError
from hypercell.model.schema import StoredView
from hypercell_idl.rangeserver import Durability
from hypercell_idl.typed_rows import UpdateView
from hypercell_rangeserver.engine.kernels.view_cells import stamp_view_cells
from hypercell_rangeserver.lifecycle.host import Host
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.log.format import Entry
from hypercell_rangeserver.serving.writes import PendingWrite

NO_WRITER = 0  # of the log entries that no client has sent


class ViewRanges:
    """Finds and calls the ranges of views, for all the ranges of one server."""

    def __init__(self, host: Host, apply_here: Callable[[UpdateView], asyncio.Future[object]]) -> None:
        self._host = host
        self._apply_here = apply_here
        self._cluster = Cluster(host.incarnation.catalog, host.settings)
        self._locators: dict[str, Locator] = {}  # by the id of the view

    def locator(self, view: StoredView) -> Locator:
        if view.id not in self._locators:
            self._locators[view.id] = Locator(self._cluster, view.table.path)
        return self._locators[view.id]

    def send(self, locator: Locator, place: Location, cells: bytes, timeout: float) -> asyncio.Future[Any]:
        """A range of this server is called directly, which saves two trips through the event loop and its sockets."""
        call = UpdateView(place.range, memoryview(cells))
        if place.owner != self._host.incarnation.id:
            return locator.call(place, call, timeout)
        try:
            return asyncio.shield(self._apply_here(call))
        except HypercellError as error:
            refused = asyncio.get_running_loop().create_future()
            refused.set_exception(error)
            return refused

    def forget_all_but(self, views: Container[str]) -> None:
        self._locators = {id: locator for id, locator in self._locators.items() if id in views}

    async def close(self) -> None:
        await self._cluster.leave()


def apply_updates(range: Range, call: UpdateView) -> asyncio.Future[object]:
    """The part of the view's range. Return a future that is done once it has synced the cells."""
    if not range.tree.layout.is_view:
        raise HypercellError(Code.INVALID_OPERATION, "this is not a materialized view")
    revision = range.host.clock.now() + 1
    cells = stamp_view_cells(call.cells, range.tree.start, range.tree.end, revision)
    write = PendingWrite(range, Entry(range.id, NO_WRITER, 0, 0, revision, cells), revision, Durability.SYNC)
    write.reply = None
    return write.done
