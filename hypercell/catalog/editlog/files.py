"""Reads the edit log from storage."""

from __future__ import annotations

import asyncio
from typing import NamedTuple

from hypercell.catalog import edit_format as format
from hypercell.catalog.edit_format import EditFile, Nodes
from hypercell.model.errors import Code, Corrupt, Unavailable, ignoring
from hypercell.storage.interface import Storage, read_file

FILES_AT_ONCE = 64


class Version(NamedTuple):
    file: EditFile
    checksum: str


class Replay(NamedTuple):
    """The catalog as of the last version in storage."""

    last: EditFile
    nodes: Nodes


async def read_version(storage: Storage, version: int) -> Version | None:
    return await _read(storage, format.version_path(version))


async def read_checkpoint(storage: Storage, version: int) -> EditFile | None:
    found = await _read(storage, format.checkpoint_path(version))
    return found.file if found else None


async def last_checkpoint(storage: Storage) -> int | None:
    return max(await versions_in(storage, format.CHECKPOINTS), default=None)


async def is_blank(storage: Storage) -> bool:
    """Whether nothing has been published, or the edit log was moved away."""
    return not await last_checkpoint(storage) and not await versions_in(storage, format.VERSIONS)


async def versions_in(storage: Storage, folder: str) -> list[int]:
    return [version for path in await storage.list_files(folder) if (version := format.version_of(path)) is not None]


async def replay(storage: Storage) -> Replay:
    """Fail with `Unavailable` if a running master replaces the checkpoint meanwhile."""
    start = await last_checkpoint(storage)
    if start is None:
        raise Corrupt(f"the catalog's edit log has no checkpoint in {format.CHECKPOINTS}")
    try:
        return await _replay_from(storage, start)
    except Corrupt:
        if await last_checkpoint(storage) != start:
            raise Unavailable(Code.BUSY, "the edit log got a new checkpoint while it was read") from None
        raise


async def _replay_from(storage: Storage, start: int) -> Replay:
    nodes: Nodes = {}
    last = await _require(storage, format.checkpoint_path(start))
    format.apply_edits(last, nodes)
    versions = range(start + 1, max([last.complete_at, *await versions_in(storage, format.VERSIONS)]) + 1)
    for at in range(0, len(versions), FILES_AT_ONCE):
        paths = map(format.version_path, versions[at : at + FILES_AT_ONCE])
        for last in await asyncio.gather(*(_require(storage, path) for path in paths)):
            format.apply_edits(last, nodes)
    return Replay(last, nodes)


async def _require(storage: Storage, path: str) -> EditFile:
    if found := await _read(storage, path):
        return found.file
    raise Corrupt(f"the catalog's edit log {path} is missing")


async def _read(storage: Storage, path: str) -> Version | None:
    with ignoring(Code.FILE_NOT_FOUND):
        data = await read_file(storage, path)
        return Version(format.decode_file(path, data), format.checksum_of(data))
    return None
