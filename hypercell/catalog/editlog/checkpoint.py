"""Stores the whole catalog, and deletes the versions that this makes unnecessary."""

from __future__ import annotations

import asyncio

from hypercell.catalog import edit_format as format
from hypercell.catalog import records
from hypercell.catalog.connection import Connection
from hypercell.catalog.edit_format import EditFile, Nodes
from hypercell.catalog.editlog.publisher import Publisher
from hypercell.catalog.editlog.staleness import read_head
from hypercell.storage.interface import Storage

_EPHEMERAL_PARENTS = (records.MASTERS, records.SERVERS)


async def read_catalog(catalog: Connection) -> Nodes:
    """Return every node that the edit log covers. This is not an atomic snapshot."""
    nodes: Nodes = {}

    async def read(node: str) -> None:
        if found := await catalog.read(node):
            nodes[node] = records.json_of(node, found[0])
            if node not in _EPHEMERAL_PARENTS:
                await asyncio.gather(*(read(f"{node}/{name}") for name in await catalog.children(node)))

    await asyncio.gather(*map(read, records.TOP_NODES))
    return nodes


async def take_checkpoint(catalog: Connection, storage: Storage, publisher: Publisher) -> tuple[int, int]:
    """Write a checkpoint, and return its version and its number of nodes.

    The checkpoint is fuzzy: the catalog changes while it is read. Replaying the later versions makes it consistent.
    """
    start = (await read_head(catalog)).record
    nodes = await read_catalog(catalog)
    await publisher.publish()
    await publisher.require_current()
    complete_at = (await read_head(catalog)).record.version
    edit = await asyncio.to_thread(format.encode_edit, sorted(nodes.items()))
    data = format.encode_file(EditFile(start.cluster, start.epoch, start.version, [edit], complete_at))
    if await storage.put(format.checkpoint_path(start.version), data):
        # The checkpoint's own version stays, since a catalog that is still at it is checked against that file.
        for folder in (format.CHECKPOINTS, format.VERSIONS):
            kept = f"{folder}/{start.version:020d}"
            await storage.delete([path for path in await storage.list_files(folder) if path < kept])
    return start.version, len(nodes)
