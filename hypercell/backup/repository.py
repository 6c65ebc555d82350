"""The backups at one URL. They share the cell stores that they have in common.

    backups/<id>.manifest          a backup, which exists once this file does (see manifest.py)
    stores/<key>.<digest>.arrow    a cell store, byte for byte (see `Copy`)
    owner/<cluster>.v<version>     empty: the cluster that may back up here (see ownership.py), and `LAYOUT`
    locks/                         a backup or a prune is under way (see lock.py)
    partial/                       files that are being written

Ids sort in the order in which the backups began. An id is that time in UTC, unless a clock was wrong: see `next_id`.
"""

from __future__ import annotations

import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime, timedelta

from xxhash import xxh3_128

from hypercell.backup import manifest
from hypercell.backup.concurrency import each
from hypercell.backup.folder import PARTIAL, Folder
from hypercell.backup.lock import LOCK_FILE, Kind, Lock
from hypercell.backup.manifest import Copy, Manifest
from hypercell.model.errors import Code, Corrupt, HypercellError, require_version
from hypercell.runtime.directories import PRIVATE_FILE, PRIVATE_FOLDER

LAYOUT = 1

_MANIFEST = re.compile(r"backups/(\d{8}T\d{6}\.\d{3}Z)\.manifest")
_TABLE = re.compile(r"stores/[0-9a-f]{16}")
_STORE = re.compile(r"stores/([0-9a-f]{16}/[^/]+)\.([0-9a-f]{32})\.arrow")
_OWNER = re.compile(r"owner/([0-9a-f]+)\.v(\d{1,9})")
_PARTIAL = re.compile(rf"{PARTIAL}/[0-9a-f]{{16}}")


def time_now() -> str:
    """Return this machine's time, in the form of an id."""
    return _as_id(datetime.now(UTC))


def next_id(id: str) -> str:
    """Return the id one millisecond later. A new backup uses it if the clock is not past the previous backup's id."""
    try:
        return _as_id(datetime.fromisoformat(id) + timedelta(milliseconds=1))
    except (ValueError, OverflowError):
        raise Corrupt(f"no backup can follow {_manifest_name(id)}, whose name is not a time; rename it") from None


class Repository:
    """Files whose names do not match the layout above are never touched."""

    def __init__(self, url: str) -> None:
        self._folder = Folder(url)
        self.url = self._folder.url

    async def ids(self) -> list[str]:
        """Return the ids of the backups, oldest first."""
        return sorted(found[1] for found in await self._matching("backups", _MANIFEST))

    def empty_error(self) -> HypercellError:
        return HypercellError(Code.FILE_NOT_FOUND, f"there is no backup in {self.url}")

    async def owners(self) -> set[str]:
        """Return the owning cluster's id. There are several only while the owner changes."""
        markers = await self._matching("owner", _OWNER)
        for marker in markers:
            require_version(self.url, int(marker[2]), LAYOUT)
        return {marker[1] for marker in markers}

    async def add_owner(self, cluster: str) -> None:
        await self._folder.touch(_owner_name(cluster))
        await self._folder.sync("owner")

    async def remove_owner(self, cluster: str) -> None:
        await self._folder.remove(_owner_name(cluster))
        await self._folder.sync("owner")

    async def read_manifest(self, id: str) -> Manifest:
        name = _manifest_name(id)
        return manifest.decode(f"{self.url}/{name}", b"".join([piece async for piece in self._folder.read(name)]))

    async def write_manifest(self, id: str, contents: Manifest) -> None:
        await self._folder.write(_manifest_name(id), _only(manifest.encode(contents)))

    async def remove_manifest(self, id: str) -> None:
        """The removal is synced, so that a crash cannot bring a manifest back after its files are deleted."""
        await self._folder.remove(_manifest_name(id))
        await self._folder.sync("backups")

    async def copies(self) -> set[Copy]:
        listings = await each((table[0] for table in await self._matching("stores", _TABLE)), self._folder.sizes)
        named = ((_STORE.fullmatch(name), size) for sizes in listings.values() for name, size in sizes.items())
        return {Copy(found[1], size, found[2]) for found, size in named if found}

    async def require(self, wanted: set[Copy]) -> None:
        if absent := sorted(map(_store_name, wanted - await self.copies())):
            others = f", and so are {len(absent) - 1} more" if len(absent) > 1 else ""
            raise Corrupt(f"{self.url}/{absent[0]} is missing or has the wrong size{others}")

    def read_copy(self, copy: Copy) -> AsyncIterator[bytes]:
        """Stream a copy. If it fails its checksum, this raises before the last piece."""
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

    async def remove_leftovers(self, lock: Lock) -> None:
        """Remove the partial files of interrupted backups. The caller must hold the prune lock."""
        leftovers = await self._matching(PARTIAL, _PARTIAL)
        await lock.confirm()
        await each((found[0] for found in leftovers), self._folder.remove)

    def locked(self, kind: Kind) -> AbstractAsyncContextManager[Lock]:
        return Lock(self._folder, kind).held()

    async def make_private(self) -> None:
        """Make existing backup files private, and each folder that holds nothing else."""

        async def close(folder: str, pattern: re.Pattern[str]) -> None:
            names = await self._folder.sizes(folder)
            ours = [name for name in names if pattern.fullmatch(name)]
            if len(ours) == len(names) and await self._folder.exists(folder):
                await self._folder.make_private(folder, PRIVATE_FOLDER)
            if pattern is _TABLE:
                await each(ours, lambda name: close(name, _STORE))
            elif pattern in (_MANIFEST, _STORE):  # the other kinds are temporary
                await each(ours, lambda name: self._folder.make_private(name, PRIVATE_FILE))

        for folder, pattern in (("backups", _MANIFEST), ("stores", _TABLE), (PARTIAL, _PARTIAL), ("locks", LOCK_FILE)):
            await close(folder, pattern)

    async def _matching(self, folder: str, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        return [found for name in await self._folder.sizes(folder) if (found := pattern.fullmatch(name))]


def _as_id(time: datetime) -> str:
    return time.strftime("%Y%m%dT%H%M%S.%f")[:-3] + "Z"


def _owner_name(cluster: str) -> str:
    return f"owner/{cluster}.v{LAYOUT}"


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
