"""Read-only checks that a catalog and the edit log in storage have the same history."""

from __future__ import annotations

import asyncio

from hypercell.catalog import edit_format as format
from hypercell.catalog import records
from hypercell.catalog.connection import Connection, Stored
from hypercell.catalog.edit_format import EditFile
from hypercell.catalog.editlog.files import last_checkpoint, read_version
from hypercell.catalog.records import EditLogRecord
from hypercell.model.errors import Code, Corrupt, HypercellError
from hypercell.storage.interface import Storage

RECOVERY_ADVICE = "rebuild the catalog from the storage, with --recover-catalog and a new --dir or an empty chroot"


class Superseded(HypercellError):
    """The storage has permanently moved past this catalog."""

    def __init__(self, catalog: Connection, why: str) -> None:
        super().__init__(
            Code.BAD_CONFIGURATION,
            f"the catalog at {catalog.hosts}{catalog.root} is out of date, or is a copy: {why}. Nothing was deleted."
            f" Start the cluster with its current catalog or, if that is lost, {RECOVERY_ADVICE}",
        )


async def read_head(catalog: Connection) -> Stored[EditLogRecord]:
    await catalog.sync()
    if head := await catalog.get(records.EDITS, EditLogRecord):
        return head
    raise Superseded(catalog, "it has no record of what it published")


async def require_current(catalog: Connection, storage: Storage) -> None:
    """Fail if storage has a version that did not come from this catalog."""
    while True:
        head = await read_head(catalog)
        following = await read_version(storage, head.record.version + 1)
        why = await divergence(catalog, head.record, following.file) if following else ""
        # Storage is one version ahead while that is being published, but never two.
        if following and not why and await read_version(storage, following.file.version + 1):
            why = f"it is at version {head.record.version}, and the storage is past {following.file.version}"
        why = why or await later_checkpoint(storage, head.record)
        if not why:
            return
        await raise_unless_moved(catalog, head, Superseded(catalog, why))


async def require_same_history(catalog: Connection, storage: Storage) -> None:
    """Like `require_current`, but also fail if storage lacks what the catalog has published."""
    while True:
        await require_current(catalog, storage)
        head = await read_head(catalog)
        if not (version := head.record.version):
            return
        try:
            found = await read_version(storage, version)
            if found and found.checksum == head.record.checksum:
                return
            flaw = f"{format.version_path(version)} {'comes from another catalog' if found else 'is missing'}"
        except Corrupt as damage:
            flaw = damage.cause
        cause = (
            f"the storage lacks the last change of the catalog at {catalog.hosts}{catalog.root}: {flaw}."
            f" Nothing was deleted. If the storage is a copy, use the original, or {RECOVERY_ADVICE}."
            f" If only that file was harmed, move the storage's folder {format.FOLDER}/ aside, and start again"
        )
        await raise_unless_moved(catalog, head, HypercellError(Code.BAD_CONFIGURATION, cause))


async def divergence(catalog: Connection, head: EditLogRecord, following: EditFile) -> str:
    """Say how the version after the head differs from the first edits in the outbox; "" if it matches them."""
    if following.epoch != head.epoch:
        return f"another was recovered from the storage, at version {following.version}"
    await catalog.sync()
    if following.edits != await read_edits(catalog, (await list_outbox(catalog))[: len(following.edits)]):
        return f"it is at version {head.version}, and another catalog has published {following.version}"
    return ""


async def later_checkpoint(storage: Storage, head: EditLogRecord) -> str:
    """Say if a checkpoint is past the head. Older versions are deleted, so a missing next one proves nothing."""
    checkpoint = await last_checkpoint(storage) or 0
    return f"it is at version {head.version}, and the storage is past {checkpoint}" if checkpoint > head.version else ""


async def raise_unless_moved(catalog: Connection, head: Stored[EditLogRecord], error: HypercellError) -> None:
    """A mismatch proves nothing if another member of this cluster has published since `head` was read."""
    if await read_head(catalog) == head:
        raise error


async def list_outbox(catalog: Connection) -> list[str]:
    """Return the nodes of the unpublished edits, oldest first."""
    return [f"{records.EDITS}/{name}" for name in await catalog.children(records.EDITS)]


async def read_edits(catalog: Connection, nodes: list[str]) -> list[bytes]:
    return [found[0] for found in await asyncio.gather(*map(catalog.read, nodes)) if found]
