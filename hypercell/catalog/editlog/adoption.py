"""Starts the edit log of a catalog that has none: a new one, or one that release 0.1.0 made."""

from __future__ import annotations

import contextlib

from hypercell.catalog import records
from hypercell.catalog.connection import Conflict, Connection, Create
from hypercell.catalog.editlog import format
from hypercell.catalog.editlog.checkpoint import read_catalog
from hypercell.catalog.editlog.currency import Superseded
from hypercell.catalog.editlog.files import last_checkpoint, read_checkpoint, versions_in
from hypercell.catalog.editlog.format import EditFile, Nodes
from hypercell.catalog.incarnation import seniority
from hypercell.catalog.records import EditLogRecord
from hypercell.storage import FENCES, Storage


async def require_latest(catalog: Connection, storage: Storage) -> None:
    """With no edit log to go by, an old catalog shows in range servers that storage knows of and it does not."""
    if await last_checkpoint(storage) or await versions_in(storage, format.VERSIONS):
        raise Superseded(catalog, "it is from before the storage's edit log began")
    fenced = [path.rpartition("/")[2] for path in await storage.list_files(FENCES)]
    logs = [log for log in (*fenced, *await storage.list_logs()) if records.INCARNATION.fullmatch(log)]
    started = await catalog.children_ever(records.SERVERS)
    if unknown := [log for log in logs if seniority(log) >= started]:
        raise Superseded(catalog, f"the storage was written by {max(unknown, key=seniority)}, which it never started")


async def start_edit_log(catalog: Connection, storage: Storage, cluster: str) -> None:
    """No member may be running. Several processes may do this at once."""
    with contextlib.suppress(Conflict):
        await catalog.commit([Create(records.SYNCED)])
    nodes = await read_catalog(catalog)
    first = EditFile(cluster, epoch=0, version=0, edits=[format.encode_edit(sorted(nodes.items()))])
    if not await storage.put(format.checkpoint_path(0), format.encode_file(first)):
        theirs: Nodes = {}
        if checkpoint := await read_checkpoint(storage, 0):
            format.apply_edits(checkpoint, theirs)
        if theirs != nodes:
            raise Superseded(catalog, "the storage's edit log begins with another catalog")
    await catalog.commit([Create(records.EDITS, EditLogRecord(cluster))])
