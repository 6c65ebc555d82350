"""Finds every running process of a cluster, with its release and its settings.

Masters and range servers are asked, and each also describes its DFS broker. Hyperspace describes itself in a node that
ZooKeeper lacks. The other services have no internal port, so they announce themselves in the catalog.
"""

from __future__ import annotations

import asyncio
import contextlib

from kazoo.exceptions import NoNodeError
from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Check, Conflict, Connection, Create, Delete
from hypercell.catalog.members import Members
from hypercell.catalog.records import ABOUT_HYPERSPACE, PROCESSES, ProcessRecord
from hypercell.catalog.watching import follow
from hypercell.model.errors import Code, Unavailable
from hypercell.runtime.tasks import SharedRun, Tasks
from hypercell_idl.processes import DescribeProcess, ProcessInfo

ANSWER_SECONDS = 2


async def take_census(catalog: Connection) -> list[ProcessInfo]:
    with contextlib.closing(Census(catalog)) as census:
        await census.read_catalog()
        return await census.ask()


class Census:
    """For services. It keeps its connections from one census to the next. Calls must not overlap."""

    def __init__(self, catalog: Connection) -> None:
        self._catalog = catalog
        self._masters, self._servers = Members(catalog, records.MASTERS, None), Members(catalog, records.SERVERS, None)
        self._announced: list[ProcessInfo] = []

    def close(self) -> None:
        self._masters.close()
        self._servers.close()

    async def read_catalog(self) -> None:
        catalog, whole_tree = self._catalog, self._catalog.borrowed()
        whole_tree.root = ""
        await catalog.sync()
        await self._masters.reload()
        await self._servers.reload()
        hyperspace = await whole_tree.get(ABOUT_HYPERSPACE, ProcessRecord)
        names = sorted(await catalog.children(PROCESSES), key=lambda name: name.rpartition("-")[2])
        nodes = [hyperspace, *(await catalog.get_each(PROCESSES, names, ProcessRecord)).values()]
        self._announced = [node.record.process for node in nodes if node]

    async def ask(self) -> list[ProcessInfo]:
        """Return the processes, in no order. It raises ReleaseMismatch as any call does."""
        answers = await asyncio.gather(
            *(_ask("master", self._masters, id, is_active=not number) for number, id in enumerate(self._masters.live)),
            *(_ask("rangeserver", self._servers, id, is_active=True) for id in self._servers.live),
        )
        # A DFS broker that answers one of its users is up, and a restarted process hides the node that its crash left.
        brokers = sorted((broker for _, *brokers in answers for broker in brokers), key=lambda each: bool(each.pid))
        others = *brokers, *self._announced
        by_place = {(each.host, each.address, each.is_retiring and each.pid): each for each in others}
        return [*(member for member, *_ in answers), *by_place.values()]


async def _ask(role: str, members: Members, id: str, *, is_active: bool) -> list[ProcessInfo]:
    member = members.live[id]
    try:
        own, *brokers = await member.channel.call(DescribeProcess(), ANSWER_SECONDS)
    except Unavailable:
        own, brokers = ProcessInfo(role, member.name, member.channel.address), []
    return [replace(own, active=is_active), *brokers]


class Announcement:
    """Keeps a process listed in the catalog. Its node is ephemeral, and is made again whenever it is found missing."""

    def __init__(self, catalog: Connection, process: ProcessInfo, tasks: Tasks) -> None:
        self._catalog, self._process = catalog, process
        self._node, self._listed = "", process
        self._renew = SharedRun(self._list, tasks)
        self._changed = asyncio.Event()
        self._changed.set()
        tasks.spawn(follow(self._changed, self._renew))

    async def try_now(self) -> None:
        """A service starts even if the catalog takes no writes."""
        with contextlib.suppress(Unavailable):
            await self._renew()

    def retire(self) -> None:
        """For a broker that serves its last connections beside its successor."""
        self._process = replace(self._process, name=f"{self._process.name}-retiring-{self._process.pid}")
        self._changed.set()

    async def _list(self) -> None:
        catalog = self._catalog
        if self._node and self._listed != self._process:
            with contextlib.suppress(Conflict):
                await catalog.commit([Delete(self._node)])
        while not (self._node and await catalog.read(self._node, self._changed.set)):
            if not await catalog.read(PROCESSES):  # the check keeps it out of a catalog that no master has set up
                await catalog.commit([Check(records.EDITS), Create(PROCESSES)])
            self._node, self._listed, record = "", self._process, ProcessRecord(self._process)
            try:
                self._node = await catalog.create_member(f"{PROCESSES}/{records.new_id()}-", record)
            except NoNodeError:
                raise Unavailable(Code.BUSY, "the catalog was emptied") from None
