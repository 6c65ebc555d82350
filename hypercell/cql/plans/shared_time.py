"""One time for a write to several partitions, in order with the writes that range servers stamp by themselves."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from hypercell.cql.backend import Backend
from hypercell.model.typed_schema import TypedTable


async def shared_time(backend: Backend, mutations: Sequence[tuple[TypedTable, list[bytes]]]) -> int:
    """Return nanoseconds from 1970 that lie after every time that these partitions' servers have given, and before
    every time that they will give. So a client's later write wins, though no two of the clocks agree.
    """

    async def reserve(at_least: int) -> list[int]:
        asked = (backend.rows(table).reserve_time(b"".join(own), at_least) for table, own in mutations)
        return [time for times in await asyncio.gather(*asked) for time in times]

    times = await reserve(0)
    if len(times) > 1:
        await reserve(max(times))
    return max(times)
