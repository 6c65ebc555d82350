"""A cluster id ties a catalog to its storage, so that an empty catalog never deletes another cluster's files.

In storage, the id is in the name of a marker file in `cluster/`, so a crash cannot leave half of it. Concurrent first
starts may mark different storage, so a child of `/cluster` in the catalog names the winner's marker.
"""

from __future__ import annotations

import asyncio
import logging
import time

from xxhash import xxh3_64_hexdigest

from hypercell.catalog import records
from hypercell.catalog.connection import Conflict, Connection, Create, Replace
from hypercell.catalog.editlog.adoption import require_matching_files, start_edit_log
from hypercell.catalog.editlog.files import is_blank
from hypercell.catalog.editlog.recovery import recover_catalog
from hypercell.catalog.editlog.staleness import RECOVERY_ADVICE, Superseded, require_same_history
from hypercell.catalog.records import ClusterRecord, EditLogRecord, NameRecord, RequestsRecord
from hypercell.model.errors import Code, HypercellError, Unavailable, ignoring, require_version
from hypercell.model.ranges import STORES
from hypercell.runtime.backoff import LONGEST_PAUSE_SECONDS
from hypercell.storage.interface import Storage, read_file

# The version of the storage root's layout; a marker is `cluster/<id>.v<version>.<random>`. Version 1 has no edit log.
LAYOUT = 2
OLD_MEMBERS_TIMEOUTS = 3  # how long to wait, in session timeouts, for the nodes of an earlier release to expire
MARKER_FOLDER = "cluster"
HOME = "home"  # the file with the identity of the storage in which the cluster began
BUILT_IN_NAMESPACES = ("/sys", "/tmp")

logger = logging.getLogger(__name__)


class _EarlierRelease(Unavailable):
    """A release that keeps no edit log is still registered. After a crash, its nodes take time to expire."""


async def join_cluster(catalog: Connection, storage: Storage, *, may_recover: bool = False) -> EditLogRecord:
    """Initialize a new cluster, or check that catalog and storage match. Processes may call this concurrently."""
    complaint, deadline = "", time.monotonic() + max(30, OLD_MEMBERS_TIMEOUTS * catalog.session_timeout)
    while True:
        try:
            if cluster := await _try_to_join(catalog, storage, may_recover):
                if head := await catalog.get(records.EDITS, EditLogRecord):
                    if head.record.version and await is_blank(storage):
                        await require_matching_files(catalog, storage, head.record.epoch)
                    else:
                        await require_same_history(catalog, storage)
                    return head.record
                await _adopt(catalog, storage, cluster)
        except Conflict:
            pass  # another process did that step
        except Unavailable as error:
            if isinstance(error, _EarlierRelease) and time.monotonic() > deadline:
                raise HypercellError(Code.BAD_CONFIGURATION, error.cause) from None
            if complaint != (complaint := str(error)):
                logger.warning("cannot join the cluster yet: %s", complaint)
            await asyncio.sleep(LONGEST_PAUSE_SECONDS)


async def _adopt(catalog: Connection, storage: Storage, cluster: str) -> None:
    try:
        members = [*await catalog.children(records.MASTERS), *await catalog.children(records.SERVERS)]
        if members:
            names = ", ".join(map(records.name_of, members))
            raise _EarlierRelease(Code.BUSY, f"release 0.1.0 still runs on {names}; stop all its processes to upgrade")
        if not await is_blank(storage):
            raise Superseded(catalog, "it is from before the storage's edit log began")
        await require_matching_files(catalog, storage, epoch=0)
        if not any(f".v{LAYOUT}." in path for path in await storage.list_files(MARKER_FOLDER)):
            await _mark_storage(storage, cluster)  # from here on, an earlier release refuses to start
        await start_edit_log(catalog, storage, cluster)
    except HypercellError:
        await catalog.sync()
        if not await catalog.read(records.EDITS):  # else another process has finished the upgrade meanwhile
            raise


async def _try_to_join(catalog: Connection, storage: Storage, may_recover: bool) -> str:
    """Do one step of joining. Return the cluster's id, or "" if the caller must call again."""
    await catalog.sync()
    before = await catalog.get(records.CLUSTER, ClusterRecord)
    markers = await storage.list_files(MARKER_FOLDER)
    marked = sorted({_id_of(path) for path in markers})
    unmarked_data = not marked and bool(await storage.list_logs() or await storage.list_files(STORES))
    await catalog.sync()
    if (cluster := await catalog.get(records.CLUSTER, ClusterRecord)) != before:
        return ""
    if unmarked_data:
        cause = f"the storage holds logs or tables, but no file in {MARKER_FOLDER}/ says whose they are"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)
    if cluster is None and may_recover:
        if not any(f".v{LAYOUT}." in path for path in markers):
            what = "was last used by release 0.1.0, which kept no copy of the catalog there" if marked else "is empty"
            raise HypercellError(Code.BAD_CONFIGURATION, f"there is no catalog to recover: the storage {what}")
        await recover_catalog(catalog, storage)
        return ""
    if cluster is None and await catalog.children(records.RECOVERY):
        raise Unavailable(Code.BUSY, "a master is recovering the catalog")
    if cluster is None and not marked:
        await _create_catalog(catalog)
        return ""
    if cluster and not cluster.record.owns_storage and marked in ([], [cluster.record.id]):
        marker = await _mark_storage(storage, cluster.record.id)
        claim = Replace(records.CLUSTER, ClusterRecord(cluster.record.id, True), cluster.version)
        await catalog.commit([claim, Create(f"{records.CLUSTER}/{marker}")])
        return ""
    if cluster and marked == [cluster.record.id]:
        await _require_winner(catalog, markers)
        return cluster.record.id
    ours = f"is that of cluster {cluster.record.id}" if cluster else "is empty"
    theirs = f"belongs to cluster {', '.join(marked)}" if marked else "is empty"
    cause = f"the catalog at {catalog.hosts}{catalog.root} {ours}, but the storage {theirs}"
    if cluster is None:
        cause += f". Start that cluster with its own catalog or, if that is lost, {RECOVERY_ADVICE}"
    else:
        cause += ". Give the same --dfs as at the last start"
    raise HypercellError(Code.BAD_CONFIGURATION, cause)


async def backup_identity(cluster: str, storage: Storage) -> str:
    """Return the cluster's id for backups. A copy of the cluster and its storage gets a different one."""
    identity = storage.identity.encode()
    home = None
    with ignoring(Code.FILE_NOT_FOUND):
        home = await read_file(storage, HOME)
    is_original = await storage.put(HOME, identity) if home is None else home == identity
    return cluster if is_original else xxh3_64_hexdigest(cluster.encode() + identity)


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
    # Each process writes its own marker, because one that it only sees might not be durable yet.
    name = f"{cluster}.v{LAYOUT}.{records.new_id()}"
    marker = await storage.create(f"{MARKER_FOLDER}/{name}")
    await marker.append(b"This storage belongs to the Hypercell cluster that this file is named after.\n")
    await marker.finish()
    return name
