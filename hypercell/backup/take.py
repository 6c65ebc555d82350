"""Takes a backup: hold a snapshot of each table, copy the files that the vault lacks, and write the manifest last."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import json

from hypercell.backup.manifest import Copy, Manifest, TableCopy, key_of
from hypercell.backup.stores import Stores
from hypercell.backup.vault import Vault, new_backup_id
from hypercell.backup.work import each
from hypercell.catalog import records
from hypercell.catalog.records import ClusterRecord, RangeRecord
from hypercell.client.cluster import Cluster
from hypercell.errors import Corrupt, HypercellError
from hypercell.schema import Schema
from hypercell.security.grants import read_grants
from idl.backup import HoldTable, ListNames, ReadHold


class Taken(NamedTuple):
    id: str
    manifest: Manifest
    new: set[Copy]  # those that the vault did not have


async def take_backup(cluster: Cluster, vault: Vault) -> Taken:
    id, stores = new_backup_id(), Stores(cluster)
    async with vault.locked("backup"), stores.holding() as holder:
        names = await cluster.call_master(ListNames())
        held = await each(names.tables, lambda path: cluster.call_master(HoldTable(holder, names.tables[path], path)))
        holds = {path: hold for path, hold in held.items() if hold}
        tables = await each(holds, lambda path: _read_hold(cluster, holds[path]))
        files = {file.path: (path, file) for path, table in tables.items() for file in table.files.values()}
        old = {(copy.key, copy.size): copy for copy in await vault.copies()}

        async def copy_out(path: str) -> Copy:
            table, file = files[path]
            if copy := old.get((key_of(file), file.size)):
                return copy
            try:
                copy = Copy(key_of(file), file.size, await stores.verify(file))
                await vault.write_copy(copy, stores.read(file))
            except HypercellError as error:
                await cluster.call_master(ReadHold(holds[table]))  # if the hold has lapsed, that is the cause
                if isinstance(error, Corrupt):
                    raise Corrupt(f"cannot back up {table}: {error.cause}") from error
                raise
            return copy

        copied = await each(files, copy_out)
        grants = await cluster.retry(lambda: read_grants(cluster.catalog))  # last, so that a late revocation counts
        manifest = Manifest(await _cluster_id(cluster), names.namespaces, tables, copied, tuple(grants))
        copies = set(manifest.stores.values())
        await vault.require(copies)
        await vault.write_manifest(id, manifest)
    return Taken(id, manifest, copies - set(old.values()))


async def _read_hold(cluster: Cluster, hold: str) -> TableCopy:
    contents = await cluster.call_master(ReadHold(hold))
    ranges = [records.decode(records.snapshot_node(hold), data, RangeRecord) for data in contents.ranges]
    return TableCopy(json.decode(contents.schema, type=Schema), sorted(ranges, key=lambda range: range.end))


async def _cluster_id(cluster: Cluster) -> str:
    stored = await cluster.retry(lambda: cluster.catalog.get(records.CLUSTER, ClusterRecord))
    assert stored, "the catalog is created with this node"
    return stored.record.id
