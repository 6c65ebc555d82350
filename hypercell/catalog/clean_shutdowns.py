"""Records the range servers that synced their logs on shutdown, so that their unsynced writes are known to be durable.

/parted   {"format": 1, "incarnations": [oldest, ..., newest]}; created at the first clean shutdown
"""

from __future__ import annotations

import contextlib

from hypercell.catalog.connection import Conflict, Connection, Create, Replace
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.records import PARTED
from hypercell.model.ranges import Record

REMEMBERED_PARTINGS = 1024  # beyond this, the oldest entry is dropped and counts as a crash


class PartedRecord(Record, frozen=True):
    incarnations: tuple[str, ...] = ()


async def record_clean_shutdown(incarnation: Incarnation) -> None:
    """The incarnation must have synced its log, and must accept no more writes."""
    while True:
        stored = await incarnation.catalog.get(PARTED, PartedRecord)
        earlier = stored.record.incarnations if stored else ()
        record = PartedRecord((*earlier, incarnation.id)[-REMEMBERED_PARTINGS:])
        with contextlib.suppress(Conflict):
            await incarnation.commit([Replace(PARTED, record, stored.version) if stored else Create(PARTED, record)])
            return


async def has_parted(catalog: Connection, incarnation: str) -> bool:
    await catalog.sync()
    stored = await catalog.get(PARTED, PartedRecord)
    return stored is not None and incarnation in stored.record.incarnations
