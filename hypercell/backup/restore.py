"""Restores a backup. No name appears in the cluster until every file is in its storage and verified.

The files get new paths in new folders. So they cannot collide with the files that this cluster's servers write, or be
deleted by the cleanup of an earlier, failed restore.
"""

from __future__ import annotations

from collections import defaultdict

from msgspec import json
from msgspec.structs import replace

from hypercell.backup.concurrency import each
from hypercell.backup.manifest import Manifest, TableCopy
from hypercell.backup.repository import Repository
from hypercell.backup.stores import Stores
from hypercell.catalog import records
from hypercell.catalog.contents import folders_of, named_snapshots
from hypercell.catalog.identity import BUILT_IN_NAMESPACES
from hypercell.catalog.keyspaces import is_keyspace, read_keyspaces
from hypercell.catalog.records import new_id
from hypercell.client.cluster import Cluster
from hypercell.client.roles import read_policy
from hypercell.model.errors import Code, HypercellError
from hypercell.model.paths import split_path
from hypercell.model.ranges import store_path
from hypercell_idl.backup import CloneHold, Contents, HoldImport, ListNames
from hypercell_idl.keyspaces import RestoreKeyspace
from hypercell_idl.master import CreateNamespace, SetRight
from hypercell_idl.roles import RestoreRoles, RevokeCertificates

CREATOR = "restore-0000000000"  # takes the place of the incarnation in a cell store's path


async def restore_all(cluster: Cluster, repository: Repository, id: str, *, with_grants: bool = True) -> Manifest:
    """Return what was restored. The cluster's own grants and roles are kept, so that its admin is not locked out."""
    manifest = await repository.read_manifest(id)
    names = await cluster.call_master(ListNames())
    named = await cluster.retry(lambda: named_snapshots(cluster.catalog))
    snapshots = [path for path, (_, stored) in named.items() if not stored.record.automatic]
    keyspaces = await cluster.retry(lambda: read_keyspaces(cluster.catalog))
    tables = names.tables.keys() - {records.BATCH_LOG_PATH}
    present = {"table": tables, "keyspace": keyspaces, "namespace": names.namespaces, "snapshot": snapshots}
    for kind, paths in present.items():
        if paths:
            cause = f"the cluster is not empty: it has the {kind} {min(paths)}"
            raise HypercellError(Code.INVALID_OPERATION, f"{cause}; start a new one, or restore one table with --table")
    kept = await read_policy(cluster)
    grants = [each for each in manifest.grants if with_grants and not kept.granted(each.user, each.namespace)]
    roles = {name: role for name, role in manifest.roles.items() if with_grants and name not in kept.roles}
    manifest = replace(manifest, grants=tuple(grants), roles=roles)
    await _restore(cluster, repository, manifest)
    return manifest


async def restore_table(cluster: Cluster, repository: Repository, id: str, path: str, new_path: str) -> Manifest:
    """The cluster may be in use. Return the part of the manifest that was restored."""
    whole = await repository.read_manifest(id)
    if (table := whole.tables.get(path)) is None:
        meant = path.replace(".", "/")  # CQL's keyspace.table
        hint = f"; did you mean {meant}?" if meant in whole.tables else ""
        raise HypercellError(Code.TABLE_NOT_FOUND, f"the backup {id} has no table {path}{hint}")
    names = await cluster.call_master(ListNames())
    namespaces = ("/", *BUILT_IN_NAMESPACES, *names.namespaces)
    if new_path in names.tables or new_path in namespaces:
        raise HypercellError(Code.NAME_ALREADY_IN_USE, f"{new_path} already exists; give another path in --as")
    if (parent := split_path(new_path)[0]) not in namespaces:
        raise HypercellError(Code.NAMESPACE_DOES_NOT_EXIST, f"there is no namespace {parent}")
    if table.schema.typed and not await cluster.retry(lambda: is_keyspace(cluster.catalog, parent[1:])):
        raise HypercellError(Code.INVALID_OPERATION, f"{path} is a typed table, and {parent} is not a keyspace")
    manifest = Manifest(whole.cluster, [], {new_path: table}, {path: whole.stores[path] for path in table.files})
    await _restore(cluster, repository, manifest)
    return manifest


async def _restore(cluster: Cluster, repository: Repository, manifest: Manifest) -> None:
    await repository.require(set(manifest.stores.values()))
    stores, folders = Stores(cluster), defaultdict[tuple[str, ...], str](new_id)
    paths = {old: store_path(folders[folders_of([old])], CREATOR, n) for n, old in enumerate(manifest.stores)}
    files = {old: replace(f, path=paths[old]) for table in manifest.tables.values() for old, f in table.files.items()}
    async with stores.holding() as holder:

        async def hold(path: str) -> str:
            return await cluster.call_master(HoldImport(holder, _contents(manifest.tables[path], paths)))

        holds = await each(manifest.tables, hold)
        await each(files, lambda old: stores.restore_file(files[old], repository, manifest.stores[old]))
        if manifest.revoked:
            await cluster.call_master(RevokeCertificates(manifest.revoked))
        if manifest.roles:  # before the grants, of which a role that may not log in must get no use
            await cluster.call_master(RestoreRoles(manifest.roles))
        for user, right, namespace in manifest.grants:  # before the names, while a failed restore can still be rerun
            await cluster.call_master(SetRight(user, namespace, right))
        for namespace in manifest.namespaces:
            await cluster.call_master(CreateNamespace(new_id(), namespace))
        for keyspace in manifest.keyspaces:
            await cluster.call_master(RestoreKeyspace(new_id(), json.encode(keyspace)))
        await each(holds, lambda path: cluster.call_master(CloneHold(new_id(), holds[path], path)))


def _contents(table: TableCopy, paths: dict[str, str]) -> Contents:
    ranges = []
    for range in table.ranges:
        files = {group: tuple(replace(f, path=paths[f.path]) for f in files) for group, files in range.files.items()}
        ranges.append(records.encode(replace(range, files=files)))
    return Contents(json.encode(table.schema), ranges)
