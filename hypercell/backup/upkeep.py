"""Verifies and prunes the backups in a vault. Neither needs a cluster."""

from __future__ import annotations

from hypercell.backup.manifest import Copy, Manifest
from hypercell.backup.vault import Vault
from hypercell.backup.work import each
from hypercell.errors import HypercellError


async def verify_backup(vault: Vault, manifest: Manifest) -> list[str]:
    """Read every file, and return what is wrong with each that would stop a restore."""

    async def complaint(path: str) -> str:
        try:
            await vault.verify_copy(manifest.stores[path])
        except HypercellError as error:
            tables = ", ".join(name for name, table in manifest.tables.items() if path in table.files)
            return f"{error.cause} (of {tables})"
        return ""

    return [text for text in (await each(manifest.stores, complaint)).values() if text]


async def prune(vault: Vault, keep: int) -> tuple[list[str], set[Copy]]:
    """Remove all but the latest backups, and return them with the files that went.

    Manifests go first, so that an interruption leaves no backup that lacks a file.
    """
    await vault.ids()  # a misspelt URL gets no lock
    async with vault.locked("prune"):
        ids = await vault.ids()
        kept = [set((await vault.read_manifest(id)).stores.values()) for id in ids[-keep:]]
        await vault.require(kept[-1])  # or an older backup may be the only whole one
        needed = set[Copy]().union(*kept)
        await each(ids[:-keep], vault.remove_manifest)
        names = {(copy.key, copy.digest) for copy in needed}
        unused = {copy for copy in await vault.copies() if (copy.key, copy.digest) not in names}
        await each(unused, vault.remove_copy)
        await vault.remove_leftovers()
    return ids[:-keep], unused
