"""Records the range servers that synced their logs on shutdown, so that their unsynced writes are known to be durable.

Masters that stop as planned are listed too, for the monitor.

/parted   {"format": 1, "incarnations": [oldest, ..., newest]}; created at the first clean shutdown
"""

from __future__ import annotations

import contextlib

from hypercell.catalog.connection import Conflict, Connection, Create, Replace
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.records import PARTED
from hypercell.model.ranges import Record

MAX_CLEAN_SHUTDOWNS = 1024  # beyond this, the oldest entry is dropped and counts as a crash


class CleanShutdownsRecord(Record, frozen=True):
    incarnations: tuple[str, ...] = ()


async def record_clean_shutdown(incarnation: Incarnation) -> None:
    """The incarnation must have synced its log, and must accept no more writes."""
    while True:
        stored = await incarnation.catalog.get(PARTED, CleanShutdownsRecord)
        earlier = stored.record.incarnations if stored else ()
        record = CleanShutdownsRecord((*earlier, incarnation.id)[-MAX_CLEAN_SHUTDOWNS:])
        with contextlib.suppress(Conflict):
            await incarnation.commit([Replace(PARTED, record, stored.version) if stored else Create(PARTED, record)])
            return


async def clean_shutdowns(catalog: Connection) -> tuple[str, ...]:
    stored = await catalog.get(PARTED, CleanShutdownsRecord)
    return stored.record.incarnations if stored else ()


async def shut_down_cleanly(catalog: Connection, incarnation: str) -> bool:
    await catalog.sync()
    return incarnation in await clean_shutdowns(catalog)
