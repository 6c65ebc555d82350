"""Catalog access for a client that has only a user's rights.

The ACLs let users read only the master and range server nodes. Any of those servers reads other nodes on the user's
behalf, and filters out what the user may not see. Only the master and range server nodes can be watched.
"""

from __future__ import annotations

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from hypercell.access.rights import Denied
from hypercell.catalog.acls import is_public
from hypercell.catalog.connection import Change, Connection, Stored
from hypercell.catalog.members import Members
from hypercell.catalog.records import R, decode
from hypercell.catalog.session import CALL_TIMEOUT_SECONDS, Watch
from hypercell.model.errors import Code, Unavailable
from hypercell.runtime.tasks import dismiss
from hypercell_idl.call import Call
from hypercell_idl.member import ListNodes, ReadNodes

T = TypeVar("T")

HEDGE_SECONDS = 0.5  # after this long without an answer, also ask the next server


class UserCatalog(Connection):
    def __init__(
        self, direct: Connection, members: Sequence[Members], reload_members: Callable[[], Awaitable[None]]
    ) -> None:
        vars(self).update(vars(direct))  # replace that connection, and take over its session
        self._members = members
        self._reload_members = reload_members
        self._choice = random.getrandbits(16)  # which server to ask; it changes when that one fails or is slow

    async def read(self, node: str, watch: Watch | None = None) -> tuple[bytes, int] | None:
        return await super().read(node, watch) if is_public(node) else (await self.ask(ReadNodes([node])))[0]

    async def get_each(self, parent: str, names: Sequence[str], kind: type[R]) -> dict[str, Stored[R]]:
        if is_public(parent) or not names:
            return await super().get_each(parent, names, kind)
        found = zip(names, await self.ask(ReadNodes([f"{parent}/{name}" for name in names])), strict=True)
        return {name: Stored(decode(f"{parent}/{name}", node[0], kind), node[1]) for name, node in found if node}

    async def children(self, node: str, watch: Watch | None = None) -> list[str]:
        return await super().children(node, watch) if is_public(node) else await self.ask(ListNodes(node))

    async def commit(self, changes: Sequence[Change]) -> None:
        raise Denied("only services may change the catalog")

    async def ask(self, call: Call[T]) -> T:
        if not any(members.live for members in self._members):
            await self._reload_members()
        if not (live := [member for members in self._members for member in members.live.values()]):
            raise Unavailable(Code.COMM_NOT_CONNECTED, "no master or range server is running")
        asked: dict[asyncio.Future[T], int] = {}
        for choice in range(self._choice, self._choice + len(live)):
            reply = live[choice % len(live)].channel.call(call, CALL_TIMEOUT_SECONDS)
            reply.add_done_callback(dismiss)
            asked[reply] = choice
            attempt_timeout = HEDGE_SECONDS if len(asked) < len(live) else None
            ended, _ = await asyncio.wait(asked, timeout=attempt_timeout, return_when=asyncio.FIRST_COMPLETED)
            if ended:
                break
        reply = ended.pop()
        self._choice = asked[reply] + isinstance(reply.exception(), Unavailable)
        return reply.result()
