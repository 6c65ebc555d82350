"""Rebuilds a lost catalog from the edit log."""

from __future__ import annotations

import contextlib
import logging

from hypercell.catalog import edit_format as format
from hypercell.catalog import records
from hypercell.catalog.connection import Change, Check, Conflict, Connection, Create, Delete, in_transactions
from hypercell.catalog.edit_format import EditFile, Nodes
from hypercell.catalog.editlog.files import last_checkpoint, read_version, replay
from hypercell.catalog.records import EditLogRecord
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.ranges import Record
from hypercell.storage.interface import Storage

logger = logging.getLogger(__name__)


async def recover_catalog(catalog: Connection, storage: Storage) -> None:
    """Load the edit log into an empty or half-recovered catalog. Creating `/cluster` commits the recovery.

    The recovered ranges name servers that are not registered, so the master fences their logs, as after any crash.
    """
    await catalog.create_root()
    await _require_unused(catalog)
    with contextlib.suppress(Conflict):
        await catalog.commit([Create(records.RECOVERY)])
    lock = await catalog.create_member(f"{records.RECOVERY}/lock-", Record())
    try:
        if f"{records.RECOVERY}/{(await catalog.children(records.RECOVERY))[0]}" != lock:
            raise Unavailable(Code.BUSY, "another master is recovering the catalog")
        if await catalog.read(records.CLUSTER):
            return
        head, nodes = await _claim(storage)
        leftovers = [Delete(node) for top in records.TOP_NODES for node in await _tree(catalog, top)]
        made = [Create(node, records.compressed(nodes[node])) for node in sorted(nodes)]
        last = [change for change in made if f"{change.node}/".startswith(f"{records.CLUSTER}/")]
        steps: list[Change] = [*leftovers, *(change for change in made if change not in last)]
        for batch in in_transactions(steps):
            await catalog.commit([Check(lock), *batch])
        await catalog.commit([Check(lock), *last, Create(records.EDITS, head)])
        logger.warning("recovered the catalog, as of version %d; this is epoch %d", head.version - 1, head.epoch)
    finally:
        with contextlib.suppress(Conflict):
            await catalog.commit([Delete(lock)])


async def _claim(storage: Storage) -> tuple[EditLogRecord, Nodes]:
    """Start the next epoch by writing an empty version. The old catalog, if it still runs, can no longer publish."""
    last, nodes = await replay(storage)
    while True:
        claim = EditFile(last.cluster, last.epoch + 1, last.version + 1, [format.encode_edit([])])
        data = format.encode_file(claim)
        if await storage.put(format.version_path(claim.version), data):
            break
        if (theirs := await read_version(storage, claim.version)) is not None:
            format.apply_edits(last := theirs.file, nodes)
    if (await last_checkpoint(storage) or 0) >= claim.version:
        raise Unavailable(Code.BUSY, "the edit log got a new checkpoint while it was read")
    return EditLogRecord(claim.cluster, claim.epoch, claim.version, format.checksum_of(data)), nodes


async def _require_unused(catalog: Connection) -> None:
    present = {f"/{name}" for name in await catalog.children("")}
    if present.isdisjoint({records.RECOVERY, records.CLUSTER}) and (taken := present & {*records.TOP_NODES}):
        cause = f"{catalog.hosts}{catalog.root} is not a catalog, yet has {min(taken)}; choose another chroot"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)


async def _tree(catalog: Connection, node: str) -> list[str]:
    """Return a node and all below it, children first."""
    below = [each for name in await catalog.children(node) for each in await _tree(catalog, f"{node}/{name}")]
    return [*below, node] if below or await catalog.read(node) else []
