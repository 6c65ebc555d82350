"""The backups at one URL. They share the cell stores that they have in common.

    backups/<id>.manifest          a backup, which exists from the moment that this does (see manifest.py)
    stores/<key>.<digest>.arrow    a cell store, byte for byte (see `Copy`)
    locks/<kind>.<end>.<random>    empty: a backup or a prune is under way, until <end> in seconds since the epoch
    partial/                       files that are being written

An id is the time in UTC at which the backup began, so ids sort by age.
"""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Literal

from xxhash import xxh3_128

from hypercell.backup import manifest
from hypercell.backup.folder import PARTIAL, Folder
from hypercell.backup.manifest import Copy, Manifest
from hypercell.backup.work import renewing
from hypercell.errors import Code, Corrupt, HypercellError

LOCK_SECONDS = 600  # also covers the difference between two machines' clocks

_MANIFEST = re.compile(r"backups/(\d{8}T\d{6}\.\d{3}Z)\.manifest")
_STORE = re.compile(r"stores/([0-9a-f]{16}/[^/]+)\.([0-9a-f]{32})\.arrow")
_LOCK = re.compile(r"locks/(backup|prune)\.(\d+)\.[0-9a-f]+")
_PARTIAL = re.compile(rf"{PARTIAL}/[0-9a-f]{{16}}")


def new_backup_id() -> str:
    return datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3] + "Z"


class Vault:
    """It touches no file whose name it could not have given."""

    def __init__(self, url: str) -> None:
        self._folder = Folder(url)
        self.url = self._folder.url

    async def ids(self) -> list[str]:
        """Return those of the backups, oldest first. There is at least one."""
        if ids := sorted(found[1] for found in await self._matching("backups", _MANIFEST)):
            return ids
        raise HypercellError(Code.FILE_NOT_FOUND, f"there is no backup in {self.url}")

    async def choose(self, id: str | None) -> str:
        """Return the id of the latest backup, or make sure of the one that is given."""
        ids = await self.ids()
        if id is not None and id not in ids:
            raise HypercellError(Code.FILE_NOT_FOUND, f"there is no backup {id} in {self.url}; the latest is {ids[-1]}")
        return id or ids[-1]

    async def read_manifest(self, id: str) -> Manifest:
        name = _manifest_name(id)
        return manifest.decode(f"{self.url}/{name}", b"".join([piece async for piece in self._folder.read(name)]))

    async def write_manifest(self, id: str, contents: Manifest) -> None:
        await self._folder.write(_manifest_name(id), _only(manifest.encode(contents)))

    async def remove_manifest(self, id: str) -> None:
        await self._folder.remove(_manifest_name(id))

    async def copies(self) -> set[Copy]:
        named = ((_STORE.fullmatch(name), size) for name, size in (await self._folder.sizes("stores")).items())
        return {Copy(found[1], size, found[2]) for found, size in named if found}

    async def require(self, wanted: set[Copy]) -> None:
        if absent := sorted(map(_store_name, wanted - await self.copies())):
            others = f", and so are {len(absent) - 1} more" if len(absent) > 1 else ""
            raise Corrupt(f"{self.url}/{absent[0]} is missing or has the wrong size{others}")

    def read_copy(self, copy: Copy) -> AsyncIterator[bytes]:
        """A copy that is not as it was written fails before its last piece."""
        name = _store_name(copy)
        return _checked(self._folder.read(name), copy, f"{self.url}/{name} is damaged: it fails its checksum")

    async def verify_copy(self, copy: Copy) -> None:
        async for _ in self.read_copy(copy):
            pass

    async def write_copy(self, copy: Copy, pieces: AsyncIterator[bytes]) -> None:
        complaint = f"the cell store {copy.key} did not read the same twice"
        await self._folder.write(_store_name(copy), _checked(pieces, copy, complaint))

    async def remove_copy(self, copy: Copy) -> None:
        await self._folder.remove(_store_name(copy))

    async def remove_leftovers(self) -> None:
        """Hold the lock of a prune."""
        expired = [lock for lock in await self._matching("locks", _LOCK) if int(lock[2]) < time.time()]
        for found in (*expired, *await self._matching(PARTIAL, _PARTIAL)):
            await self._folder.remove(found[0])

    @asynccontextmanager
    async def locked(self, kind: Literal["backup", "prune"]) -> AsyncIterator[None]:
        """Keep backups and prunes apart. Each writes its lock before it looks, so at least one sees the other."""
        ours: list[str] = []

        async def renew() -> float:
            ours.append(f"locks/{kind}.{int(time.time()) + LOCK_SECONDS}.{secrets.token_hex(8)}")
            await self._folder.write(ours[-1], _only(b""))
            if len(ours) > 2:  # a listing that is under way may miss the newest
                await self._folder.remove(ours.pop(0))
            return LOCK_SECONDS

        try:
            async with renewing(renew):
                for lock in await self._matching("locks", _LOCK):
                    if lock[1] != kind and (left := int(lock[2]) - time.time()) > 0:
                        advice = f"if it was killed, wait {left:.0f} s or delete {self.url}/{lock[0]}"
                        raise HypercellError(Code.INVALID_OPERATION, f"a {lock[1]} is under way; {advice}")
                yield
        finally:
            for name in ours:
                with suppress(HypercellError):  # it will expire
                    await self._folder.remove(name)

    async def _matching(self, folder: str, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        return [found for name in await self._folder.sizes(folder) if (found := pattern.fullmatch(name))]


def _manifest_name(id: str) -> str:
    return f"backups/{id}.manifest"


def _store_name(copy: Copy) -> str:
    if not _STORE.fullmatch(name := f"stores/{copy.key}.{copy.digest}.arrow"):
        raise Corrupt(f"{name!r} is not the name of a cell store in a backup")
    return name


async def _only(data: bytes) -> AsyncIterator[bytes]:
    yield data


async def _checked(pieces: AsyncIterator[bytes], copy: Copy, complaint: str) -> AsyncIterator[bytes]:
    digest, size, last = xxh3_128(), 0, b""
    async for piece in pieces:
        if last:
            yield last
        digest.update(piece)
        size, last = size + len(piece), piece
    if (size, digest.hexdigest()) != (copy.size, copy.digest):
        raise Corrupt(complaint)
    yield last
