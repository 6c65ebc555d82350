"""Who has which right. The catalog keeps it in one node, which appears with the first grant:

/rights   {"format": 1, "grants": {USER: {NAMESPACE: 1 for read, 2 for write or 3 for admin}}}
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from hypercell.access.rights import Denied, Rights
from hypercell.catalog.connection import Connection
from hypercell.catalog.records import RIGHTS
from hypercell.catalog.watching import follow
from hypercell.model.ranges import Record
from hypercell.runtime.tasks import SharedRun, Tasks, outcome_of
from hypercell_idl.access import Right


class Grant(NamedTuple):
    user: str
    right: Right
    namespace: str


class RightsRecord(Record, frozen=True):
    grants: dict[str, dict[str, Right]]

    @classmethod
    def of(cls, grants: list[Grant]) -> RightsRecord:
        by_user: dict[str, dict[str, Right]] = {}
        for user, right, namespace in grants:
            by_user.setdefault(user, {})[namespace] = right
        return cls(by_user)

    def listed(self) -> list[Grant]:
        return [
            Grant(user, right, namespace)
            for user, held in sorted(self.grants.items())
            for namespace, right in sorted(held.items())
        ]


async def read_grants(catalog: Connection) -> list[Grant]:
    await catalog.sync()
    stored = await catalog.get(RIGHTS, RightsRecord)
    return stored.record.listed() if stored else []


class Grants:
    """A cache of the grants, kept current by a catalog watch. It is empty until the first reload."""

    def __init__(self, catalog: Connection, tasks: Tasks) -> None:
        self.reload = SharedRun(self._read, tasks)
        self._catalog = catalog
        self._changed = asyncio.Event()
        self._rights: dict[str, Rights] = {}
        tasks.spawn(follow(self._changed, self.reload))

    def of(self, user: str) -> Rights:
        return self._rights.get(user) or Rights(user, {})

    def admit(self, user: str, check: Callable[[Rights], None], proceed: Callable[[], object]) -> object:
        """Proceed if the cache allows it. Otherwise reload before refusing, so that a new grant applies at once."""
        try:
            check(self.of(user))
        except Denied:
            return self.admit_afresh(user, check, proceed)
        return proceed()

    async def admit_afresh(self, user: str, check: Callable[[Rights], None], proceed: Callable[[], object]) -> object:
        await self.reload()
        check(self.of(user))
        return await outcome_of(proceed())

    async def _read(self) -> None:
        await self._catalog.sync()
        exists = RIGHTS[1:] in await self._catalog.children("", self._changed.set)
        stored = await self._catalog.get(RIGHTS, RightsRecord, self._changed.set) if exists else None
        self._rights = {user: Rights(user, held) for user, held in stored.record.grants.items()} if stored else {}
