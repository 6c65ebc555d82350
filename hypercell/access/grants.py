"""Who has which right. The catalog keeps it in three nodes:

    /rights   {"format": 1, "grants": {NAME: {NAMESPACE: 1 for read, 2 for write or 3 for admin}}}
    /roles    {"format": 1, "roles": {NAME: {"can_login": false, "password_hash": BCRYPT, "member_of": [NAME]}}}
    /revoked  {"format": 1, "revoked": {NAME: {"serials": [HEX], "older_than": [HEX, UNIX TIME]}}}

The first appears with the first grant, and the last with the first revoked certificate. The second exists while there
is a role. Default values are omitted.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from hypercell.access.policy import Grant, Policy
from hypercell.access.rights import Denied, Rights
from hypercell.catalog.connection import Connection
from hypercell.catalog.records import REVOKED, RIGHTS, ROLES, RevokedRecord, decode
from hypercell.catalog.watching import follow
from hypercell.model.errors import Code, Unavailable
from hypercell.model.ranges import Record
from hypercell.runtime.tasks import SharedRun, Tasks, outcome_of
from hypercell_idl.roles import Granted, Role

REFRESH_SECONDS = 2  # then the cache is used as it is
CACHED_USERS = 10_000  # the cache of their rights is cleared when it is full


class RightsRecord(Record, frozen=True):
    grants: Granted


class RolesRecord(Record, frozen=True):
    roles: dict[str, Role]


class PolicyNodes(NamedTuple):
    """The data and the version of each node that exists."""

    rights: tuple[bytes, int] | None = None
    roles: tuple[bytes, int] | None = None
    revoked: tuple[bytes, int] | None = None

    def decoded(self) -> Policy:
        return Policy(
            decode(RIGHTS, self.rights[0], RightsRecord).grants if self.rights else {},
            decode(ROLES, self.roles[0], RolesRecord).roles if self.roles else {},
            decode(REVOKED, self.revoked[0], RevokedRecord).revoked if self.revoked else {},
        )


async def read_policy_nodes(catalog: Connection) -> PolicyNodes:
    """For services. One transaction may change both the roles and the grants, so it reads the roles twice."""
    await catalog.sync()
    roles = await catalog.read(ROLES)
    while True:
        before, rights, roles = roles, await catalog.read(RIGHTS), await catalog.read(ROLES)
        if roles == before:
            return PolicyNodes(rights, roles, await catalog.read(REVOKED))


async def read_grants(catalog: Connection) -> list[Grant]:
    await catalog.sync()
    stored = await catalog.get(RIGHTS, RightsRecord)
    return Policy(stored.record.grants, {}).listed() if stored else []


class Grants:
    """A cache of the grants and the roles, kept current by a catalog watch. It is empty until the first reload."""

    def __init__(self, catalog: Connection, tasks: Tasks) -> None:
        self.policy = Policy({}, {})
        self.reload = SharedRun(self._read, tasks)
        self._catalog = catalog
        self._changed = asyncio.Event()
        self._nodes: PolicyNodes | None = None
        self._rights: dict[str, Rights] = {}
        tasks.spawn(follow(self._changed, self.reload))

    def of(self, user: str) -> Rights:
        if (rights := self._rights.get(user)) is None:
            if len(self._rights) >= CACHED_USERS:
                self._rights.clear()
            rights = self._rights[user] = self.policy.rights_of_user(user)
        return rights

    def is_outdated(self, user: str | None) -> bool:
        """Whether it gave a password that its name no longer has, or a certificate that is revoked."""
        return user is not None and bool(self.policy.lapse_of(user))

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

    async def reload_if_possible(self) -> None:
        """While the catalog is unreachable, the cache applies, if it was ever filled."""
        try:
            await asyncio.wait_for(self.reload(), REFRESH_SECONDS)
        except (Unavailable, TimeoutError):
            if self._nodes is None:
                raise Unavailable(Code.NOT_SERVING, "the catalog, which has the rights, does not answer") from None

    async def _read(self) -> None:
        catalog, watch = self._catalog, self._changed.set
        await catalog.sync()
        await catalog.children("", watch)  # a node that does not exist cannot be watched
        watched = await asyncio.gather(*(catalog.read(node, watch) for node in (RIGHTS, ROLES, REVOKED)))
        if PolicyNodes(*watched) != self._nodes:
            nodes = await read_policy_nodes(catalog)
            self.policy, self._nodes, self._rights = nodes.decoded(), nodes, {}
