"""One id ties a catalog to its storage, so that an empty catalog never cleans out someone's files.

In storage it is in the name of a file in `cluster/`, so that no crash can leave half of it.
"""

from __future__ import annotations

import asyncio
import contextlib

from hypercell.backoff import LONGEST_PAUSE_SECONDS
from hypercell.catalog import records
from hypercell.catalog.connection import Connection, Create, Replace
from hypercell.catalog.records import ClusterRecord, NameRecord, RequestsRecord
from hypercell.errors import Code, HypercellError, Unavailable, require_version
from hypercell.storage import Storage

LAYOUT = 1  # the version of the storage root's layout; a marker is `cluster/<id>.v<version>.<random>`
MARKER_FOLDER = "cluster"
BUILT_IN_NAMESPACES = ("/sys", "/tmp")


async def join_cluster(catalog: Connection, storage: Storage) -> None:
    """Set up a new cluster, or check that the catalog and the storage belong together. Anyone may race."""
    while True:
        with contextlib.suppress(Unavailable):
            if await _try_to_join(catalog, storage):
                return
            continue
        await asyncio.sleep(LONGEST_PAUSE_SECONDS)


async def _try_to_join(catalog: Connection, storage: Storage) -> bool:
    await catalog.sync()
    before = await catalog.get(records.CLUSTER, ClusterRecord)
    marked = sorted({_id_of(path) for path in await storage.list_files(MARKER_FOLDER)})
    await catalog.sync()
    if (cluster := await catalog.get(records.CLUSTER, ClusterRecord)) != before:
        return False
    if cluster is None and not marked:
        await _create_catalog(catalog)
        return False
    if cluster and not cluster.record.owns_storage and marked in ([], [cluster.record.id]):
        await _mark_storage(storage, cluster.record.id)
        await catalog.commit([Replace(records.CLUSTER, ClusterRecord(cluster.record.id, True), cluster.version)])
        return False
    if cluster and marked == [cluster.record.id]:
        return True
    ours = f"is that of cluster {cluster.record.id}" if cluster else "is empty"
    theirs = f"belongs to cluster {', '.join(marked)}" if marked else "is empty"
    raise HypercellError(Code.BAD_CONFIGURATION, f"the catalog at {catalog.hosts} {ours}, but the storage {theirs}")


def _id_of(marker: str) -> str:
    cluster, _, rest = marker.rpartition("/")[2].partition(".v")
    version = rest.partition(".")[0]
    require_version("the storage root", int(version) if version.isdecimal() else LAYOUT, LAYOUT)
    return cluster


async def _create_catalog(catalog: Connection) -> None:
    folders = (records.TABLES, records.MASTERS, records.SERVERS, records.LOGS, records.DRAINING, records.GARBAGE)
    await catalog.create_root()
    await catalog.commit(
        [
            Create(records.CLUSTER, ClusterRecord(records.new_id())),
            Create(records.REQUESTS, RequestsRecord()),
            Create(records.NAMES, NameRecord("", children_made=len(BUILT_IN_NAMESPACES))),
            *(Create(records.name_node(path), NameRecord(str(n))) for n, path in enumerate(BUILT_IN_NAMESPACES)),
            *(Create(folder) for folder in folders),
        ]
    )


async def _mark_storage(storage: Storage, cluster: str) -> None:
    # Each comer makes a marker of its own: one that it merely saw might not be durable yet.
    marker = await storage.create(f"{MARKER_FOLDER}/{cluster}.v{LAYOUT}.{records.new_id()}")
    await marker.append(b"This storage belongs to the Hypercell cluster that this file is named after.\n")
    await marker.finish()
