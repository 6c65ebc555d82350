"""Access to a cluster's storage from a command: the master reads and writes files, and range servers verify them."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from hypercell.backup.concurrency import renewing
from hypercell.backup.manifest import Copy
from hypercell.backup.repository import Repository
from hypercell.catalog.records import new_id
from hypercell.client.cluster import Cluster
from hypercell.model.errors import Code, Corrupt, HypercellError, Unavailable
from hypercell.model.limits import MIB
from hypercell.model.ranges import ChangeFile, StoreFile
from hypercell_idl import backup as calls
from hypercell_idl.call import Call

T = TypeVar("T")

READ_BYTES = 8 * MIB
WRITE_TRIES = 5  # a write starts again if the master fails over
RELEASE_SECONDS = 10  # if releasing takes longer, the holds are left to expire


class Stores:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._turns = itertools.count()

    @asynccontextmanager
    async def holding(self) -> AsyncIterator[str]:
        """Yield a new holder id. Its holds are renewed until the block ends, and then released."""
        holder, call_master = new_id(), self._cluster.call_master
        try:
            async with renewing(lambda: call_master(calls.RenewHolds(holder))):
                yield holder
        finally:
            with suppress(HypercellError, TimeoutError):
                await asyncio.wait_for(call_master(calls.ReleaseHolds(holder)), RELEASE_SECONDS)

    async def verify(self, file: StoreFile | ChangeFile) -> str:
        """Return the digest of an intact file, or raise `Corrupt`."""
        return await self._ask(calls.VerifyStore(file.path, file.size, file.index_offset))

    async def verify_log(self, log: str) -> list[calls.LogFlaw]:
        return await self._ask(calls.VerifyLog(log), preferred=log)

    async def read(self, file: StoreFile) -> AsyncIterator[bytes]:
        for offset in range(0, file.size, READ_BYTES):
            yield await self._cluster.call_master(calls.ReadStore(file.path, offset, READ_BYTES))

    async def restore_file(self, file: StoreFile, repository: Repository, copy: Copy) -> None:
        """Write a file from its backup copy, and verify what was written."""
        for _ in range(WRITE_TRIES):
            if await self._write(file, repository.read_copy(copy)):
                if await self.verify(file) != copy.digest:
                    raise Corrupt(f"the cell store {file.path} does not read as it was written")
                return
        raise HypercellError(Code.STORAGE_FAILED, f"writing {file.path} was cut short {WRITE_TRIES} times")

    async def broadcast(self, call: Call[None]) -> None:
        async def attempt() -> None:
            await self._cluster.catalog.sync()
            await self._cluster.reload_members()
            for server in [*self._cluster.servers.live.values()]:
                await server.channel.call(call, self._cluster.timeout)

        await self._cluster.retry(attempt)

    async def _write(self, file: StoreFile, pieces: AsyncIterator[bytes]) -> bool:
        offset = 0
        async for piece in pieces:
            call = calls.WriteStore(file.path, offset, piece, offset + len(piece) == file.size)
            if not await self._cluster.call_master(call):
                return False
            offset += len(piece)
        return True

    async def _ask(self, call: Call[T], preferred: str = "") -> T:
        """Send a call to the `preferred` range server if it is live, else to the next in round-robin order."""

        async def attempt() -> T:
            await self._cluster.reload_members()
            if not (live := self._cluster.servers.live):
                raise Unavailable(Code.COMM_NOT_CONNECTED, "no range server is running")
            server = live.get(preferred) or [*live.values()][next(self._turns) % len(live)]
            return await server.channel.call(call, self._cluster.timeout)

        return await self._cluster.retry(attempt)
