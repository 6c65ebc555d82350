"""The live masters or range servers, and an RPC channel to each."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from hypercell.catalog.connection import Connection
from hypercell.catalog.incarnation import sequence_number
from hypercell.catalog.records import MemberRecord
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.channel import Channel


class Member(NamedTuple):
    name: str
    channel: Channel
    origin: str


class Members:
    """The live incarnations below one node. `reload` fails the pending calls to any that has gone."""

    def __init__(self, catalog: Connection, parent: str, on_change: Callable[[], None] | None) -> None:
        self.live: dict[str, Member] = {}  # oldest first
        self._catalog = catalog
        self._parent = parent
        self._on_change = on_change

    async def reload(self) -> None:
        """Calls must not overlap."""
        ids = await self._catalog.children(self._parent, self._on_change)
        new = await self._catalog.get_each(self._parent, [id for id in ids if id not in self.live], MemberRecord)
        channel = partial(Channel, credentials=self._catalog.credentials)
        known = self.live | {id: Member(it.name, channel(it.address), it.origin) for id, (it, _) in new.items()}
        self.live = {id: known.pop(id) for id in sorted(ids, key=sequence_number) if id in known}
        for gone in known.values():
            gone.channel.close()

    def named(self, name: str) -> str:
        """Return the newest live incarnation of a range server."""
        by_name = {member.name: id for id, member in self.live.items()}
        if name not in by_name:
            cause = f"no range server is named '{name}'; there are {', '.join(sorted(by_name)) or 'none'}"
            raise HypercellError(Code.RANGESERVER_NOT_FOUND, cause)
        return by_name[name]

    def close(self) -> None:
        for member in self.live.values():
            member.channel.close()
