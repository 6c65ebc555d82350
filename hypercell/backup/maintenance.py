"""Verifies and prunes the backups in a repository. Neither needs a cluster."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from hypercell.backup.concurrency import each
from hypercell.backup.manifest import Copy, Manifest
from hypercell.backup.repository import Repository, time_now
from hypercell.model.errors import Corrupt, HypercellError


class _Backup(NamedTuple):
    id: str
    copies: set[Copy]


async def verify_backup(repository: Repository, manifest: Manifest) -> list[str]:
    """Read every file, and return what is wrong with each that would stop a restore."""

    async def complaint(path: str) -> str:
        try:
            await repository.verify_copy(manifest.stores[path])
        except HypercellError as error:
            tables = ", ".join(name for name, table in manifest.tables.items() if path in table.files)
            return f"{error.cause} (of {tables})"
        return ""

    return [text for text in (await each(manifest.stores, complaint)).values() if text]


async def prune(repository: Repository, keep: int) -> tuple[list[str], set[Copy]]:
    """Keep the latest `keep` backups of each cluster. Return the ids and the files that were removed.

    Manifests are removed first, so that an interruption never leaves a backup with a missing file.
    """
    await repository.owners()  # refuses a newer layout
    if not await repository.ids():  # do not create a lock under a misspelt URL
        raise repository.empty_error()
    async with repository.locked("prune") as lock:
        present = await repository.copies()  # first: if the lock is lost, a new backup's files are not in this list
        try:
            kept, surplus = await _choose(repository, keep)
        except Corrupt as error:
            raise Corrupt(f"nothing was pruned, because {error.cause}") from error
        needed = {(copy.key, copy.digest) for backup in kept for copy in backup.copies}
        unused = {copy for copy in present if (copy.key, copy.digest) not in needed}

        async def remove_copy(copy: Copy) -> None:
            await lock.confirm()
            await repository.remove_copy(copy)

        for id in surplus:
            await lock.confirm()
            await repository.remove_manifest(id)
        await each(unused, remove_copy)
        await repository.remove_leftovers(lock)
    return surplus, unused


async def _choose(repository: Repository, keep: int) -> tuple[list[_Backup], list[str]]:
    """Return the backups to keep, and the ids of the others. Raise `Corrupt` if it is not safe to remove those."""
    by_cluster = defaultdict[str, list[_Backup]](list)
    kept, surplus, now = [], [], time_now()
    shared: dict[Copy, Copy] = {}  # one object for each file, however many backups have it
    for id in await repository.ids():
        manifest = await repository.read_manifest(id)
        backup = _Backup(id, {shared.setdefault(copy, copy) for copy in manifest.stores.values()})
        if id > now and not manifest.began:  # version 1 ids come from the clock alone, and a clock is wrong
            kept.append(backup)
        else:
            by_cluster[manifest.cluster].append(backup)
    for backups in by_cluster.values():
        if older := backups[:-keep]:
            await repository.require(backups[-1].copies)
            await _require_replacement(repository, older, backups[-keep:])
        kept += backups[-keep:]
        surplus += [backup.id for backup in older]
    return kept, sorted(surplus)


async def _require_replacement(repository: Repository, older: list[_Backup], kept: list[_Backup]) -> None:
    """Raise `Corrupt` unless some kept backup is at least as intact as every older one.

    Files that it shares with all the older ones are not read, since damage to those affects them too. The oldest kept
    backup is tried first, so daily prunes read each file about once.
    """
    unread = set.intersection(*(backup.copies for backup in older))
    for backup in kept:
        try:
            await repository.require(backup.copies - unread)
            await each(backup.copies - unread, repository.verify_copy)
            return
        except Corrupt:
            if backup is kept[-1]:
                raise
