"""The range servers that synced their logs as they stopped, so that writes which they took unsynced are not in doubt.

/parted   {"format": 1, "incarnations": [oldest, ..., newest]}; the node appears with the first of them
"""

from __future__ import annotations

import contextlib

from hypercell.catalog.connection import Conflict, Connection, Create, Replace
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.records import PARTED
from hypercell.model.ranges import Record

REMEMBERED_PARTINGS = 1024  # past it, the oldest counts as having crashed


class PartedRecord(Record, frozen=True):
    incarnations: tuple[str, ...] = ()


async def record_clean_shutdown(incarnation: Incarnation) -> None:
    """Its log must be synced, and it must take no more writes."""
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
