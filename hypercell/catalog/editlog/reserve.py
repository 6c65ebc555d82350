"""Disk space reserved for the edit log.

No file is deleted until the transaction that allows it is published. Without a reserve, a full disk would stay full.
"""

from __future__ import annotations

from hypercell.catalog.edit_format import RESERVE
from hypercell.catalog.editlog.publisher import Publisher
from hypercell.model.errors import Code, HypercellError, ignoring
from hypercell.model.limits import KIB
from hypercell.storage.interface import Storage

PIECES = 16
PIECE_BYTES = 64 * KIB


async def publish_using_reserve(publisher: Publisher, storage: Storage, *, is_urgent: bool = True) -> None:
    """Free the reserve in pieces, since other writers may take the space. Only urgent work may use the last half."""
    kept = 0 if is_urgent else PIECES // 2
    while True:
        try:
            return await publisher.publish()
        except HypercellError as error:
            if error.code is not Code.STORAGE_FULL or len(pieces := await storage.list_files(RESERVE)) <= kept:
                raise
            await storage.delete(pieces[:1])


async def refill_reserve(storage: Storage) -> None:
    missing = {f"{RESERVE}/{number:02d}" for number in range(PIECES)} - {*await storage.list_files(RESERVE)}
    with ignoring(Code.STORAGE_FULL):
        for path in sorted(missing):
            await storage.put(path, bytes(PIECE_BYTES))
