"""One id ties a catalog to its storage, so that an empty catalog never cleans out someone's files.

In storage it is in the name of a file in `cluster/`, so that no crash can leave half of it.
First starts that race may mark different storage, so the catalog names the winner's file in a child of `/cluster`.
"""

from __future__ import annotations

import asyncio
import logging

from hypercell.backoff import LONGEST_PAUSE_SECONDS
from hypercell.catalog import records
from hypercell.catalog.connection import Conflict, Connection, Create, Replace
from hypercell.catalog.records import ClusterRecord, NameRecord, RequestsRecord
from hypercell.errors import Code, HypercellError, Unavailable, require_version
from hypercell.storage import Storage

LAYOUT = 1  # the version of the storage root's layout; a marker is `cluster/<id>.v<version>.<random>`
MARKER_FOLDER = "cluster"
BUILT_IN_NAMESPACES = ("/sys", "/tmp")

logger = logging.getLogger(__name__)


async def join_cluster(catalog: Connection, storage: Storage) -> None:
    """Set up a new cluster, or check that the catalog and the storage belong together. Anyone may race."""
    complaint = ""
    while True:
        try:
            if await _try_to_join(catalog, storage):
                return
        except Conflict:
            pass  # another comer took that step
        except Unavailable as error:
            if complaint != (complaint := str(error)):
                logger.warning("cannot join the cluster yet: %s", complaint)
            await asyncio.sleep(LONGEST_PAUSE_SECONDS)


async def _try_to_join(catalog: Connection, storage: Storage) -> bool:
    await catalog.sync()
    before = await catalog.get(records.CLUSTER, ClusterRecord)
    markers = await storage.list_files(MARKER_FOLDER)
    marked = sorted({_id_of(path) for path in markers})
    unmarked_data = not marked and bool(await storage.list_logs() or await storage.list_files(records.STORES))
    await catalog.sync()
    if (cluster := await catalog.get(records.CLUSTER, ClusterRecord)) != before:
        return False
    if unmarked_data:
        cause = f"the storage holds logs or tables, but no file in {MARKER_FOLDER}/ says whose they are"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)
    if cluster is None and not marked:
        await _create_catalog(catalog)
        return False
    if cluster and not cluster.record.owns_storage and marked in ([], [cluster.record.id]):
        marker = await _mark_storage(storage, cluster.record.id)
        claim = Replace(records.CLUSTER, ClusterRecord(cluster.record.id, True), cluster.version)
        await catalog.commit([claim, Create(f"{records.CLUSTER}/{marker}")])
        return False
    if cluster and marked == [cluster.record.id]:
        await _require_winner(catalog, markers)
        return True
    ours = f"is that of cluster {cluster.record.id}" if cluster else "is empty"
    theirs = f"belongs to cluster {', '.join(marked)}" if marked else "is empty"
    cause = f"the catalog at {catalog.hosts}{catalog.root} {ours}, but the storage {theirs}"
    raise HypercellError(Code.BAD_CONFIGURATION, cause)


async def _require_winner(catalog: Connection, markers: list[str]) -> None:
    for name in await catalog.children(records.CLUSTER):
        if (path := f"{MARKER_FOLDER}/{name}") not in markers:
            cause = f"the cluster was set up on other storage, which has {path}; all its processes must share that"
            raise HypercellError(Code.BAD_CONFIGURATION, cause)


def _id_of(marker: str) -> str:
    cluster, _, rest = marker.rpartition("/")[2].partition(".v")
    version = rest.partition(".")[0]
    require_version("the storage root", int(version) if version.isdecimal() else LAYOUT, LAYOUT)
    return cluster


async def _create_catalog(catalog: Connection) -> None:
    folders = (records.TABLES, records.MASTERS, records.SERVERS, records.LOGS, records.DRAINING, records.GARBAGE)
    first_nodes = [
        Create(records.CLUSTER, ClusterRecord(records.new_id())),
        Create(records.REQUESTS, RequestsRecord()),
        Create(records.NAMES, NameRecord("", children_made=len(BUILT_IN_NAMESPACES))),
        Create(records.name_node("/sys"), NameRecord("0", children_made=1)),
        Create(records.name_node(records.METADATA_PATH), records.METADATA_NAME),
        Create(records.name_node("/tmp"), NameRecord("1")),
        *(Create(folder) for folder in folders),
    ]
    await catalog.create_root()
    try:
        await catalog.commit(first_nodes)
    except Conflict as conflict:
        if conflict.change.node == records.CLUSTER:
            raise
        cause = f"{catalog.hosts}{catalog.root} is not a catalog, yet has {conflict.change.node}; choose another chroot"
        raise HypercellError(Code.BAD_CONFIGURATION, cause) from None


async def _mark_storage(storage: Storage, cluster: str) -> str:
    # Each comer makes a marker of its own: one that it merely saw might not be durable yet.
    name = f"{cluster}.v{LAYOUT}.{records.new_id()}"
    marker = await storage.create(f"{MARKER_FOLDER}/{name}")
    await marker.append(b"This storage belongs to the Hypercell cluster that this file is named after.\n")
    await marker.finish()
    return name
