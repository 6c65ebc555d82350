"""Verifies a running cluster's storage against its catalog.

Files are created and deleted during the check, so a fault counts only if the catalog still references the file
afterwards. A file that the catalog has dropped is never referenced again, so such a file was needed the whole time.
"""

from __future__ import annotations

from typing import NamedTuple

from hypercell.backup.concurrency import each
from hypercell.backup.required_files import Rows, Survey, take_survey
from hypercell.backup.stores import Stores
from hypercell.catalog import records
from hypercell.catalog.contents import paths_of, read_parts
from hypercell.catalog.records import GarbageRecord
from hypercell.client.cluster import Cluster
from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import ChangeFile, StoreFile, origin_of
from hypercell_idl.backup import CheckEditLog, ListStores

DAMAGE = (Code.BAD_FORMAT, Code.STORAGE_FAILED)
FAULTS_OF_A_FILE = (*DAMAGE, Code.SERIALIZATION_VERSION_MISMATCH)  # a newer release's file may be intact


class Fault(NamedTuple):
    cause: str
    rows: list[Rows]  # the rows affected


class Report(NamedTuple):
    checked: Survey
    faults: list[Fault]
    unused: list[str]  # unreferenced files that no live server is about to commit


async def check(cluster: Cluster) -> Report:
    stores, listed = Stores(cluster), await cluster.call_master(ListStores())
    before = await take_survey(cluster)

    async def flaws_of_log(log: str) -> list[str]:
        try:
            return [flaw.cause for flaw in await stores.verify_log(log)]
        except HypercellError as error:
            return [_as_fault(error)]

    causes = await each(sorted(before.logs), flaws_of_log)
    causes |= await each(sorted(files := before.files), lambda path: flaws_of_store(stores, files[path]))
    after = await take_survey(cluster)
    faults = [Fault(cause, []) for cause in sorted(before.faults & after.faults)]
    faults += [Fault(cause, after.users[name]) for name in causes if name in after.users for cause in causes[name]]
    faults += [Fault(cause, []) for cause in await cluster.call_master(CheckEditLog())]
    unused = await cluster.retry(lambda: _strays(cluster, set(listed) - files.keys() - after.files.keys()))
    return Report(before, faults, unused)


async def flaws_of_store(stores: Stores, file: StoreFile | ChangeFile) -> list[str]:
    try:
        await stores.verify(file)
    except HypercellError as error:
        return [_as_fault(error)]
    return []


def _as_fault(error: HypercellError) -> str:
    if error.code not in FAULTS_OF_A_FILE:
        raise error
    return error.cause


async def _strays(cluster: Cluster, paths: set[str]) -> list[str]:
    catalog = cluster.catalog
    live = set(await catalog.children(records.SERVERS))
    paths = {path for path in paths if not (made := origin_of(path)) or made.incarnation not in live}
    if not paths:
        return []
    for snapshot in await catalog.children(records.SNAPSHOTS):  # includes the holds of backups and restores
        paths -= paths_of(await read_parts(catalog, snapshot))
    garbage = await catalog.get_each(records.GARBAGE, await catalog.children(records.GARBAGE), GarbageRecord)
    paths -= {path for record, _ in garbage.values() for path in record.paths}
    return sorted(paths.intersection(await cluster.call_master(ListStores())))
