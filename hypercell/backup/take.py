"""Takes a backup: snapshot each table, copy the files that the repository lacks, and write the manifest last."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple

from msgspec import json

from hypercell.backup.concurrency import each
from hypercell.backup.lock import Lock
from hypercell.backup.manifest import Copy, Manifest, TableCopy, key_of
from hypercell.backup.ownership import claim, require_owner
from hypercell.backup.repository import Repository, next_id, time_now
from hypercell.backup.stores import Stores
from hypercell.backup.whole_batches import between_batches
from hypercell.catalog import records
from hypercell.catalog.keyspaces import read_keyspaces
from hypercell.client.cluster import Cluster
from hypercell.client.roles import read_policy
from hypercell.model.errors import Corrupt, HypercellError
from hypercell.model.paths import split_path
from hypercell.model.ranges import RangeRecord
from hypercell.model.schema import Schema
from hypercell_idl.backup import GetIdentity, HoldTable, ListNames, ReadHold


class Taken(NamedTuple):
    id: str
    manifest: Manifest
    new: set[Copy]  # those that the repository did not have


async def take_backup(cluster: Cluster, repository: Repository, *, take_over: bool = False) -> Taken:
    began, stores = time_now(), Stores(cluster)
    names = await cluster.call_master(ListNames())  # first, so that a user who may not back up leaves no trace
    has_batch_log = bool(names.tables.pop(records.BATCH_LOG_PATH, None))  # it is not copied: see `between_batches`
    keyspaces = await cluster.retry(lambda: read_keyspaces(cluster.catalog))
    await claim(repository, owner := await cluster_id(cluster), take_over=take_over)
    async with repository.locked("backup") as lock, stores.holding() as holder:
        id = max([began, *map(next_id, (await repository.ids())[-1:])])
        held = await _hold_all(cluster, holder, names.tables, keyspaces, has_batch_log)
        holds = {path: hold for path, hold in held.items() if hold}
        tables = await each(holds, lambda path: _read_hold(cluster, holds[path]))
        keyspaces |= await cluster.retry(lambda: read_keyspaces(cluster.catalog))  # with types as new as the tables'
        # A typed table with no keyspace is one that DROP KEYSPACE has yet to clear away.
        tables = {path: t for path, t in tables.items() if not t.schema.typed or t.schema.typed.keyspace in keyspaces}
        files = {file.path: (path, file) for path, table in tables.items() for file in table.files.values()}
        old = {(copy.key, copy.size): copy for copy in await repository.copies()}

        async def copy_out(path: str) -> Copy:
            table, file = files[path]
            if copy := old.get((key_of(file), file.size)):
                return copy
            try:
                copy = Copy(key_of(file), file.size, await stores.verify(file))
                await repository.write_copy(copy, stores.read(file))
            except HypercellError as error:
                await cluster.call_master(ReadHold(holds[table]))  # raises if the hold expired: the real cause
                if isinstance(error, Corrupt):
                    raise Corrupt(f"cannot back up {table}: {error.cause}") from error
                raise
            return copy

        copied = await each(files, copy_out)
        policy = await read_policy(cluster)  # last, so that a late revocation counts
        grants = tuple(policy.listed())
        manifest = Manifest(
            owner, names.namespaces, tables, copied, grants, began, (*keyspaces.values(),), policy.roles, policy.revoked
        )
        id = await _publish(repository, lock, id, manifest)
    return Taken(id, manifest, set(copied.values()) - set(old.values()))


async def cluster_id(cluster: Cluster) -> str:
    return await cluster.call_master(GetIdentity())


async def _hold_all(
    cluster: Cluster, holder: str, tables: dict[str, str], keyspaces: Container[str], has_batch_log: bool
) -> dict[str, str | None]:
    """Logged batches wait while the tables that they can write are snapshotted, so the others are taken apart."""

    async def hold(paths: Iterable[str]) -> dict[str, str | None]:
        return await each(paths, lambda path: cluster.call_master(HoldTable(holder, tables[path], path)))

    typed = [path for path in tables if split_path(path)[0][1:] in keyspaces]
    held = await between_batches(cluster, lambda: hold(typed), has_log=has_batch_log) if typed else {}
    held |= await hold(path for path in tables if path not in held)
    return {path: held[path] for path in tables}


async def _publish(repository: Repository, lock: Lock, id: str, manifest: Manifest) -> str:
    """Write the manifest, and return its id. That is later than `id` if a concurrent backup has taken `id`."""
    await lock.confirm()
    await require_owner(repository, manifest.cluster)
    await repository.require(set(manifest.stores.values()))
    taken = set(await repository.ids())
    while id in taken:
        id = next_id(id)
    await repository.write_manifest(id, manifest)
    try:
        await lock.confirm()
    except BaseException:  # a prune that did not see the manifest may be removing its files
        await repository.remove_manifest(id)
        raise
    return id


async def _read_hold(cluster: Cluster, hold: str) -> TableCopy:
    contents = await cluster.call_master(ReadHold(hold))
    ranges = [records.decode(records.snapshot_node(hold), data, RangeRecord) for data in contents.ranges]
    return TableCopy(json.decode(contents.schema, type=Schema), sorted(ranges, key=lambda range: range.end))
