"""Keeps a process or a client out of a cluster that runs a release with which it cannot work."""

from __future__ import annotations

import asyncio
from contextlib import closing

from hypercell.catalog.connection import Connection
from hypercell.catalog.records import MASTERS, SERVERS, MemberRecord
from hypercell.model.errors import HypercellError
from hypercell.model.release import RELEASE, work_together
from hypercell.rpc.channel import Channel
from hypercell.rpc.handshake import ReleaseMismatch
from hypercell_idl.processes import DescribeProcess

ANSWER_SECONDS = 5


async def require_same_series(catalog: Connection) -> None:
    """Raise ReleaseMismatch if such a master or range server answers. A node alone may be left from a crash."""

    async def check(member: MemberRecord) -> None:
        with closing(Channel(member.address, catalog.credentials)) as channel:
            try:
                await channel.call(DescribeProcess(), ANSWER_SECONDS)
            except ReleaseMismatch:
                raise ReleaseMismatch(RELEASE, f"{member.name} at {member.address}", member.release) from None
            except HypercellError:
                pass

    for parent in (MASTERS, SERVERS):
        members = await catalog.get_each(parent, await catalog.children(parent), MemberRecord)
        await asyncio.gather(*(check(each) for each, _ in members.values() if not work_together(each.release, RELEASE)))
