"""Starts the edit log of a catalog that has none: a new one, or one that release 0.1.0 made."""

from __future__ import annotations

import contextlib

from hypercell.catalog import edit_format as format
from hypercell.catalog import records
from hypercell.catalog.connection import Conflict, Connection, Create
from hypercell.catalog.edit_format import EditFile, Nodes
from hypercell.catalog.editlog.checkpoint import read_catalog
from hypercell.catalog.editlog.files import read_checkpoint
from hypercell.catalog.editlog.staleness import Superseded
from hypercell.catalog.incarnation import sequence_number
from hypercell.catalog.records import EditLogRecord, GarbageRecord
from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import STORES, RangeRecord, origin_of
from hypercell.storage.interface import FENCES, Storage


async def require_matching_files(catalog: Connection, storage: Storage, epoch: int) -> None:
    """Without an edit log, detect a stale catalog by looking for files in storage that it does not know."""
    fenced = [path.rpartition("/")[2] for path in await storage.list_files(FENCES)]
    logs = [log for log in (*fenced, *await storage.list_logs()) if records.INCARNATION.fullmatch(log)]
    stores = {path: origin for path in await storage.list_files(STORES) if (origin := origin_of(path))}
    next_server = epoch, await catalog.children_ever(records.SERVERS)
    if unknown := [log for log in logs if (records.epoch_of(log), sequence_number(log)) >= next_server]:
        raise _mismatch(catalog, f"the storage was written by {max(unknown)}, which it never started")
    nodes = await read_catalog(catalog)
    needed, discarded = _files_in(nodes)
    missing = needed.difference(stores, await storage.list_files(STORES))
    incomplete = {path.split("/")[1] for path in missing}
    for path in sorted(stores.keys() - needed - discarded):
        if records.table_node(table := stores[path].table) not in nodes:
            raise _mismatch(catalog, f"the storage has {path}, of a table that it does not know")
        if table in incomplete:
            raise _mismatch(catalog, f"the storage has {path}, which it does not know, and lacks files of that table")


def _files_in(nodes: Nodes) -> tuple[set[str], set[str]]:
    """Return the files of ranges and snapshots, and those that wait to be deleted."""
    needed, discarded = set[str](), set[str]()
    for node, data in nodes.items():
        if node.startswith(f"{records.GARBAGE}/"):
            discarded.update(records.decode(node, data, GarbageRecord).paths)
        elif node.startswith((f"{records.TABLES}/", f"{records.SNAPSHOTS}/")) and node.count("/") == 3:
            needed |= records.decode(node, data, RangeRecord).paths
    return needed, discarded


def _mismatch(catalog: Connection, why: str) -> HypercellError:
    return HypercellError(
        Code.BAD_CONFIGURATION,
        f"the catalog at {catalog.hosts}{catalog.root} is older than its storage: {why}. Nothing was deleted."
        " Start the cluster with its current catalog. If this is the current one, move such files out of the storage",
    )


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
